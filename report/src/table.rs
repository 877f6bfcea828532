//! The table for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use hloprof_profile::{DeviceProfile, ModuleProfile, Profile, Row, Run};

use crate::cells::{self, inert};

/// The cheapest modules, up to this much of the whole together, count as set-up and are only named.
const SET_UP_SHARE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Leaves out set-up modules, and fused ops that have no figure.
    Usual,
    All,
}

pub fn table(profile: &Profile, detail: Detail) -> String {
    let computing = profile.modules.iter().filter(|module| !only_copies(module));
    let total: f64 = computing.map(ModuleProfile::total_us).sum();
    let mut allowance = SET_UP_SHARE * total;
    let is_set_up = |module: &&ModuleProfile| {
        if !only_copies(module) {
            allowance -= module.total_us();
        }
        detail == Detail::Usual && total > 0.0 && (only_copies(module) || allowance > 0.0)
    };
    let (set_up, shown): (Vec<_>, Vec<_>) = profile.modules.iter().rev().partition(is_set_up);

    let mut blocks: Vec<String> = Vec::new();
    for module in shown.into_iter().rev() {
        for run in &module.runs {
            blocks.push(heading(profile, module, run));
            blocks.extend(ops(run, detail));
        }
    }
    let mut footer: Vec<_> = profile.devices.iter().map(device).collect();
    if !set_up.is_empty() {
        let mut names: Vec<_> = set_up.iter().map(|module| inert(&module.name)).collect();
        names.sort();
        names.dedup();
        footer.push(format!(
            "Took under 1% together, or only copied (`--all` shows them): {}.",
            names.join(", ")
        ));
    }
    footer.extend(profile.warnings.iter().map(|warning| format!("Warning: {}", inert(warning))));
    blocks.push(footer.join("\n"));
    blocks.join("\n\n") + "\n"
}

/// JAX compiles such a module to put an array on a device.
fn only_copies(module: &ModuleProfile) -> bool {
    module.runs.iter().flat_map(|run| &run.rows).all(|row| row.opcode == "copy")
}

fn heading(profile: &Profile, module: &ModuleProfile, run: &Run) -> String {
    let has_namesake = profile.modules.iter().any(|other| other.name == module.name && other.id != module.id);
    let id = if has_namesake { format!(" (module {})", module.id) } else { String::new() };
    let mut text = format!("{}{id} on {}, {} mode", inert(&module.name), inert(&run.device), module.mode);
    if let Some(step) = run.step {
        let error = step.error_us.map(|us| format!(" ± {}", cells::error(us))).unwrap_or_default();
        text += &format!("\nStep: {}{error} µs", cells::micros(step.median_us));
        if run.timed_steps > 1 {
            text += &format!(", the median of {} after warm-up", run.timed_steps);
        }
        let covered = run.rows.iter().filter_map(|row| row.share).sum();
        text += &format!(". The ops below make up {} of it.", cells::percent(covered));
    }
    text +=
        &format!("\nTimes are medians, less about {} µs of stamp overhead.", cells::micros(run.overhead_us));
    if let Some(note) = &run.note {
        text += &format!("\nNote: {}.", inert(note));
    }
    text
}

fn device(device: &DeviceProfile) -> String {
    let step_ns = device.calibration.timer_step_us * 1e3;
    format!("{}: {}. Its clock steps by {step_ns:.0} ns.", inert(&device.device), inert(&device.model))
}

/// Notes are long and repeat, so a row carries only their numbers.
#[derive(Default)]
struct Footnotes<'a>(Vec<&'a str>);

impl<'a> Footnotes<'a> {
    fn cite(&mut self, row: &'a Row, run: &Run) -> String {
        let notes = row.note.iter().flat_map(|note| note.split(Row::NOTE_SEPARATOR));
        let number = |note| {
            let index = self.0.iter().position(|known| *known == note).unwrap_or_else(|| {
                self.0.push(note);
                self.0.len() - 1
            });
            format!("[{}]", index + 1)
        };
        notes.filter(|note| Some(*note) != run.note.as_deref()).map(number).collect()
    }
}

/// The table of a run's ops, and the notes under it.
fn ops(run: &Run, detail: Detail) -> Vec<String> {
    use CellAlignment::{Left, Right};
    let is_shown = |row: &&Row| detail == Detail::All || row.fusion.is_none() || row.alone_us.is_some();
    let rows: Vec<_> = run.rows.iter().filter(is_shown).collect();
    let column = |cell: &dyn Fn(&Row) -> String| rows.iter().map(|row| cell(row)).collect::<Vec<_>>();
    let repeats = rows.iter().any(|row| row.count.is_some_and(|count| count != run.steps));
    let per_step = |row: &Row| match row.count.filter(|_| repeats) {
        Some(count) => format!("{}", (count as f64 / run.steps.max(1) as f64 * 100.0).round() / 100.0),
        None => String::new(),
    };
    let span = |row: &Row| cells::figure(row.span_us, row.error_us.filter(|_| row.time_us.is_none()));
    let mut footnotes = Footnotes::default();
    let columns = [
        ("op", Left, column(&|row| format!("{}{}", if row.fusion.is_some() { "  " } else { "" }, row.name))),
        ("opcode", Left, column(&|row| row.opcode.clone())),
        ("time µs", Right, column(&|row| cells::figure(row.time_us, row.error_us))),
        ("alone µs", Right, column(&|row| cells::figure(row.alone_us, row.error_us))),
        ("± µs", Right, column(&|row| row.error_us.map(cells::error).unwrap_or_default())),
        ("span µs", Right, column(&span)),
        ("per step", Right, column(&per_step)),
        ("share", Right, column(&|row| row.share.map(cells::percent).unwrap_or_default())),
        ("shape", Left, column(&|row| cells::shape(&row.shape))),
        ("source", Left, column(&|row| row.source.as_deref().map(cells::source).unwrap_or_default())),
        ("note", Left, rows.iter().map(|row| footnotes.cite(row, run)).collect()),
    ];
    let columns: Vec<_> =
        columns.iter().filter(|(_, _, cells)| cells.iter().any(|cell| !cell.is_empty())).collect();

    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|(title, ..)| title));
    table
        .add_rows((0..rows.len()).map(|index| columns.iter().map(move |(_, _, cells)| inert(&cells[index]))));
    for (column, (_, alignment, _)) in table.column_iter_mut().zip(&columns) {
        column.set_padding((0, 2)).set_cell_alignment(*alignment);
    }

    let mut notes: Vec<_> =
        footnotes.0.iter().zip(1..).map(|(note, n)| format!("[{n}] {}", inert(note))).collect();
    if rows.iter().any(|row| row.alone_us.is_some()) {
        notes.push("alone: as its own kernel, with memory traffic that fusion removes. It is no share of the fusion.".into());
    }
    [table.trim_fmt(), notes.join("\n")].into_iter().filter(|block| !block.is_empty()).collect()
}
