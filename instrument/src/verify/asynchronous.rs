//! Chains of a start, updates and a done.
//!
//! A start's shape is `((operands), result, context…)`, and an update may bind more of the first two.

use hlo_parser::{Instruction, OpClass, Shape, Signature};

use super::shapes::differs;
use super::{Facts, aliases, calls, results};
use crate::asynchronous::{OLDER_PAIRS, shorthand_for};

fn wrapped(op: Instruction<'_>) -> &str {
    op.opcode().rsplit_once('-').map_or(op.opcode(), |(wrapped, _)| wrapped)
}

fn is_older(start: Instruction) -> bool {
    OLDER_PAIRS.contains(&wrapped(start)) && shorthand_for(start).is_none()
}

/// XLA reads its own shorthand as the older opcode, and rejects its shape.
pub(super) fn misread(done: Instruction) -> Option<String> {
    let start = done.operands().next().filter(|_| done.class() == OpClass::AsyncDone)?.instruction;
    let (name, opcode) = (start.name(), shorthand_for(start)?);
    Some(format!("ends `{name}`, whose shape is that of an `async-start` and not of `{opcode}-start`"))
}

pub(super) fn check(op: Instruction, facts: &Facts) -> Option<String> {
    let name = wrapped(op);
    if matches!(name, "send" | "recv") {
        return None;
    }
    if op.class() != OpClass::AsyncDone {
        let uses = facts.uses(op);
        let is_result = op.id() == facts.module.entry().root().id();
        require!(uses > 0 && !is_result, "is never done");
        require!(uses == 1, "has {uses} uses, where only its update or done may read it");
    }
    if op.class() == OpClass::AsyncStart {
        return start(op, facts);
    }
    let source = op.operands().next().filter(|operand| operand.path.is_empty())?.instruction;
    let is_link = matches!(source.class(), OpClass::AsyncStart | OpClass::AsyncUpdate);
    // XLA's shorthand may stand for one end of a chain alone.
    let is_alike = wrapped(source) == name || [name, wrapped(source)].contains(&"async");
    require!(is_link && is_alike, "reads `{}`, which is no `{name}-start`", source.name());
    let is_pair = (source.class(), op.class()) == (OpClass::AsyncStart, OpClass::AsyncDone);
    // Only a start that goes straight to its done has bound all its operands.
    if is_pair { pair(source, op, facts) } else { None }
}

fn start(op: Instruction, facts: &Facts) -> Option<String> {
    let shape = facts.shapes.result(op)?;
    if is_older(op) {
        return older_start(op, shape, facts);
    }
    let bound =
        shape.element(&[0]).filter(|it| matches!(it, Shape::Tuple(_)) && shape.element(&[1]).is_some());
    require!(bound.is_some(), "has the shape {shape:#}, where ((operands), result, …) is due");
    let given = op.operands().map(|it| facts.shapes.operand(it).cloned()).collect::<Option<_>>()?;
    differs("bound operands", bound, Some(&Shape::Tuple(given)))
}

fn older_start(op: Instruction, shape: &Shape, facts: &Facts) -> Option<String> {
    let key = Signature::ON_ANY_START.into_iter().find(|key| op.attribute(key).is_some());
    require!(key.is_none(), "has `{}`, which `{}` does not take", key?, op.opcode());
    match wrapped(op) {
        "all-reduce" => results::all_reduce(op, facts),
        "copy" => {
            let source = facts.shapes.operand(op.operands().next()?);
            [0, 1].into_iter().find_map(|part| differs("element", shape.element(&[part]), source))
        }
        _ => None,
    }
}

fn pair(start: Instruction, done: Instruction, facts: &Facts) -> Option<String> {
    let (whole, result) = (facts.shapes.result(start)?, facts.shapes.result(done)?);
    if is_older(start) {
        let due = if wrapped(start) == "all-reduce" { Some(whole) } else { whole.element(&[1]) };
        return differs("result", Some(result), due);
    }
    let name = wrapped(start);
    let body = start.callees().next().filter(|_| matches!(name, "async" | "fusion" | "call"));
    differs("result", Some(result), whole.element(&[1])).or_else(|| {
        let of_start = body.and_then(|body| calls::runs(body, start.operands(), Some(result), facts));
        let of_start = of_start.or_else(|| {
            let problem = aliases::of_op(start, Some(whole), facts)?;
            // On these, the attribute may be the wrapped op's.
            let may_be_inner = matches!(name, "fusion" | "custom-call");
            if may_be_inner { aliases::of_op(start, Some(result), facts) } else { Some(problem) }
        });
        Some(format!("ends `{}`, which {}", start.name(), of_start?))
    })
}
