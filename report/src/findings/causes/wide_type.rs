//! A type that is wider than the program's own, and spreads from one line.

use hlo_parser::bits;
use hloprof_instrument::Widening;
use itertools::Itertools;

use super::{Cure, Gain, Group, Node, Step, element_type, spent};
use crate::cells;

const CURE: Cure = Cure {
    code: Some("x * scale.astype(x.dtype)"),
    advice: "Cast the wider operand there, as in {}. The results lose the precision that they gained by chance.",
};
/// In the narrower type, a matmul takes this many times its roof, and at most this much of its present time.
const TIMES_ROOF: f64 = 1.1;
const MOST_REMAINING: f64 = 0.6;

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    step.widenings.iter().filter_map(|widening| gain(step, widening)).collect()
}

fn gain<'a>(step: &Step<'a>, Widening { source, narrow, wide, kernels, .. }: &Widening) -> Option<Gain<'a>> {
    let nodes = step.select(|node| kernels.contains(&node.row.name)).collect_vec();
    let narrowing = f64::from(bits(narrow)?) / f64::from(bits(wide)?);
    let stake = |&node: &Node<'a>| {
        let is_narrowed = |it: &&'a hloprof_profile::Traffic| {
            // The weights and the optimizer's state stay as they are.
            element_type(it) == wide && !it.is_argument && (!step.array(it).is_result || wide == "f64")
        };
        let saved_bytes =
            node.traffic().filter(is_narrowed).map(|it| it.bytes as f64).sum::<f64>() * (1.0 - narrowing);
        let bytes = node.row.bytes.unwrap_or(0).max(1) as f64;
        let after_us = match &node.row.matmul {
            Some(matmul) if matmul.input == *wide => {
                let least_us = step
                    .roof
                    .multiplying_us(matmul.flops(), narrow)
                    .max(step.roof.moving_us(bytes * narrowing));
                let most_us = MOST_REMAINING * node.us;
                if least_us > 0.0 {
                    (TIMES_ROOF * node.runs * least_us).clamp(most_us / 2.0, most_us)
                } else {
                    most_us
                }
            }
            // It converts for a matmul that would need no convert.
            _ if node.does("convert") && node.stores().all(|it| element_type(it) == wide) => 0.0,
            _ if wide == "f64" => node.least_us * (1.0 - saved_bytes / bytes),
            _ => node.us - node.least_us * saved_bytes / bytes,
        };
        (node, node.us - after_us)
    };
    let matmuls = nodes
        .iter()
        .copied()
        .filter(|it| it.row.matmul.as_ref().is_some_and(|it| it.input == *wide))
        .collect_vec();
    let reaches = match matmuls.first() {
        Some(first) => format!(
            "It reaches matmuls such as {}, which take {}",
            first.row.matmul.as_ref()?,
            spent(&matmuls)
        ),
        None => format!("The work in that type takes {}", spent(&nodes)),
    };
    let observed =
        format!("{narrow} is widened to {wide}{}, and stays so. {reaches}.", cells::at(Some(source)));
    let stakes = nodes.iter().map(stake).collect();
    Some(Gain::new(observed, CURE, stakes, [0.65, 1.0, 1.35]).at([source.as_str()]))
}
