//! Facts about a fusion that more than one rewrite needs.

use hlo_parser::{Computation, FusionKind, Instruction, OpClass, Operand, Shape};

use crate::ModuleGraph;

/// The instruction whose buffer holds `value`.
pub(crate) fn owner(mut value: Instruction) -> Instruction {
    while let ("bitcast" | "get-tuple-element", Some(source)) = (value.opcode(), value.operands().next()) {
        value = source.instruction;
    }
    value
}

/// How many of its leading operands `op` writes into.
pub(crate) fn destinations(op: Instruction) -> usize {
    destination_count(op.opcode(), op.operands().len())
}

pub(crate) fn destination_count(opcode: &str, operands: usize) -> usize {
    match (OpClass::of(opcode), opcode) {
        (OpClass::InPlace, "scatter") => operands / 2,
        (OpClass::InPlace, _) => operands.min(1),
        _ => 0,
    }
}

/// The numbers of the operands that `op` writes into, be it an update, a fusion or a library call.
pub(crate) fn written_operands(op: Instruction) -> Vec<usize> {
    let fused = op.fused_computation().into_iter().flat_map(Computation::instructions);
    let in_body = fused.flat_map(|inner| inner.operands().take(destinations(inner)));
    let in_body = in_body.filter_map(|operand| owner(operand.instruction).parameter_number());
    let declared = op.aliases().unwrap_or_default().into_iter().map(|alias| alias.input);
    (0..destinations(op)).chain(in_body).chain(declared).collect()
}

pub(crate) fn is_parameter(value: Instruction) -> bool {
    value.opcode() == "parameter"
}

pub(crate) fn gathers(op: Instruction) -> bool {
    op.is_root() && op.opcode() == "tuple"
}

pub(crate) fn outputs(body: Computation) -> Vec<Operand> {
    let root = body.root();
    if gathers(root) { root.operands().collect() } else { vec![Operand { instruction: root, path: &[] }] }
}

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
