//! What keeps a fusion from being probed.

use hlo_parser::{Computation, FusionKind, Instruction, OpClass, Signature};

use crate::body::{obstacle_in_fusion, obstacle_in_op};
use crate::catalog::working;
use crate::{ModuleGraph, Target};

/// Custom emitters that compile whatever body they are given.
const EMITTERS: [&str; 2] = ["__triton", "__triton_nested_gemm_fusion"];
/// Planning the copies takes time with the square of a fusion's size.
const MOST_FUSED_OPS: usize = 5_000;

pub(super) fn find<'m>(
    fusion: Instruction<'m>,
    body: Computation<'m>,
    graph: &ModuleGraph<'m>,
    target: Target,
) -> Option<String> {
    if working(body).nth(MOST_FUSED_OPS).is_some() {
        return Some(format!("it has over {MOST_FUSED_OPS} ops"));
    }
    let in_op = |op: Instruction<'m>| match obstacle_in_op(op, graph) {
        None if op.class() == OpClass::Matmul
            && fusion.fusion_kind() != Some(FusionKind::Custom)
            && target == Target::Cpu =>
        {
            Some("XLA:CPU has a special emitter for its matmul".to_owned())
        }
        None if op
            .callees()
            .flat_map(Computation::instructions)
            .any(|inner| inner.callees().next().is_some()) =>
        {
            Some("it has a reducer that calls another computation".to_owned())
        }
        None if Signature::of(op.opcode())
            .is_some_and(|it| !it.operands().contains(&op.operands().len())) =>
        {
            Some(format!("its `{}` has the wrong number of operands", op.opcode()))
        }
        None if op.shape().is_some_and(|shape| shape.element_count() == Some(0)) => {
            Some("it has an empty array".to_owned())
        }
        found => found,
    };
    obstacle_in_fusion(fusion, &EMITTERS).map(str::to_owned).or_else(|| body.instructions().find_map(in_op))
}
