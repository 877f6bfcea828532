//! What keeps any rewrite out of a fusion.

use hlo_parser::{FusionKind, Instruction, OpClass, Shape};

use crate::ModuleGraph;

pub(crate) fn is_kind(fusion: Instruction, kind: &str) -> bool {
    fusion.backend_config().fusion_kind() == Some(kind)
}

/// Why no rewrite can move or alter the fused `op`.
pub(crate) fn obstacle_in_op<'m>(op: Instruction<'m>, graph: &ModuleGraph<'m>) -> Option<String> {
    use OpClass::{Elementwise, InPlace, Matmul, Movement, Reduction};
    let reason = match (op.class(), op.opcode()) {
        (_, "tuple") if !op.is_root() => "it builds a tuple inside",
        (Elementwise | Movement | Reduction | InPlace | Matmul, _)
        | (_, "parameter" | "constant" | "bitcast" | "tuple" | "get-tuple-element") => match op.shape() {
            None => "the text leaves out a shape in it",
            Some(shape) if shape.has_sub_byte_elements() => "it has elements smaller than a byte",
            Some(shape) if !is_plain(&shape) => "it has a dynamic or nested shape",
            _ if graph.control_successors(op).next().is_some() => "it has control edges inside",
            _ => return None,
        },
        (_, opcode) => return Some(format!("it holds a `{opcode}`")),
    };
    Some(reason.to_owned())
}

/// The same, of the fusion as a whole. `emitters` are the custom ones that the rewrite can serve.
pub(crate) fn obstacle_in_fusion(fusion: Instruction, emitters: &[&str]) -> Option<&'static str> {
    let is_custom = fusion.fusion_kind() == Some(FusionKind::Custom);
    Some(match () {
        () if fusion.opcode() != "fusion" => "it runs asynchronously",
        () if fusion.shape().is_none() || fusion.operands().any(|operand| operand.shape().is_none()) => {
            "the text leaves out a shape around it"
        }
        () if is_custom && !emitters.iter().any(|kind| is_kind(fusion, kind)) => {
            "a library or a special emitter runs it"
        }
        () if fusion.attribute("output_to_operand_aliasing").is_some() => "it names its own aliasing",
        () => return None,
    })
}

fn is_plain(shape: &Shape) -> bool {
    match shape {
        Shape::Tuple(elements) => elements.iter().all(|element| element.sizes().is_some()),
        _ => shape.sizes().is_some(),
    }
}
