//! A loop whose trips are a few tiny kernels.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, elements, time, total_us};
use crate::cells;

const CURE: Cure = Cure {
    code: Some("jax.lax.scan(body, carry, xs, unroll=8)"),
    advice: "Do more steps in each trip, as {} does, which compiles for longer. If its trips do not depend on each other, `jax.vmap` saves nearly all of it.",
};
const UNCOUNTED: Cure = Cure {
    code: None,
    advice: "Do several steps in each trip, so that the condition is tested less often. It may then run a few steps more.",
};
const LEAST_TRIPS: f64 = 8.0;
/// Unrolling by eight saves this much of the loop's own control, and of the kernel at which one trip meets the next.
const OF_CONTROL: f64 = 0.875;
/// Of the work, where whole trips fuse with each other.
const OF_FUSED: f64 = 0.6;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    step.nodes.iter().filter(|node| node.row.opcode == "while").filter_map(|&node| gain(step, node)).collect()
}

fn gain<'a>(step: &Step<'a>, looping: Node<'a>) -> Option<Gain<'a>> {
    let body = step.select(|node| node.row.parent.as_ref() == Some(&looping.row.name)).collect_vec();
    let trips = body.iter().map(|node| node.runs).reduce(f64::min)?;
    let tiny = body.iter().copied().filter(|node| node.is_tiny()).collect_vec();
    if trips < LEAST_TRIPS * looping.runs || total_us(&tiny) + looping.us < total_us(&body) / 2.0 {
        return None;
    }
    let is_control =
        |node: &Node| node.only_moves() || node.updates() || node.traffic().all(|it| elements(it) <= 1.0);
    let (control, work): (Vec<_>, Vec<_>) = tiny.into_iter().chain([looping]).partition(is_control);
    // A reduction or a matmul ends a kernel.
    let fuses =
        body.iter().all(|node| node.row.matmul.is_none() && !node.has("reduce") && !node.has("scatter"));
    let of_work = if fuses { OF_FUSED } else { OF_CONTROL / work.len().max(2) as f64 };
    let (control_us, work_us) = (total_us(&control), total_us(&work));
    let all_us = looping.us + total_us(&body);
    let observed = format!(
        "The loop{} ({}) makes {} trips of {} in {}. Each takes {}, of which {} is the loop's own control and slicing.",
        at(&[looping]),
        looping.row.name,
        cells::per_step(trips),
        cells::counted(body.len(), "kernel"),
        time(all_us),
        time(all_us / trips),
        time(control_us / trips)
    );
    let likely = (OF_CONTROL * control_us + of_work * work_us) / (control_us + work_us);
    let is_counted = looping.hlo.is_none_or(|op| op.backend_config().known_trip_count().is_some());
    let stakes = super::whole(&[control, work].concat());
    Some(
        Gain::new(
            observed,
            if is_counted { CURE } else { UNCOUNTED },
            stakes,
            [likely / 2.0, likely, 0.9_f64.max(likely)],
        )
        .at(looping.row.source.as_deref()),
    )
}
