//! What keeps a fusion whole.

use hlo_parser::OpClass;

use super::emitter;
use crate::body::{Draft, Fusion, is_parameter, obstacle_in_fusion, obstacle_in_op, outputs, owner};

/// Custom emitters whose fusions hold ordinary ops, which any other emitter computes alike.
const GENERIC_EMITTERS: [&str; 2] = ["__triton", "__ynn_fusion"];

pub(super) fn find<'m>(fusion: Fusion<'m>, draft: &Draft<'m>) -> Option<String> {
    let in_ops = fusion.body.instructions().find_map(|op| match obstacle_in_op(op, &draft.graph) {
        _ if op.class() == OpClass::Matmul => Some("it holds a matmul".to_owned()),
        None if emitter::choose(op, fusion.op, draft.options.target).is_none() => {
            Some("XLA cannot emit its long reduction alone".to_owned())
        }
        found => found,
    });
    let in_whole = || obstacle_in_fusion(fusion.op, &GENERIC_EMITTERS).or_else(|| in_body(fusion, draft));
    in_ops.or_else(|| in_whole().map(str::to_owned))
}

fn in_body<'m>(Fusion { op: fusion, body, .. }: Fusion<'m>, draft: &Draft<'m>) -> Option<&'static str> {
    let mut operands = fusion.operands().zip(body.parameters());
    let same_layouts = fusion.shape() == body.root().shape() && operands.all(|(a, b)| a.shape() == b.shape());
    Some(match () {
        () if draft.graph.callers(body).count() > 1 => "it shares its body",
        () if outputs(body).iter().any(|output| is_parameter(owner(output.instruction))) => {
            "it returns an operand"
        }
        () if !same_layouts => "its layouts differ from its body's",
        () => return None,
    })
}
