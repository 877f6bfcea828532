//! Work in a loop that gives the same result in each trip. XLA:GPU does not move it out.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Cure, Gain, Group, Node, Step, at, grouped, spent};
use crate::cells;

const CURE: Cure = Cure { code: None, advice: "Work it out once, before the loop." };

/// Those of a loop's `body` that depend on nothing that a trip changes.
fn invariant<'a>(step: &Step<'a>, body: &[Node<'a>]) -> Vec<Node<'a>> {
    let (mut found, mut known) = (Vec::new(), FxHashSet::default());
    let is_inside = |node: Node<'a>| {
        let outer = std::iter::successors(Some(node), |it| step.node(it.row.parent.as_ref()?));
        outer.take(step.nodes.len()).any(|it| it.row.parent == body[0].row.parent)
    };
    let in_order = body.iter().filter_map(|&node| Some((node.hlo?, node))).sorted_by_key(|it| it.0.id());
    for (op, node) in in_order {
        let is_fixed = |load| match step.array(load).maker {
            Some((maker, _)) => known.contains(&maker.index) || !is_inside(maker),
            None => {
                load.is_argument
                    || op.operands().any(|it| {
                        it.instruction.opcode() == "constant" && it.instruction.name() == load.array
                    })
            }
        };
        // What is written into, or handed to the next trip, has to be made again.
        let is_kept = node.stores().all(|it| !step.array(it).is_result)
            && !step.users(node).into_iter().any(Node::updates);
        if node.row.flops.is_some()
            && !op.has_side_effect()
            && !node.updates()
            && is_kept
            && node.loads().all(is_fixed)
        {
            known.insert(node.index);
            found.push(node);
        }
    }
    found
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |body: Vec<Node<'a>>| {
        let looping = step.node(body[0].row.parent.as_ref()?).filter(|it| it.row.opcode == "while")?;
        let nodes = invariant(step, &body);
        let observed = format!(
            "Work{} gives the same result in each of {} trips of the loop{}, and takes {}.",
            at(&nodes),
            cells::per_step(nodes.first()?.runs),
            at(&[looping]),
            spent(&nodes)
        );
        let stakes = nodes.iter().map(|&node| (node, node.us * (1.0 - looping.runs / node.runs).max(0.0)));
        Some(Gain::new(observed, CURE, stakes.collect(), [0.8, 1.0, 1.1]))
    };
    grouped(step.select(|_| true), |node| node.row.parent.as_deref()).into_iter().filter_map(gain).collect()
}
