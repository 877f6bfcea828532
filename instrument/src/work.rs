//! The bytes and FLOPs that a kernel's shapes imply.

use hlo_parser::{Computation, Effort, Instruction, InstructionId, OpClass, Shape};
use rustc_hash::FxHashMap;

use crate::Work;
use crate::body::{destinations, gathers, outputs, owner};
use crate::matmul::matmul_of;

/// A kernel's work, with its bytes divided among its operands and its results.
#[derive(Default)]
pub(crate) struct DividedWork {
    pub whole: Work,
    pub loads: Vec<u64>,
    /// A library's scratch, which is its last result, has none.
    pub stores: Vec<u64>,
}

pub(crate) fn work_of(op: Instruction) -> Option<Work> {
    Some(divided_work_of(op)?.whole)
}

pub(crate) fn divided_work_of(op: Instruction) -> Option<DividedWork> {
    match (op.fused_computation(), op.class()) {
        (Some(body), _) => fused(body),
        (None, OpClass::Other) => library_call(op),
        (None, OpClass::ControlFlow) => None,
        (None, _) => {
            let made = elements(&op.shape()?)?;
            let loads = op
                .operands()
                .enumerate()
                .map(|(index, operand)| Some(bytes(&operand.shape()?, needed_of_operand(op, index, made)?)));
            let stores = written(op.shape()?, op)?;
            Some(counted(loads.collect::<Option<_>>()?, stores, flops(op, made), [op].into_iter()))
        }
    }
}

fn counted<'m>(
    loads: Vec<u64>,
    stores: Vec<u64>,
    flops: Option<f64>,
    mut ops: impl Iterator<Item = Instruction<'m>> + Clone,
) -> DividedWork {
    let whole = Work {
        bytes: loads.iter().chain(&stores).fold(0, |sum, &more| sum.saturating_add(more)),
        flops: flops.map(|flops| flops as u64),
        has_matmul: ops.clone().any(|op| op.class() == OpClass::Matmul),
        has_routines: ops.any(|op| Effort::is_routine(op.opcode())),
    };
    DividedWork { whole, loads, stores }
}

/// The elements of a tuple, or else the shape itself.
fn results(shape: Shape) -> Vec<Shape> {
    match shape {
        Shape::Tuple(parts) => parts,
        one => vec![one],
    }
}

/// Of an array, or of each array of a tuple such as a variadic reduction gives.
fn elements(shape: &Shape) -> Option<f64> {
    match shape {
        Shape::Tuple(parts) => parts.iter().try_fold(0.0, |most, part| Some(elements(part)?.max(most))),
        _ => Some(shape.element_count()? as f64),
    }
}

fn operand_elements(op: Instruction, index: usize) -> Option<f64> {
    elements(&op.operands().nth(index)?.shape()?)
}

fn bytes(shape: &Shape, count: f64) -> u64 {
    let (all, size) = (elements(shape).unwrap_or_default(), shape.byte_size().unwrap_or_default());
    if all > 0.0 { (size as f64 * count.min(all) / all) as u64 } else { 0 }
}

/// How many elements an in-place op changes.
fn updated(op: Instruction) -> Option<f64> {
    operand_elements(op, if op.opcode() == "scatter" { op.operands().len() - 1 } else { 1 })
}

/// The bytes that `op` writes of each array in `shape`, which is its result or a view of it.
fn written(shape: Shape, op: Instruction) -> Option<Vec<u64>> {
    let of_part = |part: Shape| match op.class() {
        OpClass::InPlace => {
            Some(bytes(&part, updated(op)? * elements(&part)? / elements(&op.shape()?)?.max(1.0)))
        }
        _ => part.byte_size(),
    };
    results(shape).into_iter().map(of_part).collect()
}

