//! Any group of kernels whose time goes to arrays that they only pass between them.

use super::{Cure, Gain, Group, Step, at, elements, spent, time, total_us, whole};
use crate::cells;

const OF_LOGITS: Cure = Cure {
    code: Some("jax.nn.logsumexp(x.astype(jnp.float32), -1)"),
    advice: "Keep the logits in 16 bits, and take the loss as {} less the label's logit, with no stored softmax. That rounds differently.",
};
const OTHER: Cure = Cure {
    code: Some("jax.lax.map(f, xs, batch_size=1024)"),
    advice: "Look for a form that needs no such array, or work on pieces that fit in the cache, as {} does.",
};
/// A layer that widens four times is usual, and cannot do without its array.
const LEAST_GROWTH: f64 = 5.0;
/// Of the gap, what is likely to be had: where no kernel of a library must store the arrays, and where one must.
const IF_FUSED: f64 = 0.6;
const BESIDE_MATMULS: f64 = 0.25;

pub(super) fn find<'a>(step: &Step<'a>, groups: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |group: &Group<'a>| {
        let is_softmax = group.has("exponential") && group.has("reduce") && group.matmuls().next().is_some();
        let is_known = group.nodes.iter().all(|node| node.row.flops.is_some());
        (step.roof.bytes_per_us.is_some() && is_known && (is_softmax || group.growth >= LEAST_GROWTH))
            .then_some(())?;
        let (us, least_us) = (total_us(&group.nodes), group.least_us(step));
        let gap_us = (us - least_us).max(0.0);
        // All the layers of a network are such a group, but its matmuls bound it.
        let passing_us = step.roof.moving_us(group.passed_bytes);
        (is_softmax || passing_us > least_us).then_some(())?;
        let likely_us = match group.matmuls().next() {
            None => IF_FUSED * gap_us,
            Some(_) if is_softmax => beyond_a_softmax(group),
            Some(_) => BESIDE_MATMULS * gap_us.min(passing_us),
        };
        let observed = format!(
            "Kernels{} pass each other {} in arrays such as {}. They take {}, where their inputs, outputs and FLOPs need {}.",
            at(&group.nodes),
            cells::count(group.passed_bytes as u64, "B"),
            group.passed[0].shape,
            spent(&group.nodes),
            time(least_us)
        );
        let saved = [0.0, likely_us.clamp(0.0, gap_us) / us, gap_us / us];
        let lines = group.passed.iter().filter_map(|store| store.source.as_deref());
        Some(
            Gain::new(observed, if is_softmax { OF_LOGITS } else { OTHER }, whole(&group.nodes), saved)
                .at(lines),
        )
    };
    groups.iter().filter_map(gain).collect()
}

/// In 16 bits, a loss loads the logits twice between its matmuls, and its gradient loads and stores them once more.
fn beyond_a_softmax(group: &Group) -> f64 {
    let size = elements(group.passed[0]);
    let between = || group.nodes.iter().filter(|node| node.row.matmul.is_none());
    let has_gradient = group.matmuls().any(|node| node.loads().any(|load| elements(load) >= size));
    let runs = between().map(|node| node.runs).fold(0.0, f64::max);
    let needed_bytes = if has_gradient { 4.0 } else { 2.0 } * 2.0 * size * runs * group.layers as f64;
    let bytes: f64 = between().map(|node| node.runs * node.row.bytes.unwrap_or(0) as f64).sum();
    total_us(between()) * (1.0 - needed_bytes / bytes.max(1.0))
}
