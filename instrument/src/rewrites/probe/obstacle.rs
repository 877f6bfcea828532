//! What keeps a fusion from being probed.

use hlo_parser::{Computation, FusionKind, Instruction, OpClass, Shape, Signature};

use crate::Target;
use crate::body::{Draft, obstacle_in_fusion, obstacle_in_op};
use crate::catalog::working;
use crate::text::ADDED;

/// Custom emitters that compile whatever body they are given.
const EMITTERS: [&str; 2] = ["__triton", "__triton_nested_gemm_fusion"];
/// Planning the copies takes time with the square of a fusion's size.
const MOST_FUSED_OPS: usize = 5_000;

/// A fusion, or a plain copy of an array. Any other op is a library's, or has no kernel.
pub(super) fn can_be_copied(op: Instruction) -> bool {
    let is_array = |shape: Shape| shape.element_count() > Some(0) && !shape.has_sub_byte_elements();
    let keeps_layout = || op.operands().all(|operand| operand.shape() == op.shape());
    let is_users = !op.name().starts_with(ADDED);
    op.fused_computation().is_some()
        || (op.opcode() == "copy" && is_users && op.shape().is_some_and(is_array) && keeps_layout())
}

pub(super) fn find<'m>(kernel: Instruction<'m>, draft: &Draft<'m>) -> Option<String> {
    let body = kernel.fused_computation()?;
    if working(body).nth(MOST_FUSED_OPS).is_some() {
        return Some(format!("it has over {MOST_FUSED_OPS} ops"));
    }
    let in_op =
        |op| obstacle_in_op(op, &draft.graph).or_else(|| in_copies_of(op, kernel, draft.options.target));
    let in_whole = obstacle_in_fusion(kernel, &EMITTERS).map(str::to_owned);
    in_whole.or_else(|| body.instructions().find_map(in_op))
}

fn in_copies_of(op: Instruction, fusion: Instruction, target: Target) -> Option<String> {
    let is_custom = fusion.fusion_kind() == Some(FusionKind::Custom);
    let mut in_reducer = op.callees().flat_map(Computation::instructions);
    if op.class() == OpClass::Matmul && !is_custom && target == Target::Cpu {
        Some("XLA:CPU has a special emitter for its matmul".to_owned())
    } else if in_reducer.any(|inner| inner.callees().next().is_some()) {
        Some("it has a reducer that calls another computation".to_owned())
    } else if Signature::of(op.opcode()).is_some_and(|it| !it.operands().contains(&op.operands().len())) {
        Some(format!("its `{}` has the wrong number of operands", op.opcode()))
    } else {
        (op.shape()?.element_count()? == 0).then(|| "it has an empty array".to_owned())
    }
}
