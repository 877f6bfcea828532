//! What is asked about one kernel. Each question has a file, and its answer is a weighted sum of the
//! times of altered copies.

mod all_ops;
mod offers;
mod op;
mod traffic;
mod unhidden;

use std::collections::BTreeMap;
use std::iter::successors;

use hlo_parser::{Instruction, OpClass};
use rustc_hash::FxHashMap;

pub(super) use self::offers::Offer;
use self::traffic::Group;
pub(super) use self::traffic::Traffic;
use super::alterations::Alteration;
use crate::body::{Flow, NodeId};
use crate::{Contrast, Ladder, Parts, ProbedAccess, ProbedOp, Rung};

const UNAFFORDED: &str = "its copies are outside the budget (choose it with `--op`, or see `--budget`)";
const NO_DIFFERENCE: &str = "no copy differs from another by this op alone";
const CORE: &str =
    "no copy can do without it, so it has what its kernel takes beyond its traffic and its other ops";

/// The weight of each copy's time in a figure.
type Weights = Vec<(Alteration, f64)>;

fn difference(slower: Alteration, faster: Alteration, ops: usize) -> Weights {
    vec![(slower, 1.0 / ops as f64), (faster, -1.0 / ops as f64)]
}

/// Of figures, each by its factor. Copies that cancel are left out.
fn sum<'w>(figures: impl IntoIterator<Item = (&'w Weights, f64)>) -> Weights {
    let mut total = Weights::new();
    for (weights, factor) in figures {
        for (alteration, weight) in weights {
            match total.iter_mut().find(|known| known.0 == *alteration) {
                Some(known) => known.1 += weight * factor,
                None => total.push((alteration.clone(), weight * factor)),
            }
        }
    }
    total.retain(|(_, weight)| *weight != 0.0);
    total
}

pub(super) struct Questions {
    /// One for each fused op that does work.
    ops: Vec<OfOp>,
    traffic: Traffic,
    /// For each node, the place in `ops` of its nearest post-dominator that does work.
    dominators: Vec<Option<usize>>,
}

struct OfOp {
    node: NodeId,
    own: op::Cost,
    /// For an op that the user chose.
    ladder: Option<Result<Vec<unhidden::Rung>, &'static str>>,
}

/// For each alteration that was afforded: the number of its copy, or why that cannot run.
pub(super) type CopyNumbers = FxHashMap<Alteration, Result<usize, &'static str>>;

/// The figures in terms of the copies that run.
pub(super) struct Answers {
    pub ops: Vec<ProbedOp>,
    /// One for each of `ops`.
    pub notes: Vec<Option<&'static str>>,
    pub total: Option<Contrast>,
    pub parts: Option<Parts>,
    pub ladders: Vec<Ladder>,
}

impl Questions {
    pub fn about<'m>(
        flow: &Flow<'_, 'm>,
        traffic: Traffic,
        us_in_a_step: f64,
        mut is_chosen: impl FnMut(Instruction<'m>) -> bool,
    ) -> Self {
        let does_work =
            |&id: &NodeId| flow.node(id).class() != OpClass::Free && flow.node(id).origin.is_some();
        let working: Vec<NodeId> = (0..flow.body.nodes.len()).filter(does_work).collect();
        let parents = flow.post_dominators();
        let dominator = |&parent| {
            successors(parent, |&at: &NodeId| parents[at]).find_map(|at| working.binary_search(&at).ok())
        };
        let ops = working.iter().zip(op::costs(flow, &working)).map(|(&node, own)| {
            let ladder = flow
                .node(node)
                .origin
                .is_some_and(&mut is_chosen)
                .then(|| unhidden::ladder(flow, node, us_in_a_step));
            OfOp { node, own, ladder }
        });
        let dominators = parents.iter().map(dominator).collect();
        Self { ops: ops.collect(), traffic, dominators }
    }

