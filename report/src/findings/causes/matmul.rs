//! A matmul far below its roof, for its shape or its precision.

use hloprof_instrument::matmul_in;
use hloprof_profile::Matmul;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, at, distinct, spent, time, total_least_us};

const UNALIGNED: Cure = Cure {
    code: Some("jnp.pad(w, ((0, 0), (0, -w.shape[1] % 128)))"),
    advice: "Make that size a multiple of 128 once, outside the step, as {} does, and mask what that adds.",
};
const PRECISE: Cure = Cure {
    code: Some("jnp.matmul(a, b, precision=jax.lax.Precision.DEFAULT)"),
    advice: "Use the default, as in {}, which keeps only 10 bits of each float32 operand.",
};
/// Tensor cores load rows in pieces of this many bits.
const ROW_BITS: u64 = 128;
/// A smaller size is cheap to pad, or no tensor core's work anyway.
const LARGE: u64 = 64;
/// A good matmul takes this many times its roof: at most, most likely, at least.
const TIMES_ROOF: [f64; 3] = [1.6, 1.1, 0.85];

fn unaligned(matmul: &Matmul) -> Option<u64> {
    let bits = u64::from(hlo_parser::bits(&matmul.input)?);
    [matmul.n, matmul.k, matmul.m]
        .into_iter()
        .find(|size| *size > LARGE && size.saturating_mul(bits) % ROW_BITS != 0)
}

fn is_precise(node: Node) -> bool {
    let Some((op, matmul)) = node.hlo.and_then(matmul_in) else { return false };
    let is_stated = op.attribute("operand_precision").is_some_and(|it| it.contains("highest"));
    matmul.input == "f32" && (is_stated || op.backend_config().has_highest_precision())
}

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let mut gains = Vec::new();
    let mut add = |matmuls: Vec<Node<'a>>, cause: String, cure| {
        // XLA may pad the operands itself, and slice the result.
        let beside = matmuls.iter().flat_map(|&node| step.neighbours(node));
        let pads = beside.filter(|node| node.only_moves() && (node.has("pad") || node.has("slice")));
        let nodes = distinct(matmuls.iter().copied().chain(pads));
        let least_us = total_least_us(&matmuls);
        let observed = format!(
            "A matmul{} of {} {cause}. It takes {}, where its FLOPs and bytes need {}.",
            at(&matmuls),
            matmuls[0].row.matmul.clone().unwrap_or_default(),
            spent(&nodes),
            time(least_us)
        );
        let mut gain = Gain::replacing(observed, cure, &nodes, TIMES_ROOF.map(|times| times * least_us));
        // An odd size slows the kernels around it too.
        let around = matmuls.iter().flat_map(|&node| step.neighbours(node)).unique_by(|node| node.index);
        let others = around.filter(|node| nodes.iter().all(|known| known.index != node.index));
        gain.saved[2] += others.map(Node::gap_us).sum::<f64>() / super::total_us(&nodes);
        gains.push(gain);
    };
    if !step.run.is_on_cpu() {
        // A convolution's sizes are those of its image and its window, which cuDNN pads as it reads.
        let is_product = |node: &Node| !node.does("convolution") && !node.does("convolution gradient");
        let odd_size = |node: &Node| unaligned(node.row.matmul.as_ref().filter(|_| is_product(node))?);
        for matmuls in super::grouped(step.select(|node| odd_size(&node).is_some()), odd_size) {
            let size = odd_size(&matmuls[0]).unwrap_or_default();
            add(
                matmuls,
                format!("has the size {size}, which tensor cores cannot load in whole pieces"),
                UNALIGNED,
            );
        }
        let precise = step.select(is_precise).collect_vec();
        if !precise.is_empty() {
            add(precise, "has the highest precision, and so no tensor cores".to_owned(), PRECISE);
        }
    }
    gains
}
