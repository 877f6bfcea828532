//! What does one fused op cost?

use std::collections::HashMap;

use hlo_parser::{Effort, OpClass};
use itertools::Itertools;

use super::{Weights, difference};
use crate::Method;
use crate::body::{Emitter, Flow, NodeId, downstream};
use crate::rewrites::probe::alterations::repeat::{self, Recipe, Round};
use crate::rewrites::probe::alterations::{Alteration, remove};

/// The least number of repeats in a copy: enough to show, and too few to change what bounds it.
const REPEATS: usize = 8;

const CONSTANT: &str = "a constant, which the compiler works out";
const MATMUL: &str = "no copy can do without the matmul";
const WRITE: &str = "it is the kernel's write, so its time is the store's";
const INDEXING: &str = "it only decides which element is read, so its time is in the loads and stores";
const AFTER_REDUCTION: &str =
    "it follows the reduction, where a change would make XLA emit another kind of kernel";
const TILED: &str = "Triton cannot tile a copy without this transpose, so its time is in the loads";
const SPREADS: &str = "it hands a reduction's result to its row, and no copy isolates that";
const STEERS: &str = "its values steer an op that no copy can do without";
const UNSUPPORTED: &str = "no copy can leave out or repeat this op on this type";

/// How to measure an op, or why no copy can.
pub(super) type Cost = Result<(Method, Weights), &'static str>;

pub(super) fn costs(flow: &Flow, ops: &[NodeId]) -> Vec<Cost> {
    let alike = ops.iter().filter_map(|&id| Some((Recipe::of(flow, id)?.0, id))).into_group_map();
    ops.iter().map(|&id| cost(flow, id, &alike)).collect()
}

fn cost(flow: &Flow, id: NodeId, alike: &HashMap<Recipe, Vec<NodeId>>) -> Cost {
    let node = flow.node(id);
    if remove::is_possible(flow, id) {
        // Without a broadcast, what feeds it and what follows it would be computed less often.
        if node.opcode == "broadcast" {
            let with_it = Alteration::MemoryOnly { keeping: Some(id), unread: Vec::new() };
            let has_loads =
                downstream(flow.body, |_, node| node.input.is_some() && !node.kind.is_scalar())[id];
            return has_loads
                .then(|| (Method::Removed, difference(with_it, Alteration::MEMORY_ONLY, 1)))
                .ok_or(INDEXING);
        }
        let context = remove::context(flow, id).ok_or(STEERS)?;
        let with_it_gone = Alteration::Without(context.iter().copied().chain([id]).collect());
        return Ok((Method::Removed, difference(Alteration::Without(context), with_it_gone, 1)));
    }
    if let Some((recipe, _)) = Recipe::of(flow, id) {
        let ops = &alike[&recipe];
        let rounds = REPEATS.div_ceil(ops.len() * recipe.ops_in_a_round()).next_multiple_of(2);
        let repeating = |is_control| Alteration::Repeating { ops: ops.clone(), rounds, is_control };
        let control = if recipe.round == Round::Identity { Alteration::NONE } else { repeating(true) };
        let added = rounds * ops.len() * recipe.ops_in_a_round();
        return Ok((Method::Repeated, difference(repeating(false), control, added)));
    }
    if repeat::can_double(flow, id) {
        return Ok((Method::Doubled, difference(Alteration::Doubling(id), Alteration::NONE, 1)));
    }
    Err(match node.class() {
        _ if flow.is_constant[id] => CONSTANT,
        OpClass::Matmul => MATMUL,
        OpClass::InPlace => WRITE,
        _ if node.opcode == "transpose" && flow.emitter == Emitter::Triton => TILED,
        _ if node.opcode == "broadcast"
            && downstream(flow.body, |_, node| node.class() == OpClass::Reduction)[id] =>
        {
            SPREADS
        }
        OpClass::Movement => INDEXING,
        _ if flow.is_epilogue[id] => AFTER_REDUCTION,
        _ if flow.is_write_index[id] && Effort::is_routine(node.opcode) => STEERS,
        _ => UNSUPPORTED,
    })
}
