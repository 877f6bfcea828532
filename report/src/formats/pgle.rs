//! Costs for XLA's profile-guided latency estimator.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use hlo_parser::{Module, OpClass};
use hloprof_profile::{ModuleProfile, Profile, Row, Run, rounded};

use super::{Files, Spec};
use crate::cells::{counted, inert};
use crate::{Error, View};

pub(super) const SPEC: Spec =
    Spec { render_folder: Some(file_for_each), ..Spec::new(&[".pbtxt"], most_expensive) };

struct Costs<'p> {
    module: &'p ModuleProfile,
    /// XLA looks for a file of this name in a folder.
    fingerprint: Option<String>,
    text: String,
    notes: Vec<String>,
}

/// XLA schedules a loop as one op, and takes an async start's cost for the time until its done.
fn cost_us(row: &Row) -> Option<f64> {
    match OpClass::of(&row.opcode) {
        OpClass::ControlFlow | OpClass::AsyncStart => row.span_us.or(row.time_us),
        _ => row.time_us.or(row.span_us),
    }
}

/// As protobuf's text format quotes it.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.as_bytes().escape_ascii())
}

fn costs<'p>(module: &'p ModuleProfile, runs: &[&Run]) -> Option<Costs<'p>> {
    // An imported trace may have come without HLO.
    let parsed = if module.hlo.is_empty() { None } else { Some(module.parsed()?) };
    let scheduled: HashMap<_, _> = parsed
        .iter()
        .flat_map(Module::instructions)
        .filter_map(|op| Some((op.name(), op.scheduling_name()?)))
        .collect();
    let mut by_name = BTreeMap::<&str, Vec<&Row>>::new();
    for row in runs.iter().flat_map(|run| run.kernels()).map(|kernel| kernel.row) {
        let name = scheduled.get(row.name.as_str()).unwrap_or(&row.name);
        by_name.entry(name).or_default().extend(cost_us(row).and(Some(row)));
    }
    let mut text = format!("# {}, on {}\n", inert(&module.name), counted(runs.len(), "device"));
    for (name, rows) in &by_name {
        let us =
            rounded(rows.iter().filter_map(|row| cost_us(row)).sum::<f64>() / rows.len().max(1) as f64).abs();
        let remark = match () {
            // XLA can refuse a profile that lacks an op.
            () if rows.is_empty() => "  # not measured",
            () if rows.iter().all(|row| row.wait_us.is_some() && row.wait_us <= row.error_us) => {
                "  # at most: its done did not wait"
            }
            () => "",
        };
        text += &format!("costs {{ name: {} cost_us: {us} }}{remark}\n", quoted(name));
    }

    let (name, mut notes) = (&module.name, Vec::new());
    if let count @ 1.. = by_name.values().filter(|all| all.is_empty()).count() {
        let ops = counted(count, "op");
        notes.push(format!("{name} has a cost of 0 for {ops} with no time, as in a branch never taken"));
    }
    if let count @ 1.. = module.unselected(runs.first()?).len() {
        let ops = counted(count, "op");
        notes.push(format!(
            "{name} has no cost for {ops} that --op left out, which XLA may refuse. Record it whole"
        ));
    }
    let is_plain = |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let fingerprint = parsed.and_then(|parsed| parsed.frontend_attribute("fingerprint_before_lhs"));
    Some(Costs { module, fingerprint: fingerprint.filter(is_plain), text, notes })
}

/// For each chosen module that ran on a GPU, the most expensive first. There is at least one.
fn all<'p>(profile: &'p Profile, view: &View) -> Result<Vec<Costs<'p>>, Error> {
    let mut all = Vec::new();
    for (module, mut runs) in view.programs(profile) {
        runs.retain(|run| !run.is_on_cpu());
        if !runs.is_empty() {
            let damaged = format!("the profile is damaged: the HLO of {} does not parse", module.name);
            all.push(costs(module, &runs).ok_or(Error::Unfit(damaged))?);
        }
    }
    if all.is_empty() {
        return Err(Error::Unfit("PGLE is for XLA:GPU, and nothing here ran on a GPU".to_owned()));
    }
    Ok(all)
}

fn most_expensive(profile: &Profile, view: &View, notes: &mut Vec<String>) -> Result<Vec<u8>, Error> {
    let mut all = all(profile, view)?;
    let first = all.swap_remove(0);
    notes.extend(first.notes);
    if !all.is_empty() {
        let name = &first.module.name;
        notes.push(format!("these are the costs of {name} alone. A folder gets a file for each program"));
    }
    Ok(first.text.into())
}

fn file_for_each(profile: &Profile, view: &View, _: &str, notes: &mut Vec<String>) -> Result<Files, Error> {
    let mut files = Files::new();
    for costs in all(profile, view)? {
        notes.extend(costs.notes);
        match costs.fingerprint.map(|name| PathBuf::from(format!("{name}.pbtxt"))) {
            Some(path) if files.iter().any(|(known, _)| *known == path) => {}
            Some(path) => files.push((path, costs.text.into())),
            None => notes.push(format!("{} is left out, as its HLO has no fingerprint", costs.module.name)),
        }
    }
    if files.is_empty() {
        return Err(Error::Unfit("no program has the fingerprint by which XLA finds its file in a folder. Write one file, ending in .pbtxt".to_owned()));
    }
    Ok(files)
}
