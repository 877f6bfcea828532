//! What each question needs, and how much of its kernel's time the answer may explain.

use hlo_parser::{Effort, OpClass};
use itertools::{Itertools, chain};

use super::{Questions, Weights, all_ops, traffic};
use crate::Access;
use crate::body::{Flow, Node};
use crate::rewrites::probe::alterations::Alteration;

// Of the kernel's time. These figures only refine others.
const OF_DIVIDING_LOADS: f64 = 0.3;
const OF_PLAIN_SAVINGS: f64 = 0.1;

pub(in crate::rewrites::probe) struct Offer {
    pub alterations: Vec<Alteration>,
    /// A fraction of the kernel's time.
    pub worth: f64,
}

fn offer<'w>(figures: impl IntoIterator<Item = &'w Weights>, worth: f64) -> Offer {
    let alterations = figures.into_iter().flatten().map(|(alteration, _)| alteration).unique();
    Offer { alterations: alterations.cloned().collect(), worth }
}

/// A guess at an op's cost, in adds.
fn promise(node: &Node) -> f64 {
    let is_cheap = node.class() == OpClass::Elementwise && !Effort::is_routine(node.opcode);
    if is_cheap || node.opcode == "broadcast" { 1.0 } else { 10.0 }
}

impl Questions {
    /// The others build on the first. `idle` is the fraction of the time that the kernel's bytes do not explain.
    pub fn offers(&self, flow: &Flow, idle: f64) -> Vec<Offer> {
        let traffic::Traffic { coarse, fine, core } = &self.traffic;
        let first =
            [vec![(Alteration::NONE, 1.0), (Alteration::MEMORY_ONLY, 1.0)], vec![(Alteration::LAUNCH, 1.0)]];
        let basics =
            offer(chain!(&first, coarse.iter().map(|it| &it.cost), core.iter().map(|it| &it.1)), 1.0);
        let mut offers = vec![basics, offer([&all_ops::cost()], idle / 2.0)];

        let all_bytes = coarse.iter().map(|it| traffic::bytes(&it.moves) as f64).sum::<f64>().max(1.0);
        // Dividing by bytes is wrong by no more than what the other loads cost.
        let moves = coarse.iter().flat_map(|group| &group.moves);
        let loads = moves.clone().filter(|it| it.kind == Access::Load).map(|it| it.bytes as f64);
        let of_others = (loads.clone().sum::<f64>() - loads.fold(0.0, f64::max)) / all_bytes;
        offers
            .push(offer(fine.iter().map(|it| &it.cost), OF_DIVIDING_LOADS * of_others.max(OF_PLAIN_SAVINGS)));
        for traffic::Move { without, bytes, .. } in moves {
            let worth = OF_PLAIN_SAVINGS * *bytes as f64 / all_bytes;
            offers.extend(without.clone().map(|it| Offer { alterations: vec![it], worth }));
        }

        let asked =
            self.ops.iter().filter_map(|op| Some((&op.own.as_ref().ok()?.1, promise(flow.node(op.node)))));
        let all: f64 = asked.clone().map(|(_, promise)| promise).sum();
        // Ops that are repeated together are one question.
        let mut of_ops = Vec::<(&Weights, f64)>::new();
        for (weights, promise) in asked {
            match of_ops.iter_mut().find(|known| known.0 == weights) {
                Some(known) => known.1 += promise,
                None => of_ops.push((weights, promise)),
            }
        }
        offers.extend(of_ops.into_iter().map(|(weights, promise)| offer([weights], idle * promise / all)));
        for rungs in self.ops.iter().filter_map(|op| op.ladder.as_ref()?.as_ref().ok()) {
            offers.push(offer(rungs.iter().map(|rung| &rung.added), f64::INFINITY));
        }
        offers
    }
}
