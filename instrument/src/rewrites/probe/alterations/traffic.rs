//! Takes a load or a store out of a body, or leaves nothing but a store.

use crate::body::{Body, Builder, Flow, Node, NodeId, Type};

/// As if the operand were a scalar. A one keeps the size of the values that it is mixed with.
pub(super) fn unread<'m>(flow: &Flow<'_, 'm>, parameter: NodeId) -> Body<'m> {
    flow.body.rebuilt(
        |builder, id, node| if id == parameter { builder.opaque(&node.kind, 1) } else { builder.push(node) },
    )
}

pub(super) fn unwritten<'m>(flow: &Flow<'_, 'm>, output: usize) -> Body<'m> {
    flow.body.rebuilt(|builder, id, mut node| {
        if id != flow.body.root() {
            return builder.push(node);
        }
        node.operands.remove(output);
        if let [only] = node.operands[..] { only } else { builder.tuple(&node.operands) }
    })
}

/// Of floats, as XLA's fill of a narrower type is bound by starting its threads.
pub(in crate::rewrites::probe) fn fill<'m>(floats: u64) -> Body<'m> {
    let mut builder = Builder::default();
    let one = builder.push(Node { literal: "1", ..Node::new(Type::new("f32", "[]"), "constant", &[], "") });
    let kind = Type::new("f32", &format!("[{floats}]{{0}}"));
    let root = builder.push(Node::new(kind, "broadcast", &[one], ", dimensions={}"));
    builder.finish(root)
}
