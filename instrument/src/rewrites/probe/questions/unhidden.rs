//! What does an op cost where nothing hides it?

use hlo_parser::{Effort, OpClass};

use super::{Weights, difference};
use crate::body::{Emitter, Flow, NodeId};
use crate::rewrites::probe::alterations::repeat::{Recipe, Round};
use crate::rewrites::probe::alterations::{Alteration, chain};

/// Each has twice the repeats of the one before.
const RUNGS: u32 = 6;
/// What the last rung may take in a step, if an expensive op is all of its kernel and a cheap one an eighth.
const LONGEST_US: f64 = 250e3;

pub(super) struct Rung {
    pub repeats: usize,
    pub added: Weights,
    pub growth: Weights,
}

pub(super) fn ladder(flow: &Flow, id: NodeId, us_in_a_step: f64) -> Result<Vec<Rung>, &'static str> {
    let (node, recipe) = (flow.node(id), Recipe::of(flow, id).map(|(recipe, _)| recipe));
    if recipe.is_none() && !chain::is_possible(flow, id) {
        return Err(match node.class() {
            OpClass::Elementwise => "it cannot be repeated in this kernel, so it has no unhidden cost",
            _ => "only an elementwise op can be repeated until nothing hides it",
        });
    }
    // Enough to outlast the loads of several arrays. Triton unrolls each repeat over a whole tile.
    let most = match Effort::of(node.opcode) {
        Effort::Instruction => 1024,
        Effort::Routine => 128,
        Effort::Branching => 64,
    } / if flow.emitter == Emitter::Triton { 2 } else { 1 };
    let (least, in_a_kernel) = if recipe.is_some() { (4, 8.0) } else { (1, 1.0) };
    let affordable = ((in_a_kernel * LONGEST_US / us_in_a_step) as usize).clamp(2 * least, most);
    let most = 1 << affordable.ilog2();
    let rung = |repeats: usize| {
        let copy = |is_control| match &recipe {
            Some(Recipe { round: Round::Identity, .. }) if is_control => Alteration::NONE,
            Some(recipe) => {
                Alteration::Repeating { ops: vec![id], rounds: repeats / recipe.ops_in_a_round(), is_control }
            }
            None => Alteration::Chaining { op: id, rounds: repeats, is_control },
        };
        // A cheap op's control does as much work as its repeats, so that work too must have come to show.
        let slowest_to_grow = copy(recipe.as_ref().is_some_and(|recipe| recipe.round != Round::Identity));
        let growth = difference(slowest_to_grow, Alteration::NONE, 1);
        Rung { repeats, added: difference(copy(false), copy(true), 1), growth }
    };
    Ok((0..RUNGS)
        .rev()
        .map(|halvings| most >> halvings)
        .filter(|&repeats| repeats >= least)
        .map(rung)
        .collect())
}
