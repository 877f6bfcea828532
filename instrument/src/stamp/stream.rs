//! Stamps for a GPU, where text order is run order. Two ops in a row share the stamp between them.

use hlo_parser::Computation;

use super::Stamper;
use crate::Site;
use crate::catalog::working;

impl<'m> Stamper<'m> {
    pub(super) fn on_stream(&mut self, computation: Computation<'m>, is_entry: bool) {
        let ops: Vec<_> = working(computation).collect();
        let (Some(&first), Some(&last)) = (ops.first(), ops.last()) else { return };
        if is_entry {
            let begin = self.free_standing(Site::StepBegin);
            self.editor.insert_before(first, &begin);
        }
        let mut closes = None;
        for op in ops {
            let opens = self.timed(op);
            if closes.is_some() || opens.is_some() {
                let between = self.free_standing(Site::Between { closes, opens });
                self.editor.insert_before(op, &between);
            }
            closes = opens;
        }
        let last_sites =
            [closes.map(|_| Site::Between { closes, opens: None }), is_entry.then_some(Site::StepEnd)];
        for site in last_sites.into_iter().flatten() {
            let stamp = self.free_standing(site);
            self.editor.insert_after(last, &stamp);
        }
        self.editor.mark_root(computation);
    }

    fn free_standing(&mut self, site: Site) -> String {
        self.stamp(site, "token[]", "").text
    }
}
