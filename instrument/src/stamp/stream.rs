//! Stamps for a GPU, where text order is run order. Two ops in a row share the stamp between them.

use hlo_parser::Computation;

use super::Stamper;
use crate::catalog::working;
use crate::{OpId, Site, Timing};

impl<'m> Stamper<'m> {
    pub(super) fn on_stream(&mut self, computation: Computation<'m>, is_entry: bool) {
        let (mut closes, mut last) = (None, None);
        for op in working(computation) {
            let opens = self.timed(op);
            let begins_step = is_entry && last.is_none();
            let before = if begins_step { Site::StepBegin } else { Site::Between { closes, opens: None } };
            let sites = match opens {
                Some(_) if closes.is_some_and(|previous| self.stays_in_graph(previous)) => {
                    vec![Site::Between { closes, opens }]
                }
                Some(opens) => vec![before, Site::Baseline { opens }],
                None if begins_step || closes.is_some() => vec![before],
                None => Vec::new(),
            };
            for site in sites {
                let stamp = self.free_standing(site);
                self.editor.insert_before(op, &stamp);
            }
            (closes, last) = (opens, Some(op));
        }
        let Some(last) = last else { return };
        let sites =
            [closes.map(|_| Site::Between { closes, opens: None }), is_entry.then_some(Site::StepEnd)];
        for site in sites.into_iter().flatten() {
            let stamp = self.free_standing(site);
            self.editor.insert_after(last, &stamp);
        }
        self.editor.mark_root(computation);
    }

    /// Whether the stamps on both sides of an op are in one graph.
    fn stays_in_graph(&self, op: OpId) -> bool {
        !matches!(self.catalog.ops[op.index()].timing, Timing::OutsideGraph | Timing::ControlFlow { .. })
    }

    fn free_standing(&mut self, site: Site) -> String {
        self.stamp(site, "token[]", "").text
    }
}
