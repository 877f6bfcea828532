//! What the page's scripts are given.

use std::collections::{HashMap, HashSet};

use hlo_parser::{Instruction, Module};
use hloprof_instrument::with_stand_ins;
use hloprof_profile::{Kernel, KernelLaunch, ModuleProfile, Profile, Row, Run, Traffic};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::arrays::{self, ArrayTotal};
use crate::cells::{self, inert};
use crate::parts::{self, MadeFrom, Part};
use crate::rollup::Total;
use crate::view::{By, View};
use crate::wall_clock::{self, HostLine, time_or_zero};
use crate::{findings, rollup, scope, summary};

const HOST_LINES: usize = 6;
const LONGEST_HLO: usize = 3000;
/// A run says them once, or the page does not show them.
const NOT_IN_ROWS: [&str; 5] = ["module", "module_id", "device", "iterations_us", "traffic"];

pub(super) fn of(profile: &Profile, view: &View) -> Value {
    let (mut modules, mut runs) = (Vec::new(), Vec::new());
    for (module, mut of_module) in view.programs(profile) {
        of_module.sort_by_key(|&run| !module.slowest_run().is_some_and(|slowest| std::ptr::eq(slowest, run)));
        runs.extend(of_module.into_iter().map(|run| of_run(profile, module, run, modules.len())));
        modules.push(code(module));
    }
    let notes = profile.devices.iter().map(summary::of_device);
    let notes = notes.chain(profile.notes.iter().flatten().cloned()).collect_vec();
    let clock = |clock| {
        let mut lines = wall_clock::host_lines(clock, &View::default());
        lines.retain(|it| it.idle_us > 0.0);
        lines.truncate(HOST_LINES);
        let line = |it: &HostLine| {
            json!({
                "activity": it.activity.map(|it| it.to_string()), "source": it.source.as_deref().map(cells::source),
                "idle": cells::time(it.idle_us), "share": cells::percent(it.share), "code": it.code,
            })
        };
        let part = |it: &wall_clock::Part| {
            json!({
                "name": it.name, "step": it.step_us.map(time_or_zero), "share": it.share.map(cells::percent), "whole": time_or_zero(it.whole_us),
            })
        };
        json!({
            "headline": wall_clock::headline(clock), "about": wall_clock::about(profile, clock),
            "parts": wall_clock::parts(clock).iter().map(part).collect_vec(), "lines": lines.iter().map(line).collect_vec(),
        })
    };
    let clocks = wall_clock::in_view(profile, view).into_iter().map(clock).collect_vec();
    as_shown(
        json!({ "clocks": clocks, "modules": modules, "runs": runs, "notes": notes, "warnings": profile.warnings }),
    )
}

/// Without nulls, and with nothing in any text that could reorder what is around it.
fn as_shown(value: Value) -> Value {
    match value {
        Value::String(text) => inert(&text.replace('\t', "    ")).into(),
        Value::Array(items) => items.into_iter().map(as_shown).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, value)| !value.is_null());
            kept.map(|(key, value)| (key, as_shown(value))).collect::<Map<_, _>>().into()
        }
        other => other,
    }
}

fn fields(record: impl serde::Serialize) -> Value {
    let mut fields = json!(record);
    if let Value::Object(fields) = &mut fields {
        fields.retain(|key, _| !NOT_IN_ROWS.contains(&key.as_str()));
    }
    fields
}

fn part(part: Part) -> Value {
    let traffic = part.traffic;
    json!({
        "kind": part.kind, "name": part.name(), "time_us": part.measured_us(), "error_us": part.error_us,
        "estimated_us": traffic.and_then(Traffic::estimated_us), "bytes": traffic.map(|it| it.bytes),
        "shape": traffic.map(|it| &it.shape), "source": traffic.map(|it| &it.source),
        "argument": traffic.filter(|it| it.is_argument).map(|it| &it.array),
    })
}

fn array(total: ArrayTotal) -> Value {
    let mut fields = fields(&total);
    fields["made_from"] = total.made_from.map(|name| MadeFrom::label(total.is_copy, &name)).into();
    fields["members"] = total.members.into();
    fields
}

