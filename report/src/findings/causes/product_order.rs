//! A product of matrices that only further matmuls read, which the other order would do in far fewer FLOPs.

use hloprof_profile::{Matmul, Traffic};
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, distinct, elements, grouped, size, spent, total_us};

const CURE: Cure = Cure {
    code: Some("jnp.linalg.multi_dot([a, b, c])"),
    advice: "Multiply in the other order, as {} does. That rounds differently.",
};
const FEWER_FLOPS: f64 = 4.0;
/// The other order takes this many times its roof: at most, most likely, at least.
const TIMES_ROOF: [f64; 3] = [2.5, 1.0, 0.2];

/// A product and its readers.
struct Chain<'a> {
    maker: Node<'a>,
    /// Each with the fraction of its time that is the chain's, as XLA merges matmuls that share an operand.
    nodes: Vec<(Node<'a>, f64)>,
    reordered_us: f64,
}

/// Whether no op of its own changes an array of so many elements, as an activation would.
fn is_linear(node: Node, elements: f64) -> bool {
    let moves = |opcode| matches!(opcode, "dot" | "convert" | "transpose" | "copy" | "slice" | "concatenate");
    node.ops.iter().all(|op| moves(op.opcode.as_str()) || size(&op.shape) != elements)
}

/// XLA may split a long sum into a batch, whose results the next kernel adds up.
fn unsplit<'a>(step: &Step<'a>, node: Node<'a>) -> Option<Matmul> {
    let matmul = node.row.matmul.clone()?;
    let adds_up = |(reader, _): (Node, _)| {
        reader
            .ops
            .iter()
            .any(|op| op.opcode == "reduce" && size(&op.shape) == matmul.m as f64 * matmul.n as f64)
    };
    let is_split = matmul.batch > 1 && step.readers(node).any(adds_up);
    Some(if is_split {
        Matmul { batch: 1, k: matmul.k.saturating_mul(matmul.batch), ..matmul }
    } else {
        matmul
    })
}

/// The reader's size that is not one of the product's.
fn other_size(product: &Matmul, reader: &Matmul, merged: f64) -> Option<f64> {
    let (sides, batch) = ([reader.m, reader.n].map(|it| it as f64), reader.batch as f64);
    let taken = merged * product.batch as f64 * product.m as f64 * product.n as f64;
    let is_taken = |side: f64| (batch * side * reader.k as f64 - taken).abs() < 1.0;
    let at = sides.iter().position(|&side| is_taken(side)).filter(|_| reader.batch == product.batch)?;
    Some(sides[1 - at])
}

fn chain<'a>(step: &Step<'a>, maker: Node<'a>) -> Option<Chain<'a>> {
    let (product, store) = (maker.row.matmul.as_ref()?, maker.stores().exactly_one().ok()?);
    let is_bare = maker.loads().count() == 2 && !maker.hlo?.backend_config().has_epilogue();
    (is_bare && !maker.does("convolution") && is_linear(maker, elements(store))).then_some(())?;
    let (mut nodes, mut pending) = (vec![(maker, 1.0)], vec![store]);
    let (mut flops, mut reordered_flops, mut bytes) = (product.flops(), 0.0, 0.0);
    while let Some(array) = pending.pop().filter(|_| nodes.len() < step.nodes.len()) {
        let merged = elements(array) / elements(store);
        (!step.array(array).is_result && merged >= 1.0).then_some(())?;
        for &(reader, load) in &step.array(array).readers {
            nodes.push((reader, if reader.only_moves() { 1.0 } else { 1.0 / merged }));
            if reader.only_moves() {
                pending.extend(reader.stores());
                continue;
            }
            let other = other_size(product, &unsplit(step, reader)?, merged)?;
            is_linear(reader, elements(load)).then_some(())?;
            flops += product.flops() / product.k as f64 * other;
            reordered_flops +=
                2.0 * product.batch as f64 * product.k as f64 * other * (product.m as f64 + product.n as f64);
            let is_other = |it: &&Traffic| !std::ptr::eq(*it, load);
            bytes += reader.traffic().filter(is_other).map(|it| it.bytes as f64).sum::<f64>() / merged;
        }
    }
    bytes += maker.loads().map(|load| load.bytes as f64).sum::<f64>();
    let us = step.roof.moving_us(bytes).max(step.roof.multiplying_us(reordered_flops, &product.input));
    let is_worth_it = reordered_flops > 0.0 && FEWER_FLOPS * reordered_flops < flops;
    is_worth_it.then_some(Chain { maker, nodes, reordered_us: us * maker.runs })
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let gain = |chains: Vec<Chain<'a>>| {
        let parts = chains.iter().flat_map(|chain| &chain.nodes);
        let stakes = parts.map(|&(node, fraction)| (node, node.us * fraction)).collect_vec();
        let nodes = distinct(stakes.iter().map(|stake| stake.0));
        let maker =
            chains.iter().map(|chain| chain.maker).find(|it| !it.is_backward()).unwrap_or(chains[0].maker);
        let us: f64 = stakes.iter().map(|stake| stake.1).sum();
        let observed = format!(
            "A matmul{} of {} makes a matrix that only other matmuls read, in far more FLOPs than they need. They take {}.",
            at(&[maker]),
            maker.row.matmul.clone().unwrap_or_default(),
            spent(&nodes)
        );
        let after_us =
            chains.iter().map(|chain| chain.reordered_us).sum::<f64>().max(total_us(&nodes) / 50.0);
        let saved = TIMES_ROOF.map(|times| (1.0 - times * after_us / us).max(0.0));
        Gain::new(observed, CURE, stakes, saved).at(maker.row.source.as_deref())
    };
    let chains = step.select(|_| true).filter_map(|node| chain(step, node));
    grouped(chains, |chain| chain.maker.row.source.as_deref()).into_iter().map(gain).collect()
}
