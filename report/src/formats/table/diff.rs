//! What has changed between two profiles, for a terminal.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use hloprof_profile::{Change, Diff, ProgramDiff};

use super::layout::{Column, Need};
use crate::{Screen, cells};

const MOST_LINES: usize = 10;

fn signed(us: f64) -> String {
    format!("{us:+.2}")
}

fn step(program: &ProgramDiff) -> Option<String> {
    let (before, after) = program.step_before.zip(program.step_after)?;
    let percent = format!("{:+.1}%", (after.median_us / before.median_us - 1.0) * 100.0);
    let error_us = before.error_us.zip(after.error_us).map_or(f64::INFINITY, |(one, other)| one.hypot(other));
    let change = match program.is_step_marked {
        Some(true) => percent,
        Some(false) if (after.median_us - before.median_us).abs() <= error_us => {
            "no change beyond the error".to_owned()
        }
        Some(false) => format!(
            "{percent}, under the {} by which two processes may differ",
            cells::whole_percent(program.step_drift)
        ),
        None => "one step has no error, so they cannot be compared".to_owned(),
    };
    Some(format!("Step: {}, then {}: {change}.", cells::estimate(before), cells::estimate(after)))
}

/// One edit shows in every layer, and in the backward pass.
fn headline(program: &ProgramDiff) -> Option<String> {
    let mut by_place = BTreeMap::<_, (f64, usize)>::new();
    for change in &program.changes {
        // A trace that was imported without HLO has no opcodes.
        let what = if change.opcode.is_empty() { &change.name } else { &change.opcode };
        let (us, count) = by_place.entry((what, &change.source)).or_default();
        (*us, *count) = (*us + change.change_us, *count + 1);
    }
    let ((opcode, source), (us, count)) =
        by_place.into_iter().max_by(|a, b| a.1.0.abs().total_cmp(&b.1.0.abs()))?;
    if program.unmarked_us.abs() > us.abs() {
        return Some(format!(
            "Most of the change, {} µs, is spread over kernels that are too small to mark.",
            signed(program.unmarked_us)
        ));
    }
    let kernels = if count > 1 { format!(" in {count} kernels") } else { String::new() };
    Some(format!(
        "The largest change is `{opcode}`{}{kernels}: {} µs {}.",
        cells::at(source.as_deref()),
        signed(us),
        if program.is_per_execution { "an execution" } else { "a step" }
    ))
}

fn grid(changes: &[Change], screen: Screen) -> String {
    let column = |cell: &dyn Fn(&Change) -> String| changes.iter().map(cell).collect::<Vec<_>>();
    let side = |kernels: &[String], us| if kernels.is_empty() { String::new() } else { cells::micros(us) };
    let kernels = |change: &Change| {
        let [before, after] = [&change.kernels_before, &change.kernels_after].map(|names| names.join(" + "));
        match () {
            () if before.is_empty() || before == after => {
                Some(after).filter(|name| *name != change.name).unwrap_or_default()
            }
            () if after.is_empty() => Some(before).filter(|name| *name != change.name).unwrap_or_default(),
            () => format!("{before} → {after}"),
        }
    };
    let places = cells::Places::new(changes.iter().filter_map(|change| change.source.as_deref()));
    let columns = vec![
        Column::text("op", Need::Needed, column(&|change| change.name.clone())),
        Column::text("opcode", Need::Extra, column(&|change| change.opcode.clone())),
        Column::figures(
            "before µs",
            Need::Wanted,
            column(&|change| side(&change.kernels_before, change.before_us)),
        ),
        Column::figures(
            "after µs",
            Need::Wanted,
            column(&|change| side(&change.kernels_after, change.after_us)),
        ),
        Column::figures("change µs", Need::Needed, column(&|change| signed(change.change_us))),
        Column::figures("± µs", Need::Needed, column(&|change| cells::error(change.error_us))),
        Column::figures(
            "op's own µs",
            Need::Useful,
            column(&|change| change.op_change_us.map(signed).unwrap_or_default()),
        ),
        Column::text(
            "source",
            Need::Needed,
            column(&|change| places.short(change.source.as_deref().unwrap_or_default()).to_owned()),
        ),
        Column::text("kernel", Need::Extra, column(&kernels)),
        Column::text("note", Need::Useful, column(&|change| change.note.clone().unwrap_or_default())),
    ];
    screen.grid(columns, &changes.iter().map(|change| style(change.change_us)).collect::<Vec<_>>()).text
}

