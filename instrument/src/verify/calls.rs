//! Ops that run a computation.

use hlo_parser::{Computation, Instruction, OpClass, Operand, Shape};

use super::Facts;
use super::shapes::differs;

pub(super) fn runs<'m>(
    body: Computation,
    operands: impl ExactSizeIterator<Item = Operand<'m>>,
    result: Option<&Shape>,
    facts: &Facts,
) -> Option<String> {
    let (shapes, parameters) = (&facts.shapes, facts.parameters(body));
    let (given, taken) = (operands.len(), parameters.len());
    require!(given == taken, "passes {given} operands to {taken} parameters");
    operands
        .zip(parameters)
        .find_map(|(it, &parameter)| differs("operand", shapes.operand(it), shapes.result(parameter)))
        .or_else(|| differs("result", result, shapes.result(body.root())))
}

/// `is_fused` marks the bodies of the fusions so far.
pub(super) fn fused_body(op: Instruction, facts: &Facts, is_fused: &mut [bool]) -> Option<String> {
    let body = op.fused_computation()?;
    let is_shared = std::mem::replace(&mut is_fused[body.id().index()], true);
    require!(!is_shared, "shares its body `{}` with another fusion", body.name());
    // An op of another class may be there for its side effect.
    let idle = body.instructions().find(|&it| facts.uses(it) == 0 && it.class() != OpClass::Other);
    Some(format!("never uses its {} `{}`", idle?.opcode(), idle?.name()))
}

pub(super) fn control_flow(op: Instruction, facts: &Facts) -> Option<String> {
    let result = facts.shapes.result(op);
    // Callees are in text order, which may have either of a pair first.
    let pair = |first: &str, second: &str| {
        let place = |key| op.attributes().position(|attribute| attribute.key == key);
        let (a, b) = (op.callees().next()?, op.callees().nth(1)?);
        Some(if place(first)? < place(second)? { vec![a, b] } else { vec![b, a] })
    };
    match op.opcode() {
        "while" => {
            let &[condition, body] = &pair("condition", "body")?[..] else { return None };
            let truth = Shape::Array { element_type: "pred", dimensions: "", layout: None };
            runs(condition, op.operands(), None, facts)
                .or_else(|| differs("condition", facts.shapes.result(condition.root()), Some(&truth)))
                .or_else(|| runs(body, op.operands(), result, facts))
        }
        "conditional" => {
            let selector = facts.shapes.operand_array(op.operands().next()?)?;
            let (branches, due) = match (selector.element, selector.rank()) {
                ("pred", 0) => (
                    pair("true_computation", "false_computation"),
                    "`true_computation` and `false_computation`",
                ),
                ("s32", 0) => (
                    op.attribute("branch_computations").map(|_| op.callees().collect()),
                    "`branch_computations`",
                ),
                _ => return Some(format!("chooses by {selector}, where pred[] or s32[] is due")),
            };
            require!(branches.is_some(), "chooses by {selector}, which requires {due}");
            let (given, count) = (op.operands().len() - 1, op.callees().count());
            require!(given == count, "passes {given} operands to {count} branches");
            let mut arms = branches?.into_iter().zip(op.operands().skip(1));
            arms.find_map(|(branch, operand)| runs(branch, [operand].into_iter(), result, facts))
        }
        _ => None,
    }
}
