//! Adds up a run's time by kernel, opcode, scope or source line.
//!
//! A probed fusion's time goes to its ops by their measured cost. Its base, and all of a fusion that
//! was not probed, go where XLA's metadata puts the fusion itself, and stay apart.

use std::collections::BTreeMap;

use hlo_parser::OpClass;
use hloprof_profile::{Kernel, ModuleProfile, Row, Run, rounded};
use serde::Serialize;

use crate::parts::traffic_us;
use crate::scope::Scopes;
use crate::view::{By, Shown, Sort, View, descending};

/// Times are for one step. `time_us` is the sum of the three that follow it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Total {
    pub module: String,
    pub module_id: u32,
    pub device: String,
    /// `None` for the ops that have no scope, or no source line.
    pub name: Option<String>,
    pub time_us: f64,
    /// Measured for these ops themselves: fused ones by probes, others by stamps.
    pub ops_us: Option<f64>,
    pub base_us: Option<f64>,
    /// Fusions that no probe has divided.
    pub undivided_us: Option<f64>,
    /// What `base_us` divides into.
    pub launch_us: Option<f64>,
    pub traffic_us: Option<f64>,
    pub unexplained_us: Option<f64>,
    pub error_us: Option<f64>,
    pub ops_error_us: Option<f64>,
    pub share: Option<f64>,
    /// How many kernels have a part in it.
    pub kernels: usize,
    #[serde(skip)]
    pub members: Vec<Member>,
    /// The source line's text.
    pub code: Option<String>,
}

/// One kernel's part in a total.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Member {
    pub name: String,
    pub time_us: f64,
    pub error_us: Option<f64>,
    /// That of the whole kernel.
    #[serde(skip)]
    pub kernel_error_us: Option<f64>,
}

pub(crate) fn name_of(
    row: &Row,
    kernel: Kernel,
    by: By,
    depth: Option<usize>,
    scopes: &Scopes,
) -> Option<String> {
    match by {
        By::Array | By::Finding | By::Host | By::Compile | By::Memory => {
            unreachable!("those roll-ups have modules of their own")
        }
        By::Kernel => Some(kernel.row.name.clone()),
        By::Opcode => {
            // A matmul sets its fusion's traffic apart, and is most of an undivided one.
            let matmul = kernel.ops.iter().find(|op| OpClass::of(&op.opcode) == OpClass::Matmul);
            let matmul = matmul.filter(|_| row.fusion.is_none());
            Some(matmul.map_or(row.opcode.clone(), |op| format!("{} with {}", row.opcode, op.opcode)))
        }
        By::Scope => {
            let mut path = scopes.path(if row.scope.is_some() { row } else { kernel.row });
            path.truncate(depth.unwrap_or(usize::MAX));
            (!path.is_empty()).then(|| path.join("/"))
        }
        By::Source => row.source.clone().or_else(|| kernel.row.source.clone()),
    }
}

fn add(sum: &mut Option<f64>, us: f64) {
    *sum.get_or_insert_default() += us;
}

/// One kernel's parts, for one execution.
fn parts_of(shown: &Shown, name_of: impl Fn(&Row) -> Option<String>) -> BTreeMap<Option<String>, Total> {
    let (kernel, mut parts) = (shown.kernel.row, BTreeMap::<_, Total>::new());
    let measured = || shown.ops.iter().filter_map(|&op| Some((op, op.self_us?)));
    let variance = |name: &Option<String>, is_inside: bool| -> Option<f64> {
        let ops = measured().filter(|(op, _)| (name_of(op) == *name) == is_inside);
        ops.map(|(op, _)| Some(op.error_us?.powi(2))).sum()
    };
    measured().for_each(|(op, us)| add(&mut parts.entry(name_of(op)).or_default().ops_us, us));
    parts.iter_mut().for_each(|(name, part)| {
        part.error_us = variance(name, true).map(f64::sqrt);
        part.ops_error_us = part.error_us;
    });
    if let Some(time_us) = kernel.time_us.filter(|_| shown.is_whole) {
        let name = name_of(kernel);
        // The base is the kernel's time less that of its ops, so those in the same part cancel.
        let error_us =
            kernel.error_us.zip(variance(&name, false)).map(|(own, others)| own.hypot(others.sqrt()));
        let part = parts.entry(name).or_default();
        (part.error_us, part.traffic_us) = (error_us, traffic_us(kernel, |_| true));
        (part.launch_us, part.unexplained_us) = (kernel.launch_us, kernel.unexplained_us);
        match kernel.base_us {
            Some(base_us) => add(&mut part.base_us, base_us),
            None if shown.kernel.ops.is_empty() => {
                (part.ops_us, part.ops_error_us) = (Some(time_us), error_us)
            }
            None => add(&mut part.undivided_us, time_us),
        }
    }
    parts
}

