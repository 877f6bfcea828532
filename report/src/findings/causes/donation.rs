//! An argument that is copied, so that an update does not write over it.

use hloprof_profile::Traffic;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, elements, listed, size, spent, whole};
use crate::cells;

const CURE: Cure = Cure {
    code: Some(r#"jax.jit(step, donate_argnames="state")"#),
    advice: "Donate {subject}, as in {}, and use only what the call returns.",
};
const MOST_NAMED: usize = 6;

/// The argument that it copies whole.
fn copied<'a>(step: &Step<'a>, node: Node<'a>) -> Option<&'a Traffic> {
    let is_whole = |load: &&Traffic| load.is_argument && elements(load) == size(&load.shape);
    let load = node.loads().filter(is_whole).max_by_key(|load| load.bytes)?;
    let store = node.stores().find(|store| store.shape == load.shape && store.bytes == load.bytes)?;
    // XLA may fuse a small update with the copy.
    let is_copy = node.work().all(|op| op.opcode == "copy") || node.has("dynamic-update-slice");
    let is_handed_on = step.array(store).is_result || step.users(node).into_iter().any(Node::updates);
    (is_copy && is_handed_on && node.row.parent.is_none() && !is_donated(step, load)).then_some(load)
}

fn is_donated(step: &Step, argument: &Traffic) -> bool {
    let Some(module) = step.module else { return false };
    let parameters = module.entry().parameters();
    let mut donated = module.aliases().into_iter().flatten().filter_map(|alias| parameters.get(alias.input));
    donated.any(|it| it.op_name().as_ref() == Some(&argument.array) || it.name() == argument.array)
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let (copies, loads): (Vec<_>, Vec<_>) =
        step.select(|_| true).filter_map(|node| Some((node, copied(step, node)?))).unzip();
    let updates = copies.iter().flat_map(|&copy| step.users(copy).into_iter().chain([copy]));
    let updates = updates.filter(|node| node.updates()).collect_vec();
    // JAX donates an argument with all its leaves.
    let names = loads.iter().filter_map(|load| load.array.split(['[', '.']).next()).unique().sorted();
    let mut names = names.map(|name| format!("`{name}`")).collect_vec();
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED - 1).len();
        names.push(format!("{more} more"));
    }
    let observed = format!(
        "{} {} not donated, so each call copies {} for the update{}. That takes {}.",
        listed(&names),
        if names.len() == 1 { "is" } else { "are" },
        cells::count(loads.iter().map(|load| load.bytes as f64).sum::<f64>() as u64, "B"),
        at(&updates),
        spent(&copies)
    );
    // If the old value is needed after the update, a copy remains.
    let least = if loads.iter().all(|load| step.array(load).readers.len() == 1) { 0.85 } else { 0.0 };
    let lines = updates.iter().filter_map(|update| update.row.source.as_deref());
    let gain = Gain::new(observed, CURE, whole(&copies), [least, 1.0, 1.15]).at(lines);
    vec![Gain { subject: listed(&names), ..gain }]
}
