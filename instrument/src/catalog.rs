//! Finds the ops to time in the user's module, and describes them.

use hlo_parser::{Computation, ComputationId, Instruction, InstructionId, Module, OpClass};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::require_shape;
use crate::{Error, Op, OpId, STAMP_TARGET, Selection, Timing, Work, verify};

const FUSED_NOTE: &str = "fused: `probe` mode gives its cost, and `split` mode times it alone";
const ASYNC_NOTE: &str = "runs asynchronously: see its parent";
const ONE_KERNEL_NOTE: &str = "XLA:CPU compiled it into one kernel with its parent";
/// Library calls that XLA records into GPU graphs by default.
const GRAPH_LIBRARIES: [&str; 2] = ["__cublas$", "__cudnn$fmha"];

pub(crate) struct Catalog {
    pub ops: Vec<Op>,
    ids: FxHashMap<InstructionId, OpId>,
    /// The instructions to stamp, by name, since a split changes their ids.
    pub stamped: FxHashMap<String, OpId>,
}

/// How much of a computation is selected, counting only ops that do work.
#[derive(Clone, Copy)]
struct Coverage {
    any: bool,
    all: bool,
}

/// How a computation that runs op by op is reached.
#[derive(Clone, Copy)]
struct Reach {
    parent: Option<OpId>,
    /// A pattern names an op that runs it.
    selected: bool,
    /// Why no stamp can go into it.
    sealed: Option<&'static str>,
}