/// Sorted, but not cut to `top`.
pub(crate) fn totals(module: &ModuleProfile, run: &Run, view: &View, by: By) -> Vec<Total> {
    let scopes = if by == By::Scope { Scopes::of(module) } else { Scopes::default() };
    totals_in(module, run, view, by, &scopes)
}

pub(crate) fn totals_in(
    module: &ModuleProfile,
    run: &Run,
    view: &View,
    by: By,
    scopes: &Scopes,
) -> Vec<Total> {
    let mut totals = BTreeMap::<Option<String>, Total>::new();
    for shown in view.kernels(module, run) {
        let (kernel, runs) = (shown.kernel.row, run.weight(shown.kernel.row));
        for (name, part) in parts_of(&shown, |row| name_of(row, shown.kernel, by, view.depth, scopes)) {
            let total = totals.entry(name).or_insert(Total { error_us: Some(0.0), ..Total::default() });
            let us: f64 = [part.ops_us, part.base_us, part.undivided_us].iter().flatten().sum();
            total.time_us += us * runs;
            part.ops_us.inspect(|us| add(&mut total.ops_us, us * runs));
            part.base_us.inspect(|us| add(&mut total.base_us, us * runs));
            part.undivided_us.inspect(|us| add(&mut total.undivided_us, us * runs));
            part.launch_us.inspect(|us| add(&mut total.launch_us, us * runs));
            part.traffic_us.inspect(|us| add(&mut total.traffic_us, us * runs));
            part.unexplained_us.inspect(|us| add(&mut total.unexplained_us, us * runs));
            // Not in squares: identical kernels share their probes, and all share the stamps' overhead.
            total.error_us = total.error_us.zip(part.error_us).map(|(sum, error)| sum + error * runs);
            part.ops_error_us.inspect(|error| add(&mut total.ops_error_us, error * runs));
            if let Some((share, time_us)) = kernel.share.zip(kernel.time_us) {
                add(&mut total.share, if time_us > 0.0 { share * us / time_us } else { 0.0 });
            }
            total.kernels += 1;
            let [error_us, kernel_error_us] =
                [part.error_us, kernel.error_us].map(|us| Some(rounded(us? * runs)));
            total.members.push(Member {
                name: kernel.name.clone(),
                time_us: rounded(us * runs),
                error_us,
                kernel_error_us,
            });
        }
    }
    let code = |name: &str| module.code(name).filter(|_| by == By::Source).map(str::to_owned);
    let finish = |(name, total): (Option<String>, Total)| Total {
        module: module.name.clone(),
        module_id: module.id,
        device: run.device.clone(),
        code: name.as_deref().and_then(code),
        name,
        time_us: rounded(total.time_us),
        ops_us: total.ops_us.map(rounded),
        base_us: total.base_us.map(rounded),
        undivided_us: total.undivided_us.map(rounded),
        launch_us: total.launch_us.map(rounded),
        traffic_us: total.traffic_us.map(rounded),
        unexplained_us: total.unexplained_us.map(rounded),
        error_us: total.error_us.map(rounded),
        ops_error_us: total.ops_error_us.filter(|_| total.error_us.is_some()).map(rounded),
        ..total
    };
    let mut totals: Vec<_> = totals.into_iter().map(finish).collect();
    let figure = |total: &Total| match view.sort {
        Sort::Name => None,
        Sort::Own => total.ops_us,
        Sort::Count => Some(total.kernels as f64),
        _ => Some(total.time_us),
    };
    totals.sort_by(|a, b| descending(figure(a), figure(b)));
    totals
}
