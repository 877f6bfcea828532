//! A large array that each trip of a loop copies.

use super::{Cure, Gain, Group, Node, Step, at, grouped, spent, whole};
use crate::cells;

const CURE: Cure = Cure {
    code: Some("jax.lax.dynamic_update_slice_in_dim(cache, new, position, axis)"),
    advice: "Keep it in the loop's carry, write only what is new, as {} does, and read it only after that.",
};
/// A shorter copy is mostly its launch.
const LEAST_US: f64 = 8.0;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_copy = |node: Node| {
        // Training must stack its residuals, and slice them again.
        let is_trained = node.row.scope.as_deref().is_some_and(|scope| scope.contains("jvp("));
        let is_plain = ["copy", "dynamic-slice", "dynamic-update-slice"].iter().any(|it| node.has(it))
            && !["convert", "transpose", "broadcast"].iter().any(|it| node.has(it));
        let is_plain = is_plain && node.only_moves() && !is_trained;
        node.row.parent.is_some() && node.runs > 1.0 && node.us > LEAST_US * node.runs && is_plain
    };
    let gain = |copies: Vec<Node<'a>>| {
        let looping = copies[0].row.parent.as_ref().and_then(|name| step.node(name));
        let observed = format!(
            "Each of {} trips of the loop{} copies {}, such as {}. That takes {}.",
            cells::per_step(copies[0].runs),
            at(looping.as_slice()),
            cells::count(
                copies.iter().flat_map(|it| it.stores()).map(|store| store.bytes as f64).sum::<f64>() as u64,
                "B"
            ),
            copies[0].stores().next().map_or("", |store| &store.shape),
            spent(&copies)
        );
        let users =
            copies.iter().flat_map(|&copy| [copy].into_iter().chain(step.readers(copy).map(|it| it.0)));
        let lines = users.chain(looping).filter_map(|node| node.row.source.as_deref());
        Gain::new(observed, CURE, whole(&copies), [0.4, 0.9, 1.1]).at(lines)
    };
    grouped(step.select(is_copy), |node| node.row.parent.as_deref()).into_iter().map(gain).collect()
}
