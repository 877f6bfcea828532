//! Kernels that only rearrange an array.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, grouped, size, spent, whole};

const CURE: Cure = Cure {
    code: Some(r#"jnp.einsum("bhd,bhsd->bhs", q, k)"#),
    advice: "Keep the array in the shape, order and type that its readers need. A matmul takes any order that ends in its contracted axis, as in {}.",
};

const NEAR_LINES: u32 = 2;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_move = |node: Node| {
        node.only_moves()
            && !node.does("fill")
            && !node.does("repeat")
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
    // A change of layout and its undoing stand a line or two apart.
    let place = |nodes: &[Node<'a>]| {
        let (file, number) = line(&nodes[0])?.rsplit_once(':')?;
        Some((size(&nodes[0].row.shape) as u64, file, number.parse::<u32>().ok()?))
    };
    let by_line =
        grouped(step.select(is_move), line).into_iter().sorted_by_key(|nodes| place(nodes)).collect_vec();
    let are_near = |a: &Vec<_>, b: &Vec<_>| {
        place(a).zip(place(b)).is_some_and(|(a, b)| (a.0, a.1) == (b.0, b.1) && b.2 - a.2 <= NEAR_LINES)
    };
    by_line.chunk_by(are_near).map(|lines| gain(lines.concat())).collect()
}
