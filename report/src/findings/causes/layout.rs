//! Kernels that only rearrange an array.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, grouped, spent, whole};

const CURE: Cure = Cure {
    code: Some(r#"jnp.einsum("bhd,bhsd->bhs", q, k)"#),
    advice: "Keep the array in the shape, order and type that its readers need. A matmul takes any order that ends in its contracted axis, as in {}.",
};

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_move = |node: Node| {
        node.only_moves()
            && !node.updates()
            && !node.has("dynamic-slice")
            && node.us > 2.0 * super::SHORTEST_US * node.runs
    };
    // XLA's own copies have no line.
    let line = |node: &Node<'a>| {
        let readers = step.readers(*node).map(|it| it.0);
        [*node].into_iter().chain(readers).chain(step.makers(*node)).find_map(|it| it.row.source.as_deref())
    };
    let gain = |nodes: Vec<Node<'a>>| {
        let observed = format!(
            "Kernels{} only rearrange arrays such as {} ({}), which takes {}.",
            crate::cells::at(line(&nodes[0])),
            nodes[0].stores().next().map_or("", |store| &store.shape),
            nodes
                .iter()
                .filter_map(|node| node.row.does.as_deref())
                .flat_map(|it| it.split(", "))
                .unique()
                .join(", "),
            spent(&nodes)
        );
        let readers = step.readers(nodes[0]).filter_map(|it| it.0.row.source.as_deref());
        Gain::new(observed, CURE, whole(&nodes), [0.0, 0.8, 1.1])
            .at(line(&nodes[0]).into_iter().chain(readers.take(1)))
    };
    grouped(step.select(is_move), line).into_iter().map(gain).collect()
}
