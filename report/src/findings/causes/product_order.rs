//! A chain of matmuls that makes a large matrix on its way to a small one.

use super::{Cure, Gain, Group, Step, at, spent, total_us};

const CURE: Cure = Cure {
    code: Some("jnp.linalg.multi_dot([a, b, c])"),
    advice: "Multiply in the other order, as {} does. That rounds differently.",
};
const LEAST_GROWTH: f64 = 4.0;

pub(super) fn find<'a>(step: &Step<'a>, groups: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_linear = |group: &&Group| {
        let mut ops = group.nodes.iter().flat_map(|node| node.ops);
        let are_products =
            group.nodes.iter().all(|node| node.row.matmul.is_some() && !node.does("convolution"));
        are_products
            && group.nodes.iter().all(|node| node.loads().count() <= 2)
            && ops.all(|op| matches!(op.opcode.as_str(), "dot" | "convert" | "transpose" | "copy"))
    };
    let gain = |group: &Group<'a>| {
        let observed = format!(
            "A matmul{} makes {} only for the next matmul to shrink it, which takes {}.",
            at(&group.nodes),
            group.passed[0].shape,
            spent(&group.nodes)
        );
        let after_us = (total_us(&group.nodes) / group.growth).max(step.roof.moving_us(group.outer_bytes));
        Gain::replacing(observed, CURE, &group.nodes, [4.0, 1.5, 0.0].map(|times| times * after_us))
    };
    groups.iter().filter(|group| group.growth >= LEAST_GROWTH).filter(is_linear).map(gain).collect()
}
