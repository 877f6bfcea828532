//! The report for a terminal: the wall clock, then for each run a heading, its findings, and its grid of ops or a roll-up.

mod arrays;
mod brief;
pub(super) mod comparison;
pub(super) mod diff;
mod findings;
mod fold;
mod grid;
mod layout;
mod memory;
mod repeats;
mod totals;
mod tree;
mod unhidden;
mod wall_clock;

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use hloprof_profile::{ModuleProfile, Profile, Run};
use itertools::Itertools;

pub use self::brief::brief;
pub use self::comparison::comparison_table;
pub use self::diff::diff_table;
use self::layout::Legends;
use super::Spec;
use crate::view::{By, Screen, View};
use crate::{cells, rollup, summary};

pub(super) const SPEC: Spec =
    Spec { picks_rows: true, ..Spec::new(&[], |profile, view, _| Ok(table(profile, view).into())) };

/// The usual table also lists this many source lines, if the run has more kernels than that.
const TOP_LINES: usize = 5;
/// Of the step, for a row to stand out.
const EXPENSIVE: f64 = 0.05;
const TOP_SCOPES: usize = 10;
const MOST_NAMED: usize = 8;

fn share_style(share: Option<f64>) -> Style {
    if share.is_some_and(|share| share >= EXPENSIVE) {
        AnsiColor::Yellow.on_default().bold()
    } else {
        Style::new()
    }
}

fn warnings(all: &[String], screen: Screen) -> String {
    let text = screen.paragraph(all.iter().map(|warning| format!("Warning: {warning}")));
    screen.styled(&text, AnsiColor::Red.on_default())
}

