//! One program on one device: its findings, roll-ups and kernels.

use hloprof_profile::{Kernel, KernelLaunch, ModuleProfile, Profile, Row, Run, Traffic, rounded};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{timeline, with};
use crate::findings::{Finding, Findings};
use crate::parts::{self, MadeFrom, Part};
use crate::rollup::{self, Total};
use crate::scope::Scopes;
use crate::scope_tree::{self, NO_SCOPE};
use crate::view::{By, View};
use crate::{arrays, breakdown, cells, loops, summary};

fn part(part: Part) -> Value {
    let traffic = part.traffic;
    json!({
        "kind": part.kind, "name": part.name(), "time_us": part.measured_us(), "error_us": part.error_us,
        "estimated_us": traffic.and_then(Traffic::estimated_us), "bytes": traffic.map(|it| it.bytes),
        "shape": traffic.map(|it| &it.shape), "source": traffic.map(|it| &it.source),
        "array": traffic.map(Traffic::name), "position": traffic.map(|it| it.position),
    })
}

fn kernel(run: &Run, kernel: Kernel, scopes: &Scopes) -> Value {
    let path =
        |row: &Row| rollup::name_of(row, kernel, By::Scope, None, scopes).unwrap_or(NO_SCOPE.to_owned());
    let (row, own_path) = (kernel.row, path(kernel.row));
    let op = |op: &Row| {
        let Row { name, opcode, scope, source, note, .. } = op;
        json!({
            "name": name, "opcode": opcode, "shape": cells::without_layouts(&op.shape), "source": source,
            "scope": scope, "path": Some(path(op)).filter(|path| *path != own_path), "note": note,
            "self_us": op.self_us, "alone_us": op.alone_us, "error_us": op.error_us, "marginal_us": op.marginal_us,
            "inclusive_us": op.inclusive_us, "inclusive_error_us": op.inclusive_error_us,
            "unhidden_us": op.unhidden_us, "unhidden_error_us": op.unhidden_error_us,
        })
    };
    let launch = |launch: &KernelLaunch| json!({ "name": launch.name, "details": launch.details() });
    let more = json!({
        "iterations_us": null, "traffic": null, "shape": cells::without_layouts(&row.shape), "path": own_path,
        "per_step": row.count.map(|_| run.per_step(row)), "weight": run.weight(row),
        "step_us": row.time_us.map(|us| rounded(us * run.weight(row))),
        "trips_in_step": loops::trips_in_a_step(run, row), "loop_us": loops::step_us(run, row),
        "matmul": row.matmul.as_ref().map(ToString::to_string),
        "made_from": MadeFrom::of(kernel).map(|from| MadeFrom::label(from.is_copy, &from.load.name())),
        "ops": kernel.ops.iter().map(op).collect_vec(),
        "parts": parts::of(row).into_iter().map(part).collect_vec(),
        "launches": row.kernel_details.iter().flatten().map(launch).collect_vec(),
        "kernel_details": row.main_launch(),
        "memory_copies": row.memory_copies.as_deref().filter(|all| !all.is_empty()).map(summary::copies),
    });
    with(row, more)
}

pub(super) fn of(
    profile: &Profile,
    module: &ModuleProfile,
    run: &Run,
    scopes: &Scopes,
    found: &Findings,
) -> Value {
    let (device, view) = (profile.device(&run.device), &View::default());
    let run = &*module.described(run, device);
    let [lines, by_scope, opcodes] =
        [By::Source, By::Scope, By::Opcode].map(|by| rollup::totals_in(module, run, view, by, scopes));
    let listed = |totals: &[Total], unnamed: &str| {
        let total = |it: &Total| {
            with(it, json!({ "name": it.name.as_deref().unwrap_or(unnamed), "members": it.members }))
        };
        totals.iter().map(total).collect_vec()
    };
    let array = |it: arrays::ArrayTotal| {
        let made_from = it.made_from.as_deref().map(|name| MadeFrom::label(it.is_copy, name));
        with(it, json!({ "made_from": made_from }))
    };
    let finding =
        |it: &Finding| with(it, json!({ "text": null, "sentences": it.sentences, "title": it.title }));
    json!({
        "about": summary::of_run(module, run),
        "note": run.note,
        "peak_bytes": run.peak_bytes,
        "breakdown": breakdown::of(run),
        "findings": found.all.iter().map(finding).collect_vec(),
        "limit": found.limit,
        "lines": listed(&lines, "(no line)"),
        "opcodes": listed(&opcodes, ""),
        "paths": listed(&by_scope, NO_SCOPE),
        "scopes": scope_tree::of(&by_scope, true),
        "layers": scope_tree::of(&by_scope, false),
        "arrays": arrays::totals(module, run, view).into_iter().map(array).collect_vec(),
        "kernels": run.kernels().map(|it| kernel(run, it, scopes)).collect_vec(),
        "timeline": timeline::of(profile, module, run),
        "peak_bytes_per_us": device.and_then(|device| device.peak_bytes_per_us),
        "peak_flops": device.map(|device| device.peak_flops()).unwrap_or_default(),
    })
}
