//! Cuts kernels out of a module.

use std::collections::VecDeque;

use hlo_parser::{Instruction, InstructionId, Module, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use super::assemble::{self, auxiliary_copy};
use crate::Error;
use crate::body::{owner, written_operands};
use crate::catalog::Catalog;
use crate::text::{Names, attributes, control_predecessors, copy_of, list, metadata, require_shape};

/// How a value of the dump comes to be in the new module.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Kernel,
    /// It does no work, and comes along with the kernel that reads it.
    Brought,
    Parameter,
}

/// A parameter for each result of an op that was left out could take many times the program's memory.
/// So of large arrays of one shape, only a few are parameters. The rest are copies, made when needed.
#[derive(Default)]
struct SharedInputs(FxHashMap<String, VecDeque<String>>);

impl SharedInputs {
    const LARGE_BYTES: u64 = 1 << 20;
    /// So that the operands of one kernel seldom hold the same values.
    const OF_ONE_SHAPE: usize = 4;

    /// The parameter to copy for `op`, or `None` if it is to be one itself, called `name`.
    fn source_for(&mut self, op: Instruction, shape: &Shape, name: &str) -> Option<String> {
        // Integers may be indices, each with a range of its own.
        let is_float =
            matches!(shape, Shape::Array { element_type, .. } if element_type.starts_with(['f', 'b']));
        if op.opcode() == "parameter" || !is_float || shape.byte_size()? < Self::LARGE_BYTES {
            return None;
        }
        let known = self.0.entry(shape.to_string()).or_default();
        let source = (known.len() == Self::OF_ONE_SHAPE).then(|| known.pop_front()).flatten();
        known.push_back(source.clone().unwrap_or_else(|| name.to_owned()));
        source
    }
}

pub(super) fn out(module: &Module, catalog: &Catalog, kernels: &FxHashSet<&str>) -> Result<Module, Error> {
    let listed_name = |op| catalog.id(op).map(|id| &catalog.ops[id.index()]).filter(|op| op.fusion.is_none());
    let listed_name =
        |op| listed_name(op).map(|listed| listed.name.as_str()).filter(|name| kernels.contains(name));
    let roles = roles(module, |op| listed_name(op).is_some());
    let ops = || module.instructions().filter_map(|op| Some((op, *roles.get(&op.id())?)));

    let (mut names, mut taken) = (Names::new(module), kernels.clone());
    let mut values = FxHashMap::<InstructionId, String>::default();
    let (mut lines, mut parameters, mut last) = (Vec::new(), 0, None);
    let mut shared_inputs = SharedInputs::default();
    for (op, role) in ops() {
        if let (Role::Brought, "fusion-done", Some(start)) = (role, op.opcode(), op.operands().next()) {
            values.insert(op.id(), values[&start.instruction.id()].clone());
            continue;
        }
        let name = match listed_name(op) {
            Some(name) => name.to_owned(),
            None if taken.insert(op.name()) => op.name().to_owned(),
            None => names.fresh(op.name(), op.computation().name()),
        };
        if role == Role::Parameter {
            let shape = require_shape(op.shape(), op)?;
            if let Some(source) = shared_inputs.source_for(op, &shape, &name) {
                let (copy, line) = auxiliary_copy(&source, &shape, &mut names);
                lines.push(line);
                values.insert(op.id(), copy);
                continue;
            }
            lines.push(format!("%{name} = {shape} parameter({parameters}){}", metadata(op)));
            parameters += 1;
        } else {
            let (written, mut arguments) = (written_operands(op), Vec::new());
            for (number, operand) in op.operands().enumerate() {
                let mut value = values[&operand.instruction.id()].clone();
                // A kernel's result is there to be used up, but an input must last for the next step.
                if written.contains(&number)
                    && roles.get(&owner(operand.instruction).id()) != Some(&Role::Kernel)
                {
                    let (copy, line) =
                        auxiliary_copy(&value, &require_shape(operand.shape(), op)?, &mut names);
                    lines.push(line);
                    value = copy;
                }
                arguments.push(format!("%{value}"));
            }
            let arguments =
                if op.opcode() == "constant" { op.arguments().to_owned() } else { list(arguments) };
            // XLA drops a kernel whose result nothing reads, unless it has a control edge.
            let previous = if role == Role::Kernel { last.replace(name.clone()) } else { None };
            lines.push(in_step(op, &name, &arguments)? + &control_predecessors(previous));
        }
        values.insert(op.id(), name);
    }
    last.ok_or(Error::NothingToTime)?;
    // Everything else feeds a kernel, so the last line is one, and it is the root.
    let repeated = ops().filter(|(_, role)| *role != Role::Parameter).map(|(op, _)| op);
    assemble::module(module, &assemble::header(module, |_| false), repeated, &lines)
}

/// `op` under `name`. On its own, an async fusion has nothing to run beside.
fn in_step(op: Instruction, name: &str, arguments: &str) -> Result<String, Error> {
    if op.opcode() != "fusion-start" {
        return copy_of(op, name, arguments);
    }
    let result = require_shape(op.shape().and_then(|shape| shape.element(&[1]).cloned()), op)?;
    let kept = attributes(op.attributes(), |key| matches!(key, "kind" | "calls" | "backend_config"));
    Ok(format!("%{name} = {result} fusion({arguments}){kept}{}", metadata(op)))
}

fn roles<'m>(
    module: &'m Module,
    is_kernel: impl Fn(Instruction<'m>) -> bool,
) -> FxHashMap<InstructionId, Role> {
    let mut roles: Vec<Role> = Vec::with_capacity(module.instructions().len());
    for op in module.instructions() {
        let source = op.operands().next().map(|operand| roles[operand.instruction.id().index()]);
        roles.push(match op.opcode() {
            _ if is_kernel(op) => Role::Kernel,
            "constant" | "bitcast" | "tuple" => Role::Brought,
            // Of a tuple from outside, only the elements that are read take memory.
            "get-tuple-element" if source != Some(Role::Parameter) => Role::Brought,
            "fusion-done" if source == Some(Role::Kernel) => Role::Brought,
            _ => Role::Parameter,
        });
    }
    let mut needed = FxHashMap::default();
    for op in module.computations().flat_map(|computation| computation.instructions().rev()) {
        let role = roles[op.id().index()];
        if role == Role::Kernel || role == Role::Brought && needed.contains_key(&op.id()) {
            let ids = op.operands().map(|operand| operand.instruction.id()).chain([op.id()]);
            needed.extend(ids.map(|id| (id, roles[id.index()])));
        }
    }
    needed
}
