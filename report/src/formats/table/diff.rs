//! The steps and the ops that have changed between two profiles, for a terminal.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use hloprof_profile::{Change, Diff, ProgramDiff};

use super::layout::Columns;
use super::layout::Need::{Extra, Needed, Useful, Wanted};
use crate::Screen;
use crate::cells::{self, counted};

const MOST_LINES: usize = 10;

pub(super) fn signed(us: f64) -> String {
    format!("{us:+.2}")
}

pub(super) fn step(program: &ProgramDiff) -> Option<String> {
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

/// Of some changes.
#[derive(Default)]
struct Sum {
    us: f64,
    error_us: f64,
    count: usize,
}

fn sums<'c, K: Ord>(changes: &'c [Change], key: impl Fn(&'c Change) -> K) -> Vec<(K, Sum)> {
    let mut sums = BTreeMap::<K, Sum>::new();
    for change in changes {
        let sum = sums.entry(key(change)).or_default();
        sum.us += change.change_us;
        sum.error_us += change.error_us;
        sum.count += 1;
    }
    Vec::from_iter(sums)
}

/// One edit shows in every layer, and in the backward pass.
pub(crate) fn headline(program: &ProgramDiff) -> Option<String> {
    let by_place = sums(&program.changes, |change| {
        // A trace that was imported without HLO has no opcodes.
        (if change.opcode.is_empty() { &change.name } else { &change.opcode }, &change.source)
    });
    let ((opcode, source), Sum { us, count, .. }) =
        by_place.into_iter().max_by(|(_, a), (_, b)| a.us.abs().total_cmp(&b.us.abs()))?;
    let in_ops = program.changes.iter().map(|change| change.change_us).sum::<f64>() + program.unmarked_us;
    let steps = program.step_before.zip(program.step_after);
    let whole_us = steps.map_or(in_ops, |(before, after)| after.median_us - before.median_us);
    let is_most =
        (0.5..=1.0).contains(&(program.unmarked_us / whole_us)) && program.is_step_marked != Some(false);
    if is_most && program.unmarked_us.abs() > us.abs() {
        let us = signed(program.unmarked_us);
        return Some(format!(
            "Most of the change, {us} µs, is spread over kernels that are too small to mark."
        ));
    }
    let kernels = if count > 1 { format!(" in {count} kernels") } else { String::new() };
    let unit = if program.is_per_execution { "an execution" } else { "a step" };
    let (place, us) = (cells::at(source.as_deref()), signed(us));
    Some(format!("The largest change is `{opcode}`{place}{kernels}: {us} µs {unit}."))
}

fn grid(changes: &[Change], screen: Screen, style: fn(f64) -> Style) -> String {
    let side = |kernels: &[String], us| (!kernels.is_empty()).then(|| cells::micros(us));
    let kernels = |change: &Change| {
        let [before, after] = [&change.kernels_before, &change.kernels_after].map(|names| names.join(" + "));
        match () {
            () if before.is_empty() || before == after => (after != change.name).then_some(after),
            () if after.is_empty() => (before != change.name).then_some(before),
            () => Some(format!("{before} → {after}")),
        }
    };
    let places = cells::Places::new(changes.iter().filter_map(|change| change.source.as_deref()));
    let columns = Columns::of(changes)
        .text("op", Needed, |change| change.name.clone())
        .whole()
        .text("opcode", Extra, |change| change.opcode.clone())
        .figures("before µs", Wanted, |change| side(&change.kernels_before, change.before_us))
        .figures("after µs", Wanted, |change| side(&change.kernels_after, change.after_us))
        .figures("change µs", Needed, |change| signed(change.change_us))
        .figures("± µs", Needed, |change| cells::error(change.error_us))
        .figures("op's own µs", Useful, |change| change.op_change_us.map(signed))
        .text("source", Needed, |change| change.source.as_deref().map(|place| places.short(place)))
        .text("kernel", Extra, kernels)
        .text("note", Useful, |change| change.note.clone());
    screen.grid(columns, |change| style(change.change_us)).text
}

pub(super) fn style(change_us: f64) -> Style {
    if change_us > 0.0 { AnsiColor::Red } else { AnsiColor::Green }.on_default()
}

/// An edit to a layer changes every copy of it, which would fill the list of ops. `None` if no line repeats.
fn by_line(changes: &[Change], screen: Screen) -> Option<String> {
    let mut lines = sums(changes, |change| {
        // A line that is gone has its number in the old file, so it is not the new line of that number.
        let fate = match (change.kernels_before.is_empty(), change.kernels_after.is_empty()) {
            (true, _) => "new",
            (_, true) => "gone",
            _ => "",
        };
        (change.source.as_deref().unwrap_or("(none)"), fate)
    });
    if lines.len() == changes.len() || changes.iter().all(|change| change.source.is_none()) {
        return None;
    }
    lines.sort_by(|(_, a), (_, b)| b.us.abs().total_cmp(&a.us.abs()));
    let title = format!("By source line{}:", if lines.len() > MOST_LINES { ", the largest" } else { "" });
    lines.truncate(MOST_LINES);
    let places = cells::Places::new(lines.iter().map(|((place, _), _)| *place));
    let columns = Columns::of(&lines)
        .text("source", Needed, |((place, _), _)| places.short(place))
        .figures("change µs", Needed, |(_, sum)| signed(sum.us))
        .figures("± µs", Needed, |(_, sum)| cells::error(sum.error_us))
        .figures("kernels", Wanted, |(_, sum)| sum.count.to_string())
        .text("note", Useful, |&((_, fate), _)| fate.to_owned());
    Some(format!("{title}\n{}", screen.grid(columns, |(_, sum)| style(sum.us)).text))
}

pub(super) fn title(program: &ProgramDiff, screen: Screen) -> String {
    screen.heading(&format!("{} on {}", program.module, program.device))
}

/// What has no line among the changes.
pub(crate) fn unmarked(program: &ProgramDiff) -> Vec<String> {
    let &ProgramDiff { unmarked, unmarked_us, unknown, .. } = program;
    let mut all = Vec::from_iter(program.changes.is_empty().then(|| "No op is marked.".to_owned()));
    if unmarked > 0 {
        let (kernels, us) = (counted(unmarked, "kernel"), signed(unmarked_us));
        all.push(format!("Within the error, or too small to mark: {kernels}, with {us} µs together."));
    }
    if unknown > 0 {
        all.push(format!("Not compared, as one timing has no error: {}.", counted(unknown, "kernel")));
    }
    all
}

/// The grid of the `top` changes, if there are any, and what it leaves out.
pub(super) fn ops(
    program: &ProgramDiff,
    top: Option<usize>,
    screen: Screen,
    style: fn(f64) -> Style,
) -> Vec<String> {
    let changes = &program.changes;
    let (listed, rest) = changes.split_at(changes.len().min(top.unwrap_or(usize::MAX)));
    let (mut blocks, mut below) = (Vec::new(), Vec::new());
    if !listed.is_empty() {
        blocks.push(grid(listed, screen, style));
        let unit = if program.is_per_execution { "execution" } else { "step" };
        below.push(format!("Times are those of the op's kernel, for one {unit}."));
    }
    if !rest.is_empty() {
        let us = signed(rest.iter().map(|change| change.change_us).sum());
        below.push(super::not_listed(rest.len(), "change", &format!("{us} µs")));
    }
    below.extend(unmarked(program));
    blocks.push(screen.paragraph(below));
    blocks
}

/// Lists `top` changes of each program. [`comparison_table`](crate::comparison_table) says more, from both profiles.
pub fn diff_table(diff: &Diff, top: Option<usize>, screen: Screen) -> String {
    let mut blocks = Vec::new();
    for program in &diff.programs {
        let about = screen.paragraph(step(program).into_iter().chain(headline(program)));
        blocks.push(format!("{}\n{about}", title(program, screen)));
        blocks.extend(by_line(&program.changes, screen).filter(|_| top != Some(0)));
        blocks.extend(ops(program, top, screen, style));
    }
    blocks.push(super::warnings(&diff.warnings, screen));
    super::joined(blocks)
}
