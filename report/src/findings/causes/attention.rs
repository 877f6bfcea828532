//! Attention whose scores go through memory.

use super::{Cure, Gain, Group, Step, at, distinct, spent};
use crate::cells;

const CURE: Cure = Cure {
    code: Some(r#"jax.nn.dot_product_attention(q, k, v, is_causal=is_causal, implementation="cudnn")"#),
    advice: "Try {}, which never stores them. It needs bf16 or f16 and an NVIDIA card from Ampere on, and rounds differently.",
};
/// Of the card's peak for 16 bits, counting the scores that a causal mask skips: at least, most likely, at most.
const FUSED_SPEED: [f64; 3] = [0.25, 0.45, 0.8];
/// What the fused kernels take however small they are, for each matmul that they replace.
const LEAST_US: f64 = 2.5;
/// The backward pass works out the scores again.
const RECOMPUTED: f64 = 7.0 / 6.0;
/// Where the card's peak is not known: the fractions of the time that remain.
const REMAINING: [f64; 3] = [0.7, 0.3, 0.1];

pub(super) fn find<'a>(step: &Step<'a>, groups: &[Group<'a>]) -> Vec<Gain<'a>> {
    let groups = groups.iter().filter(|group| !step.run.is_on_cpu() && is_attention(group));
    groups.map(|group| gain(step, group)).collect()
}

/// One product makes the scores and another sums over them, each for many heads.
fn is_attention(group: &Group) -> bool {
    let scores = super::elements(group.passed[0]);
    let any = |size: fn(&hloprof_profile::Matmul) -> u64| {
        let matmuls = group.matmuls().filter_map(|node| node.row.matmul.as_ref());
        matmuls.filter(|it| it.batch > 1).any(|it| it.batch as f64 * size(it) as f64 >= scores)
    };
    group.has("exponential")
        && any(|it| it.m.saturating_mul(it.n))
        && any(|it| it.m.max(it.n).saturating_mul(it.k))
}

fn gain<'a>(step: &Step<'a>, group: &Group<'a>) -> Gain<'a> {
    // The fused kernel reads the heads where they lie.
    let around = group.matmuls().flat_map(|node| step.neighbours(node));
    let transposes = around.filter(|node| node.only_moves() && node.has("transpose"));
    let nodes = distinct(group.nodes.iter().copied().chain(transposes));
    let flops: f64 = group.matmuls().filter_map(|it| Some(it.runs * it.row.matmul.as_ref()?.flops())).sum();
    let least_us: f64 = group.matmuls().map(|node| node.runs * LEAST_US).sum();
    let moving_us = step.roof.moving_us(group.outer_bytes);
    let after_us = match step.roof.peak(Some("bf16")) {
        Some(peak) => {
            FUSED_SPEED.map(|speed| least_us + (RECOMPUTED * flops / peak).max(moving_us / 2.0) / speed)
        }
        None => REMAINING.map(|fraction| fraction * super::total_us(&nodes)),
    };
    let widening =
        step.widenings.iter().find(|it| group.matmuls().any(|node| it.kernels.contains(&node.row.name)));
    let widened = widening
        .map(|it| format!(" Its operands are widened to {}{}.", it.wide, cells::at(Some(&it.source))));
    let observed = format!(
        "Attention{} stores its scores, {}, only to load them again: it moves {} of them, and takes {}.{}",
        at(&group.nodes),
        group.passed[0].shape,
        cells::count(group.passed_bytes as u64, "B"),
        spent(&nodes),
        widened.unwrap_or_default()
    );
    let start = widening.map(|it| it.source.as_str());
    Gain::replacing(observed, CURE, &nodes, after_us)
        .at(super::lines(super::whole(&group.nodes)).into_iter().chain(start))
}
