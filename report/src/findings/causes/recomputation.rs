//! Work of the forward pass that is done again, to save memory.

use hlo_parser::OpClass;

use super::{Cure, Gain, Group, Node, Step, at, spent, whole};

const CURE: Cure = Cure {
    code: Some("jax.checkpoint(f, policy=jax.checkpoint_policies.dots_saveable)"),
    advice: "If memory allows, take the checkpoint off, or keep the matmuls' results, as {} does.",
};
const BY_XLA: Cure = Cure {
    code: None,
    advice: "XLA does that where memory is short, so donate arguments, or take a smaller batch.",
};

/// A kernel of the backward pass may recompute a few cheap ops as it goes.
fn is_recomputed(node: Node) -> bool {
    let is_again = |row: &hloprof_profile::Row| {
        row.scope.as_deref().is_some_and(|it| it.contains("rematted_computation"))
    };
    let mut named =
        node.work().filter(|op| op.scope.is_some() && OpClass::of(&op.opcode) != OpClass::Movement);
    is_again(node.row) && named.all(is_again)
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |test: fn(Node) -> bool, who, cure, saved| {
        let nodes: Vec<_> = step.select(test).collect();
        let observed =
            format!("{who} repeats work of the forward pass{}, which takes {}.", at(&nodes), spent(&nodes));
        Gain::new(observed, cure, whole(&nodes), saved)
    };
    vec![
        gain(is_recomputed, "`jax.checkpoint`", CURE, [0.5, 0.9, 1.2]),
        gain(|node| node.row.name.contains(".remat"), "XLA", BY_XLA, [0.0, 0.9, 1.0]),
    ]
}
