//! The ops of a dump that could run on their own.

use std::hash::{DefaultHasher, Hash, Hasher};

use hlo_parser::{Computation, Instruction, Module, OpClass};
use rustc_hash::FxHashSet;

use super::assemble::callees;
use crate::body::{bare_lines, code_attributes};
use crate::catalog::Catalog;
use crate::text::list;
use crate::{Op, OpId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    /// Equal for kernels that differ only in names, so that trying one tells of all.
    pub code: u64,
    /// Why it cannot be cut out.
    pub obstacle: Option<&'static str>,
}

pub(super) fn waits_for_host(op: Instruction) -> bool {
    let calls_python = |target: String| target.contains("python") && target.contains("callback");
    op.custom_call_target().is_some_and(calls_python)
        || matches!(op.opcode(), "infeed" | "outfeed")
        || op.attribute("is_host_transfer") == Some("true")
}

/// An op such as `while` or `async-start`, whose own ops are kernels in its place.
fn only_runs_others(op: Instruction) -> bool {
    let wraps = op.opcode().starts_with("async-") || op.opcode().starts_with("call-");
    wraps || op.class() == OpClass::ControlFlow || matches!(op.opcode(), "fusion-update" | "fusion-done")
}

pub(super) fn all(module: &Module, catalog: &Catalog) -> Vec<Kernel> {
    let kernel = |op: Instruction| {
        let listed = &catalog.ops[catalog.id(op)?.index()];
        if listed.fusion.is_some() || only_runs_others(op) {
            return None;
        }
        let inside = callees([op].into_iter());
        let ops = || inside.iter().flat_map(|callee| callee.instructions()).chain([op]);
        let obstacle = match op.class() {
            _ if ops().any(waits_for_host) => Some("it needs the program that it came from"),
            _ if ops().any(|op| OpClass::is_collective(op.opcode())) => Some("it needs other devices"),
            _ if op.opcode() == "fusion-start" => None,
            class if class.is_async() => Some("it runs asynchronously"),
            _ => None,
        };
        Some(Kernel { name: listed.name.clone(), code: code(op, &inside), obstacle })
    };
    module.instructions().filter_map(kernel).collect()
}

fn code(op: Instruction, callees: &[Computation]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let shapes = list(op.operands().map(|operand| operand.shape()).chain([op.shape()]).map(list));
    (op.opcode(), shapes, code_attributes(op)).hash(&mut hasher);
    callees.iter().for_each(|&callee| bare_lines(callee).hash(&mut hasher));
    hasher.finish()
}

pub(super) fn describe(ops: Vec<Op>, names: &FxHashSet<&str>) -> Vec<Op> {
    let (mut found, mut kernel) = (Vec::new(), None);
    for op in ops {
        if op.fusion.is_none() {
            kernel = names.contains(op.name.as_str()).then_some(OpId(found.len() as u32));
        }
        if kernel.is_some() {
            found.push(Op { fusion: op.fusion.and(kernel), parent: None, ..op });
        }
    }
    found
}
