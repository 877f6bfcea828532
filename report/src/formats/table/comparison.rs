//! A comparison for a terminal: the step, then findings, lines and scopes, and last the ops, whose names an edit changes.

use anstyle::Style;
use itertools::Itertools;

use super::diff::{self, signed};
use super::layout::Columns;
use super::layout::Need::{Needed, Useful, Wanted};
use crate::cells::{self, counted};
use crate::{Comparison, Fate, FindingChange, ProgramComparison, Saving, Screen, TotalChange};

pub(crate) const SCOPES_LEGEND: &str =
    "Here a scope holds its inner jits and einsums, and no other inner scope.";

pub(crate) fn step(
    ProgramComparison { diff, different_work, period_us, idle_us, .. }: &ProgramComparison,
) -> Vec<String> {
    let both = |us: [f64; 2]| us.map(cells::time).join(", then ");
    let idle = idle_us.map(|us| format!(" The device is idle for {}.", both(us))).unwrap_or_default();
    let period = period_us.map(|us| format!("From call to call: {}.{idle}", both(us)));
    let Some(cause) = different_work else { return diff::step(diff).into_iter().chain(period).collect() };
    let steps = diff.step_before.zip(diff.step_after);
    let steps = steps.map(|(a, b)| format!("Step: {}, then {}.", cells::estimate(a), cells::estimate(b)));
    let doubt = format!("No verdict, as the two steps may not do the same work: {cause}.");
    steps.into_iter().chain(period).chain([doubt]).collect()
}

/// `None` if no finding is gone.
pub(crate) fn outcome(program: &ProgramComparison) -> Option<String> {
    let (saving, gone) =
        (program.saving?, program.findings.iter().filter(|it| it.fate == Fate::Gone).count());
    let Saving { predicted_us, predicted_low_us, predicted_high_us, real_us, .. } = saving;
    let [predicted, low, high, real] =
        [predicted_us, predicted_low_us, predicted_high_us, real_us.abs()].map(cells::micros);
    let which = match gone {
        1 => "The finding that is gone".to_owned(),
        _ => format!("Together, the {gone} findings that are gone"),
    };
    let error = saving.real_error_us.map(|us| format!(" ± {}", cells::error(us))).unwrap_or_default();
    let outcome = match (real_us < 0.0, saving.is_in_range, real_us < predicted_low_us) {
        (true, ..) => format!("lost {real}{error} µs instead"),
        (_, true, _) => format!("saved {real}{error} µs, within that range"),
        (.., true) => format!("saved {real}{error} µs, below that range"),
        _ => format!("saved {real}{error} µs, above that range"),
    };
    Some(format!("{which} promised {predicted} µs ({low} to {high}). The step {outcome}."))
}

/// Empty if neither profile has one.
fn findings(program: &ProgramComparison, screen: Screen) -> String {
    let all = &program.findings;
    if all.is_empty() {
        return String::new();
    }
    let places = cells::Places::new(all.iter().filter_map(|it| Some(it.sources.first()?.as_str())));
    let range = |it: &FindingChange| [it.saving_low_us, it.saving_high_us].map(cells::micros).join(" to ");
    let columns = Columns::of(all)
        .text("finding", Needed, |it| it.title.to_owned())
        .text("fate", Needed, |it| it.fate.to_string())
        .text("source", Wanted, |it| it.sources.first().map(|place| places.short(place)))
        .figures("predicted µs", Wanted, |it| cells::micros(it.saving_us))
        .figures("range µs", Useful, range)
        .figures("before µs", Useful, |it| it.saving_before_us.map(cells::micros));
    let outcome = outcome(program).map(|it| screen.paragraph([it]));
    [screen.heading("Findings:"), screen.grid(columns, |_| Style::new()).text]
        .into_iter()
        .chain(outcome)
        .join("\n")
}

/// Empty if none is marked.
fn totals(
    all: &[TotalChange],
    what: &'static str,
    top: usize,
    screen: Screen,
    style: fn(f64) -> Style,
) -> String {
    let listed = all.iter().filter(|it| it.is_marked).take(top).collect_vec();
    if listed.is_empty() {
        return String::new();
    }
    let is_line = what == "line";
    let places = cells::Places::new(listed.iter().filter_map(|it| it.name.as_deref()));
    let name = |it: &&TotalChange| match &it.name {
        Some(name) if is_line => places.short(name),
        Some(name) => name.clone(),
        None => format!("(no {what})"),
    };
    let side = |it: &TotalChange, absent, us| (it.note != Some(absent)).then(|| cells::micros(us));
    let columns = Columns::of(&listed)
        .text(if is_line { "source" } else { what }, Needed, name)
        .figures("before µs", Useful, |it| side(it, "new", it.before_us))
        .figures("after µs", Useful, |it| side(it, "gone", it.after_us))
        .figures("change µs", Needed, |it| signed(it.change_us))
        .figures("± µs", Wanted, |it| it.error_us.map(cells::error))
        .text("note", Wanted, |it| it.note.map(str::to_owned))
        .text("code", Wanted, |it| it.code.clone());
    let title = screen.heading(if is_line { "By source line:" } else { "By scope:" });
    let mut parts = vec![title, screen.grid(columns, |it| style(it.change_us)).text];
    if all.len() > listed.len() {
        let us = all.iter().map(|it| it.change_us).sum::<f64>()
            - listed.iter().map(|it| it.change_us).sum::<f64>();
        let others = counted(all.len() - listed.len(), &format!("other {what}"));
        parts.push(screen.paragraph([format!("In {others}: {} µs.", cells::signed(us))]));
    }
    parts.extend((!is_line).then(|| screen.paragraph([SCOPES_LEGEND.to_owned()])));
    parts.join("\n")
}

/// Lists `top` lines, scopes and ops of each program.
pub fn comparison_table(comparison: &Comparison, top: Option<usize>, screen: Screen) -> String {
    let mut blocks = Vec::new();
    for program in &comparison.programs {
        let is_judged = program.different_work.is_none();
        // Red and green would be a verdict.
        let style = if is_judged { diff::style } else { |_| Style::new() };
        blocks.push(format!("{}\n{}", diff::title(&program.diff, screen), screen.paragraph(step(program))));
        blocks.push(findings(program, screen));
        for (all, what) in [(&program.lines, "line"), (&program.scopes, "scope")] {
            blocks.push(totals(all, what, top.unwrap_or(usize::MAX), screen, style));
        }
        let mut ops = diff::ops(&program.diff, top, screen, style);
        let headline = screen.paragraph(diff::headline(&program.diff).filter(|_| is_judged));
        if !program.diff.changes.is_empty() {
            ops[0] =
                [&screen.heading("By op:"), &headline, &ops[0]].iter().filter(|it| !it.is_empty()).join("\n");
        }
        blocks.extend(ops);
    }
    blocks.push(super::warnings(&comparison.warnings, screen));
    super::joined(blocks)
}
