//! A matmul with a one-hot matrix, which stands for a gather or a scatter.

use hlo_parser::Instruction;
use hloprof_instrument::with_stand_ins;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, elements, grouped, spent};

const CURE: Cure = Cure {
    code: Some("table[ids]"),
    advice: "Index instead, as in {}. Its gradient is a scatter, which is best kept in float32.",
};
/// A gather or a scatter takes this many times as long as copying its rows: at most, most likely, at least.
const AS_COPIES: [f64; 3] = [12.0, 3.0, 1.0];

/// It tests for equality with an iota, and loads far less than that test makes.
fn makes_one_hot(node: Node) -> Option<f64> {
    let is_equal = |op: &Instruction| op.attribute("direction") == Some("EQ");
    let test =
        with_stand_ins(node.hlo?).filter(is_equal).filter_map(|op| op.shape()?.element_count()).max()? as f64;
    let has_iota = node.has("iota")
        || node.work().any(|op| op.scope.as_deref().is_some_and(|it| it.contains("one_hot")));
    (has_iota && node.loads().all(|load| elements(load) < test / 2.0)).then_some(test)
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let mut found = Vec::new();
    for (maker, test) in step.select(|_| true).filter_map(|node| Some((node, makes_one_hot(node)?))) {
        let takes_it = |node: &Node| {
            node.row
                .matmul
                .as_ref()
                .is_some_and(|it| [it.m, it.n].iter().any(|side| (it.batch * side * it.k) as f64 == test))
        };
        let readers = step.readers(maker).filter(|(_, load)| elements(load) == test).map(|it| it.0);
        let matmuls = readers.chain([maker]).filter(takes_it).collect_vec();
        found.extend(matmuls.iter().map(|&matmul| (matmul, maker, test)));
    }
    let gain = |uses: Vec<(Node<'a>, Node<'a>, f64)>| {
        let nodes = uses.iter().flat_map(|it| [it.0, it.1]).unique_by(|node| node.index).collect_vec();
        let rest = |&(matmul, _, test): &(Node, Node, f64)| {
            matmul.runs
                * matmul.traffic().filter(|it| elements(it) != test).map(|it| it.bytes as f64).sum::<f64>()
        };
        let copying_us = step.roof.moving_us(uses.iter().map(rest).sum());
        let matmul = uses[0].0.row.matmul.clone().unwrap_or_default();
        let observed = format!(
            "A one-hot matrix{} picks rows by a matmul of {matmul}, which takes {}.",
            at(&nodes),
            spent(&nodes)
        );
        Gain::replacing(observed, CURE, &nodes, AS_COPIES.map(|times| times * copying_us))
    };
    grouped(found, |it| it.0.row.source.as_deref()).into_iter().map(gain).collect()
}
