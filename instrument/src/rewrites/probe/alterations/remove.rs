//! Takes an expensive op out of a body, and keeps its operands alive.

use std::collections::BTreeSet;
use std::iter::zip;

use hlo_parser::{Effort, Instruction, OpClass};
use itertools::{Itertools, izip};

use crate::body::{Body, Builder, Emitter, Family, Flow, Input, Node, NodeId, Type, downstream};
use crate::text::list;

/// Whether a copy can do without the op, and would do measurably less.
pub(crate) fn is_possible(flow: &Flow, id: NodeId) -> bool {
    let node = flow.node(id);
    let operand_kinds = || node.operands.iter().map(|&operand| &flow.node(operand).kind);
    !flow.is_constant[id]
        && !flow.is_write_index[id]
        && match node.opcode {
            "gather" => true,
            // Were it gone, XLA might give a reduction before it to another emitter. And where many
            // updates meet in few places, as in a histogram, storing them all would be more work.
            "scatter" => {
                let is_in_place = flow.node(flow.body.owner(node.operands[0])).input.is_some();
                let reduces = flow.body.nodes.iter().any(|node| node.opcode == "reduce");
                let is_plain = id == flow.body.root() && node.operands.len() == 3 && is_in_place && !reduces;
                is_plain && flow.node(node.operands[2]).kind.elements() <= node.kind.elements()
            }
            // Another user may read what it skips.
            "slice" => {
                let ranges = node.origin.and_then(Instruction::slice_ranges).unwrap_or_default();
                ranges.iter().any(|range| range.get(2) > Some(&1)) && flow.has_one_user(node.operands[0])
            }
            "reduce-window" => disjoint_window(node).is_some(),
            "transpose" | "reverse" | "copy" => {
                let moves = node.opcode != "copy" || operand_kinds().all(|kind| *kind != node.kind);
                let source = flow.node(unsliced(|at| flow.node(at), node.operands[0]));
                let can_be_viewed = source.input.is_some() && node.kind.stacked_to(&source.kind).is_some();
                moves && (flow.emitter != Emitter::Triton || can_be_viewed)
            }
            // The first element of a reduction's result would be another row's, and so another read.
            "broadcast" => {
                let reduces = |_, node: &Node| matches!(node.class(), OpClass::Reduction | OpClass::Matmul);
                operand_kinds().all(|kind| !kind.is_scalar()) && !downstream(flow.body, reduces)[id]
            }
            opcode => {
                Effort::is_routine(opcode)
                    && node.kind.has_arithmetic()
                    && operand_kinds().all(|kind| *kind == node.kind)
                    && (node.operands.len() == 1 || !flow.is_epilogue[id])
            }
        }
}

/// The ops that must go before `id` can, so that what it saves is its own. `None` if one cannot.
pub(crate) fn context(flow: &Flow, id: NodeId) -> Option<BTreeSet<NodeId>> {
    let is_gone = |at| at == id || shares_work(flow, id, at);
    let after = downstream(flow.body, |at, _| is_gone(at));
    let is_changed = |at: NodeId| after[at] || is_gone(at);
    let depends_on_values = |at: NodeId| {
        let node = flow.node(at);
        match (node.opcode, Effort::of(node.opcode)) {
            ("gather", _) => is_changed(node.operands[1]),
            ("scatter", _) => after[at] && is_possible(flow, at),
            (_, Effort::Routine) => {
                after[at] && (node.kind.family() != Family::Float || node.kind.bits() > 32)
            }
            (_, effort) => after[at] && effort == Effort::Branching,
        }
    };
    let others = (0..after.len()).filter(|&at| at != id && (is_gone(at) || depends_on_values(at)));
    others.map(|at| is_possible(flow, at).then_some(at)).collect()
}

/// Whether `other` would keep alive most of the code of `id`, which is then charged to `id`.
fn shares_work(flow: &Flow, id: NodeId, other: NodeId) -> bool {
    let (node, sibling) = (flow.node(id), flow.node(other));
    node.operands == sibling.operands
        && match (node.opcode, sibling.opcode) {
            ("divide", "remainder") => node.kind.family() == Family::Integer,
            ("sine", "cosine") | ("cosine", "sine") => id < other,
            (a, b) => a == b && id < other && node.class() == OpClass::Elementwise,
        }
}

pub(super) fn from<'m>(flow: &Flow<'_, 'm>, gone: &BTreeSet<NodeId>) -> Body<'m> {
    flow.body.rebuilt(|builder, id, node| {
        if gone.contains(&id) { substitute(flow, builder, id, node) } else { builder.push(node) }
    })
}

/// The cheapest op that has the type of `node` and needs the same operands.
pub(super) fn substitute<'m>(flow: &Flow, builder: &mut Builder<'m>, id: NodeId, node: Node<'m>) -> NodeId {
    match node.opcode {
        "gather" => {
            let zeros = builder.with_opaque("and", node.operands[1], 0);
            builder.push(Node { operands: vec![node.operands[0], zeros], ..node })
        }
        "transpose" | "copy" | "reverse" => {
            let same_order = in_memory_order(builder, node.operands[0], node.kind, flow.emitter);
            if flow.owns_buffer[id] { own_buffer(builder, same_order) } else { same_order }
        }
        "scatter" => own_buffer(builder, node.operands[2]),
        "slice" => leading_part(builder, node.operands[0], node.kind),
        "reduce-window" => without_overlap(builder, node),
        "broadcast" => {
            let first = first_element(builder, node.operands[0]);
            builder.push(Node::new(node.kind, "broadcast", &[first], ", dimensions={}"))
        }
        _ => arithmetic(flow, builder, id, &node),
    }
}

