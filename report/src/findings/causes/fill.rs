//! A large array of zeros that takes a few updates, and is then read whole: the gradient of a gather.

use super::{Cure, Gain, Group, Node, Step, at, elements, grouped, size, time};

const OF_ELEMENTS: Cure = Cure {
    code: Some("jnp.sum(jnp.where(jnp.arange(x.shape[-1]) == labels[..., None], x, 0), -1)"),
    advice: "Pick the elements by a mask, as in {}, whose gradient XLA fuses.",
};
const OF_ROWS: Cure = Cure {
    code: Some("table.at[ids].add(-rate * row_gradients)"),
    advice: "Differentiate by the gathered rows, and update only those, as in {}. With momentum or weight decay, that changes the results.",
};
/// The array has this many elements for each that is updated.
const SPARSE: f64 = 16.0;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let fill_of = |scatter: Node<'a>| {
        let store = scatter.stores().next()?;
        let is_it =
            |maker: &Node| maker.does("fill") && maker.stores().any(|it| elements(it) == size(&store.shape));
        let fill = step.makers(scatter).find(is_it)?;
        (elements(store) * SPARSE <= size(&store.shape)).then_some((scatter, fill, store))
    };
    let gain = |found: Vec<(Node<'a>, Node<'a>, &'a hloprof_profile::Traffic)>| {
        let (scatter, _, store) = found[0];
        let is_of_rows = has_window(scatter);
        let (mut stakes, mut filling_us) = (Vec::new(), 0.0);
        for &(scatter, fill, _) in &found {
            filling_us += fill.us;
            stakes.push((fill, fill.us));
            let us = |reader: Node, load| {
                if is_of_rows && is_descent(reader) { reader.us } else { step.traffic_us(reader, load) }
            };
            stakes.extend(step.readers(scatter).map(|(reader, load)| (reader, us(reader, load))));
        }
        let observed = format!(
            "The gradient of a gather{} fills {} with zeros, for {}, and updates one in {:.0}. Reading it takes {} more.",
            at(&[scatter]),
            store.shape,
            time(filling_us),
            size(&store.shape) / elements(store),
            time(stakes.iter().map(|stake| stake.1).sum::<f64>() - filling_us)
        );
        let cure = if is_of_rows { OF_ROWS } else { OF_ELEMENTS };
        let has_state = is_of_rows && !step.readers(scatter).all(|(reader, _)| is_descent(reader));
        Gain::new(observed, cure, stakes, [if has_state { 0.0 } else { 0.6 }, 1.0, 1.3])
            .at(scatter.row.source.as_deref())
    };
    let found = step.select(|node| node.has("scatter") && node.is_backward()).filter_map(fill_of);
    grouped(found, |it| it.0.row.source.as_deref()).into_iter().map(gain).collect()
}

/// It loads a table and its gradient, and stores the table. An optimizer with state has more to do.
fn is_descent(reader: Node) -> bool {
    reader.traffic().filter(|it| elements(it) > 1.0).count() == 3
}

/// Each index updates more than one element.
fn has_window(scatter: Node) -> bool {
    let count = |op: hlo_parser::Instruction, at| op.operands().nth(at)?.shape()?.element_count();
    scatter.instructions().any(|op| op.opcode() == "scatter" && count(op, 2) > count(op, 1))
}
