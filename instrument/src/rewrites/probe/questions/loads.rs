//! What do the loads cost that only one op needs?

use hlo_parser::OpClass;
use rustc_hash::FxHashMap;

use super::{Weights, difference};
use crate::body::{Flow, NodeId};
use crate::rewrites::probe::alterations::{Alteration, repeat};

/// For each node that has any: the loads that it post-dominates.
pub(super) fn costs(flow: &Flow, post_dominators: &[Option<NodeId>]) -> FxHashMap<NodeId, Weights> {
    let nodes = &flow.body.nodes;
    // Without its load the compiler may drop a reduction, whose unmeasured work would pass for the load.
    let mut hides_a_reduction = vec![false; nodes.len()];
    for (id, node) in nodes.iter().enumerate().rev() {
        if hides_a_reduction[id] || (node.class() == OpClass::Reduction && !repeat::can_double(flow, id)) {
            node.operands.iter().for_each(|&operand| hides_a_reduction[operand] = true);
        }
    }
    let mut loads = FxHashMap::<NodeId, Vec<NodeId>>::default();
    for id in (0..nodes.len()).filter(|&id| is_droppable_load(flow, id) && !hides_a_reduction[id]) {
        let above = std::iter::successors(post_dominators[id], |&at| post_dominators[at]);
        above.for_each(|above| loads.entry(above).or_default().push(id));
    }
    let cost =
        |unread| difference(Alteration::MEMORY_ONLY, Alteration::MemoryOnly { keeping: None, unread }, 1);
    loads.into_iter().map(|(op, unread)| (op, cost(unread))).collect()
}

fn is_droppable_load(flow: &Flow, id: NodeId) -> bool {
    let node = flow.node(id);
    let is_array = !node.kind.element.is_empty() && !node.kind.is_scalar();
    node.input.is_some() && is_array && !flow.is_write_index[id] && !flow.owns_buffer[id]
}