fn joined(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

pub fn table(profile: &Profile, view: &View) -> String {
    let clocks = |is_whole| {
        let all = crate::wall_clock::in_view(profile, view).into_iter();
        all.flat_map(|clock| wall_clock::of(profile, clock, view, is_whole)).collect()
    };
    let said = &mut Legends::default();
    let mut blocks = match view.by {
        Some(By::Host) => clocks(true),
        Some(By::Compile) => wall_clock::compiles(profile, view),
        Some(By::Memory) => view.memories(profile).iter().flat_map(|it| memory::of(it, view, said)).collect(),
        None if !view.filters_ops() => [clocks(false), programs(profile, view, said)].concat(),
        _ => programs(profile, view, said),
    };
    blocks.push(footer(profile, view));
    joined(blocks)
}

fn programs(profile: &Profile, view: &View, said: &mut Legends) -> Vec<String> {
    let mut blocks = Vec::new();
    for (module, run) in view.main_runs(profile) {
        let devices = view.compares_devices(run).then(|| steps_by_device(module));
        let mut about = summary::of_run(module, run);
        // How it was measured stands above the plain table.
        if view.screen.is_terminal() && (view.by.is_some() || view.filters_ops()) {
            about.truncate(1);
            about.extend(summary::note(run));
        }
        let about = view.screen.paragraph(about.into_iter().chain(devices));
        let title = view.screen.heading(&summary::title(profile, module, run));
        let run = &*module.described(run, profile.device(&run.device));
        let found = || findings::of(profile, module, run, view);
        let body = match view.by {
            Some(By::Finding) => vec![found()],
            None if !view.filters_ops()
                && !run.rows.is_empty()
                && (module.is_program() || profile.modules.len() == 1) =>
            {
                [vec![found()], body(module, run, view, said)].concat()
            }
            _ => body(module, run, view, said),
        };
        blocks.extend((!body.is_empty()).then(|| format!("{title}\n{about}")));
        blocks.extend(body);
    }
    blocks
}

fn footer(profile: &Profile, view: &View) -> String {
    let (set_up, runs) = (view.hidden_set_up(profile), view.runs(profile).into_iter());
    let only_named: BTreeSet<_> = runs.filter(|it| set_up.contains(&it.0.id)).map(|it| &it.0.name).collect();
    let mut footer: Vec<_> = profile.devices.iter().map(summary::of_device).collect();
    if !only_named.is_empty() {
        let names = cells::some(&only_named, MOST_NAMED);
        footer.push(format!("Took under 1% together, or only copied (`--all` shows them): {names}."));
    }
    footer.extend(profile.notes.iter().flatten().cloned());
    let footer = [view.screen.paragraph(footer), warnings(&profile.warnings, view.screen)];
    footer.iter().filter(|part| !part.is_empty()).join("\n")
}

/// What `top` cut off.
fn not_listed(count: usize, what: &str, amount: &str) -> String {
    format!("Not listed: {}, with {amount} (`--top N` lists more).", cells::counted(count, what))
}

fn the_rest(shares: impl ExactSizeIterator<Item = Option<f64>>, what: &str) -> Option<String> {
    let (count, share) = (shares.len(), cells::percent(shares.flatten().sum()));
    (count > 0).then(|| not_listed(count, what, &format!("{share} of the step")))
}

/// Empty if the view leaves no op.
fn body(module: &ModuleProfile, run: &Run, view: &View, said: &mut Legends) -> Vec<String> {
    if view.by == Some(By::Array) {
        let totals = crate::arrays::totals(module, run, view);
        if totals.is_empty() && module.hlo.is_empty() {
            return vec![view.screen.paragraph(["Without its HLO, its arrays are not known.".to_owned()])];
        }
        return if totals.is_empty() { Vec::new() } else { arrays::of(&totals, view, said) };
    }
    let (screen, kernels) = (view.screen, view.kernels(module, run));
    if kernels.is_empty() {
        return Vec::new();
    }
    if let Some(by) = view.by {
        let totals = rollup::totals(module, run, view, by);
        let (listed, rest) = totals.split_at(totals.len().min(view.table_top()));
        if listed.is_empty() {
            return vec![screen.paragraph(["None of these ops has a time of its own to add up.".to_owned()])];
        }
        let rest = the_rest(rest.iter().map(|total| total.share), "line");
        let below = rest.into_iter().chain(said.new_among([totals::legend(listed)])).collect_vec();
        let joined = (by == By::Scope).then(|| totals::over_layers(&totals, TOP_SCOPES, screen));
        let joined = joined.filter(|it| !it.is_empty()).map(|grid| {
            let legend = screen.paragraph(said.new_among([totals::SCOPE_LEGEND]));
            format!("{grid}\n{legend}").trim_end().to_owned()
        });
        return joined
            .into_iter()
            .chain([totals::grid(listed, by, false, screen), screen.paragraph(below)])
            .collect();
    }
    let (listed, rest) = kernels.split_at(kernels.len().min(view.table_top()));
    let mut blocks = grid::of(
        run,
        listed,
        view,
        the_rest(rest.iter().map(|shown| shown.kernel.row.share), "kernel"),
        said,
    );
    blocks.extend([
        unhidden::of(listed, usize::MAX, screen, said),
        repeats::loops(run, &kernels, screen),
        repeats::spreads(listed, screen),
    ]);
    if view.filters_ops() {
        return blocks;
    }
    let mut lines = rollup::totals(module, run, &View::default(), By::Source);
    lines.truncate(TOP_LINES);
    if kernels.len() > TOP_LINES && lines.iter().any(|line| line.code.is_some()) {
        let title = screen.heading("The dearest lines, for one step (`--by source` lists all):");
        blocks.push(format!("{title}\n{}", totals::grid(&lines, By::Source, true, screen)));
    }
    blocks
}

fn steps_by_device(module: &ModuleProfile) -> String {
    let step = |run: &Run| {
        let in_all = || format!("{} µs in all", cells::micros(run.total_us()));
        let us = run.step.map_or_else(in_all, |step| cells::micros(step.median_us) + " µs");
        format!("{} {us}", run.device)
    };
    let (count, steps) = (module.runs.len(), module.runs.iter().map(step).collect_vec());
    let steps = cells::some(&steps, MOST_NAMED);
    format!("It ran on {count} devices, and this is the slowest (`--all` shows each): {steps}.")
}
