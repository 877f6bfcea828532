//! How XLA:GPU runs an async op: beside others or not, and in a graph or from the host.

use hlo_parser::{Computation, Instruction, InstructionId, OpClass, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Timing;
use crate::catalog::{timing, working};

/// Their `-start` and `-done` are opcodes of their own, with shapes of their own. XLA also prints an
/// `async-start` of one under that name, as a shorthand.
pub(crate) const OLDER_PAIRS: [&str; 4] = ["all-gather", "all-reduce", "collective-permute", "copy"];

/// For such a shorthand, the opcode that it wraps.
pub(crate) fn shorthand_for(start: Instruction<'_>) -> Option<&str> {
    let wrapped = start.opcode().strip_suffix("-start").filter(|opcode| OLDER_PAIRS.contains(opcode))?;
    let shape = start.shape()?;
    let Shape::Tuple(bound) = shape.element(&[0])? else { return None };
    // With several operands, the older opcodes but one have the same shape.
    let has_its_shape =
        bound.len() == start.operands().len() && (bound.len() == 1 || wrapped == "all-reduce");
    let takes_tuple = start.operands().any(|operand| matches!(operand.shape(), Some(Shape::Tuple(_))));
    (has_its_shape && !takes_tuple).then_some(wrapped)
}

/// The op that a done waits for. `None` for any other op.
pub(crate) fn start_of(done: Instruction) -> Option<Instruction> {
    let done = Some(done).filter(|op| op.class() == OpClass::AsyncDone);
    std::iter::successors(done, |op| op.operands().next().map(|operand| operand.instruction))
        .skip(1)
        .find(|op| op.class() != OpClass::AsyncUpdate)
        .filter(|op| op.class() == OpClass::AsyncStart)
}

/// The op that does a start's work: the one that it wraps, or itself.
fn wrapped(start: Instruction) -> Instruction {
    start.callees().next().filter(|_| start.opcode() == "async-start").map_or(start, Computation::root)
}

/// The starts and dones of one computation.
#[derive(Default)]
pub(crate) struct AsyncOps {
    from_host: FxHashSet<InstructionId>,
    /// For each op of a run that XLA will make synchronous, but the first: that first one.
    merged: FxHashMap<InstructionId, InstructionId>,
    firsts: FxHashSet<InstructionId>,
}

impl AsyncOps {
    pub fn of(computation: Computation) -> Self {
        let mut found = Self::default();
        if computation.instructions().any(|op| matches!(op.class(), OpClass::AsyncStart | OpClass::AsyncDone))
        {
            found.find_launches(computation);
            found.find_runs(computation);
        }
        found
    }

    /// XLA records a start and its done into a graph only together with all that lies between them.
    /// It records no collective unless told to, and no copy to or from the host.
    fn find_launches(&mut self, computation: Computation) {
        let mut in_flight = FxHashSet::default();
        for op in working(computation) {
            let leaves_graph = match (op.class(), start_of(op)) {
                (OpClass::AsyncStart, _) => {
                    in_flight.insert(op.id());
                    let touches_host = op.shape().is_some_and(|shape| shape.is_on_host());
                    touches_host
                        || !matches!(wrapped(op).opcode(), "fusion" | "fusion-start" | "copy" | "copy-start")
                }
                (_, Some(start)) => in_flight.remove(&start.id()) && self.from_host.contains(&start.id()),
                (OpClass::AsyncDone, None) => true,
                _ => timing(op, false).ends_graph(),
            };
            if leaves_graph {
                self.from_host.extend(in_flight.iter().copied().chain([op.id()]));
            }
        }
    }

    /// After the hook, XLA makes a collective synchronous if no work lies between its start and its
    /// done. A stamp would be such work.
    fn find_runs(&mut self, computation: Computation) {
        let ops: Vec<_> = working(computation).collect();
        let is_start = |op: Instruction| {
            op.opcode().ends_with("-start")
                && OpClass::is_collective(wrapped(op).opcode())
                && op.backend_config().is_sync() == Some(false)
        };
        let is_link = |op: Instruction| is_start(op) || start_of(op).is_some_and(is_start);
        for chain in ops.split(|&op| !is_link(op)) {
            let mut at = 0;
            while at < chain.len() {
                let done_of = |start: usize| {
                    let waits =
                        |&done: &Instruction| start_of(done).is_some_and(|it| it.id() == chain[start].id());
                    chain[start..].iter().position(waits).map_or(start, |distance| start + distance)
                };
                let (first, mut last) = (at, at);
                while at <= last {
                    last = last.max(done_of(at));
                    at += 1;
                }
                self.firsts.extend((last > first).then(|| chain[first].id()));
                self.merged.extend(chain[first + 1..=last].iter().map(|op| (op.id(), chain[first].id())));
            }
        }
    }

    pub fn is_launched_by_host(&self, op: Instruction) -> bool {
        matches!(op.class(), OpClass::AsyncStart | OpClass::AsyncDone) && self.from_host.contains(&op.id())
    }

    /// The start whose stamps also enclose `op`.
    pub fn timed_with(&self, op: Instruction) -> Option<InstructionId> {
        self.merged.get(&op.id()).copied()
    }

    /// As [`timing`], for an op that has stamps of its own.
    pub fn timing(&self, op: Instruction, complete: bool) -> Timing {
        if self.firsts.contains(&op.id()) { Timing::OutsideGraph } else { timing(op, complete) }
    }
}
