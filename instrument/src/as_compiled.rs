//! Checks that XLA compiled a module as it was given. Passes run after the hook, and could change it.

use hlo_parser::{Instruction, Module, OpClass};
use rustc_hash::FxHashSet;

use crate::catalog::working;
use crate::graph::reached;
use crate::text::list;

const NAMES_SHOWN: usize = 3;

/// Says which ops XLA added and dropped, and the first that runs at another place among the rest.
/// It compares the ops that do work, stamps included, in the order of the schedule.
pub fn changes(given: &Module, compiled: &Module) -> Option<String> {
    let (given, compiled) = (schedule(given), schedule(compiled));
    if given == compiled {
        return None;
    }
    let (before, dropped) = shared_and_own(&given, &compiled);
    let (after, added) = shared_and_own(&compiled, &given);
    let moved = before.into_iter().zip(after).find(|(before, after)| before != after).map(|(_, op)| op);
    let clauses = [clause("added", &added), clause("dropped", &dropped), clause("moved", moved.as_slice())];
    clauses.into_iter().flatten().reduce(|text, clause| text + "; " + &clause)
}

/// The names in the entry, and then in each computation that its loops, branches and calls reach.
fn schedule(module: &Module) -> Vec<&str> {
    let computations = reached([module.entry()], |op| op.class() == OpClass::ControlFlow);
    computations.into_iter().flat_map(working).map(Instruction::name).collect()
}

fn shared_and_own<'m>(ops: &[&'m str], others: &[&str]) -> (Vec<&'m str>, Vec<&'m str>) {
    let others: FxHashSet<_> = others.iter().copied().collect();
    ops.iter().partition(|&op| others.contains(op))
}

fn clause(verb: &str, names: &[&str]) -> Option<String> {
    match names.split_at(names.len().min(NAMES_SHOWN)) {
        ([], _) => None,
        (all, []) => Some(format!("{verb} {}", list(all))),
        (shown, more) => Some(format!("{verb} {} and {} more", list(shown), more.len())),
    }
}
