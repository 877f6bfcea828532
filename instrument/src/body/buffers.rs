//! Which buffers the ops of a fusion read, write into and return.

use hlo_parser::{Computation, Instruction, OpClass, Operand};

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
