//! A large array that each trip of a loop copies, or that a scan takes apart and stacks again.

use super::{Cure, Gain, Group, Node, Step, at, distinct, grouped, size, spent, whole};
use crate::cells;

const CURE: Cure = Cure {
    code: Some("jax.lax.dynamic_update_slice_in_dim(cache, new, position, axis)"),
    advice: "Keep it in the loop's carry, write only what is new, as {} does, and read it only after that. \
        If all of it is new in each trip, unroll the loop by two.",
};
/// A shorter copy is mostly its launch.
const LEAST_US: f64 = 8.0;

fn is_copy<'a>(step: &Step<'a>, node: Node<'a>) -> bool {
    let moves = |node: &Node| node.only_moves() && node.us > LEAST_US * node.runs;
    // Slicing weights, or stacking results, is what a scan is for.
    let is_needless = match (node.has("dynamic-slice"), node.has("dynamic-update-slice")) {
        (true, true) => true,
        (true, false) => step.users(node).into_iter().any(Node::updates),
        (false, true) => step.makers(node).any(|maker| maker.index != node.index && maker.updates()),
        (false, false) => node.has("copy") && !node.has("transpose"),
    };
    let is_trained = node.row.scope.as_deref().is_some_and(|scope| scope.contains("jvp("));
    node.row.parent.is_some() && node.runs > 1.0 && moves(&node) && is_needless && !is_trained
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |copies: Vec<Node<'a>>| {
        let looping = step.node(copies[0].row.parent.as_ref()?)?;
        // XLA fills the array that a scan stacks into, and copies it to where a donated one was.
        let is_stack =
            |node: Node| copies.iter().any(|it| it.updates() && size(&it.row.shape) == size(&node.row.shape));
        let is_beside = |node: Node<'a>| {
            let is_next = |node, next: Node| step.users(node).iter().any(|user| user.index == next.index);
            node.work().all(|op| matches!(op.opcode.as_str(), "copy" | "broadcast"))
                && is_stack(node)
                && (is_next(node, looping) || is_next(looping, node))
        };
        let nodes = distinct(copies.iter().copied().chain(step.select(is_beside)));
        let observed = format!(
            "Each of {} trips of the loop{} copies {} of arrays such as {}. That takes {}.",
            cells::per_step(copies[0].runs),
            at(&[looping]),
            cells::count(
                copies.iter().flat_map(|it| it.stores()).map(|it| it.bytes as f64).sum::<f64>() as u64,
                "B"
            ),
            copies[0].stores().next()?.shape,
            spent(&nodes)
        );
        let users = copies.iter().flat_map(|&copy| [copy].into_iter().chain(step.users(copy)));
        let lines = [looping].into_iter().chain(users).filter_map(|node| node.row.source.as_deref());
        Some(Gain::new(observed, CURE, whole(&nodes), [0.4, 0.9, 1.1]).at(lines))
    };
    let copies = step.select(|node| is_copy(step, node));
    grouped(copies, |node| node.row.parent.as_deref()).into_iter().filter_map(gain).collect()
}
