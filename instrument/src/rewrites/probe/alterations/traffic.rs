//! Takes a load or a store out of a body, or leaves nothing but one of them.

use crate::body::{Body, Builder, Flow, Input, Node, NodeId, Type};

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

/// XLA gives a thread this many words at once, if they divide the array.
pub(super) const VECTOR: u64 = 4;
/// From this many floats, starting the threads of one array's fill would take longer than their stores.
const MANY: u64 = 1 << 20;

pub(super) fn fill<'m>(floats: u64) -> Body<'m> {
    if floats < MANY { fills(1, floats) } else { fills(2, (floats / 2).next_multiple_of(VECTOR)) }
}

pub(in crate::rewrites::probe) fn fills<'m>(arrays: usize, floats: u64) -> Body<'m> {
    let (mut builder, kind) = (Builder::default(), Type::new("f32", &format!("[{floats}]{{0}}")));
    let one = builder.push(Node { literal: "1", ..Node::new(Type::new("f32", "[]"), "constant", &[], "") });
    let filled = vec![Node::new(kind, "broadcast", &[one], ", dimensions={}"); arrays];
    let filled: Vec<_> = filled.into_iter().map(|node| builder.push(node)).collect();
    let root = if let [only] = filled[..] { only } else { builder.tuple(&filled) };
    Body { is_apart: true, ..builder.finish(root) }
}

/// How many words [`reader`] loads for each that it stores.
pub(super) const READ_FOR_ONE: u64 = 8;

/// The widest type that divides so many bytes, and its size.
pub(super) fn word(bytes: u64) -> (&'static str, u64) {
    [("u32", 4), ("u16", 2)].into_iter().find(|word| bytes.is_multiple_of(word.1)).unwrap_or(("u8", 1))
}

/// Loads the first words of an operand of `bytes`, and stores `stored` words.
pub(super) fn reader<'m>(operand: usize, bytes: u64, stored: u64) -> Body<'m> {
    let (element, size) = word(bytes);
    let words = |count| Type::new(element, &format!("[{count}]{{0}}"));
    let (mut builder, all) = (Builder::default(), bytes / size);
    let input = Some(Input::Reshaped(operand, words(all)));
    let parameter = builder.push(Node { input, ..Node::new(words(all), "parameter", &[], "") });
    let mut mixed = None;
    for start in (0..READ_FOR_ONE).map(|part| part * stored) {
        let range = format!(", slice={{[{start}:{}]}}", start + stored);
        let part = builder.push(Node::new(words(stored), "slice", &[parameter], &range));
        mixed = Some(mixed.map_or(part, |before| builder.apply("xor", &[before, part])));
    }
    Body { is_apart: true, ..builder.finish(mixed.unwrap_or_default()) }
}
