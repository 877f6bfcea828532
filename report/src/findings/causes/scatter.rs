//! A scatter far below its roof, as where many updates meet in one place.

use super::{Cure, Gain, Group, Node, Step, at, size, spent, time, total_least_us};

const IN_16_BITS: Cure = Cure {
    code: Some("table.astype(jnp.float32)[ids].astype(table.dtype)"),
    advice: "Add in float32, which has a native atomic. For a gather's gradient, gather from that type, as in {}. The sums get more exact.",
};
const OTHER: Cure = Cure {
    code: Some("jax.ops.segment_sum(values, ids, count, indices_are_sorted=True)"),
    advice: "Keep the data in the order of its indices, and say so, as in {}. For a few hundred places, a matmul with a one-hot matrix avoids the collisions.",
};
const LEAST_TIMES_ROOF: f64 = 5.0;
/// A scatter in float32 takes this many times its roof: at most, most likely, at least.
const TIMES_ROOF: [f64; 3] = [12.0, 3.0, 1.0];
/// Of any other scatter: what one without collisions takes, and the least of its gap that is likely to be had.
const SORTED_TIMES_ROOF: f64 = 6.0;
const LEAST_LIKELY: f64 = 0.3;
/// For each element of the destination: a fill, a load and a narrower store.
const CONVERTED_BYTES: f64 = 8.0;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_slow = |node: Node| node.has("scatter") && node.us > LEAST_TIMES_ROOF * node.least_us;
    let gain = |nodes: Vec<Node<'a>>| {
        let least_us = total_least_us(&nodes);
        let shape = crate::cells::shape(&nodes[0].row.shape);
        let is_narrow = nodes[0].stores().any(|store| matches!(super::element_type(store), "bf16" | "f16"));
        let observed = format!(
            "A scatter{} into {shape} takes {}, where its bytes need {}. {}.",
            at(&nodes),
            spent(&nodes),
            time(least_us),
            if is_narrow {
                "Updates that collide are retried, one after another"
            } else {
                "Its updates collide, or miss the cache"
            }
        );
        if !is_narrow {
            let likely = (1.0 - SORTED_TIMES_ROOF * least_us / super::total_us(&nodes)).max(LEAST_LIKELY);
            return Gain::new(observed, OTHER, super::above_the_roof(&nodes), [0.0, likely, 1.0]);
        }
        let converted: f64 =
            nodes.iter().map(|node| node.runs * size(&node.row.shape) * CONVERTED_BYTES).sum();
        Gain::replacing(
            observed,
            IN_16_BITS,
            &nodes,
            TIMES_ROOF.map(|times| times * least_us + step.roof.moving_us(converted)),
        )
    };
    step.by_line(is_slow).into_iter().map(gain).collect()
}
