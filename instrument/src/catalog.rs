//! Finds the ops to time in the user's module, and describes them.

use std::borrow::Cow;

use hlo_parser::{Computation, ComputationId, Instruction, Module, OpClass};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::asynchronous::{AsyncOps, start_of};
use crate::describe::{describe, make_names_unique};
use crate::rewrites::stamp::is_stamp;
use crate::text::ADDED;
use crate::{Error, Op, OpId, Options, Probe, Selection, Target, Timing, verify};

const FUSED_NOTE: &str = "fused: `probe` mode gives its cost, and `split` mode times it alone";
const ASYNC_NOTE: &str = "runs asynchronously: see its parent";
const CPU_ASYNC_NOTE: &str = "on XLA:CPU no stamp can stand next to an async op";
const MERGED_NOTE: &str = "nothing runs beside it, so XLA makes it synchronous. It is timed with";
const ONE_KERNEL_NOTE: &str = "XLA:CPU compiled it into one kernel with its parent";
/// Library calls that XLA records into GPU graphs by default.
const GRAPH_LIBRARIES: [&str; 2] = ["__cublas$", "__cudnn$fmha"];
/// Those that it launches from the host.
const STREAM_LIBRARIES: [&str; 5] =
    ["__cudnn$conv", "__cub$", "xla.gpu.ext.cub_", "cusolver_", "__cublas$triangularSolve"];

pub(crate) struct Catalog {
    pub ops: Vec<Op>,
    /// By instruction.
    ids: Vec<Option<OpId>>,
    pub stamped: Stamped,
    pub probes: Vec<Probe>,
}

/// The instructions to stamp, by their computation's name and their own, since edits change ids.
#[derive(Default)]
pub(crate) struct Stamped(FxHashMap<String, FxHashMap<String, OpId>>);

impl Stamped {
    pub fn get(&self, op: Instruction) -> Option<OpId> {
        self.0.get(op.computation().name())?.get(op.name()).copied()
    }

    pub fn has_any_in(&self, computation: Computation) -> bool {
        self.0.contains_key(computation.name())
    }

    /// `name` is that of an instruction in the same computation as `beside`.
    pub fn insert(&mut self, beside: Instruction, name: String, id: OpId) {
        self.0.entry(beside.computation().name().to_owned()).or_default().insert(name, id);
    }

    pub fn remove(&mut self, op: Instruction) {
        self.0.get_mut(op.computation().name()).and_then(|ops| ops.remove(op.name()));
    }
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
    unstamped: Option<&'static str>,
}

