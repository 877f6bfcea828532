//! The order of a split fusion's kernels, and the copies that keep them from writing over live data.
//!
//! XLA removed copies on the promise that the fusion is one kernel: an output may have the buffer of
//! an operand, as a donated argument or a loop's state has. It inserts none after our rewrite.

use hlo_parser::{Computation, Instruction, InstructionId, OpClass, Operand};
use rustc_hash::FxHashSet;

use crate::ModuleGraph;
use crate::body::{destinations, gathers, is_parameter, outputs, owner};

pub(super) struct Order<'m> {
    /// The body, without the tuple that gathers its outputs.
    pub steps: Vec<Instruction<'m>>,
    pub outputs: Vec<Output<'m>>,
    /// In-place ops that XLA has already cleared to write into the fusion's operand.
    pub in_place: FxHashSet<InstructionId>,
}

pub(super) struct Output<'m> {
    pub value: Operand<'m>,
    /// It is made in a buffer of its own, and copied once every kernel has run.
    pub staged: bool,
}

impl<'m> Order<'m> {
    pub fn of(body: Computation<'m>, graph: &ModuleGraph<'m>) -> Self {
        // These go last, so that every other kernel reads the operand before it changes.
        let writes_operand = |op: Instruction<'m>| {
            let mut written = op.operands().take(destinations(op)).peekable();
            written.peek().is_some()
                && written.all(|operand| is_parameter(operand.instruction) && operand.path.is_empty())
                && (op.is_root() || graph.users(op).map(gathers).eq([true]))
        };
        let (last, mut steps): (Vec<_>, Vec<_>) =
            body.instructions().filter(|&op| !gathers(op)).partition(|&op| writes_operand(op));
        steps.extend(&last);
        let in_place: FxHashSet<_> = last.iter().map(|op| op.id()).collect();

        let reads_operand = |op: &Instruction| {
            op.class() != OpClass::Free
                && op.operands().any(|operand| is_parameter(owner(operand.instruction)))
        };
        let last_reader = steps.iter().rposition(reads_operand);
        let mut seen = FxHashSet::default();
        let outputs = outputs(body).into_iter().map(|value| {
            let maker = owner(value.instruction);
            let is_constant = maker.opcode() == "constant";
            let is_repeat = !seen.insert((maker.id(), element(value)));
            let made_early = steps.iter().position(|op| op.id() == maker.id()) < last_reader;
            let staged = is_constant || is_repeat || (made_early && !in_place.contains(&maker.id()));
            Output { value, staged }
        });
        let outputs = outputs.collect();
        Self { steps, outputs, in_place }
    }
}

/// Which of its owner's results `value` is, where the owner has several.
fn element(value: Operand) -> Option<u64> {
    let mut chain = std::iter::successors(Some(value), |link| {
        (link.instruction.class() == OpClass::Free).then(|| link.instruction.operands().next())?
    });
    chain.find_map(|link| match link.path.first() {
        Some(&index) => Some(index as u64),
        None => link.instruction.numbers("index")?.first().copied(),
    })
}
