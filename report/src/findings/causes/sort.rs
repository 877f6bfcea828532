//! A whole sort, where the largest or smallest few elements may do.

use std::iter::zip;

use hlo_parser::Shape;

use super::{Cure, Gain, Group, Node, Step, at, distinct, elements, spent, whole};

const TOP_K: Cure = Cure {
    code: Some("jax.lax.top_k(x, k)"),
    advice: "If only the largest few matter, try {}, or the same of `-x` for the smallest. Ties may come in another order.",
};
const ARGMAX: Cure = Cure {
    code: Some("jnp.argmax(x, -1)"),
    advice: "Only one end of it is read, so use {}, `argmin`, `max` or `min`.",
};
/// Of the sort's time: at least, most likely, at most.
const BY_TOP_K: [f64; 3] = [0.3, 0.75, 0.97];
const BY_ARGMAX: [f64; 3] = [0.8, 0.97, 1.05];

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    step.by_line(|node| node.does("sort")).iter().filter_map(|sorts| gain(step, sorts)).collect()
}

/// As a median does.
fn takes_the_middle(reader: Node, sorted: &[u64]) -> bool {
    reader.instructions().any(|op| {
        let is_of_it = op.operands().next().and_then(|it| it.shape()?.sizes()).as_deref() == Some(sorted);
        let is_inner = |(range, &size): (Vec<i64>, &u64)| matches!(range[..], [from, to, ..] if from > 0 && to < size as i64);
        is_of_it && zip(op.slice_ranges().unwrap_or_default(), sorted).any(is_inner)
    })
}

fn gain<'a>(step: &Step<'a>, sorts: &[Node<'a>]) -> Option<Gain<'a>> {
    let (first, sorted) = (sorts[0], sorts[0].stores().next()?);
    let sizes = Shape::parse_leading(&sorted.shape)?.0.sizes()?;
    if step.readers(first).any(|(reader, _)| takes_the_middle(reader, &sizes)) {
        return None;
    }
    // Those that prepare its keys, and unpack them, come from its line.
    let is_its_own = |node: &Node| {
        node.row.matmul.is_none() && (node.row.source.is_none() || node.row.source == first.row.source)
    };
    let helpers = sorts.iter().flat_map(|&sort| step.neighbours(sort)).filter(is_its_own);
    let nodes = distinct(sorts.iter().copied().chain(helpers));
    let axis =
        first.instructions().find(|op| op.opcode() == "sort").and_then(|op| op.numbers("dimensions")?.pop());
    let length = *axis.map_or(sizes.last(), |axis| sizes.get(axis as usize))? as f64;
    let read = step.readers(first).map(|(_, load)| elements(load) / elements(sorted)).reduce(f64::max);
    let (cure, saved) =
        match read.filter(|_| !step.array(sorted).is_result).map_or(length, |part| part * length) {
            of_a_row if of_a_row < 1.5 => (ARGMAX, BY_ARGMAX),
            of_a_row if of_a_row < length / 2.0 => (TOP_K, BY_TOP_K),
            // The program may need all of it.
            _ => (TOP_K, [0.0, BY_TOP_K[1], BY_TOP_K[2]]),
        };
    let rows = crate::cells::counted((elements(sorted) / length) as usize, "row");
    let observed =
        format!("A sort{} orders all of {rows} of {length}, which takes {}.", at(sorts), spent(&nodes));
    Some(Gain::new(observed, cure, whole(&nodes), saved))
}
