//! Repeats ops that cannot be taken out, and leaves every value as it was.
//!
//! An `add` has no cheaper substitute that needs both operands. Between repeats the value is perturbed,
//! or the compiler would merge them. A control that only perturbs shows what that costs.

use hlo_parser::{Effort, OpClass};

use crate::body::{Body, Builder, Emitter, Family, Flow, Node, NodeId, Type};

/// One round of a repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Round<'m> {
    /// Float arithmetic with an opaque 0 or 1, which the compiler may not merge: it needs no perturbation.
    Identity,
    /// The op itself.
    Perturbed,
    /// A compare and a select, as neither can be repeated without the other.
    Choice,
    /// A convert to this narrower type, and one back.
    ThereAndBack(&'m str),
}

/// How an op is repeated. Ops with equal recipes cost the same, and are measured together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe<'m> {
    opcode: &'m str,
    kind: Type<'m>,
    pub round: Round<'m>,
}

impl<'m> Recipe<'m> {
    pub fn ops_in_a_round(&self) -> usize {
        if matches!(self.round, Round::Choice | Round::ThereAndBack(_)) { 2 } else { 1 }
    }

    /// With the operand on which the rounds run, unless that is the op's result.
    pub fn of(flow: &Flow<'_, 'm>, id: NodeId) -> Option<(Self, Option<usize>)> {
        let node = flow.node(id);
        if node.class() != OpClass::Elementwise || flow.is_constant[id] || flow.is_epilogue[id] {
            return None;
        }
        let first_varying = node.operands.iter().position(|&operand| !flow.is_constant[operand])?;
        let (from, to) = (&flow.node(node.operands[first_varying]).kind, &node.kind);
        let is_real = |kind: &Type| matches!(kind.family(), Family::Float | Family::Integer);
        let (round, operand) = match (node.opcode, to.family()) {
            ("add" | "subtract" | "multiply" | "fma", Family::Float | Family::Complex) => {
                (Round::Identity, None)
            }
            ("compare" | "is-finite" | "convert", Family::Predicate) => (Round::Choice, Some(first_varying)),
            ("select", _) => (Round::Choice, None),
            ("convert", _) if from.family() == Family::Predicate => (Round::Choice, None),
            ("convert", _) if from.family() == Family::Complex => return None,
            ("convert", _) if breadth(from) > breadth(to) => (Round::ThereAndBack(to.element), Some(0)),
            ("convert", _) => (Round::ThereAndBack(from.element), None),
            ("bitcast-convert" | "map" | "stochastic-convert", _) => return None,
            _ if from.element == to.element && !Effort::is_routine(node.opcode) => (Round::Perturbed, None),
            _ => return None,
        };
        let kind = if operand.is_some() { from } else { to };
        let opcode = if round == Round::Choice { "select" } else { node.opcode };
        (round == Round::Identity || is_real(kind))
            .then(|| (Self { opcode, kind: kind.clone(), round }, operand))
    }
}

/// A round trip starts from the broader type, so that it loses only what the convert itself does.
fn breadth(kind: &Type) -> (bool, u32) {
    (kind.family() == Family::Float, kind.bits())
}

/// Adds `rounds`, an even number, at each of `ops`. The control leaves out the ops themselves.
pub(super) fn elementwise<'m>(
    flow: &Flow<'_, 'm>,
    ops: &[NodeId],
    rounds: usize,
    is_control: bool,
) -> Body<'m> {
    flow.body.rebuilt(|builder, id, mut node| {
        let Some((recipe, operand)) = ops.contains(&id).then(|| Recipe::of(flow, id)).flatten() else {
            return builder.push(node);
        };
        let chain = Chain { op: node.clone(), round: recipe.round, rounds, is_control };
        match operand {
            Some(index) => {
                node.operands[index] = chain.after(builder, node.operands[index]);
                builder.push(node)
            }
            None => {
                let result = builder.push(node);
                chain.after(builder, result)
            }
        }
    })
}

struct Chain<'m> {
    op: Node<'m>,
    round: Round<'m>,
    rounds: usize,
    is_control: bool,
}

impl<'m> Chain<'m> {
    fn after(&self, builder: &mut Builder<'m>, start: NodeId) -> NodeId {
        let end = (0..self.rounds).fold(start, |value, _| self.round(builder, value));
        // Only float rounds give their value back.
        if builder.node(start).kind.family() == Family::Integer {
            keeping_alive(builder, start, end)
        } else {
            end
        }
    }

