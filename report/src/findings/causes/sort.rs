//! A whole sort, where the largest few elements may do.

use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, elements, spent, total_us};

const CURE: Cure = Cure {
    code: Some("jax.lax.top_k(x, k)"),
    advice: "If only the largest few matter, try {}, or `argmax` for one. Ties may come in another order.",
};
/// `top_k` takes as long as this many reads of its input: at most, most likely, at least.
const READS: [f64; 3] = [40.0, 10.0, 1.0];

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |sorts: Vec<Node<'a>>| {
        let length = sorts[0].stores().map(elements).fold(0.0, f64::max);
        // Those that prepare its keys, and unpack them, come from its line.
        let beside = sorts.iter().flat_map(|&sort| step.neighbours(sort));
        let helpers = beside.filter(|node| {
            node.row.matmul.is_none()
                && node.row.source.as_ref().is_none_or(|it| Some(it) == sorts[0].row.source.as_ref())
        });
        let nodes = sorts.iter().copied().chain(helpers).unique_by(|node| node.index).collect_vec();
        let reading_us = step.roof.moving_us(sorts.iter().map(|sort| sort.runs * length * 4.0).sum());
        let observed = format!(
            "A sort{} orders all of {}, which takes {}.",
            at(&sorts),
            crate::cells::shape(&sorts[0].row.shape),
            spent(&nodes)
        );
        let mut after_us = READS.map(|reads| (reads * reading_us).max(total_us(&nodes) * reads / 100.0));
        // Where all of it is read again, the program may need all of it.
        if step.readers(sorts[0]).all(|(_, load)| elements(load) > length / 2.0) {
            after_us[0] = f64::INFINITY;
        }
        Gain::replacing(observed, CURE, &nodes, after_us)
    };
    step.by_line(|node| node.does("sort")).into_iter().map(gain).collect()
}