/// How many elements of an operand it takes to make `made` elements of `op`.
fn needed_of_operand(op: Instruction, index: usize, made: f64) -> Option<f64> {
    let all = operand_elements(op, index)?;
    Some(all.min(match (op.class(), op.opcode()) {
        (_, "dynamic-update-slice") if index == 0 => 0.0,
        (_, "scatter") if index < destinations(op) => updated(op)?,
        (_, "gather") if index == 1 => all,
        (_, "reduce") => all * made / elements(&op.shape()?)?.max(1.0),
        (OpClass::Elementwise | OpClass::Movement | OpClass::Free, _) => made,
        _ => all,
    }))
}

fn flops(op: Instruction, made: f64) -> Option<f64> {
    let window = || Some(op.window_sizes()?.into_iter().map(|size| size as f64).product::<f64>());
    match (op.class(), op.opcode()) {
        (_, "convert" | "bitcast-convert") => Some(0.0),
        (_, "fma") => Some(2.0 * made),
        (OpClass::Elementwise, _) => Some(made),
        (_, "reduce") => needed_of_operand(op, 0, made),
        (_, "reduce-window") => Some(made * window().unwrap_or(1.0)),
        (_, "scatter") => updated(op),
        (OpClass::Matmul, _) => Some(matmul_of(op)?.flops() * made / elements(&op.shape()?)?.max(1.0)),
        (OpClass::Movement | OpClass::InPlace | OpClass::Free, _) => Some(0.0),
        _ => None,
    }
}

/// Works back from the outputs, as a slice or a gather needs only part of what feeds it.
fn fused(body: Computation) -> Option<DividedWork> {
    let mut stores = Vec::new();
    for output in outputs(body) {
        let parts = written(output.shape()?, owner(output.instruction))?;
        if gathers(body.root()) { stores.push(parts.iter().sum()) } else { stores = parts }
    }
    let outputs: Vec<_> = outputs(body).into_iter().map(|output| owner(output.instruction)).collect();
    let mut needed = FxHashMap::<InstructionId, f64>::default();
    needed.insert(body.root().id(), f64::INFINITY);
    let (mut loads, mut total_flops) = (vec![0; body.parameters().len()], Some(0.0));
    for op in body.instructions().rev() {
        let (shape, is_output) = (op.shape()?, outputs.iter().any(|output| output.id() == op.id()));
        let made = needed.get(&op.id()).copied().unwrap_or_default().min(elements(&shape)?);
        if let Some(number) = op.parameter_number() {
            *loads.get_mut(number)? = bytes(&shape, made);
        }
        total_flops = total_flops.zip(flops(op, made)).map(|(sum, more)| sum + more);
        for (index, operand) in op.operands().enumerate() {
            // An update that is no output is not made in place, so the rest passes through it.
            let passes_through = index < destinations(op) && !is_output;
            let count = if passes_through { made } else { needed_of_operand(op, index, made)? };
            // Slices of one value mostly differ, where other users read the same elements.
            let known = needed.entry(operand.instruction.id()).or_default();
            *known = if op.class() == OpClass::Movement { *known + count } else { known.max(count) };
        }
    }
    Some(counted(loads, stores, total_flops, body.instructions()))
}

fn library_call(op: Instruction) -> Option<DividedWork> {
    let target = op.custom_call_target().unwrap_or_default();
    if target.is_empty() && op.opcode() != "sort" && op.opcode() != "fft" {
        return None;
    }
    let mut results = results(op.shape()?);
    let is_scratch = |part: &Shape| {
        matches!(part, Shape::Array { element_type: "s8" | "u8", .. }) && part.rank() <= Some(1)
    };
    if results.len() > 1 && !target.is_empty() {
        results.pop_if(|last| is_scratch(last));
    }
    let operands = op.operands().map(|operand| operand.shape()).collect::<Option<Vec<_>>>()?;
    let sizes = |shapes: &[Shape]| shapes.iter().map(Shape::byte_size).collect::<Option<Vec<_>>>();
    let flops = matmul_of(op).map(|matmul| matmul.flops());
    let mut work = counted(sizes(&operands)?, sizes(&results)?, flops, std::iter::empty());
    work.whole.has_matmul = flops.is_some();
    Some(work)
}