    fn round(&self, builder: &mut Builder<'m>, value: NodeId) -> NodeId {
        let (op, kind) = (&self.op, builder.node(value).kind.clone());
        // It has no perturbation, so its control is the exact copy.
        if self.round == Round::Identity {
            return match op.opcode {
                "fma" => {
                    let (one, zero) = (builder.opaque(&kind, 1), builder.opaque(&kind, 0));
                    builder.apply("fma", &[value, one, zero])
                }
                opcode => builder.with_opaque(opcode, value, usize::from(opcode == "multiply")),
            };
        }
        let perturbed = self.perturb(builder, value);
        match self.round {
            _ if self.is_control => perturbed,
            Round::Choice => {
                let limit = builder.opaque(&kind, 0);
                let test =
                    Node::new(kind.with_element("pred"), "compare", &[perturbed, limit], ", direction=LT");
                let test = builder.push(test);
                builder.apply("select", &[test, value, perturbed])
            }
            Round::ThereAndBack(narrow) => {
                let there = builder.push(Node::new(kind.with_element(narrow), "convert", &[perturbed], ""));
                builder.push(Node::new(kind, "convert", &[there], ""))
            }
            _ => {
                let operands = match op.operands[..] {
                    [low, _, high] => vec![low, perturbed, high],
                    [_, amount] if op.opcode.starts_with("shift") => vec![perturbed, amount],
                    [_, _] => vec![perturbed, value],
                    _ => vec![perturbed],
                };
                builder.push(Node { operands, ..op.clone() })
            }
        }
    }

    fn perturb(&self, builder: &mut Builder<'m>, mut value: NodeId) -> NodeId {
        if builder.node(value).kind.family() == Family::Integer {
            value = builder.apply("multiply", &[value, value]);
            // Without it only the low bits would matter, and the compiler would drop the converts.
            if matches!(self.round, Round::ThereAndBack(_)) {
                value = builder.with_opaque("shift-right-logical", value, 1);
            }
        }
        builder.with_opaque("add", value, 0)
    }
}

/// `value`, in a way that the compiler cannot work out without `other`.
fn keeping_alive(builder: &mut Builder, value: NodeId, other: NodeId) -> NodeId {
    if builder.node(value).kind.family() == Family::Float {
        // Not by a product with zero, which an infinity would spoil.
        let at_most_zero = builder.with_opaque("minimum", other, 0);
        let one = builder.with_opaque("maximum", at_most_zero, 1);
        return builder.apply("multiply", &[value, one]);
    }
    let zero = builder.with_opaque("and", other, 0);
    builder.apply("or", &[value, zero])
}

/// Whether a second reduction can run beside this one, in the same kind of kernel.
pub(crate) fn can_double(flow: &Flow, id: NodeId) -> bool {
    let node = flow.node(id);
    let is_simple = |&at: &NodeId| !matches!(flow.node(at).kind.family(), Family::Complex | Family::Other);
    node.class() == OpClass::Reduction
        && node.operands.iter().all(is_simple)
        && (flow.emitter != Emitter::Input
            || (node.opcode == "reduce"
                && !flow.is_epilogue[id]
                && flow.ends_the_kernel(id)
                && (node.operands.len() == 2 || id == flow.body.root())))
}

/// Runs each of `reductions` twice, the second time on an altered input.
pub(super) fn reductions<'m>(flow: &Flow<'_, 'm>, reductions: &[NodeId]) -> Body<'m> {
    let (mut duplicates, mut more_outputs) = (rustc_hash::FxHashMap::default(), Vec::new());
    flow.body.rebuilt(|builder, id, node| {
        let mut result = builder.push(node.clone());
        if reductions.contains(&id) {
            let mut duplicate = node.clone();
            duplicate.operands[0] = match builder.node(node.operands[0]).kind.family() {
                Family::Float => builder.apply("negate", &node.operands[..1]),
                _ => builder.with_opaque("xor", node.operands[0], 0),
            };
            let duplicate = builder.push(duplicate);
            if flow.emitter == Emitter::Input {
                // Whole: behind a `get-tuple-element`, XLA would not see that it is a reduction.
                more_outputs.push(duplicate);
            } else if node.operands.len() == 2 {
                result = keeping_alive(builder, result, duplicate);
            } else if id == flow.body.root() {
                let pairs = results(builder, result).into_iter().zip(results(builder, duplicate));
                let parts: Vec<_> = pairs.map(|(part, other)| keeping_alive(builder, part, other)).collect();
                result = builder.push(Node::new(node.kind.clone(), "tuple", &parts, ""));
            } else {
                duplicates.insert(result, duplicate);
            }
        } else if let Some(&duplicate) = node.operands.first().and_then(|tuple| duplicates.get(tuple)) {
            let part = builder.push(Node { operands: vec![duplicate], ..node.clone() });
            result = keeping_alive(builder, result, part);
        }
        if id == flow.body.root() && !more_outputs.is_empty() {
            let mut outputs = if node.opcode == "tuple" { node.operands } else { vec![result] };
            outputs.append(&mut more_outputs);
            result = builder.tuple(&outputs);
        }
        result
    })
}

/// The arrays of a variadic reduction, or else the node itself.
fn results(builder: &mut Builder, id: NodeId) -> Vec<NodeId> {
    match builder.node(id).origin.and_then(|op| op.shape()) {
        Some(hlo_parser::Shape::Tuple(parts)) => {
            parts.iter().enumerate().map(|(index, part)| builder.element(id, index, Type::of(part))).collect()
        }
        _ => vec![id],
    }
}
