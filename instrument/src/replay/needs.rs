//! What a generated input must be like, found by following values back from the ops that care.

use hlo_parser::{Instruction, InstructionId, Module, OpClass};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::ModuleGraph;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Need {
    /// It holds indices, which are in range below this.
    pub below: Option<u64>,
    /// A root or a logarithm is taken of it.
    pub is_positive: bool,
}

impl Need {
    fn and(self, other: Self) -> Self {
        let below = self.below.into_iter().chain(other.below).min();
        Self { below, is_positive: self.is_positive || other.is_positive }
    }
}

/// An array: an instruction's result, or an element of it.
type Value<'m> = (Instruction<'m>, Vec<usize>);

/// The need of every value that has one, the entry's parameters among them.
pub(super) fn of_inputs(module: &Module) -> FxHashMap<(InstructionId, Vec<usize>), Need> {
    let graph = ModuleGraph::new(module);
    let mut known = FxHashMap::<_, Need>::default();
    let mut pending: Vec<_> =
        module.instructions().flat_map(demands).map(|(op, need)| ((op, Vec::new()), need)).collect();
    // The narrowest bound first, so that few values are visited twice.
    pending.sort_by_key(|(_, need)| std::cmp::Reverse(need.below));
    while let Some(((op, path), need)) = pending.pop() {
        let entry = known.entry((op.id(), path.clone())).or_default();
        if entry.and(need) == *entry || path.len() > hlo_parser::MAX_NESTING {
            continue;
        }
        *entry = entry.and(need);
        let moved = moved_from(op, &path, &graph).into_iter().map(|value| (value, need));
        pending
            .extend(moved.chain(computed_from(op, need).map(|(source, need)| ((source, Vec::new()), need))));
    }
    known
}

