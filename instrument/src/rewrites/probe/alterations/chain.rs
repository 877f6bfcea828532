//! Repeats an expensive op, on the values that it really gets.

use hlo_parser::{Effort, OpClass};

use crate::body::{Body, Builder, Family, Flow, Node, NodeId};

pub(crate) fn is_possible(flow: &Flow, id: NodeId) -> bool {
    let node = flow.node(id);
    node.class() == OpClass::Elementwise
        && Effort::is_routine(node.opcode)
        && node.kind.has_arithmetic()
        && node.operands.iter().all(|&operand| flow.node(operand).kind == node.kind)
        && !(flow.is_constant[id] || flow.is_epilogue[id] || flow.is_write_index[id])
}

/// Each round's operands wait for the round before, or the compiler would merge them. The control only waits.
pub(super) fn of<'m>(flow: &Flow<'_, 'm>, op: NodeId, rounds: usize, is_control: bool) -> Body<'m> {
    let is_varying = |index: usize| !flow.is_constant[flow.node(op).operands[index]];
    flow.body.rebuilt(|builder, id, mut node: Node| {
        for _ in 0..if id == op { rounds } else { 0 } {
            let result = (!is_control).then(|| builder.push(node.clone()));
            for (_, operand) in node.operands.iter_mut().enumerate().filter(|&(index, _)| is_varying(index)) {
                *operand = after(builder, *operand, result.unwrap_or(*operand));
            }
        }
        builder.push(node)
    })
}

/// `value`, by one machine instruction that needs `earlier`.
fn after(builder: &mut Builder, value: NodeId, earlier: NodeId) -> NodeId {
    let is_integer = builder.node(value).kind.family() == Family::Integer;
    let (to_zero, join) = if is_integer { ("and", "xor") } else { ("multiply", "add") };
    let zero = builder.with_opaque(to_zero, earlier, 0);
    builder.apply(join, &[value, zero])
}
