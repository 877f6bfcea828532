//! Holds the shapes that the text repeats against the values that they describe.

use hlo_parser::{Computation, Instruction, Shape};

use super::Facts;
use super::shapes::{compatible, differs};

/// An operand may be written with its shape.
pub(super) fn operands(op: Instruction, facts: &Facts) -> Option<String> {
    op.operands().zip(op.operand_spans()).find_map(|(operand, span)| {
        let text = facts.module.slice(span);
        let (written, _) = Shape::parse_leading(Some(text).filter(|text| !text.starts_with('%'))?)?;
        let found = facts.shapes.operand(operand)?;
        require!(compatible(&written, found), "reads `{operand}` as {written:#}, but that is {found:#}");
        None
    })
}

/// The shape after the arrow of a signature. XLA ignores those before it.
pub(super) fn result(computation: Computation, facts: &Facts) -> Option<String> {
    let written = computation.declared_result()?;
    let found = facts.shapes.result(computation.root())?;
    let name = computation.name();
    require!(compatible(&written, found), "is {found:#}, but the signature of `{name}` says {written:#}");
    None
}

/// Holds the entry's parameters and root against the header.
pub(super) fn entry<'m>(facts: &Facts<'m>) -> Option<(Instruction<'m>, String)> {
    let (entry, (taken, given)) = (facts.module.entry(), facts.module.entry_layout()?);
    let (parameters, root) = (facts.parameters(entry), entry.root());
    let (found, written) = (parameters.len(), taken.len());
    if found != written {
        let problem =
            format!("ends an entry of {found} parameters, but `entry_computation_layout` has {written}");
        return Some((root, problem));
    }
    parameters.iter().copied().zip(taken).chain([(root, given)]).find_map(|(op, written)| {
        let found = facts.shapes.result(op).filter(|found| !compatible(found, &written))?;
        Some((op, format!("is {found:#}, but `entry_computation_layout` says {written:#}")))
    })
}

/// A custom call's `operand_layout_constraints`.
pub(super) fn constraints(op: Instruction, facts: &Facts) -> Option<String> {
    let written = op.operand_layout_constraints()?;
    let (given, due) = (op.operands().len(), written.len());
    require!(given == due, "has {given} operands, but `operand_layout_constraints` has {due}");
    op.operands().zip(&written).find_map(|(it, due)| differs("operand", facts.shapes.operand(it), Some(due)))
}