/// For a window that overlaps its neighbours: the sizes at which it would not, and its strides.
fn disjoint_window(node: &Node) -> Option<(Vec<u64>, Vec<u64>)> {
    let (sizes, strides) = (node.origin?.window_sizes()?, node.origin?.window_strides()?);
    let disjoint: Vec<_> = zip(&sizes, &strides).map(|(&size, &stride)| size.min(stride)).collect();
    (disjoint != sizes && node.operands.len() == 2).then_some((disjoint, strides))
}

/// Reads each element once. A second window beside the first would share its reads, and so not show them.
fn without_overlap<'m>(builder: &mut Builder<'m>, mut node: Node<'m>) -> NodeId {
    let (sizes, strides) = disjoint_window(&node).unwrap_or_default();
    let kind = builder.node(node.operands[0]).kind.clone();
    let (read, padding): (Vec<_>, Vec<_>) = izip!(kind.sizes(), node.kind.sizes(), &sizes, &strides)
        .map(|(length, windows, size, stride)| (length, (windows - 1) * stride + size))
        .map(|(length, covered)| (covered.min(length), format!("0_{}", covered.saturating_sub(length))))
        .unzip();
    node.operands[0] = leading_part(builder, node.operands[0], kind.with_sizes(&read));
    let (sizes, strides, padding) = (sizes.iter().format("x"), strides.iter().format("x"), padding.join("x"));
    node.attributes = format!(", window={{size={sizes} stride={strides} pad={padding}}}").into();
    builder.push(node)
}

/// Makes `value` the result of an op, at the least cost.
pub(super) fn own_buffer(builder: &mut Builder, value: NodeId) -> NodeId {
    let opcode = match builder.node(value).kind.family() {
        Family::Float | Family::Complex => "negate",
        Family::Integer | Family::Predicate => "not",
        Family::Other => "copy",
    };
    builder.apply(opcode, &[value])
}

/// `array` under another shape, with no element moved.
fn in_memory_order<'m>(builder: &mut Builder<'m>, array: NodeId, kind: Type<'m>, emitter: Emitter) -> NodeId {
    if emitter != Emitter::Triton {
        return builder.push(Node::new(kind, "bitcast", &[array], ""));
    }
    // Triton cannot tile most bitcasts, so the caller makes it, and the copy reads a leading part.
    let source = builder.node(unsliced(|at| builder.node(at), array)).clone();
    let (Some(Input::Operand(number) | Input::Reshaped(number, _)), Some(view)) =
        (&source.input, kind.stacked_to(&source.kind))
    else {
        // The memory-only copy has put an opaque value in place of the parameter.
        return builder.opaque(&kind, 3);
    };
    let input = Some(Input::Reshaped(*number, view.clone()));
    let parameter = builder.push(Node { input, ..Node::new(view.clone(), "parameter", &[], "") });
    if view == kind { parameter } else { leading_part(builder, parameter, kind) }
}

/// The node that `id` is a part of.
fn unsliced<'b, 'm: 'b>(node: impl Fn(NodeId) -> &'b Node<'m>, mut id: NodeId) -> NodeId {
    while matches!(node(id).opcode, "bitcast" | "slice") {
        id = node(id).operands[0];
    }
    id
}

fn leading_part<'m>(builder: &mut Builder<'m>, array: NodeId, kind: Type<'m>) -> NodeId {
    let ranges = list(kind.sizes().iter().map(|size| format!("[0:{size}]")));
    builder.push(Node::new(kind, "slice", &[array], &format!(", slice={{{ranges}}}")))
}

fn first_element(builder: &mut Builder, array: NodeId) -> NodeId {
    let kind = builder.node(array).kind.clone();
    let slice = leading_part(builder, array, kind.with_sizes(&vec![1; kind.sizes().len()]));
    builder.push(Node::new(Type::new(kind.element, "[]"), "bitcast", &[slice], ""))
}

fn arithmetic<'m>(flow: &Flow, builder: &mut Builder<'m>, id: NodeId, node: &Node<'m>) -> NodeId {
    let (old, varying) = (&flow.node(id).operands, flow.varying_operands(id));
    // The compiler would cancel an integer sum against its terms.
    let is_integer = node.kind.family() == Family::Integer;
    let join = if is_integer { "multiply" } else { "add" };
    let [only] = varying[..] else { return builder.apply(join, &node.operands) };
    let operand = node.operands[old.iter().position(|&at| at == only).unwrap_or_default()];
    // A value with other users stays distinct, or their work would merge with what follows here.
    if !flow.is_epilogue[id] && (is_integer || !flow.has_one_user(only)) {
        builder.with_opaque(join, operand, 2 * id + 3)
    } else if flow.owns_buffer[id] {
        own_buffer(builder, operand)
    } else {
        operand
    }
}
