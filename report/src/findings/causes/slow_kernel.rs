//! Any kernel that takes several times what its bytes and FLOPs need.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, SHORTEST_US, Step, above_the_roof, at, spent, time, total_least_us};

const OF_A_MATMUL: Cure = Cure {
    code: None,
    advice: "Merge small matmuls into larger ones, with sizes or channels that are multiples of 64.",
};
const OTHER: Cure = Cure {
    code: None,
    advice: "Look for a cheaper way to its result. `--filter` with its name shows what its ops cost.",
};
const LEAST_TIMES_ROOF: f64 = 3.0;
/// A good FFT passes over its data several times.
const LEAST_TIMES_ROOF_WITHOUT_FLOPS: f64 = 8.0;
/// The share of the gap that is likely to be had grows with the kernel's distance from its roof, up to this.
const MOST_LIKELY: f64 = 0.8;
/// The roof of a library call with unknown FLOPs may be far too low.
const WITHOUT_FLOPS: f64 = 0.3;
const TIMES_ROOF_FOR_ALL: f64 = 16.0;
/// The libraries have been tuned already.
const TIMES_ROOF_FOR_A_MATMUL: f64 = 40.0;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_slow = |node: Node| {
        // These hide their FLOPs, and are the cures of other findings.
        let is_best = node.does("top-k") || node.hlo.is_some_and(|op| op.is_cudnn_graph());
        let is_judged = node.row.bytes.is_some() && !is_best;
        let times = if node.row.flops.is_some() { LEAST_TIMES_ROOF } else { LEAST_TIMES_ROOF_WITHOUT_FLOPS };
        is_judged && node.us > times * node.least_us.max(2.0 * SHORTEST_US * node.runs)
    };
    let gain = |nodes: Vec<Node<'a>>| {
        let (row, least_us) = (nodes[0].row, total_least_us(&nodes));
        let does = row.does.iter().cloned().chain(row.matmul.as_ref().map(ToString::to_string)).join(" ");
        let observed = format!(
            "Work{} ({does}) takes {}, where its bytes{} need {}.",
            at(&nodes),
            spent(&nodes),
            if row.flops.is_some() { " and FLOPs" } else { "" },
            time(least_us)
        );
        let (cure, for_all) = if row.matmul.is_some() {
            (OF_A_MATMUL, TIMES_ROOF_FOR_A_MATMUL)
        } else {
            (OTHER, TIMES_ROOF_FOR_ALL)
        };
        let likely = (super::total_us(&nodes) / least_us / for_all).min(if row.flops.is_some() {
            MOST_LIKELY
        } else {
            WITHOUT_FLOPS
        });
        // The line of a fusion is only that of its last op.
        let costliest = nodes[0]
            .ops
            .iter()
            .filter(|op| op.self_us > op.error_us)
            .max_by(|a, b| a.self_us.unwrap_or(0.0).total_cmp(&b.self_us.unwrap_or(0.0)));
        Gain::new(observed, cure, above_the_roof(&nodes), [0.0, likely, 1.0])
            .at(costliest.and_then(|op| op.source.as_deref()))
    };
    let has_roof = step.roof.bytes_per_us.is_some() && !step.run.is_on_cpu();
    step.by_line(|node| has_roof && is_slow(node)).into_iter().map(gain).collect()
}
