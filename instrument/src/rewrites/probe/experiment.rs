//! Decides which copies of one fusion to run, and what each difference between them means.

use std::collections::BTreeSet;

use hlo_parser::{Effort, OpClass};
use rustc_hash::FxHashMap;

use super::body::{Body, NodeId};
use super::flow::{Emitter, Flow, downstream};
use super::repeat::{self, Recipe, Round};
use super::{floor, remove};
use crate::Method;

/// The least number of repeats in a copy: enough to show, and too few to change what bounds it.
const REPEATS: usize = 8;

const CONSTANT: &str = "a constant, which the compiler works out";
const MATMUL: &str = "no copy can do without the matmul, so its time is in the base";
const WRITE: &str = "it is the kernel's write, so its time is in the base";
const INDEXING: &str =
    "it only decides which element is read, and no copy isolates that: its time is in the base";
const AFTER_REDUCTION: &str =
    "it follows the reduction, where a change would make XLA emit another kind of kernel";
const TILED: &str = "Triton cannot tile a copy without this transpose: its time is in the base";
const SPREADS: &str =
    "it hands a reduction's result to its row, and no copy isolates that: its time is in the base";
const STEERS: &str = "its values steer an op that no copy can do without";
const UNSUPPORTED: &str = "no copy can leave out or repeat this op on this type: its time is in the base";

/// How a copy differs from the fusion.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Alteration {
    Without(BTreeSet<NodeId>),
    Repeating { ops: Vec<NodeId>, rounds: usize, is_control: bool },
    Doubling(NodeId),
    Floor { keeping: Option<NodeId>, unread: Vec<NodeId> },
    DoubledFloor,
}

impl Alteration {
    pub const NONE: Self = Self::Without(BTreeSet::new());
    const FLOOR: Self = Self::Floor { keeping: None, unread: Vec::new() };

    pub fn apply<'m>(&self, flow: &Flow<'_, 'm>) -> Body<'m> {
        match self {
            Self::Without(gone) => remove::from(flow, gone),
            Self::Repeating { ops, rounds, is_control } => {
                repeat::elementwise(flow, ops, *rounds, *is_control)
            }
            Self::Doubling(reduction) => repeat::reductions(flow, &[*reduction]),
            Self::Floor { keeping, unread } => floor::of(flow, *keeping, unread),
            Self::DoubledFloor => floor::doubled(&Flow::of(&floor::of(flow, None, &[]), flow.emitter)),
        }
    }
}

/// The weight of each copy's time in a figure.
pub(super) type Weights = Vec<(Alteration, f64)>;

pub(super) struct Question {
    pub node: NodeId,
    /// The nearest post-dominator that does work.
    pub dominator: Option<NodeId>,
    pub own: Result<(Method, Weights), &'static str>,
    /// What the loads cost that only this op needs.
    pub loads: Option<Weights>,
}

pub(super) struct Experiment {
    /// One for each node that does work.
    pub questions: Vec<Question>,
    /// What all ops cost together.
    pub total: Weights,
}

fn difference(dearer: Alteration, cheaper: Alteration, ops: usize) -> Weights {
    vec![(dearer, 1.0 / ops as f64), (cheaper, -1.0 / ops as f64)]
}

impl Experiment {
    pub fn of(flow: &Flow) -> Self {
        let nodes = &flow.body.nodes;
        let parents = flow.post_dominators();
        let works = |id: &NodeId| nodes[*id].class() != OpClass::Free;
        let dominators = |id: NodeId| std::iter::successors(parents[id], |&at| parents[at]).filter(works);

        // Without its load the compiler may drop a reduction, whose unmeasured work would pass for the load.
        let mut hides_a_reduction = vec![false; nodes.len()];
        for (id, node) in nodes.iter().enumerate().rev() {
            if hides_a_reduction[id] || (node.class() == OpClass::Reduction && !repeat::can_double(flow, id))
            {
                node.operands.iter().for_each(|&operand| hides_a_reduction[operand] = true);
            }
        }
        let mut alike = FxHashMap::<Recipe, Vec<NodeId>>::default();
        let mut loads = FxHashMap::<NodeId, Vec<NodeId>>::default();
        for (id, is_hiding) in hides_a_reduction.into_iter().enumerate() {
            if let Some((recipe, _)) = Recipe::of(flow, id) {
                alike.entry(recipe).or_default().push(id);
            }
            if is_droppable_load(flow, id) && !is_hiding {
                dominators(id).for_each(|above| loads.entry(above).or_default().push(id));
            }
        }
        let question = |node| Question {
            node,
            dominator: dominators(node).next(),
            own: own_cost(flow, node, &alike),
            loads: loads
                .remove(&node)
                .map(|unread| difference(Alteration::FLOOR, Alteration::Floor { keeping: None, unread }, 1)),
        };
        // The floor less the work left in it is what the kernel would take with no op at all.
        let total = vec![(Alteration::NONE, 1.0), (Alteration::FLOOR, -2.0), (Alteration::DoubledFloor, 1.0)];
        Self { questions: (0..nodes.len()).filter(works).map(question).collect(), total }
    }

    /// Each once, the exact copy first.
    pub fn alterations(&self) -> Vec<&Alteration> {
        let asked = self
            .questions
            .iter()
            .flat_map(|question| question.own.iter().map(|(_, weights)| weights).chain(&question.loads));
        let mut seen = rustc_hash::FxHashSet::default();
        let all = [&self.total].into_iter().chain(asked).flatten().map(|(alteration, _)| alteration);
        all.filter(|alteration| seen.insert(*alteration)).collect()
    }

    pub fn is_worth_running(&self) -> bool {
        let has_matmul = self.questions.iter().any(|question| question.own.as_ref().err() == Some(&MATMUL));
        self.questions
            .iter()
            .any(|question| question.own.is_ok() || (question.loads.is_some() && !has_matmul))
    }
}

fn is_droppable_load(flow: &Flow, id: NodeId) -> bool {
    let node = flow.node(id);
    let is_array = !node.kind.element.is_empty() && !node.kind.is_scalar();
    node.input.is_some() && is_array && !flow.is_write_index[id] && !flow.owns_buffer[id]
}

fn own_cost(
    flow: &Flow,
    id: NodeId,
    alike: &FxHashMap<Recipe, Vec<NodeId>>,
) -> Result<(Method, Weights), &'static str> {
    let node = flow.node(id);
    if remove::is_possible(flow, id) {
        // Without a broadcast, what feeds it and what follows it would be computed less often.
        if node.opcode == "broadcast" {
            let with_it = Alteration::Floor { keeping: Some(id), unread: Vec::new() };
            let has_loads =
                downstream(flow.body, |_, node| node.input.is_some() && !node.kind.is_scalar())[id];
            return has_loads
                .then(|| (Method::Removed, difference(with_it, Alteration::FLOOR, 1)))
                .ok_or(INDEXING);
        }
        let context = remove::context(flow, id).ok_or(STEERS)?;
        let with_it_gone = context.iter().copied().chain([id]).collect();
        return Ok((
            Method::Removed,
            difference(Alteration::Without(context), Alteration::Without(with_it_gone), 1),
        ));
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
