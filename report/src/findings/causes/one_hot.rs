//! A matmul with a one-hot matrix, which stands for a gather or a scatter.

use hlo_parser::Instruction;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, distinct, elements, grouped, spent};

const CURE: Cure = Cure {
    code: Some("table[ids]"),
    advice: "Index instead, as in {}, or use `jax.ops.segment_sum` where it adds rows up. A scatter, as the gradient of indexing is, is best kept in float32.",
};
/// A gather or a scatter takes this many times as long as copying its rows: at most, most likely, at least.
const AS_COPIES: [f64; 3] = [20.0, 3.0, 1.0];

struct Use<'a> {
    matmul: Node<'a>,
    /// The kernels that make the matrix, and how many elements it has.
    makers: Vec<Node<'a>>,
    size: f64,
}

/// It tests for equality with an iota, and loads nothing else of that size. XLA may store the iota first.
fn one_hot<'a>(step: &Step<'a>, node: Node<'a>) -> Option<(Vec<Node<'a>>, f64)> {
    let is_equal = |op: &Instruction| op.attribute("direction") == Some("EQ");
    let tests = node.instructions().filter(is_equal);
    let size = tests.filter_map(|op| op.shape()?.element_count()).max()? as f64;
    let iotas = step.makers(node).filter(|maker| maker.does("iota")).collect_vec();
    let is_iota = |array: &String| iotas.iter().any(|iota| iota.row.name == *array);
    let loads_little = node.loads().all(|load| elements(load) < size / 2.0 || is_iota(&load.array));
    (loads_little && (node.has("iota") || !iotas.is_empty())).then(|| ([iotas, vec![node]].concat(), size))
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let mut uses = Vec::new();
    for maker in step.select(|_| true) {
        let Some((makers, size)) = one_hot(step, maker) else { continue };
        let takes_it = |node: &Node| {
            let sides = node.row.matmul.iter().flat_map(|it| [it.m, it.n].map(|side| (it, side)));
            sides.map(|(it, side)| it.batch as f64 * side as f64 * it.k as f64).any(|it| it == size)
        };
        let readers = step.readers(maker).filter(|(_, load)| elements(load) == size).map(|it| it.0);
        let matmuls = readers.chain([maker]).filter(takes_it);
        uses.extend(matmuls.map(|matmul| Use { matmul, makers: makers.clone(), size }));
    }
    let gain = |uses: Vec<Use<'a>>| {
        let nodes = uses.iter().flat_map(|it| [it.matmul].into_iter().chain(it.makers.clone()));
        let nodes = distinct(nodes);
        let other_bytes = |&Use { matmul, size, .. }: &Use| {
            let others = matmul.traffic().filter(|it| elements(it) != size);
            matmul.runs * others.map(|it| it.bytes as f64).sum::<f64>()
        };
        let copying_us = step.roof.moving_us(uses.iter().map(other_bytes).sum());
        let observed = format!(
            "A one-hot matrix{} stands for indices in a matmul of {}, which takes {}.",
            at(&nodes),
            uses[0].matmul.row.matmul.clone().unwrap_or_default(),
            spent(&nodes)
        );
        Gain::replacing(observed, CURE, &nodes, AS_COPIES.map(|times| times * copying_us))
    };
    grouped(uses, |it| it.matmul.row.source.as_deref()).into_iter().map(gain).collect()
}
