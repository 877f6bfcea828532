//! Applies the rules that may differ between versions of XLA, and keeps the first breach of each.

use hlo_parser::{Instruction, OpClass, Signature};
use rustc_hash::FxHashMap;

use super::{Facts, VerifyError, aliases, asynchronous, calls, declared, fault, results};

/// It stays the same when a rewrite copies, moves or unwraps an op, so it names no instruction, and
/// its opcodes lack `-start`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Rule<'m> {
    Opcode(&'m str),
    OperandCount(&'m str),
    Attribute { opcode: &'m str, key: &'m str },
    Result(&'m str),
    FusedBody,
    AsyncChain,
    Shorthand,
    OperandAlias,
    ParameterAlias,
    Layout,
    DeclaredShape,
    EntryLayout,
}

/// Each with the order in which it was found.
#[derive(Default)]
pub(super) struct Findings<'m>(FxHashMap<Rule<'m>, (usize, VerifyError)>);

impl<'m> Findings<'m> {
    pub fn of(facts: &Facts<'m>) -> Self {
        let (module, mut found) = (facts.module, Self::default());
        let (mut signatures, mut is_fused) = (FxHashMap::default(), vec![false; module.computations().len()]);
        for op in module.instructions() {
            found.note(Rule::DeclaredShape, op, declared::operands(op, facts));
            let signature = signatures.entry(op.opcode()).or_insert_with(|| Signature::of(op.opcode()));
            found.check_signature(op, signature.as_ref());
            // Also where the signature is broken: a rewrite may drop the attribute, and keep the shapes.
            found.check_meaning(op, facts);
            found.note(Rule::FusedBody, op, calls::fused_body(op, facts, &mut is_fused));
        }
        for computation in module.computations() {
            found.note(Rule::DeclaredShape, computation.root(), declared::result(computation, facts));
        }
        found.note(Rule::ParameterAlias, module.entry().root(), aliases::of_module(facts));
        for (rule, breach) in
            [(Rule::Layout, facts.shapes.bad_layout()), (Rule::EntryLayout, declared::entry(facts))]
        {
            breach.into_iter().for_each(|(op, problem)| found.note(rule, op, Some(problem)));
        }
        found
    }

    fn check_signature(&mut self, op: Instruction<'m>, signature: Option<&Signature>) {
        let written = op.opcode();
        let opcode = written.strip_suffix("-start").unwrap_or(written);
        let mut report = |rule, problem| self.note(rule, op, Some(problem));
        let Some(signature) = signature else {
            return report(Rule::Opcode(opcode), format!("has the unknown opcode `{written}`"));
        };
        let (given, due) = (op.operands().len(), signature.operands());
        if !due.contains(&given) {
            let bound = if due.start() == due.end() { "" } else { "at least " };
            let problem = format!("has {given} operands, but `{written}` takes {bound}{}", due.start());
            report(Rule::OperandCount(opcode), problem);
        }
        for key in op.attributes().map(|attribute| attribute.key).filter(|key| !signature.takes(key)) {
            report(Rule::Attribute { opcode, key }, format!("has `{key}`, which `{written}` does not take"));
        }
        for key in signature.required().iter().filter(|key| op.attribute(key).is_none()) {
            report(Rule::Attribute { opcode, key }, format!("lacks `{key}`, which `{written}` requires"));
        }
    }

    fn check_meaning(&mut self, op: Instruction<'m>, facts: &Facts) {
        let (rule, problem) = match op.class() {
            class if class.is_async() => {
                self.note(Rule::Shorthand, op, asynchronous::misread(op));
                (Rule::AsyncChain, asynchronous::check(op, facts))
            }
            OpClass::ControlFlow => (Rule::Result(op.opcode()), calls::control_flow(op, facts)),
            _ => (Rule::Result(op.opcode()), results::check(op, facts)),
        };
        self.note(rule, op, problem);
        if matches!(op.class(), OpClass::Fusion | OpClass::Other) {
            self.note(Rule::OperandAlias, op, aliases::of_op(op, facts.shapes.result(op), facts));
        }
    }

    fn note(&mut self, rule: Rule<'m>, at: Instruction, problem: Option<String>) {
        if let Some(problem) = problem {
            let order = self.0.len();
            self.0.entry(rule).or_insert_with(|| (order, fault(at, problem)));
        }
    }

    /// Leaves out what stamping has to repair, and so cannot blame on its input.
    pub fn without_repairable(mut self) -> Self {
        self.0.remove(&Rule::Shorthand);
        self
    }

    pub fn beyond(mut self, known: &Self) -> Self {
        self.0.retain(|rule, _| !known.0.contains_key(rule));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(self) -> Result<(), VerifyError> {
        self.0.into_values().min_by_key(|(order, _)| *order).map_or(Ok(()), |(_, error)| Err(error))
    }
}
