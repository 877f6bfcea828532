//! What do the launch, each load and each store cost?
//!
//! Between the memory-only copy and a kernel that does nothing, loads and stores are taken away in steps.

use hlo_parser::OpClass;
use itertools::{Itertools, chain};

use super::{Weights, sum};
use crate::Access;
use crate::body::{Body, Emitter, Flow, Input, NodeId};
use crate::rewrites::probe::alterations::{Alteration, repeat};
use crate::work::DividedWork;

/// Each costs two copies. More arrays than this are measured a few together.
const MOST_STEPS: usize = 4;
/// An array is small beside one that is this many times as large.
const SMALL: u64 = 16;

/// One load or store.
#[derive(Clone)]
pub(super) struct Move {
    pub kind: Access,
    pub position: usize,
    pub bytes: u64,
    /// For a load that a copy can do without.
    pub parameter: Option<NodeId>,
    /// The exact copy without it.
    pub without: Option<Alteration>,
}

/// Moves that are measured together, and divided by their bytes.
pub(super) struct Group {
    pub moves: Vec<Move>,
    pub cost: Weights,
}

pub(super) struct Traffic {
    /// With the fewest copies: all loads are one group.
    pub coarse: Vec<Group>,
    pub fine: Vec<Group>,
    /// An op that every copy holds, and what it takes with nothing to load.
    pub core: Option<(NodeId, Weights)>,
}

impl Traffic {
    pub fn of(flow: &Flow, memory_only: &Body, work: &DividedWork) -> Self {
        let (loads, stores) = (loads(flow, memory_only, work), stores(flow, work));
        let (loaded, stored, core) = (bytes(&loads), bytes(&stores), core(flow));
        let (no_loads, fill) = (without(&loads), vec![(Alteration::filling(stored), 1.0)]);
        let beyond = |slower: &Weights, faster: &Weights| sum([(slower, 1.0), (faster, -1.0)]);
        let reduced = flow.body.nodes.iter().filter(|node| node.class() == OpClass::Reduction);
        let reduced = reduced.map(|node| flow.node(node.operands[0]).kind.sizes().iter().product()).max();
        // A kernel that loads nothing still starts its threads, and its loads hide that time. So it
        // is theirs, unless they are too few to hide anything.
        let are_few = loaded.saturating_mul(SMALL) < reduced.unwrap_or(0).max(stored);
        let end = if core.is_some() || are_few { &no_loads } else { &fill };
        let storing = if are_few && reduced.is_none() && core.is_none() { &no_loads } else { &fill };
        let store_cost = beyond(storing, &vec![(Alteration::LAUNCH, 1.0)]);

        let load_cost = beyond(&without(&[]), end);
        // Scalars stay in every copy.
        let (loads, stores) =
            if load_cost.is_empty() { (Vec::new(), [loads, stores].concat()) } else { (loads, stores) };
        let of_stores = || Group { moves: stores.clone(), cost: store_cost.clone() };
        Self {
            fine: chain(in_steps(&loads, end), [of_stores()]).collect(),
            coarse: vec![Group { moves: loads, cost: load_cost }, of_stores()],
            core: core.map(|id| (id, beyond(&no_loads, &fill))),
        }
    }
}

pub(super) fn bytes(moves: &[Move]) -> u64 {
    moves.iter().fold(0, |sum, it| sum.saturating_add(it.bytes))
}

/// The memory-only copy without these loads.
fn without(loads: &[Move]) -> Weights {
    let unread = loads.iter().filter_map(|load| load.parameter).sorted().collect();
    vec![(Alteration::MemoryOnly { keeping: None, unread }, 1.0)]
}

/// The small loads go first. A large one saves more the earlier it goes, so it gets the mean of two orders.
fn in_steps(loads: &[Move], end: &Weights) -> Vec<Group> {
    let largest = loads.iter().filter(|it| it.parameter.is_some()).map(|it| it.bytes).max().unwrap_or(0);
    let is_large = |it: &Move| it.parameter.is_some() && it.bytes.saturating_mul(SMALL) >= largest;
    let (mut large, mut small): (Vec<_>, Vec<_>) = loads.iter().cloned().partition(is_large);
    large.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    let mut steps = large.chunks(large.len().div_ceil(MOST_STEPS).max(1)).map(<[_]>::to_vec).collect_vec();
    if small.iter().all(|it| it.parameter.is_none()) {
        match steps.last_mut() {
            Some(last) => last.append(&mut small),
            None => steps.push(std::mem::take(&mut small)),
        }
    }
    let after = |gone: &[Vec<Move>]| match gone.len() == steps.len() {
        true => end.clone(),
        false => without(&[small.clone(), gone.concat()].concat()),
    };
    let step = |at: usize| {
        let (forward, backward) = ([&steps[..at], &steps[..=at]], [&steps[at + 1..], &steps[at..]]);
        let ([a, b], [c, d]) = (forward.map(after), backward.map(after));
        Group { moves: steps[at].clone(), cost: sum([(&a, 0.5), (&b, -0.5), (&c, 0.5), (&d, -0.5)]) }
    };
    let of_small = Group { moves: small.clone(), cost: sum([(&without(&[]), 1.0), (&after(&[]), -1.0)]) };
    chain((0..steps.len()).map(step), [of_small]).collect()
}

/// Those of the memory-only copy. What only a scatter reads is part of that op's cost.
fn loads(flow: &Flow, memory_only: &Body, work: &DividedWork) -> Vec<Move> {
    let read = memory_only.inputs().filter_map(|(input, _)| input.operand()).collect_vec();
    let load = |id: NodeId| {
        let position =
            flow.node(id).input.as_ref().and_then(Input::operand).filter(|it| read.contains(it))?;
        let kind = &flow.node(id).kind;
        let is_array = !kind.element.is_empty() && !kind.is_scalar();
        let parameter = (is_array && !flow.is_write_index[id] && !flow.owns_buffer[id]).then_some(id);
        let bytes = *work.loads.get(position).filter(|&&bytes| bytes > 0)?;
        let without = parameter.map(Alteration::Unread);
        Some(Move { kind: Access::Load, position, bytes, parameter, without })
    };
    (0..flow.body.nodes.len()).filter_map(load).collect()
}

fn stores(flow: &Flow, work: &DividedWork) -> Vec<Move> {
    // Triton has a tile for each output, and an update must keep its place among them.
    let is_in_place = flow.body.nodes.iter().any(|node| node.class() == OpClass::InPlace);
    let can_drop = flow.body.outputs().len() > 1 && flow.emitter != Emitter::Triton && !is_in_place;
    let store = |(position, &bytes)| {
        let without = can_drop.then_some(Alteration::Unwritten(position));
        Move { kind: Access::Store, position, bytes, parameter: None, without }
    };
    work.stores.iter().enumerate().map(store).collect()
}

fn core(flow: &Flow) -> Option<NodeId> {
    let last = |is_core: &dyn Fn(NodeId) -> bool| (0..flow.body.nodes.len()).rfind(|&id| is_core(id));
    let is_of = |id: NodeId, class| flow.node(id).class() == class;
    last(&|id| is_of(id, OpClass::Matmul))
        .or_else(|| last(&|id| is_of(id, OpClass::Reduction) && !repeat::can_double(flow, id)))
}
