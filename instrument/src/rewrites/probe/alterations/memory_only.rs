//! The memory-only copy of a fusion: its loads, reductions and stores, with the least work that needs them.

use std::collections::BTreeSet;
use std::iter::successors;

use hlo_parser::OpClass;
use itertools::Itertools;

use super::{remove, repeat};
use crate::body::{Body, Builder, Flow, Node, NodeId};

/// `keeping` is an op that stays although it could go. The parameters in `unread` are not loaded.
pub(super) fn of<'m>(flow: &Flow<'_, 'm>, keeping: Option<NodeId>, unread: &[NodeId]) -> Body<'m> {
    let sources = sources(flow);
    flow.body.rebuilt(|builder, id, node| {
        let is_fixed = flow.is_constant[id] || flow.is_write_index[id] || keeping == Some(id);
        if unread.contains(&id) {
            builder.opaque(&node.kind, 2 * id + 3)
        } else if is_fixed {
            builder.push(node)
        } else if node.class() == OpClass::Elementwise && !flow.is_epilogue[id] {
            least_for(flow, &sources, builder, id, node)
        } else if remove::is_possible(flow, id) {
            remove::substitute(flow, builder, id, node)
        } else {
            builder.push(node)
        }
    })
}

/// For each node, the loaded arrays that it is an elementwise function of.
fn sources(flow: &Flow) -> Vec<BTreeSet<NodeId>> {
    let mut found: Vec<BTreeSet<NodeId>> = Vec::new();
    for (id, node) in flow.body.nodes.iter().enumerate() {
        let inherited: BTreeSet<_> =
            node.operands.iter().flat_map(|&operand| &found[operand]).copied().collect();
        found.push(match node.class() {
            OpClass::Elementwise => inherited,
            _ if inherited.is_empty() && (node.input.is_none() || node.kind.is_scalar()) => inherited,
            _ => BTreeSet::from([id]),
        });
    }
    found
}

/// An operand that needs all the sources of an elementwise op, or else a sum of those that do.
fn least_for<'m>(
    flow: &Flow,
    sources: &[BTreeSet<NodeId>],
    builder: &mut Builder<'m>,
    id: NodeId,
    mut node: Node<'m>,
) -> NodeId {
    // A trip through another type would stay in the copy, and its work would pass for a load's.
    let before_unary = |&at: &NodeId| match builder.node(at) {
        op if op.class() == OpClass::Elementwise => op.operands.iter().copied().exactly_one().ok(),
        _ => None,
    };
    let of_this_type =
        |new| successors(Some(new), before_unary).find(|&at| builder.node(at).kind == node.kind);
    let pairs = flow.node(id).operands.iter().zip(&node.operands);
    let mut alike: Vec<_> = pairs.filter_map(|(&old, &new)| Some((old, of_this_type(new)?))).collect();
    alike.sort_by_key(|&(old, _)| (std::cmp::Reverse(sources[old].len()), flow.is_constant[old]));
    let (mut covered, mut terms) = (BTreeSet::new(), Vec::new());
    for (old, new) in alike {
        if terms.is_empty() || !sources[old].is_subset(&covered) {
            covered.extend(&sources[old]);
            terms.push(new);
        }
    }
    match terms[..] {
        [only] if covered == sources[id] && flow.owns_buffer[id] => remove::own_buffer(builder, only),
        [only] if covered == sources[id] => only,
        [_, _, ..] if covered == sources[id] && node.kind.has_arithmetic() => {
            terms.into_iter().reduce(|sum, term| builder.apply("add", &[sum, term])).unwrap_or_default()
        }
        _ => {
            // The compiler would work out `compare(x, x)` or `select(p, x, x)`, and drop a load.
            if let [.., before, last] = &mut node.operands[..]
                && before == last
            {
                *last = builder.opaque(&builder.node(*last).kind.clone(), 1);
            }
            builder.push(node)
        }
    }
}

/// A memory-only copy with twice the work that is left in it, which shows what that work costs.
pub(super) fn doubled<'m>(copy: &Flow<'_, 'm>) -> Body<'m> {
    let padded = copy.body.rebuilt(|builder, id, mut node| {
        let has_work = repeat::Recipe::of(copy, id).is_some() && !matches!(node.opcode, "negate" | "not");
        let wide = node.operands.iter().position(|&at| {
            let kind = &builder.node(at).kind;
            kind.has_arithmetic() && (kind.bits() > node.kind.bits() || !node.kind.has_arithmetic())
        });
        if let Some(index) = wide.filter(|_| has_work) {
            node.operands[index] = builder.with_opaque("add", node.operands[index], 0);
        }
        let result = builder.push(node);
        if has_work && wide.is_none() { builder.with_opaque("add", result, 0) } else { result }
    });
    let flow = Flow::of(&padded, copy.emitter);
    let reductions: Vec<_> = (0..padded.nodes.len()).filter(|&id| repeat::can_double(&flow, id)).collect();
    repeat::reductions(&flow, &reductions)
}
