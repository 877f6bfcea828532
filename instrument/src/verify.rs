//! Checks the rules that a rewrite could break and the parser does not see.
//!
//! XLA aborts the process on some of them, so they are checked before it gets the module.

use hlo_parser::{Computation, Instruction, Module, Shape};

use crate::ModuleGraph;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` {problem}")]
pub struct VerifyError {
    /// The instruction at fault.
    pub name: String,
    pub problem: String,
}

fn require(holds: bool, at: Instruction, problem: impl FnOnce() -> String) -> Result<(), VerifyError> {
    if holds { Ok(()) } else { Err(VerifyError { name: at.name().to_owned(), problem: problem() }) }
}

/// Checks parameter numbers, tuples, and that fusions and calls agree with their bodies.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let graph = ModuleGraph::new(module);
    for computation in module.computations() {
        for (expected, parameter) in parameters(computation).into_iter().enumerate() {
            let in_sequence = parameter.parameter_number() == Some(expected);
            require(in_sequence, parameter, || format!("should be parameter {expected}"))?;
        }
    }
    for instruction in module.instructions() {
        for operand in instruction.operands().filter(|operand| !operand.path.is_empty()) {
            let exists = operand.instruction.shape().is_none() || operand.shape().is_some();
            require(exists, instruction, || format!("reads `{operand}`, which the tuple lacks"))?;
        }
        match instruction.opcode() {
            "fusion" => fusion(instruction, &graph)?,
            "call" => call(instruction)?,
            "tuple" => {
                let elements = instruction.operands().map(|operand| operand.shape()).collect::<Option<_>>();
                same_shape(instruction, "result", instruction.shape(), elements.map(Shape::Tuple))?;
            }
            "get-tuple-element" => tuple_element(instruction)?,
            _ => {}
        }
    }
    Ok(())
}

/// In the order of their numbers.
pub(crate) fn parameters(computation: Computation) -> Vec<Instruction> {
    let mut found: Vec<_> = computation.instructions().filter(|op| op.opcode() == "parameter").collect();
    found.sort_by_cached_key(|parameter| parameter.parameter_number());
    found
}

fn fusion<'m>(fusion: Instruction<'m>, graph: &ModuleGraph<'m>) -> Result<(), VerifyError> {
    call(fusion)?;
    for parameter in fusion.callees().flat_map(parameters) {
        let used = parameter.is_root() || graph.users(parameter).next().is_some();
        require(used, fusion, || format!("never uses its parameter `{}`", parameter.name()))?;
    }
    Ok(())
}

fn call(call: Instruction) -> Result<(), VerifyError> {
    require(call.callees().count() == 1, call, || "must name one computation".to_owned())?;
    for body in call.callees() {
        let parameters = parameters(body);
        let (given, taken) = (call.operands().len(), parameters.len());
        require(given == taken, call, || format!("passes {given} operands to {taken} parameters"))?;
        for (operand, parameter) in call.operands().zip(parameters) {
            same_shape(call, "operand", operand.shape(), parameter.shape())?;
        }
        same_shape(call, "result", call.shape(), body.root().shape())?;
    }
    Ok(())
}

fn tuple_element(read: Instruction) -> Result<(), VerifyError> {
    let Some(tuple) = read.operands().next().and_then(|operand| operand.shape()) else { return Ok(()) };
    let index = read.numbers("index").and_then(|numbers| numbers.first().copied());
    let element = index.and_then(|index| tuple.element(&[index as usize]));
    require(element.is_some(), read, || "reads an element that the tuple lacks".to_owned())?;
    same_shape(read, "result", read.shape(), element.cloned())
}

/// A shape that the text leaves out agrees with any.
fn same_shape(
    at: Instruction,
    part: &str,
    found: Option<Shape>,
    due: Option<Shape>,
) -> Result<(), VerifyError> {
    let (Some(found), Some(due)) = (found, due) else { return Ok(()) };
    require(compatible(&found, &due), at, || format!("has the {part} {found:#} where {due:#} is due"))
}

fn compatible(left: &Shape, right: &Shape) -> bool {
    match (left, right) {
        (Shape::Array { element_type: a, .. }, Shape::Array { element_type: b, .. }) => {
            a == b && (left == right || left.sizes().zip(right.sizes()).is_none_or(|(a, b)| a == b))
        }
        (Shape::Tuple(a), Shape::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| compatible(a, b))
        }
        (Shape::Buffer(a), Shape::Buffer(b)) => compatible(a, b),
        _ => false,
    }
}
