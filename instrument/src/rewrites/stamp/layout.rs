//! What lies between the stamps of a rewritten GPU module.

use hlo_parser::Module;
use hloprof_model::{Link, SiteLayout};

use super::{STREAM_STAMP_TARGET, is_stamp};
use crate::catalog::working;
use crate::{Site, SiteMap, Timing};

/// By site. `module` and `map` come from one rewrite.
pub fn site_layout(module: &Module, map: &SiteMap) -> Vec<SiteLayout> {
    let mut layout = Vec::with_capacity(map.sites.len());
    for computation in module.computations() {
        // Since this computation's last stamp.
        let mut ops_between = None;
        for op in working(computation) {
            if !is_stamp(op) {
                ops_between = ops_between.map(|count| count + 1);
                continue;
            }
            if let Some(count) = ops_between.replace(0) {
                let site = layout.len() - 1;
                layout[site] = SiteLayout { to_next: link(map, map.sites[site], count), ..layout[site] };
            }
            let is_on_stream = op.custom_call_target().as_deref() == Some(STREAM_STAMP_TARGET);
            let bounds_step = matches!(map.sites[layout.len()], Site::StepBegin | Site::StepEnd);
            layout.push(SiteLayout { is_on_stream, bounds_step, to_next: Link::Unknown });
        }
    }
    layout
}

fn link(map: &SiteMap, site: Site, ops_between: usize) -> Link {
    match (ops_between, site.opens().map(|op| map.op(op))) {
        (0, _) => Link::Adjacent,
        (1, Some(op)) if op.stays_in_graph() => Link::InGraph,
        (1, Some(op)) if matches!(op.timing, Timing::Gated | Timing::OutsideGraph) => Link::ByHost,
        _ => Link::Unknown,
    }
}