pub(crate) fn working(computation: Computation<'_>) -> impl Iterator<Item = Instruction<'_>> {
    computation.instructions().filter(|op| op.class() != OpClass::Free)
}

/// Whether `op` runs the ops of its callees one by one, unlike a reduction or a fusion.
pub(crate) fn runs_op_by_op(op: &Instruction) -> bool {
    op.class() == OpClass::ControlFlow || matches!(op.opcode(), "async-start" | "call-start")
}

fn bodies(op: Instruction<'_>) -> impl Iterator<Item = Computation<'_>> {
    op.callees().filter(move |_| runs_op_by_op(&op))
}

/// A copy that a replay puts before an op that would write into one of its inputs.
fn is_auxiliary(op: Instruction) -> bool {
    op.opcode() == "copy" && op.name().starts_with(ADDED)
}

/// Why the ops that `op` runs cannot be stamped.
fn why_unstamped(op: Instruction) -> Option<&'static str> {
    match op.class() {
        OpClass::AsyncStart => Some(ASYNC_NOTE),
        _ if op.frontend_attribute("xla_cpu_small_call").is_some() => Some(ONE_KERNEL_NOTE),
        _ => None,
    }
}

fn is_named(op: Instruction, selection: &Selection) -> bool {
    let mut fused = op.fused_computation().into_iter().flat_map(Computation::instructions);
    selection.names(op) || fused.any(|inner| selection.contains(inner.name()))
}

/// Named, or on the way to an op that is.
fn is_wanted(op: Instruction, selection: &Selection, coverage: &[Coverage]) -> bool {
    is_named(op, selection) || bodies(op).any(|body| coverage[body.id().index()].any)
}

/// It leaves a done without its start.
pub(crate) fn timing(op: Instruction, complete: bool) -> Timing {
    let calls = |libraries: &[&str]| {
        let target = op.custom_call_target().unwrap_or_default();
        libraries.iter().any(|library| target.starts_with(library))
    };
    match op.class() {
        _ if is_auxiliary(op) => Timing::Scaffold,
        OpClass::ControlFlow if why_unstamped(op).is_none() => Timing::ControlFlow { complete },
        OpClass::AsyncStart => Timing::AsyncStart,
        OpClass::AsyncDone => Timing::AsyncDone { start: None },
        OpClass::Other if op.opcode() == "fft" || calls(&STREAM_LIBRARIES) => Timing::Gated,
        OpClass::Other if op.opcode() != "sort" && !calls(&GRAPH_LIBRARIES) => Timing::OutsideGraph,
        _ => Timing::Kernel,
    }
}

impl Catalog {
    pub fn of(module: &Module, options: &Options) -> Result<Self, Error> {
        let selection = &options.ops;
        check_input(module)?;
        let coverage = coverage(module, selection);
        let (ids, mut listed) = (vec![None; module.instructions().len()], Vec::new());
        let mut catalog =
            Self { ops: Vec::with_capacity(ids.len()), ids, stamped: Stamped::default(), probes: Vec::new() };
        let mut reached = FxHashMap::<ComputationId, Reach>::default();
        reached.insert(module.entry().id(), Reach { parent: None, selected: false, unstamped: None });
        // Callers first, so that every way into a computation is known before it is listed.
        for computation in module.computations().rev() {
            let Some(&reach) = reached.get(&computation.id()) else { continue };
            let wanted = |op| is_wanted(op, selection, &coverage) || is_auxiliary(op);
            let on_gpu = options.target == Target::Gpu;
            let async_ops = if on_gpu { AsyncOps::of(computation) } else { AsyncOps::default() };
            // An async op is timed from its start to its done, so either selects both.
            let first = |op: Instruction| {
                let start = start_of(op).unwrap_or(op);
                async_ops.timed_with(op).or(async_ops.timed_with(start)).unwrap_or(start.id())
            };
            let is_async = |op: &Instruction| op.class().is_async();
            let paired: FxHashSet<_> =
                working(computation).filter(is_async).filter(|&op| wanted(op)).map(first).collect();
            for op in
                working(computation).filter(|&op| reach.selected || wanted(op) || paired.contains(&first(op)))
            {
                let selected = reach.selected || selection.contains(op.name());
                let complete = selected || bodies(op).all(|body| coverage[body.id().index()].all);
                let unstamped = reach.unstamped.or((is_async(&op) && !on_gpu).then_some(CPU_ASYNC_NOTE));
                let id = catalog.list(op, Reach { unstamped, ..reach }, complete, &async_ops);
                listed.extend([op].into_iter().chain(op.fused_computation().into_iter().flat_map(working)));
                for body in bodies(op) {
                    let unstamped = reach.unstamped.or_else(|| why_unstamped(op));
                    let known =
                        reached.entry(body.id()).or_insert(Reach { parent: Some(id), selected, unstamped });
                    known.selected |= selected;
                    known.unstamped = known.unstamped.or(unstamped);
                }
            }
        }
        let is_empty = catalog.ops.iter().all(|op| op.timing.is_added() || op.timing == Timing::Untimed);
        if is_empty {
            return Err(Error::NothingToTime);
        }
        make_names_unique(&mut catalog.ops, &listed);
        if !options.skip_descriptions {
            catalog.ops.iter_mut().zip(listed).for_each(|(op, instruction)| describe(op, instruction));
        }
        Ok(catalog)
    }

    pub fn id(&self, instruction: Instruction) -> Option<OpId> {
        self.ids[instruction.id().index()]
    }

    pub fn set(&mut self, id: OpId, timing: Timing, note: Option<String>) {
        let op = &mut self.ops[id.index()];
        (op.timing, op.note) = (timing, note.map(Cow::Owned));
    }

    /// Lists a top-level op and the ops fused into it.
    fn list(&mut self, op: Instruction, reach: Reach, complete: bool, async_ops: &AsyncOps) -> OpId {
        let first = async_ops.timed_with(op).and_then(|first| self.ids[first.index()]);
        let timing = match async_ops.timing(op, complete) {
            _ if reach.unstamped.is_some() || first.is_some() => Timing::Untimed,
            Timing::AsyncDone { .. } => {
                Timing::AsyncDone { start: start_of(op).and_then(|start| self.id(start)) }
            }
            other => other,
        };
        let from_host = async_ops.is_launched_by_host(op).then_some(Op::HOST_WAIT_NOTE);
        let id = self.push(op, None, reach.parent, timing, reach.unstamped.or(from_host));
        match (reach.unstamped, first) {
            (None, None) => self.stamped.insert(op, op.name().to_owned(), id),
            (None, Some(first)) => {
                self.set(id, timing, Some(format!("{MERGED_NOTE} {}", self.ops[first.index()].name)));
            }
            (Some(_), _) => {}
        }
        for inner in op.fused_computation().into_iter().flat_map(working) {
            self.push(inner, Some(id), reach.parent, Timing::Untimed, reach.unstamped.or(Some(FUSED_NOTE)));
        }
        id
    }

    fn push(
        &mut self,
        op: Instruction,
        fusion: Option<OpId>,
        parent: Option<OpId>,
        timing: Timing,
        note: Option<&'static str>,
    ) -> OpId {
        let id = OpId(self.ops.len() as u32);
        self.ids[op.id().index()] = Some(id);
        self.ops.push(Op {
            name: if op.is_named() { op.name().to_owned() } else { format!("{}.anon", op.opcode()) },
            alias: None,
            opcode: op.opcode().to_owned(),
            shape: String::new(),
            fusion,
            parent,
            scope: None,
            source: None,
            timing,
            work: None,
            note: note.map(Cow::Borrowed),
        });
        id
    }
}

/// By computation. Callees come first, so one pass is enough.
fn coverage(module: &Module, selection: &Selection) -> Vec<Coverage> {
    if selection.is_everything() {
        return vec![Coverage { any: true, all: true }; module.computations().len()];
    }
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
    if module.instructions().any(is_stamp) {
        return Err(Error::AlreadyInstrumented);
    }
    if !module.is_scheduled() {
        return Err(Error::Unscheduled);
    }
    verify(module).map_err(Error::IllFormed)
}