    pub fn answers(&self, positions: &[usize], copies: &CopyNumbers) -> Answers {
        let of = |weights: &Weights| contrast(weights, copies);
        let has_copies = |group: &Group| group.moves.is_empty() || of(&group.cost).is_ok();
        let groups =
            if self.traffic.fine.iter().all(has_copies) { &self.traffic.fine } else { &self.traffic.coarse };
        let core = self.traffic.core.as_ref().and_then(|(node, weights)| {
            let place = self.ops.iter().position(|op| op.node == *node && op.own.is_err())?;
            Some((place, of(weights).ok()?))
        });

        let (mut ops, mut notes, mut ladders) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (op, loads)) in self.ops.iter().zip(self.loads_below(groups)).enumerate() {
            let own = op.own.as_ref().map_err(|&reason| reason);
            let own = own.and_then(|(method, weights)| Ok((*method, of(weights)?)));
            let rungs = op.ladder.as_ref().map(|ladder| {
                let rung = |it: &unhidden::Rung| {
                    Ok(Rung { repeats: it.repeats, added: of(&it.added)?, growth: of(&it.growth)? })
                };
                ladder.as_ref().map_err(|&reason| reason)?.iter().map(rung).collect::<Result<Vec<_>, _>>()
            });
            let of_core = core.as_ref().filter(|core| core.0 == place).map(|_| CORE);
            let of_ladder = rungs.as_ref().and_then(|rungs| rungs.as_ref().err().copied());
            notes.push(of_core.or(own.as_ref().err().copied()).or(of_ladder));
            ladders.extend(rungs.and_then(Result::ok).map(|rungs| Ladder { op: place, rungs }));
            let (position, dominator) = (positions[place], self.dominators[op.node]);
            ops.push(ProbedOp { position, dominator, own: own.ok(), loads: of(&loads).ok() });
        }
        let total = of(&all_ops::cost()).or_else(|_| of(&all_ops::least_cost())).ok();
        let parts = of(&vec![(Alteration::LAUNCH, 1.0)]).ok().filter(|_| groups.iter().all(has_copies));
        let parts = parts.map(|launch| Parts { launch, traffic: accesses(groups, copies), core });
        Answers { ops, notes, total, parts, ladders }
    }

    /// For each op, the loads that only it needs.
    fn loads_below(&self, groups: &[Group]) -> Vec<Weights> {
        let mut below = vec![Weights::new(); self.ops.len()];
        for group in groups {
            for (load, fraction) in fractions(group) {
                let nearest = load.parameter.and_then(|parameter| self.dominators[parameter]);
                for above in successors(nearest, |&at| self.dominators[self.ops[at].node]) {
                    below[above] = sum([(&below[above], 1.0), (&group.cost, fraction)]);
                }
            }
        }
        below
    }
}

fn fractions(group: &Group) -> impl Iterator<Item = (&traffic::Move, f64)> {
    let all = traffic::bytes(&group.moves).max(1) as f64;
    group.moves.iter().map(move |it| (it, it.bytes as f64 / all))
}

fn accesses(groups: &[Group], copies: &CopyNumbers) -> Vec<ProbedAccess> {
    let access = |group: &Group, it: &traffic::Move, fraction| {
        let saving = it.without.clone().map(|without| difference(Alteration::NONE, without, 1));
        Some(ProbedAccess {
            kind: it.kind,
            position: it.position,
            cost: contrast(&group.cost, copies).ok()?,
            fraction,
            saving: saving.and_then(|saving| contrast(&saving, copies).ok()),
        })
    };
    let all = groups
        .iter()
        .flat_map(|group| fractions(group).filter_map(move |(it, part)| access(group, it, part)));
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|it| (it.kind, it.position));
    all
}

/// A copy compared with itself would give a zero that nobody measured, so that is refused too.
fn contrast(weights: &Weights, copies: &CopyNumbers) -> Result<Contrast, &'static str> {
    let mut terms = BTreeMap::<usize, f64>::new();
    for (alteration, weight) in weights {
        *terms.entry((*copies.get(alteration).ok_or(UNAFFORDED)?)?).or_default() += weight;
    }
    terms.retain(|_, weight| weight.abs() > f64::EPSILON);
    if terms.is_empty() { Err(NO_DIFFERENCE) } else { Ok(Contrast(terms.into_iter().collect())) }
}
