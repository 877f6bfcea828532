//! An array that is stored or read several times over, as keys and values are for grouped queries.

use super::{
    Cure, Gain, Group, Node, Step, above_the_roof, at, elements, spent, time, total_least_us, whole,
};

const CURE: Cure = Cure {
    code: Some(r#"jnp.einsum("bkgd,bskd->bkgs", q, k)"#),
    advice: "Give the other operand an axis for the repeats instead, as {} does for groups of queries.",
};

/// More are a broadcast, as over all pairs, or a fill.
const MOST_REPEATS: f64 = 64.0;

/// How many times it stores each element that it loads.
fn repeats(node: Node) -> f64 {
    node.stores().map(elements).sum::<f64>() / node.loads().map(elements).sum::<f64>()
}

/// How many times a reduction spreads its largest operand, and where. XLA makes a matmul with one row such a reduction.
fn fused_repeats(node: Node) -> Option<(f64, Option<String>)> {
    let largest = node.loads().map(elements).fold(0.0, f64::max);
    let count = |op: hlo_parser::Instruction| Some(op.shape()?.element_count()? as f64);
    let broadcasts = node.instructions().filter(|op| op.opcode() == "broadcast" && node.has("reduce"));
    let mut repeats = broadcasts.filter_map(|op| {
        let once = count(op.operands().next()?.instruction).filter(|&once| once >= largest)?;
        Some((count(op)? / once, hloprof_instrument::user_line(op).map(|line| line.to_string())))
    });
    repeats.find(|(times, _)| (2.0..=MOST_REPEATS).contains(times))
}

fn fused<'a>(step: &Step<'a>) -> Option<Gain<'a>> {
    let nodes: Vec<_> = step.select(|node| fused_repeats(node).is_some()).collect();
    let (times, line) = fused_repeats(*nodes.first().filter(|_| step.roof.bytes_per_us.is_some())?)?;
    let observed = format!(
        "Reductions{} read each element of a repeated array {times:.0} times. They take {}, where its bytes need {}.",
        at(&nodes),
        spent(&nodes),
        time(total_least_us(&nodes))
    );
    Some(Gain::new(observed, CURE, above_the_roof(&nodes), [0.0, 0.7, 1.0]).at(line.as_deref()))
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_repeat = |node: Node<'a>| {
        let moves =
            node.has("gather") || (node.only_moves() && (node.has("broadcast") || node.has("concatenate")));
        let scope = |op: &hloprof_profile::Row| op.scope.as_deref().is_some_and(|it| it.contains("repeat"));
        let is_passed =
            step.readers(node).next().is_some() && node.stores().all(|it| !step.array(it).is_result);
        // The gradient of a sum is a repeat too.
        moves
            && (!node.has("gather") || node.work().any(scope))
            && (1.9..=MOST_REPEATS).contains(&repeats(node))
            && is_passed
            && !node.is_backward()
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
            time(stakes[nodes.len()..].iter().map(|stake| stake.1).sum())
        );
        Gain::new(observed, CURE, stakes, [0.5, 0.9, 1.15])
    };
    step.by_line(is_repeat).into_iter().map(gain).chain(fused(step)).collect()
}
