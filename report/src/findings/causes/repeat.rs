//! An array that is stored several times over, as keys and values are for grouped queries.

use super::{Cure, Gain, Group, Node, Step, at, elements, spent, whole};

const CURE: Cure = Cure {
    code: Some(r#"jnp.einsum("bkgd,bskd->bkgs", q, k)"#),
    advice: "Give the other operand an axis for the repeats instead, as {} does for groups of queries.",
};

/// How many times it stores each element that it loads.
fn repeats(node: Node) -> f64 {
    node.stores().map(elements).sum::<f64>() / node.loads().map(elements).sum::<f64>()
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_repeat = |node: Node| {
        let moves =
            node.has("gather") || (node.only_moves() && (node.has("broadcast") || node.has("concatenate")));
        let scope = |op: &hloprof_profile::Row| op.scope.as_deref().is_some_and(|it| it.contains("repeat"));
        moves && (!node.has("gather") || node.work().any(scope)) && repeats(node) >= 1.9
    };
    let gain = |nodes: Vec<Node<'a>>| {
        let mut stakes = whole(&nodes);
        for &node in &nodes {
            let loads = step.readers(node).map(|(reader, load)| (reader, step.traffic_us(reader, load)));
            stakes.extend(loads.map(|(reader, us)| (reader, us * (1.0 - 1.0 / repeats(node)))));
        }
        let observed = format!(
            "A repeat{} stores each element {:.0} times, as {}. That takes {}, and its readers {} more.",
            at(&nodes),
            repeats(nodes[0]),
            nodes[0].stores().next().map_or("", |store| &store.shape),
            spent(&nodes),
            super::time(stakes[nodes.len()..].iter().map(|stake| stake.1).sum())
        );
        Gain::new(observed, CURE, stakes, [0.5, 0.9, 1.15])
    };
    step.by_line(is_repeat).into_iter().map(gain).collect()
}