fn style(change_us: f64) -> Style {
    if change_us > 0.0 { AnsiColor::Red } else { AnsiColor::Green }.on_default()
}

/// An edit to a layer changes every copy of it, which would fill the list of ops. `None` if no line repeats.
fn by_line(changes: &[Change], screen: Screen) -> Option<String> {
    let mut sums = BTreeMap::<_, (f64, f64, usize)>::new();
    for change in changes {
        // A line that is gone has its number in the old file, so it is not the new line of that number.
        let fate = match (change.kernels_before.is_empty(), change.kernels_after.is_empty()) {
            (true, _) => "new",
            (_, true) => "gone",
            _ => "",
        };
        let (us, error_us, count) =
            sums.entry((change.source.as_deref().unwrap_or("(none)"), fate)).or_default();
        (*us, *error_us, *count) = (*us + change.change_us, *error_us + change.error_us, *count + 1);
    }
    if sums.len() == changes.len() || changes.iter().all(|change| change.source.is_none()) {
        return None;
    }
    let mut lines: Vec<_> = sums.into_iter().collect();
    lines.sort_by(|a, b| b.1.0.abs().total_cmp(&a.1.0.abs()));
    let title = format!("By source line{}:", if lines.len() > MOST_LINES { ", the largest" } else { "" });
    lines.truncate(MOST_LINES);
    let places = cells::Places::new(lines.iter().map(|line| line.0.0));
    let columns = vec![
        Column::text(
            "source",
            Need::Needed,
            lines.iter().map(|line| places.short(line.0.0).to_owned()).collect::<Vec<_>>(),
        ),
        Column::figures(
            "change µs",
            Need::Needed,
            lines.iter().map(|line| signed(line.1.0)).collect::<Vec<_>>(),
        ),
        Column::figures(
            "± µs",
            Need::Needed,
            lines.iter().map(|line| cells::error(line.1.1)).collect::<Vec<_>>(),
        ),
        Column::figures(
            "kernels",
            Need::Wanted,
            lines.iter().map(|line| line.1.2.to_string()).collect::<Vec<_>>(),
        ),
        Column::text("note", Need::Useful, lines.iter().map(|line| line.0.1.to_owned()).collect::<Vec<_>>()),
    ];
    let styles: Vec<_> = lines.iter().map(|line| style(line.1.0)).collect();
    Some(format!("{title}\n{}", screen.grid(columns, &styles).text))
}

/// Lists `top` changes of each program.
pub fn diff_table(diff: &Diff, top: Option<usize>, screen: Screen) -> String {
    let mut blocks = Vec::new();
    for program in &diff.programs {
        let ProgramDiff { changes, unmarked, unknown, .. } = program;
        let title = screen.styled(
            &screen.paragraph([format!("{} on {}", program.module, program.device)]),
            Style::new().bold(),
        );
        blocks.push(format!(
            "{title}\n{}",
            screen.paragraph(step(program).into_iter().chain(headline(program)))
        ));
        let (listed, rest) = changes.split_at(changes.len().min(top.unwrap_or(usize::MAX)));
        let mut below = Vec::new();
        if !listed.is_empty() {
            blocks.extend(by_line(changes, screen));
            blocks.push(grid(listed, screen));
            let unit = if program.is_per_execution { "execution" } else { "step" };
            below.push(format!("Times are those of the op's kernel, for one {unit}."));
        }
        if !rest.is_empty() {
            let us = signed(rest.iter().map(|change| change.change_us).sum());
            below.push(format!(
                "Not listed: {}, with {us} µs (`--top N` lists more).",
                cells::counted(rest.len(), "change")
            ));
        }
        below.extend(changes.is_empty().then(|| "No op is marked.".to_owned()));
        if *unmarked > 0 {
            let (kernels, us) = (cells::counted(*unmarked, "kernel"), signed(program.unmarked_us));
            below.push(format!("Within the error, or too small to mark: {kernels}, with {us} µs together."));
        }
        if *unknown > 0 {
            below.push(format!(
                "Not compared, as one timing has no error: {}.",
                cells::counted(*unknown, "kernel")
            ));
        }
        blocks.push(screen.paragraph(below));
    }
    blocks.push(super::warnings(&diff.warnings, screen));
    super::joined(blocks)
}
