//! Follows a value back to the op that made it, through all that only hands it on.

use hlo_parser::{Computation, ComputationId, Instruction, Module, OpClass, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::asynchronous::start_of;
use crate::catalog::runs_op_by_op;

/// An op's result, or the element of it at `path`.
pub(crate) struct Value<'m> {
    pub op: Instruction<'m>,
    pub path: Vec<usize>,
}

impl<'m> Value<'m> {
    fn within(operand: Operand<'m>, path: &[usize]) -> Self {
        Self { op: operand.instruction, path: [operand.path, path].concat() }
    }
}

pub(crate) struct Makers<'m> {
    /// The first of each computation that runs op by op. XLA gives it only one.
    callers: FxHashMap<ComputationId, Instruction<'m>>,
}

fn callee<'m>(op: Instruction<'m>, key: &str) -> Option<Computation<'m>> {
    let name = op.attribute(key)?.trim_start_matches('%');
    op.callees().find(|it| it.name() == name)
}

impl<'m> Makers<'m> {
    pub fn new(module: &'m Module) -> Self {
        let mut callers = FxHashMap::default();
        for op in module.instructions().filter(runs_op_by_op) {
            for body in op.callees() {
                callers.entry(body.id()).or_insert(op);
            }
        }
        Self { callers }
    }

    /// What a loop makes again in each trip is its body's. Of a conditional's branches, the first counts.
    pub fn of(&self, operand: Operand<'m>) -> Value<'m> {
        self.follow(operand, false)
    }

    /// The same in a loop's first trip.
    pub fn at_first(&self, operand: Operand<'m>) -> Value<'m> {
        self.follow(operand, true)
    }

    fn follow(&self, operand: Operand<'m>, is_first_trip: bool) -> Value<'m> {
        let (mut value, mut passed) = (Value::within(operand, &[]), FxHashSet::default());
        loop {
            let earlier = match value.op.parameter_number() {
                Some(number) => {
                    let is_new = passed.insert((value.op.id(), value.path.clone()));
                    self.argument(&value, number, is_new, is_first_trip)
                }
                None => handed_on(&value),
            };
            match earlier {
                Some(earlier) => value = earlier,
                None => return value,
            }
        }
    }

    /// What a parameter is given. A walk that comes back to a loop's has found a value that no trip changes.
    fn argument(
        &self,
        Value { op, path }: &Value<'m>,
        number: usize,
        is_new: bool,
        is_first_trip: bool,
    ) -> Option<Value<'m>> {
        let (caller, here) = (*self.callers.get(&op.computation().id())?, op.computation().id());
        let number = match (caller.opcode(), is_new) {
            ("while", true) if !is_first_trip => {
                return Some(Value { op: callee(caller, "body")?.root(), path: path.clone() });
            }
            ("while", _) => 0,
            (_, false) => return None,
            ("conditional", _) => match callee(caller, "true_computation") {
                Some(first) => 1 + usize::from(first.id() != here),
                None => 1 + caller.callees().position(|branch| branch.id() == here)?,
            },
            _ => number,
        };
        Some(Value::within(caller.operands().nth(number)?, path))
    }
}

/// `None` if the op makes the value.
fn handed_on<'m>(&Value { op, ref path }: &Value<'m>) -> Option<Value<'m>> {
    let operand = |number, path: &[usize]| Some(Value::within(op.operands().nth(number)?, path));
    let result_of = |body: Computation<'m>| Value { op: body.root(), path: path.clone() };
    match (op.class(), op.opcode()) {
        (_, "tuple") => operand(*path.first()?, &path[1..]),
        (_, "get-tuple-element") => {
            operand(0, &[&[*op.numbers("index")?.first()? as usize], &path[..]].concat())
        }
        (_, "bitcast" | "opt-barrier" | "add-dependency" | "domain") => operand(0, path),
        (_, "while") => callee(op, "body").map(result_of),
        (OpClass::ControlFlow, _) => op.callees().next().map(result_of),
        (OpClass::AsyncDone, _) => {
            let start = start_of(op)?;
            match start.callees().next() {
                Some(body) if runs_op_by_op(&start) => Some(result_of(body)),
                _ => start.fused_computation().map(|_| Value { op: start, path: path.clone() }),
            }
        }
        _ => None,
    }
}
