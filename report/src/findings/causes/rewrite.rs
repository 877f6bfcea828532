//! A state that is written whole to change a small part of it, as by a `concatenate` or a `where`.

use hlo_parser::OpClass;
use hloprof_profile::Row;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, distinct, element_type, elements, size, spent, whole};

const CURE: Cure = Cure {
    code: Some("jax.lax.dynamic_update_slice_in_dim(cache, new, position, axis)"),
    advice: "Give it a fixed size, donate it, and write only what is new, as {} does. A window can be a ring.",
};
/// Of its elements.
const SMALL: f64 = 1.0 / 8.0;

fn is_copy(node: &Node) -> bool {
    node.work().all(|op| op.opcode == "copy")
}

fn rewrites<'a>(step: &Step<'a>, node: Node<'a>) -> bool {
    let Ok(store) = node.stores().exactly_one() else { return false };
    let (old, new): (Vec<_>, Vec<_>) =
        node.loads().partition(|load| elements(load) > SMALL * elements(store));
    let is_large = |op: &&Row| size(&op.shape) > SMALL * elements(store);
    let only_picks = |op: &Row| {
        OpClass::of(&op.opcode) == OpClass::Movement
            || matches!(op.opcode.as_str(), "select" | "compare" | "convert")
    };
    // A mask alone may change most of it.
    let is_data = |load| element_type(load).contains('f') || element_type(load) == element_type(store);
    let is_returned = |node: Node<'a>| node.stores().any(|store| step.array(store).is_result);
    let is_state = is_returned(node) || step.users(node).into_iter().filter(is_copy).any(is_returned);
    matches!(old[..], [old] if elements(old) >= (1.0 - SMALL) * elements(store))
        && new.iter().any(|load| elements(load) > 1.0 && is_data(load))
        && node.work().filter(is_large).all(only_picks)
        && node.work().filter(is_large).any(|op| matches!(op.opcode.as_str(), "concatenate" | "select"))
        && is_state
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |writers: Vec<Node<'a>>| {
        // XLA copies the result back where it may not write over the operand.
        let copies = writers.iter().flat_map(|&node| step.neighbours(node)).filter(is_copy);
        let nodes = distinct(writers.iter().copied().chain(copies));
        let shape = crate::cells::shape(&writers[0].row.shape);
        let observed = format!(
            "An update{} writes all of {shape} to change a small part, which takes {}.",
            at(&writers),
            spent(&nodes)
        );
        Gain::new(observed, CURE, whole(&nodes), [0.5, 0.97, 1.0])
    };
    step.by_line(|node| rewrites(step, node)).into_iter().map(gain).collect()
}
