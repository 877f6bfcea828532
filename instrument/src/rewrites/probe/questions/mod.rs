//! What is asked about one fusion. Each question has a file, and its answer is a weighted sum of the
//! times of altered copies.

mod all_ops;
mod loads;
mod op;

use std::collections::BTreeMap;

use hlo_parser::OpClass;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::alterations::Alteration;
use crate::body::{Flow, NodeId};
use crate::{Contrast, ProbedOp};

const REJECTED: &str = "XLA would not compile the copy that measures it";
const NO_DIFFERENCE: &str = "no copy differs from another by this op alone: its time is in the base";

/// The weight of each copy's time in a figure.
type Weights = Vec<(Alteration, f64)>;

fn difference(slower: Alteration, faster: Alteration, ops: usize) -> Weights {
    vec![(slower, 1.0 / ops as f64), (faster, -1.0 / ops as f64)]
}

pub(super) struct Questions {
    /// One for each node that does work.
    ops: Vec<OfOp>,
    total: Weights,
}

struct OfOp {
    /// The place in [`Questions::ops`] of its nearest post-dominator that does work.
    dominator: Option<usize>,
    own: op::Cost,
    loads: Option<Weights>,
}

/// For each alteration whose copy runs, the number of that copy.
pub(super) type CopyNumbers<'q> = FxHashMap<&'q Alteration, usize>;

impl Questions {
    pub fn about(flow: &Flow) -> Self {
        let working: Vec<NodeId> =
            (0..flow.body.nodes.len()).filter(|&id| flow.node(id).class() != OpClass::Free).collect();
        let parents = flow.post_dominators();
        let mut loads = loads::costs(flow, &parents);
        let ops = working.iter().zip(op::costs(flow, &working)).map(|(&id, own)| {
            let mut above = std::iter::successors(parents[id], |&at| parents[at]);
            let dominator = above.find_map(|at| working.binary_search(&at).ok());
            OfOp { dominator, own, loads: loads.remove(&id) }
        });
        Self { ops: ops.collect(), total: all_ops::cost() }
    }

    /// Those that the questions need, each once, the exact copy first.
    pub fn alterations(&self) -> Vec<&Alteration> {
        let of_ops =
            self.ops.iter().flat_map(|op| op.own.iter().map(|(_, weights)| weights).chain(&op.loads));
        [&self.total].into_iter().chain(of_ops).flatten().map(|(alteration, _)| alteration).unique().collect()
    }

    pub fn are_worth_asking(&self) -> bool {
        let has_matmul = self.ops.iter().any(|it| it.own.as_ref().err() == Some(&op::MATMUL));
        self.ops.iter().any(|op| op.own.is_ok() || (op.loads.is_some() && !has_matmul))
    }

    /// For each op, why no copy could measure it.
    pub fn obstacles(&self) -> Vec<Option<&'static str>> {
        self.ops.iter().map(|op| op.own.as_ref().err().copied()).collect()
    }

    /// Each op's figures in terms of the copies that run, with the reason if it has none of its own.
    pub fn of_ops(
        &self,
        positions: &[usize],
        copies: &CopyNumbers,
    ) -> (Vec<ProbedOp>, Vec<Option<&'static str>>) {
        let probed = |(op, &position): (&OfOp, &usize)| {
            let own = op.own.as_ref().map_err(|&reason| reason);
            let own = own.and_then(|(method, weights)| Ok((*method, contrast(weights, copies)?)));
            let loads = op.loads.as_ref().and_then(|weights| contrast(weights, copies).ok());
            let reason = own.as_ref().err().copied();
            (ProbedOp { position, dominator: op.dominator, own: own.ok(), loads }, reason)
        };
        self.ops.iter().zip(positions).map(probed).unzip()
    }

    pub fn total(&self, copies: &CopyNumbers) -> Option<Contrast> {
        contrast(&self.total, copies).ok()
    }
}

/// A copy compared with itself would give a zero that nobody measured, so that is refused too.
fn contrast(weights: &Weights, copies: &CopyNumbers) -> Result<Contrast, &'static str> {
    let mut terms = BTreeMap::<usize, f64>::new();
    for (alteration, weight) in weights {
        *terms.entry(*copies.get(alteration).ok_or(REJECTED)?).or_default() += weight;
    }
    terms.retain(|_, weight| *weight != 0.0);
    if terms.is_empty() { Err(NO_DIFFERENCE) } else { Ok(Contrast(terms.into_iter().collect())) }
}
