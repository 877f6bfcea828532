//! What a kernel does, in a few words.

use hlo_parser::{Effort, Instruction, OpClass};
use itertools::Itertools;

use crate::with_stand_ins;

const MOST_WORDS: usize = 3;
/// By a part of the call's target.
const LIBRARY_CALLS: [(&str, &str); 9] = [
    ("cublas", "matmul"),
    ("convBackward", "convolution gradient"),
    ("cudnn$conv", "convolution"),
    ("Backward", "fused attention gradient"),
    ("fmha", "fused attention"),
    ("Sort", "sort"),
    ("_sort", "sort"),
    ("TopK", "top-k"),
    ("threefry", "random bits"),
];

/// The work that sets it apart, such as `max, exp, sum`. `None` for an op that runs no kernel.
pub fn purpose(kernel: Instruction) -> Option<String> {
    if let Some(target) = kernel.custom_call_target() {
        let known = LIBRARY_CALLS.iter().find(|(part, _)| target.contains(part));
        return Some(known.map_or(target, |(_, words)| (*words).to_owned()));
    }
    let ops = with_stand_ins(kernel).collect_vec();
    let mut words = ops.iter().rev().filter_map(|&op| word(op)).collect_vec();
    words.sort_by_key(|&(rank, _)| rank);
    // Ranks from the third on only say that there is nothing more to it.
    let last = words.first()?.0.max(2);
    let words = words.into_iter().filter(|&(rank, _)| rank <= last).map(|(_, word)| word);
    Some(words.unique().take(MOST_WORDS).join(", "))
}

/// With its rank: the lower, the more it tells.
fn word<'m>(op: Instruction<'m>) -> Option<(u8, &'m str)> {
    let is_from_scalar = || op.operands().all(|it| it.shape().and_then(|shape| shape.rank()) == Some(0));
    let is_random = || op.op_name().is_some_and(|name| name.contains("threefry") || name.contains("random"));
    Some(match (op.class(), op.opcode()) {
        (_, "convolution") => (0, "convolution"),
        (OpClass::Matmul, _) => (0, "matmul"),
        (_, opcode @ ("sort" | "scatter" | "gather" | "fft")) => (0, opcode),
        (_, "reduce") => (1, reduction(op)),
        (_, "reduce-window") => (1, "sliding window"),
        (_, "dynamic-update-slice") => (1, "update in place"),
        (_, "xor" | "rng-bit-generator") if is_random() => (1, "random bits"),
        (_, "exponential") => (2, "exp"),
        (_, opcode @ ("transpose" | "concatenate" | "pad" | "reverse")) => (2, opcode),
        (_, opcode) if Effort::is_routine(opcode) => (2, opcode),
        (_, "convert") => (4, "convert"),
        (OpClass::Elementwise, _) if is_from_scalar() => (6, "scalar arithmetic"),
        (OpClass::Elementwise, _) => (3, "arithmetic"),
        (_, "slice" | "dynamic-slice") => (4, "slice"),
        (_, "broadcast") if is_from_scalar() => (5, "fill"),
        (_, "broadcast") => (4, "repeat"),
        (OpClass::Movement, opcode) => (4, opcode),
        _ => return None,
    })
}

fn reduction(op: Instruction) -> &'static str {
    match op.callees().next().map(|reducer| reducer.root().opcode()) {
        Some("add") => "sum",
        Some("maximum") => "max",
        Some("minimum") => "min",
        _ if op.operands().len() == 4 => "argmax or argmin",
        _ => "reduce",
    }
}