fn operand(op: Instruction<'_>, number: usize) -> Option<Instruction<'_>> {
    Some(op.operands().nth(number)?.instruction)
}

/// What `op` asks of its operands.
fn demands(op: Instruction<'_>) -> Vec<(Instruction<'_>, Need)> {
    let positive = Need { is_positive: true, ..Need::default() };
    let bounded = |(index, below)| (index, Need { below: Some(below), ..Need::default() });
    match op.opcode() {
        "sqrt" | "rsqrt" | "log" | "log2" | "log-plus-one" | "power" => {
            operand(op, 0).map(|argument| (argument, positive)).into_iter().collect()
        }
        "gather" | "scatter" | "dynamic-slice" | "dynamic-update-slice" => {
            index_bounds(op).into_iter().flatten().map(bounded).collect()
        }
        _ => Vec::new(),
    }
}

fn index_bounds(op: Instruction<'_>) -> Option<Vec<(Instruction<'_>, u64)>> {
    let sizes = operand(op, 0)?.shape()?.sizes()?;
    let room = |window: &[u64], axis: u64| {
        Some(sizes.get(axis as usize)?.saturating_sub(*window.get(axis as usize)?).saturating_add(1))
    };
    let scalars = |first: usize, window: Vec<u64>| {
        let indices = op.operands().skip(first).zip(0..);
        indices.map(|(index, axis)| Some((index.instruction, room(&window, axis)?))).collect()
    };
    let (indices, axes, window) = match op.opcode() {
        "dynamic-slice" => return scalars(1, op.numbers("dynamic_slice_sizes")?),
        "dynamic-update-slice" => return scalars(2, operand(op, 1)?.shape()?.sizes()?),
        "gather" => (operand(op, 1)?, op.numbers("start_index_map")?, op.numbers("slice_sizes")?),
        _ => {
            let indices = operand(op, op.operands().len() / 2)?;
            (indices, op.numbers("scatter_dims_to_operand_dims")?, scatter_window(op, sizes.len())?)
        }
    };
    let bounds = axes.iter().map(|&axis| room(&window, axis)).collect::<Option<Vec<_>>>()?;
    Some(match components(indices, bounds.len()) {
        Some(parts) => parts.operands().map(|part| part.instruction).zip(bounds).collect(),
        None => vec![(indices, bounds.into_iter().min()?)],
    })
}

/// The size of one update, along each axis of the operand.
fn scatter_window(scatter: Instruction, rank: usize) -> Option<Vec<u64>> {
    let updates = operand(scatter, scatter.operands().len() - 1)?.shape()?.sizes()?;
    let mut spans =
        scatter.numbers("update_window_dims")?.into_iter().map(|axis| updates.get(axis as usize).copied());
    let single =
        ["inserted_window_dims", "input_batching_dims"].map(|key| scatter.numbers(key).unwrap_or_default());
    (0..rank as u64)
        .map(|axis| if single.concat().contains(&axis) { Some(1) } else { spans.next()? })
        .collect()
}

/// The op that joins the `count` components of an index vector, each of which has its own range.
fn components(indices: Instruction<'_>, count: usize) -> Option<Instruction<'_>> {
    let reshaped =
        |op: &Instruction| matches!(op.opcode(), "bitcast" | "reshape" | "transpose" | "copy" | "convert");
    let source = std::iter::successors(Some(indices), |op| reshaped(op).then(|| operand(*op, 0))?).last()?;
    (source.opcode() == "concatenate" && count > 1 && source.operands().len() == count).then_some(source)
}

/// Where an element of a tuple, a parameter or the result of a call comes from.
fn moved_from<'m>(op: Instruction<'m>, path: &[usize], graph: &ModuleGraph<'m>) -> Vec<Value<'m>> {
    let at = |source: Option<Instruction<'m>>, path: &[usize]| source.map(|source| (source, path.to_vec()));
    match (op.opcode(), path) {
        ("tuple", [index, rest @ ..]) => at(operand(op, *index), rest).into_iter().collect(),
        ("get-tuple-element", _) => {
            let index = op.numbers("index").unwrap_or_default().into_iter().map(|index| index as usize);
            at(operand(op, 0), &index.chain(path.iter().copied()).collect::<Vec<_>>()).into_iter().collect()
        }
        ("parameter", _) => {
            let (body, number) = (op.computation(), op.parameter_number().unwrap_or_default());
            let given = |caller: Instruction<'m>| match caller.opcode() {
                "fusion" | "fusion-start" | "call" | "call-start" | "async-start" => {
                    at(operand(caller, number), path)
                }
                "while" => at(Some(caller), path),
                "conditional" => {
                    at(operand(caller, 1 + caller.callees().position(|it| it.id() == body.id())?), path)
                }
                _ => None,
            };
            graph.callers(body).filter_map(given).collect()
        }
        ("fusion" | "call" | "conditional" | "while", _) => {
            let start = operand(op, 0).filter(|_| op.opcode() == "while");
            op.callees().map(|body| body.root()).chain(start).map(|source| (source, path.to_vec())).collect()
        }
        ("copy" | "opt-barrier" | "add-dependency", _) => at(operand(op, 0), path).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// The operands that pass their range or their sign on to `op`.
fn computed_from(op: Instruction<'_>, need: Need) -> impl Iterator<Item = (Instruction<'_>, Need)> {
    let is_square =
        op.opcode() == "multiply" && operand(op, 0).map(|it| it.id()) == operand(op, 1).map(|it| it.id());
    let (numbers, keeps_range, keeps_sign) = match (op.class(), op.opcode()) {
        (_, "concatenate" | "add") => (0..usize::MAX, true, true),
        (_, "select") if wraps_negative_index(op) => (2..3, true, true),
        (_, "select") => (1..3, true, true),
        (_, "clamp") => (1..2, true, true),
        (_, "maximum") => (0..2, true, false),
        (_, "minimum" | "dynamic-update-slice") => (0..2, true, true),
        (_, "subtract" | "abs") => (0..1, true, false),
        (_, "multiply" | "divide") => (0..2, true, !is_square),
        (_, "reduce" | "reduce-window") => (0..1, false, true),
        (OpClass::Movement, _) | (_, "bitcast" | "convert") => (0..1, true, true),
        _ => (0..0, false, false),
    };
    let need = Need {
        below: need.below.filter(|_| keeps_range).map(|below| before(op, below)),
        is_positive: need.is_positive && keeps_sign,
    };
    op.operands().take(numbers.end).skip(numbers.start).map(move |operand| (operand.instruction, need))
}

/// JAX's `select(i < 0, i + size, i)`, also after XLA has folded an offset into it.
fn wraps_negative_index(select: Instruction) -> bool {
    let tests_less = operand(select, 0).is_some_and(|test| test.attribute("direction") == Some("LT"));
    tests_less
        && operand(select, 1).is_some_and(|sum| sum.opcode() == "add" && constant_operand(sum).is_some())
}

fn constant_operand(op: Instruction) -> Option<u64> {
    op.operands().take(2).find_map(|hlo_parser::Operand { instruction: value, .. }| {
        let scalar = if value.opcode() == "broadcast" { operand(value, 0)? } else { value };
        (scalar.opcode() == "constant").then(|| scalar.arguments().trim().parse().ok())?
    })
}

/// The bound on an operand that keeps the result of `op` below `below`.
fn before(op: Instruction, below: u64) -> u64 {
    match (op.opcode(), constant_operand(op)) {
        ("add", Some(offset)) if offset < below => below - offset,
        ("multiply", Some(stride)) => below.div_ceil(stride.max(1)),
        ("multiply", None) => below.isqrt(),
        _ => below,
    }
}
