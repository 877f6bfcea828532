//! Gives names to what the text writes in place: operands, computations and tuple elements.

use std::borrow::Cow;

use hlo_parser::{Computation, Editor, Instruction, Module, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::catalog::runs_op_by_op;
use crate::graph::reached;
use crate::text::{Names, attributes, list, require_shape};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Only what stamps stand next to: computations that run op by op, and their ops.
    TopLevel,
    /// Every instruction and computation.
    Everywhere,
    /// Also `%t#0`, which XLA's parser knows only from JAX 0.11.
    WithElements,
}

/// Each round names one level, so there are no more rounds than the parser allows levels.
pub(crate) fn spell_out(module: &Module, extent: Extent) -> Result<Cow<'_, Module>, Error> {
    let mut module = Cow::Borrowed(module);
    if module.is_lone_instruction() {
        module = Cow::Owned(Module::parse(in_a_computation(&module))?);
    }
    while let Some(next) = one_level(&module, extent)? {
        module = Cow::Owned(next);
    }
    Ok(module)
}

fn in_a_computation(module: &Module) -> String {
    let (mut names, entry) = (Names::new(module), module.entry());
    let mut name = |op: Instruction| match op.name() {
        "" => names.fresh(op.opcode(), "anon"),
        given => given.to_owned(),
    };
    let named: FxHashMap<_, _> = entry.instructions().map(|op| (op.id(), name(op))).collect();
    let line = |op: Instruction| {
        let arguments = match op.parameter_number() {
            Some(number) => number.to_string(),
            None if op.opcode() == "constant" => op.arguments().to_owned(),
            None => list(op.operands().map(|operand| format!("%{}", named[&operand.instruction.id()]))),
        };
        let attributes = attributes(op.attributes(), |_| true);
        format!("  %{} = {} {}({arguments}){attributes}\n", named[&op.id()], list(op.shape()), op.opcode())
    };
    format!("ENTRY %main {{\n{}}}\n", entry.instructions().map(line).collect::<String>())
}

fn one_level(module: &Module, extent: Extent) -> Result<Option<Module>, Error> {
    let is_short = |op: Instruction| {
        !op.is_named()
            || !op.computation().is_named()
            || extent == Extent::WithElements && op.operands().any(|operand| !operand.path.is_empty())
    };
    if !module.instructions().any(is_short) {
        return Ok(None);
    }
    let top: FxHashSet<_> = reached([module.entry()], runs_op_by_op).iter().map(|it| it.id()).collect();
    let is_wanted = |computation: Computation| extent != Extent::TopLevel || top.contains(&computation.id());
    let (mut editor, mut names) = (Editor::new(module), Names::new(module));
    for computation in module.computations().filter(|&it| it.is_named() && is_wanted(it)) {
        let mut elements = FxHashMap::default();
        for op in computation.instructions().filter(|op| op.is_named()) {
            for body in op.callees().filter(|&body| !body.is_named() && is_wanted(body)) {
                let (name, above) = (names.fresh(op.name(), "body"), computation.span().range().start);
                editor.replace_range(above..above, &format!("%{name} {}\n\n", module.slice(body.span())));
                editor.replace_range(body.span().range(), &format!("%{name}"));
            }
            for (operand, span) in op.operands().zip(op.operand_spans()) {
                let name = if !operand.instruction.is_named() {
                    let name = names.fresh(operand.instruction.opcode(), "anon");
                    editor.insert_before(op, &format!("%{name} = {}", module.slice(span)));
                    name
                } else if extent == Extent::WithElements && !operand.path.is_empty() {
                    element(operand, &mut elements, &mut names, |line| editor.insert_before(op, line))?
                } else {
                    continue;
                };
                editor.replace_range(span.range(), &format!("%{name}"));
            }
        }
    }
    Ok(if editor.is_empty() { None } else { Some(editor.finish()?) })
}

/// The name of a `get-tuple-element` for `operand`. `known` has those that are already defined.
fn element(
    operand: Operand,
    known: &mut FxHashMap<(String, usize), String>,
    names: &mut Names,
    mut define: impl FnMut(&str),
) -> Result<String, Error> {
    let mut name = operand.instruction.name().to_owned();
    for (depth, &index) in operand.path.iter().enumerate() {
        let shape = Operand { path: &operand.path[..=depth], ..operand }.shape();
        let shape = require_shape(shape, operand.instruction)?;
        let made = known.entry((name.clone(), index)).or_insert_with(|| {
            let made = names.fresh(&name, format_args!("element{index}"));
            define(&format!("%{made} = {shape} get-tuple-element(%{name}), index={index}"));
            made
        });
        name = made.clone();
    }
    Ok(name)
}
