//! Many kernels that are too short to fill the device, as a loop in Python makes.

use super::{Cure, Gain, Group, Node, Step, at, spent, time, total_us};

const CURE: Cure = Cure {
    code: Some("jax.vmap(f)(jnp.stack(items))"),
    advice: "If they are the independent trips of a loop in Python, do them at once, as in {}.",
};
/// Of one line.
const MANY: usize = 16;
/// Of the step. Each layer of any model has a few tiny kernels.
const MUCH: f64 = 0.2;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_tiny = |node: Node| node.row.parent.is_none() && node.is_tiny();
    let lines = step.by_line(is_tiny).into_iter().filter(|nodes| nodes.len() >= MANY);
    let nodes: Vec<Node> = lines.flatten().collect();
    if total_us(&nodes) < MUCH * step.us {
        return Vec::new();
    }
    let work_us: f64 = nodes.iter().map(|&node| step.working_us(node)).sum();
    let launches = nodes.iter().filter_map(|node| Some(node.row.launch_us? * node.runs)).reduce(|a, b| a + b);
    let observed = format!(
        "Tiny kernels{} take {}{}. Their bytes and FLOPs need {}.",
        at(&nodes),
        spent(&nodes),
        launches.map(|us| format!(", and their measured launches {}", time(us))).unwrap_or_default(),
        time(work_us)
    );
    let all_us = total_us(&nodes);
    vec![Gain::replacing(observed, CURE, &nodes, [all_us, work_us + (all_us - work_us) / 4.0, work_us])]
}