fn of_run(profile: &Profile, module: &ModuleProfile, run: &Run, module_index: usize) -> Value {
    let row = |row: &Row| {
        let mut fields = fields(row);
        fields["per_step"] = run.per_step(row).into();
        fields
    };
    let scopes = scope::Scopes::of(module);
    let kernel = |kernel: Kernel| {
        let mut fields = row(kernel.row);
        fields["ops"] = kernel.ops.iter().map(row).collect();
        fields["parts"] = parts::of(kernel.row).into_iter().map(part).collect();
        fields["made_from"] =
            MadeFrom::of(kernel).map(|from| MadeFrom::label(from.is_copy, &from.load.name())).into();
        fields["path"] = scopes.path(kernel.row).into();
        let launch = |launch: &KernelLaunch| json!({ "name": launch.name, "details": launch.details() });
        fields["launches"] = kernel.row.kernel_details.iter().flatten().map(launch).collect();
        fields["kernel_details"] = json!(kernel.row.main_launch());
        fields["memory_copies"] =
            summary::copies(kernel.row.memory_copies.as_deref().unwrap_or_default()).into();
        fields
    };
    let total = |mut total: Total| {
        total.members.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut fields = fields(&total);
        fields["members"] = total.members.into_iter().map(|(name, _)| name).collect();
        fields
    };
    let totals =
        |by| rollup::totals(module, run, &View::default(), by).into_iter().map(total).collect::<Vec<_>>();
    let (device, found) = (profile.device(&run.device), findings::of(profile, module, run));
    json!({
        "module": module_index,
        "title": summary::title(profile, module, run),
        "about": summary::of_run(module, run),
        "findings": found.all.iter().map(|finding| &finding.sentences).collect_vec(),
        "limit": found.limit,
        "kernels": run.kernels().map(kernel).collect::<Vec<_>>(),
        "totals": { "source": totals(By::Source), "scope": totals(By::Scope), "opcode": totals(By::Opcode) },
        "arrays": arrays::totals(module, run, &View::default()).into_iter().map(array).collect_vec(),
        "peak_bytes_per_us": device.and_then(|device| device.peak_bytes_per_us),
        "peak_flops": device.map(|device| device.peak_flops()).unwrap_or_default(),
    })
}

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

/// Each top-level op's HLO with its fusion's body, and the user's lines.
fn code(module: &ModuleProfile) -> Value {
    let names: HashSet<_> =
        module.runs.iter().flat_map(Run::kernels).map(|kernel| kernel.row.name.as_str()).collect();
    let (parsed, mut stacks, mut kernels) = (module.parsed(), Stacks::default(), Vec::new());
    for (parsed, op) in parsed.iter().flat_map(|parsed| parsed.instructions().map(move |op| (parsed, op))) {
        if !names.contains(op.name()) {
            continue;
        }
        let body: Vec<_> = op.fused_computation().into_iter().flat_map(|body| body.instructions()).collect();
        let positions: HashMap<_, _> =
            body.iter().enumerate().map(|(position, op)| (op.id(), position)).collect();
        let describe = |&inner: &Instruction| {
            let operands = inner.operands().filter_map(|operand| positions.get(&operand.instruction.id()));
            json!({
                "name": inner.name(), "opcode": inner.opcode(), "text": text(parsed, inner),
                "operands": operands.collect_vec(), "stack": stacks.position(inner),
            })
        };
        let body = body.iter().map(describe).collect_vec();
        kernels.push(json!({ "name": op.name(), "text": text(parsed, op), "stack": stacks.position(op), "body": body }));
    }
    let files = module.sources.iter().flat_map(|sources| &sources.0);
    let lines = files.flat_map(|(file, lines)| {
        lines.iter().map(move |(number, text)| json!([format!("{file}:{number}"), text]))
    });
    json!({ "kernels": kernels, "stacks": stacks.0.values().collect_vec(), "lines": lines.collect_vec() })
}
