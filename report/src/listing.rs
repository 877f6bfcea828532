//! The instructions of a dump.

use std::collections::HashMap;

use hloprof_instrument::Listed;
use serde_json::{Value, json};

use crate::cells::{self, inert};

/// A longer cell does not widen its column. comfy-table would wrap or cut it, and so is not used here.
const WIDEST: usize = 50;
const DEEPEST: usize = 10;

/// A list with one object for each instruction.
pub fn listing_json(ops: &[Listed]) -> String {
    let entry = |op: &Listed| {
        json!({
            "computation": op.computation, "name": op.name, "opcode": op.opcode, "shape": op.shape,
            "fusion": op.fusion, "scope": op.scope, "source": op.source,
        })
    };
    crate::json(&ops.iter().map(entry).collect::<Value>())
}

/// A block for each computation, the entry first, with the ops of each fusion indented below it.
pub fn listing_table(ops: &[Listed]) -> String {
    let computations: Vec<_> = ops.chunk_by(|a, b| a.computation == b.computation).collect();
    let mut bodies: HashMap<_, _> =
        computations.iter().map(|ops| (ops[0].computation.as_str(), *ops)).collect();
    let mut blocks = Vec::new();
    for ops in computations.iter().rev() {
        let Some(ops) = bodies.remove(ops[0].computation.as_str()) else { continue };
        let mut lines = vec![["op", "opcode", "shape", "source"].map(str::to_owned)];
        let mut pending: Vec<_> = ops.iter().rev().map(|op| (op, 0)).collect();
        while let Some((op, depth)) = pending.pop() {
            let shape = op.shape.as_deref().map(cells::shape).unwrap_or_default();
            let source = op.source.as_deref().map(cells::source).unwrap_or_default();
            lines.push(["  ".repeat(depth) + &op.name, op.opcode.clone(), inert(&shape), inert(&source)]);
            let fused = op.body.as_deref().and_then(|body| bodies.remove(body)).unwrap_or_default();
            pending.extend(fused.iter().rev().map(|op| (op, DEEPEST.min(depth + 1))));
        }
        blocks.push(format!("In {}:\n{}", ops[0].computation, aligned(&lines)));
    }
    blocks.join("\n")
}

fn aligned(lines: &[[String; 4]]) -> String {
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(WIDEST);
    let [a, b, c] = [0, 1, 2].map(width);
    let line = |[op, opcode, shape, source]: &[String; 4]| {
        format!("{op:a$}  {opcode:b$}  {shape:c$}  {source}").trim_end().to_owned() + "\n"
    };
    lines.iter().map(line).collect()
}
