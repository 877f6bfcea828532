//! Stamps for a GPU, where text order is run order. Two ops in a row share the stamp between them.

use hlo_parser::Computation;

use super::{Launch, Stamper};
use crate::asynchronous::AsyncOps;
use crate::catalog::{timing, working};
use crate::{OpId, Site, Timing};

const NOTHING: Site = Site::Between { closes: None, opens: None };

impl<'m> Stamper<'m> {
    pub(super) fn on_stream(&mut self, computation: Computation<'m>, is_entry: bool) {
        let (mut closes, mut last) = (None, None);
        // A graph that starts in the middle of a step may be slow at first, and so needs a late baseline.
        let mut is_mid_step = !is_entry;
        let async_ops = AsyncOps::of(computation);
        for op in working(computation) {
            if async_ops.timed_with(op).is_some() {
                last = Some(op);
                continue;
            }
            let opens = self.catalog.stamped.get(op);
            let begins_step = is_entry && last.is_none();
            let leaves_graph = match opens {
                Some(op) => !self.stays_in_graph(op),
                None => timing(op, false).ends_graph() || async_ops.is_launched_by_host(op),
            };
            let sites = match opens {
                Some(opens) => self.opening(closes, opens, begins_step, is_mid_step && leaves_graph),
                None if begins_step => vec![(Site::StepBegin, Launch::InGraph)],
                None => self.closing(closes, is_mid_step),
            };
            for (site, launch) in sites {
                let stamp = self.stamp(site, launch, "token[]", "").text;
                self.editor.insert_before(op, &stamp);
            }
            (closes, last) = (opens, Some(op));
            // A row of stamps that starts after an op with none is not the start of a graph.
            is_mid_step = leaves_graph || (is_mid_step && opens.is_some());
        }
        let Some(last) = last else { return };
        let end = is_entry.then_some((Site::StepEnd, self.launch_after(closes)));
        for (site, launch) in self.closing(closes, is_mid_step).into_iter().chain(end) {
            let stamp = self.stamp(site, launch, "token[]", "").text;
            self.editor.insert_after(last, &stamp);
        }
        self.editor.mark_root(computation);
    }

    fn closing(&self, closes: Option<OpId>, wants_baseline: bool) -> Vec<(Site, Launch)> {
        let Some(op) = closes else { return Vec::new() };
        let late = (wants_baseline && self.stays_in_graph(op)).then_some(Site::LateBaseline);
        let sites = [Site::Between { closes, opens: None }].into_iter().chain(late);
        sites.map(|site| (site, self.launch_after(closes))).collect()
    }

    fn opening(
        &self,
        closes: Option<OpId>,
        opens: OpId,
        begins_step: bool,
        wants_baseline: bool,
    ) -> Vec<(Site, Launch)> {
        let launch = if self.follows_host_wait(opens) { Launch::HostWait } else { Launch::InGraph };
        // A stamp between two async ops is a graph of its own, and no kernel would use its baseline.
        if closes.is_some_and(|previous| self.is_async(previous))
            && self.is_async(opens)
            && !self.stays_in_graph(opens)
        {
            return vec![(Site::Between { closes, opens: Some(opens) }, launch)];
        }
        let mut sites = self.closing(closes, wants_baseline);
        if launch == Launch::InGraph && closes.is_some_and(|previous| self.stays_in_graph(previous)) {
            return match sites.len() {
                1 => vec![(Site::Between { closes, opens: Some(opens) }, launch)],
                _ => [sites, vec![(Site::Between { closes: None, opens: Some(opens) }, launch)]].concat(),
            };
        }
        // Both ends of a baseline are launched alike, as the edge of a graph takes a time of its own.
        match sites.last_mut() {
            Some((_, before)) if (*before == Launch::InGraph) == (launch == Launch::InGraph) => {
                *before = launch
            }
            _ => sites.push((if begins_step { Site::StepBegin } else { NOTHING }, launch)),
        }
        sites.push((Site::Baseline { opens }, launch));
        sites
    }

    fn launch_after(&self, op: Option<OpId>) -> Launch {
        if op.is_some_and(|op| self.follows_host_wait(op)) { Launch::OnStream } else { Launch::InGraph }
    }

    fn is_async(&self, op: OpId) -> bool {
        matches!(self.catalog.ops[op.index()].timing, Timing::AsyncStart | Timing::AsyncDone { .. })
    }

    fn follows_host_wait(&self, op: OpId) -> bool {
        self.catalog.ops[op.index()].timing == Timing::Gated
    }

    fn stays_in_graph(&self, op: OpId) -> bool {
        self.catalog.ops[op.index()].stays_in_graph()
    }
}
