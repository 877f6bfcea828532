//! What do the launch, each load and each store cost?
//!
//! Between the memory-only copy and a kernel that does nothing, loads and stores are taken away in steps.

use hlo_parser::OpClass;
use itertools::{Itertools, chain};

use super::{Weights, sum};
use crate::body::{Body, Emitter, Flow, Input, NodeId};
use crate::rewrites::probe::alterations::{Alteration, remove, repeat};
use crate::work::DividedWork;
use crate::{Access, Target};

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
#[derive(Clone)]
pub(super) struct Group {
    pub moves: Vec<Move>,
    pub cost: Weights,
}

pub(in crate::rewrites::probe) struct Traffic {
    /// With the fewest copies: all loads are one group.
    pub(super) coarse: Vec<Group>,
    pub(super) fine: Vec<Group>,
    /// An op that no altered copy can do without, and what the kernel takes beyond its traffic.
    pub(super) core: Option<(NodeId, Weights)>,
}

impl Traffic {
    pub fn of(flow: &Flow, memory_only: &Body, work: &DividedWork, target: Target) -> Self {
        let (loads, stores) = (loads(flow, memory_only, work), stores(flow, work));
        let (fill, launch) = (once(Alteration::filling(bytes(&stores))), once(Alteration::LAUNCH));
        if let Some(core) = core(flow) {
            let mut groups = read_alone(flow, loads);
            groups.push(Group { moves: stores, cost: beyond(&fill, &launch) });
            let traffic = sum(groups.iter().map(|group| (&group.cost, 1.0)).chain([(&launch, 1.0)]));
            return Self {
                coarse: groups.clone(),
                fine: groups,
                core: Some((core, beyond(&without(&[]), &traffic))),
            };
        }
        let reductions = flow.body.nodes.iter().filter(|node| node.class() == OpClass::Reduction);
        let reduced = reductions.map(|node| flow.node(node.operands[0]).kind.elements()).max();
        // A kernel that loads nothing still starts its threads, and its loads hide that time. So it
        // is theirs, unless they are too few to hide anything.
        let are_few = bytes(&loads).saturating_mul(SMALL) < reduced.unwrap_or(0).max(bytes(&stores));
        // XLA:CPU divides a fusion among threads, and a fill would run on one.
        let is_divided =
            target == Target::Cpu && reduced.is_none() && flow.node(flow.body.root()).origin.is_some();
        let end = if are_few || is_divided { without(&loads) } else { fill.clone() };
        let (load_cost, store_cost) =
            (beyond(&without(&[]), &end), beyond(if reduced.is_none() { &end } else { &fill }, &launch));
        // Scalars stay in every copy.
        let (loads, stores) =
            if load_cost.is_empty() { (Vec::new(), [loads, stores].concat()) } else { (loads, stores) };
        let stores = Group { moves: stores, cost: store_cost };
        Self {
            fine: chain(in_steps(&loads, &end), [stores.clone()]).collect(),
            coarse: vec![Group { moves: loads, cost: load_cost }, stores],
            core: None,
        }
    }
}

fn once(alteration: Alteration) -> Weights {
    vec![(alteration, 1.0)]
}

fn beyond(slower: &Weights, faster: &Weights) -> Weights {
    sum([(slower, 1.0), (faster, -1.0)])
}

pub(super) fn bytes(moves: &[Move]) -> u64 {
    moves.iter().fold(0, |sum, it| sum.saturating_add(it.bytes))
}

/// The memory-only copy without these loads.
fn without(loads: &[Move]) -> Weights {
    let unread = loads.iter().filter_map(|load| load.parameter).sorted().collect();
    once(Alteration::MemoryOnly { keeping: None, unread })
}

/// Those of `loads` that can be measured alone and are large, the largest first, and the rest.
fn by_size(loads: &[Move], is_measurable: impl Fn(&Move) -> bool) -> (Vec<Move>, Vec<Move>) {
    let largest = loads.iter().filter(|it| is_measurable(it)).map(|it| it.bytes).max().unwrap_or(0);
    let is_large = |it: &Move| is_measurable(it) && it.bytes.saturating_mul(SMALL) >= largest;
    let (mut large, small): (Vec<_>, Vec<_>) = loads.iter().cloned().partition(is_large);
    large.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    (large, small)
}

/// Each large load by a kernel that does nothing else. With a scalar for an operand, Triton's matmul
/// loses its pipeline, and often gets slower. Reading a destination is part of the update's cost.
fn read_alone(flow: &Flow, mut loads: Vec<Move>) -> Vec<Group> {
    let parameter = |load: &Move| {
        (0..flow.body.nodes.len()).find(|&id| flow.node(id).input == Some(Input::Operand(load.position)))
    };
    loads.retain(|load| parameter(load).is_some_and(|id| !flow.owns_buffer[id]));
    let reading = |load: &Move| Alteration::reading(flow, parameter(load)?, load.bytes);
    let (large, mut small) = by_size(&loads, |load| reading(load).is_some());
    let group = |load: Move| {
        let (reader, its_store) = reading(&load)?;
        Some(Group { moves: vec![load], cost: beyond(&once(reader), &once(its_store)) })
    };
    let mut groups = large.into_iter().filter_map(group).collect_vec();
    if let Some(last) = groups.last_mut() {
        last.moves.append(&mut small);
    }
    groups
}

/// The small loads go first. A large one saves more the earlier it goes, so it gets the mean of two orders.
fn in_steps(loads: &[Move], end: &Weights) -> Vec<Group> {
    let (large, mut small) = by_size(loads, |load| load.parameter.is_some());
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
    let of_small = Group { moves: small.clone(), cost: beyond(&without(&[]), &after(&[])) };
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
        .or_else(|| last(&|id| flow.node(id).opcode == "scatter" && !remove::is_possible(flow, id)))
        .or_else(|| last(&|id| is_of(id, OpClass::Reduction) && !repeat::can_double(flow, id)))
}
