//! A gather whose reads are scattered.

use super::{Cure, Gain, Group, Node, Step, above_the_roof, at, spent, time, total_least_us};

const CURE: Cure = Cure {
    code: Some("jnp.take(table, ids, axis=0)"),
    advice: "Store the array so that each index reads one whole row, as in {}. Where the indices follow a pattern, use a slice or `jnp.roll`.",
};
const LEAST_TIMES_ROOF: f64 = 2.5;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let measured_us = |node: Node| {
        let gathers = node.ops.iter().filter(|op| op.opcode == "gather");
        gathers.filter_map(|op| Some(op.self_us? * node.runs)).reduce(|a, b| a + b)
    };
    let is_slow = |node: Node| {
        let is_the_cause = measured_us(node).is_none_or(|us| us > node.gap_us() / 2.0);
        node.has("gather") && node.us > LEAST_TIMES_ROOF * node.least_us && is_the_cause
    };
    let gain = |nodes: Vec<Node<'a>>| {
        let line = nodes[0].op("gather").and_then(|op| op.source.as_deref());
        let measured = nodes.iter().filter_map(|&node| measured_us(node)).reduce(|a, b| a + b);
        let observed = format!(
            "A gather{} reads scattered places. It takes {}, where its bytes need {}.{}",
            line.map_or_else(|| at(&nodes), |_| crate::cells::at(line)),
            spent(&nodes),
            time(total_least_us(&nodes)),
            measured
                .map(|us| format!(" Copies that read one place were {} faster.", time(us)))
                .unwrap_or_default()
        );
        Gain::new(observed, CURE, above_the_roof(&nodes), [0.0, 0.7, 1.0]).at(line)
    };
    step.by_line(is_slow).into_iter().map(gain).collect()
}