pub(crate) fn working(computation: Computation<'_>) -> impl Iterator<Item = Instruction<'_>> {
    computation.instructions().filter(|op| op.class() != OpClass::Free)
}

/// The computations whose ops `op` runs one by one, unlike a reducer or a fusion's body.
fn bodies(op: Instruction<'_>) -> impl Iterator<Item = Computation<'_>> {
    let runs = op.class() == OpClass::ControlFlow || matches!(op.opcode(), "async-start" | "call-start");
    op.callees().filter(move |_| runs)
}

/// Why the ops that `op` runs cannot be stamped.
fn seal(op: Instruction) -> Option<&'static str> {
    match op.class() {
        OpClass::AsyncStart => Some(ASYNC_NOTE),
        _ if op.frontend_attribute("xla_cpu_small_call").is_some() => Some(ONE_KERNEL_NOTE),
        _ => None,
    }
}

fn is_named(op: Instruction, selection: &Selection) -> bool {
    let mut fused = op.fused_computation().into_iter().flat_map(Computation::instructions);
    selection.contains(op.name()) || fused.any(|inner| selection.contains(inner.name()))
}

/// Named, or on the way to an op that is.
fn is_wanted(op: Instruction, selection: &Selection, coverage: &[Coverage]) -> bool {
    is_named(op, selection) || bodies(op).any(|body| coverage[body.id().index()].any)
}

/// The op that a done waits for. `None` for any other op.
fn start_of(done: Instruction) -> Option<Instruction> {
    let done = Some(done).filter(|op| op.class() == OpClass::AsyncDone);
    std::iter::successors(done, |op| op.operands().next().map(|operand| operand.instruction))
        .skip(1)
        .find(|op| op.class() != OpClass::AsyncUpdate)
        .filter(|op| op.class() == OpClass::AsyncStart)
}

impl Catalog {
    pub fn of(module: &Module, selection: &Selection) -> Result<Self, Error> {
        check_input(module)?;
        let coverage = coverage(module, selection);
        let mut catalog = Self { ops: Vec::new(), ids: FxHashMap::default(), stamped: FxHashMap::default() };
        let mut reached = FxHashMap::<ComputationId, Reach>::default();
        reached.insert(module.entry().id(), Reach { parent: None, selected: false, sealed: None });
        // Callers first, so that every way into a computation is known before it is listed.
        for computation in module.computations().rev() {
            let Some(&reach) = reached.get(&computation.id()) else { continue };
            let wanted = |op| is_wanted(op, selection, &coverage);
            // An async op is timed from its start to its done, so either selects both.
            let pairs = working(computation).filter_map(|op| Some((start_of(op)?, op)));
            let paired: FxHashSet<_> = pairs
                .filter(|&(start, done)| wanted(start) || wanted(done))
                .flat_map(|(a, b)| [a.id(), b.id()])
                .collect();
            for op in
                working(computation).filter(|&op| reach.selected || wanted(op) || paired.contains(&op.id()))
            {
                let selected = reach.selected || selection.contains(op.name());
                let complete = selected || bodies(op).all(|body| coverage[body.id().index()].all);
                let id = catalog.list(op, reach, complete)?;
                for body in bodies(op) {
                    let sealed = reach.sealed.or_else(|| seal(op));
                    let known =
                        reached.entry(body.id()).or_insert(Reach { parent: Some(id), selected, sealed });
                    known.selected |= selected;
                    known.sealed = known.sealed.or(sealed);
                }
            }
        }
        let mut names = FxHashSet::default();
        if let Some(twice) = catalog.ops.iter().find(|op| !names.insert(&op.name)) {
            return Err(Error::NotAsXlaPrints {
                place: format!("`{}`", twice.name),
                problem: "names two ops",
            });
        }
        if catalog.stamped.is_empty() { Err(Error::NothingToTime) } else { Ok(catalog) }
    }

    pub fn id(&self, instruction: Instruction) -> Option<OpId> {
        self.ids.get(&instruction.id()).copied()
    }

    pub fn set(&mut self, id: OpId, timing: Timing, note: Option<String>) {
        let op = &mut self.ops[id.index()];
        (op.timing, op.note) = (timing, note);
    }

    /// Lists an instruction that a rewrite adds on behalf of `fusion`, and has it stamped.
    pub fn add(&mut self, name: &str, fusion: OpId, timing: Timing) -> OpId {
        let (id, on_behalf_of) = (OpId(self.ops.len() as u32), self.ops[fusion.index()].clone());
        self.stamped.insert(name.to_owned(), id);
        self.ops.push(Op {
            name: name.to_owned(),
            fusion: Some(fusion),
            timing,
            note: None,
            work: None,
            ..on_behalf_of
        });
        id
    }

    /// Lists a top-level op and the ops fused into it.
    fn list(&mut self, op: Instruction, reach: Reach, complete: bool) -> Result<OpId, Error> {
        let timing = if reach.sealed.is_some() { Timing::Untimed } else { self.timing(op, complete) };
        let id = self.describe(op, None, reach.parent, timing, reach.sealed)?;
        if reach.sealed.is_none() {
            self.stamped.insert(op.name().to_owned(), id);
        }
        for inner in op.fused_computation().into_iter().flat_map(working) {
            self.describe(inner, Some(id), reach.parent, Timing::Untimed, reach.sealed.or(Some(FUSED_NOTE)))?;
        }
        Ok(id)
    }

    fn timing(&self, op: Instruction, complete: bool) -> Timing {
        let in_graph = || {
            let target = op.text_attribute("custom_call_target").unwrap_or_default();
            op.opcode() == "sort" || GRAPH_LIBRARIES.iter().any(|library| target.starts_with(library))
        };
        match op.class() {
            OpClass::ControlFlow if seal(op).is_none() => Timing::ControlFlow { complete },
            OpClass::AsyncStart => Timing::AsyncStart,
            OpClass::AsyncDone => Timing::AsyncDone { start: start_of(op).and_then(|start| self.id(start)) },
            OpClass::Other if !in_graph() => Timing::OutsideGraph,
            _ => Timing::Kernel,
        }
    }

    fn describe(
        &mut self,
        op: Instruction,
        fusion: Option<OpId>,
        parent: Option<OpId>,
        timing: Timing,
        note: Option<&str>,
    ) -> Result<OpId, Error> {
        let shape = require_shape(op.shape(), op)?;
        // XLA leaves some fusions without metadata; the last op in them that has any stands in.
        let stand_ins = || op.fused_computation().into_iter().flat_map(|body| body.instructions().rev());
        let id = OpId(self.ops.len() as u32);
        self.ids.insert(op.id(), id);
        self.ops.push(Op {
            name: op.name().to_owned(),
            opcode: op.opcode().to_owned(),
            shape: shape.to_string(),
            fusion,
            parent,
            scope: op.op_name().or_else(|| stand_ins().find_map(Instruction::op_name)),
            source: op
                .source_line()
                .or_else(|| stand_ins().find_map(Instruction::source_line))
                .map(|at| at.to_string()),
            timing,
            work: matches!(timing, Timing::Kernel | Timing::OutsideGraph).then(|| Work::of(op)).flatten(),
            note: note.map(str::to_owned),
        });
        Ok(id)
    }
}

/// By computation. Callees come first, so one pass is enough.
fn coverage(module: &Module, selection: &Selection) -> Vec<Coverage> {
    let mut table: Vec<Coverage> = Vec::with_capacity(module.computations().len());
    for computation in module.computations() {
        let mut total = Coverage { any: false, all: true };
        for op in working(computation) {
            total.any |= is_wanted(op, selection, &table);
            total.all &= is_named(op, selection);
        }
        table.push(total);
    }
    table
}

fn check_input(module: &Module) -> Result<(), Error> {
    if !module.is_scheduled() {
        return Err(Error::Unscheduled);
    }
    for op in module.instructions() {
        if op.opcode() == "custom-call"
            && op.text_attribute("custom_call_target").as_deref() == Some(STAMP_TARGET)
        {
            return Err(Error::AlreadyInstrumented);
        }
        let problem = match (op.name(), op.computation().name()) {
            ("", _) => "is written in place of an operand",
            (_, "") => "is in a computation that has no name",
            _ => continue,
        };
        let line = module.text()[..op.span().range().start].matches('\n').count() + 1;
        return Err(Error::NotAsXlaPrints {
            place: format!("the `{}` on line {line}", op.opcode()),
            problem,
        });
    }
    verify(module).map_err(Error::IllFormed)
}
