//! A kernel that makes a whole array, of which a small part is read.

use super::{Cure, Gain, Group, Node, Step, at, elements, spent};
use crate::cells::whole_percent;

const CURE: Cure =
    Cure { code: Some("x[:, -1] @ w"), advice: "Take the part first and then compute, as in {}." };
const MOST_READ: f64 = 0.25;

/// The fraction of its results that is loaded.
fn read<'a>(step: &Step<'a>, node: Node<'a>) -> Option<f64> {
    let is_needed = |store| step.array(store).is_result || step.array(store).readers.is_empty();
    let loaded: f64 = step.readers(node).map(|(reader, load)| reader.runs * elements(load)).sum();
    (!node.stores().any(is_needed)).then(|| loaded / (node.runs * node.stores().map(elements).sum::<f64>()))
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_wasted = |node: Node<'a>| {
        // An update in place hands on what it does not read, and a sort needs all to find a few.
        !step.users(node).into_iter().any(Node::updates)
            && !node.does("sort")
            && read(step, node).is_some_and(|read| read <= MOST_READ)
    };
    let gain = |nodes: Vec<Node<'a>>| {
        let shape = nodes[0].stores().next().map_or("", |store| &store.shape);
        let part = whole_percent(read(step, nodes[0]).unwrap_or(0.0));
        let observed =
            format!("Only {part} of {shape}{} is read, but making it takes {}.", at(&nodes), spent(&nodes));
        // Its largest operand may be a weight, which is read all the same.
        let weights = |node: Node| {
            node.runs * node.loads().filter(|it| it.is_argument).map(|it| it.bytes as f64).sum::<f64>()
        };
        let stake = |&node: &Node<'a>| {
            let after_us =
                (node.us * read(step, node).unwrap_or(0.0)).max(step.roof.moving_us(weights(node)));
            (node, (node.us - after_us).max(0.0))
        };
        let readers = step.readers(nodes[0]).filter_map(|(reader, _)| reader.row.source.as_deref());
        Gain::new(observed, CURE, nodes.iter().map(stake).collect(), [0.6, 0.97, 1.1]).at(nodes[0]
            .row
            .source
            .as_deref()
            .into_iter()
            .chain(readers))
    };
    step.by_line(is_wasted).into_iter().map(gain).collect()
}
