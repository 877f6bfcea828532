//! Attention whose scores go through memory.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, spent};
use crate::cells;

const CURE: Cure = Cure {
    code: Some(r#"jax.nn.dot_product_attention(q, k, v, is_causal=is_causal, implementation="cudnn")"#),
    advice: "Try {}, which never stores them. It needs bf16 or f16 and an NVIDIA card from Ampere on, and rounds differently.",
};
/// Of the card's peak for 16 bits, counting the scores that a causal mask skips: at least, most likely, at most.
const FUSED_SPEED: [f64; 3] = [0.22, 0.42, 0.8];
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
        matmuls.filter(|it| it.batch > 1).any(|it| (it.batch * size(it)) as f64 >= scores)
    };
    group.has("exponential") && any(|it| it.m * it.n) && any(|it| it.m.max(it.n) * it.k)
}

fn gain<'a>(step: &Step<'a>, group: &Group<'a>) -> Gain<'a> {
    // The fused kernel reads the heads where they lie.
    let around = group.matmuls().flat_map(|node| step.makers(node).chain(step.readers(node).map(|it| it.0)));
    let transposes = around.filter(|node| node.only_moves() && node.has("transpose"));
    let nodes: Vec<Node> =
        group.nodes.iter().copied().chain(transposes).unique_by(|node| node.index).collect();
    let flops: f64 = group.matmuls().filter_map(|it| Some(it.runs * it.row.matmul.as_ref()?.flops())).sum();
    let after_us = match step.roof.peak(Some("bf16")) {
        Some(peak) => FUSED_SPEED.map(|speed| {
            (RECOMPUTED * flops / peak).max(step.roof.moving_us(group.outer_bytes) / 2.0) / speed
        }),
        None => REMAINING.map(|fraction| fraction * super::total_us(&nodes)),
    };
    let observed = format!(
        "Attention{} stores its scores, {}, only to load them again: it moves {} of them, and takes {}.",
        at(&group.nodes),
        group.passed[0].shape,
        cells::count(group.passed_bytes as u64, "B"),
        spent(&nodes)
    );
    Gain::replacing(observed, CURE, &nodes, after_us)
}
