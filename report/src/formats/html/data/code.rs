//! What a module's runs share: its HLO, the user's lines, and its memory.

use std::collections::{HashMap, HashSet};

use hlo_parser::{Instruction, Module, OpClass};
use hloprof_instrument::with_stand_ins;
use hloprof_profile::{ModuleProfile, Run};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::with;
use crate::Memory;

const LONGEST_HLO: usize = 3000;
const MOST_POINTS: usize = 500;

/// Each distinct stack once, as lists of `file:line` and function.
#[derive(Default)]
struct Stacks(IndexMap<Vec<String>, Value>);

impl Stacks {
    fn position(&mut self, op: Instruction) -> Option<usize> {
        let op = with_stand_ins(op).find(|op| op.source_line().is_some())?;
        let entry = self.0.entry(op.stack_key().into_iter().map(|(_, value)| value.to_owned()).collect());
        let position = entry.index();
        entry.or_insert_with(|| {
            // `run` starts Python with `-c`, and a loop's line comes once for each of JAX's layers.
            let calls = op.stack().filter(|call| call.file != "<string>").dedup();
            calls.map(|call| json!([call.to_string(), call.function])).collect()
        });
        Some(position)
    }
}

fn text(module: &Module, op: Instruction) -> String {
    let whole = module.slice(op.span());
    let plain = op
        .attribute("metadata")
        .map_or(whole.to_owned(), |it| whole.replace(&format!(", metadata={it}"), ""));
    match plain.char_indices().nth(LONGEST_HLO) {
        Some((end, _)) => format!("{}…", &plain[..end]),
        None => plain,
    }
}

fn kernel(module: &Module, op: Instruction, stacks: &mut Stacks) -> Value {
    let body = op.fused_computation().into_iter().flat_map(|body| body.instructions()).collect_vec();
    let positions: HashMap<_, _> =
        body.iter().enumerate().map(|(position, op)| (op.id(), position)).collect();
    let describe = |&inner: &Instruction| {
        let operands = inner.operands().filter_map(|operand| positions.get(&operand.instruction.id()));
        json!({
            "name": inner.name(), "opcode": inner.opcode(), "text": text(module, inner), "stack": stacks.position(inner),
            "operands": operands.collect_vec(), "parameter": inner.parameter_number(), "is_root": inner.is_root().then_some(true),
        })
    };
    let (body, callees) =
        (body.iter().map(describe).collect_vec(), op.callees().map(|it| it.name()).collect_vec());
    json!({ "name": op.name(), "text": text(module, op), "stack": stacks.position(op), "body": body, "callees": callees })
}

/// The instructions that are neither a kernel nor in one, so that a search can say why they have no time.
fn untimed(module: &Module, kernels: &[Instruction]) -> Vec<Value> {
    let in_kernels =
        kernels.iter().filter_map(|op| op.fused_computation()).flat_map(|body| body.instructions());
    let shown: HashSet<_> = kernels.iter().copied().chain(in_kernels).map(Instruction::id).collect();
    let callers: HashMap<_, _> =
        module.instructions().flat_map(|op| op.callees().map(move |callee| (callee.id(), op))).collect();
    let describe = |op: Instruction| {
        let caller = callers.get(&op.computation().id()).filter(|it| it.class() != OpClass::ControlFlow);
        let reason = match caller {
            _ if op.class() == OpClass::Free => "runs nothing, so it has no time".to_owned(),
            Some(caller) => format!("runs as part of {}", caller.name()),
            None => "was not timed".to_owned(),
        };
        let operands = op.operands().map(|it| it.instruction.name()).collect_vec();
        json!({ "name": op.name(), "opcode": op.opcode(), "text": text(module, op), "reason": reason, "operands": operands })
    };
    module.instructions().filter(|op| !shown.contains(&op.id())).map(describe).collect()
}

fn memory(memory: Memory) -> Value {
    let alive = memory.alive_bytes.chunks(memory.alive_bytes.len().div_ceil(MOST_POINTS).max(1));
    json!({
        "about": memory.about, "op": memory.op, "alive_bytes": alive.map(|chunk| chunk.iter().max()).collect_vec(),
        "arrays": memory.lines.iter().map(|it| with(it, json!({}))).collect_vec(),
    })
}

pub(super) fn of(module: &ModuleProfile) -> Value {
    let names: HashSet<_> =
        module.runs.iter().flat_map(Run::kernels).map(|kernel| kernel.row.name.as_str()).collect();
    let (mut stacks, mut kernels, mut others) = (Stacks::default(), Vec::new(), Vec::new());
    if let Some(parsed) = &module.parsed() {
        let timed = parsed.instructions().filter(|op| names.contains(op.name())).collect_vec();
        kernels = timed.iter().map(|&op| kernel(parsed, op, &mut stacks)).collect();
        others = untimed(parsed, &timed);
    }
    let files = module.sources.iter().flat_map(|sources| &sources.0);
    let lines = files.flat_map(|(file, lines)| {
        lines.iter().map(move |(number, text)| json!([format!("{file}:{number}"), text]))
    });
    json!({
        "kernels": kernels, "untimed": others, "stacks": stacks.0.values().collect_vec(), "lines": lines.collect_vec(),
        "memory": Memory::of(module).map(memory),
    })
}
