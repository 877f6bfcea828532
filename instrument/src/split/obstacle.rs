//! What keeps a fusion whole.

use hlo_parser::{Computation, Instruction, OpClass, Shape};

use super::emitter;
use super::order::{is_parameter, outputs, owner};
use crate::verify::parameters;
use crate::{ModuleGraph, Target};

/// Custom emitters whose fusions hold ordinary ops, which any other emitter computes alike.
const GENERIC_EMITTERS: [&str; 2] = ["__triton", "__ynn_fusion"];

pub(super) fn find<'m>(
    fusion: Instruction<'m>,
    body: Computation<'m>,
    graph: &ModuleGraph<'m>,
    target: Target,
) -> Option<String> {
    let in_ops = body.instructions().find_map(|op| in_op(op, fusion, graph, target));
    in_ops.or_else(|| in_fusion(fusion, body, graph).map(str::to_owned))
}

fn in_op<'m>(
    op: Instruction<'m>,
    fusion: Instruction<'m>,
    graph: &ModuleGraph<'m>,
    target: Target,
) -> Option<String> {
    use OpClass::{Elementwise, InPlace, Matmul, Movement, Reduction};
    let reason = match (op.class(), op.opcode()) {
        (Matmul, _) => "it holds a matmul",
        (_, "tuple") if !op.is_root() => "it builds a tuple inside",
        (Elementwise | Movement | Reduction | InPlace, _)
        | (_, "parameter" | "constant" | "bitcast" | "tuple" | "get-tuple-element") => match op.shape() {
            Some(shape) if shape.has_sub_byte_elements() => "it has elements smaller than a byte",
            Some(shape) if !is_plain(&shape) => "it has a dynamic or nested shape",
            _ if graph.control_successors(op).next().is_some() => "it has control edges inside",
            _ if emitter::choose(op, fusion, target).is_none() => "XLA cannot emit its long reduction alone",
            _ => return None,
        },
        (_, opcode) => return Some(format!("it holds a `{opcode}`")),
    };
    Some(reason.to_owned())
}

fn is_plain(shape: &Shape) -> bool {
    match shape {
        Shape::Tuple(elements) => elements.iter().all(|element| element.sizes().is_some()),
        _ => shape.sizes().is_some(),
    }
}

fn in_fusion<'m>(
    fusion: Instruction<'m>,
    body: Computation<'m>,
    graph: &ModuleGraph<'m>,
) -> Option<&'static str> {
    let is_custom = fusion.attribute("kind") == Some("kCustom");
    let mut operands = fusion.operands().zip(parameters(body));
    let same_layouts = fusion.shape() == body.root().shape() && operands.all(|(a, b)| a.shape() == b.shape());
    Some(match () {
        () if fusion.opcode() != "fusion" => "it runs asynchronously",
        () if is_custom && !GENERIC_EMITTERS.iter().any(|kind| emitter::is_kind(fusion, kind)) => {
            "a library or a special emitter runs it"
        }
        () if fusion.attribute("output_to_operand_aliasing").is_some() => "it names its own aliasing",
        () if graph.callers(body).count() > 1 => "it shares its body",
        () if outputs(body).iter().any(|output| is_parameter(owner(output.instruction))) => {
            "it returns an operand"
        }
        () if !same_layouts => "its layouts differ from its body's",
        () => return None,
    })
}
