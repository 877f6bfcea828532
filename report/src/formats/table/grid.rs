//! The grid of a run's ops, and the notes under it.

use anstyle::Style;
use hloprof_profile::{Row, Run};
use indexmap::IndexSet;
use itertools::Itertools;

use super::layout::Columns;
use super::layout::Need::{Extra, Needed, Useful, Wanted};
use super::share_style;
use super::tree::{self, Line};
use crate::cells::{self, figure};
use crate::parts::{Kind, MadeFrom};
use crate::summary;
use crate::view::{Shown, View};

/// By the title of the column that each explains.
const LEGENDS: [(&str, &str); 5] = [
    (
        "slowest",
        "slowest: the device on which the op took longest, and its µs there. In a collective that is often the first to arrive.",
    ),
    (
        "self µs",
        "self: the op's own part of the kernel. incl: with the ops below it, and the loads that only they need. (base): launch, data movement, any matmul, and the rest.",
    ),
    (
        "alone µs",
        "alone: as its own kernel, with memory traffic that fusion removes. It is no share of the fusion.",
    ),
    (
        "bound",
        "bound: what limits the kernel, with `?` where its opcodes alone suggest it. of peak: its bytes over its time, against the memory's bandwidth. of FLOP/s: a matmul's speed, against the card's peak for its type.",
    ),
    (
        "regs",
        "regs, grid, block, shared, occupancy: of the op's longest kernel, by the tracer. Occupancy is the most that its resources allow.",
    ),
];

/// In place of that of `self µs`, where the base is divided.
const PARTS_LEGEND: &str = "self: the part of the kernel's time that an op, a load, a store or the launch takes. With \
    (unexplained) they add up to it. incl: with the ops below it, and the loads that only they need.";
const FOLD_LEGEND: &str = "more ops: each is below its error, or has no figure. small loads, stores: each is below its error, or under 2% of its kernel. `--all` lists them.";
const ESTIMATE_LEGEND: &str =
    "~: not measured, but worked out from the bytes and the device's bandwidth. These add up to no total.";

/// Notes are long and repeat, so a line carries only their numbers among the `footnotes`.
fn notes<'a>(line: &'a Line, run: &Run, footnotes: &mut IndexSet<&'a str>) -> String {
    let all = line.row.note.iter().flat_map(|note| note.split(Row::NOTE_SEPARATOR));
    let own = all.filter(|&note| Some(note) != run.note.as_deref());
    let cited = own.map(|note| format!("[{}]", footnotes.insert_full(note).0 + 1)).join("");
    match line.same_as {
        Some(first) => format!("{cited} ops as in {first}").trim_start().to_owned(),
        None => cited,
    }
}

fn name(line: &Line) -> String {
    match &line.row.alias {
        Some(alias) => format!("{}{} ({alias})", line.branches, line.row.name),
        None => format!("{}{}", line.branches, line.row.name),
    }
}

fn own(line: &Line) -> String {
    match (line.row.self_us, line.part) {
        (Some(us), _) if line.is_estimate => cells::estimated(us),
        (Some(us), Some(Kind::Unexplained)) => cells::signed(us),
        (us, _) => figure(us, line.row.error_us),
    }
}

fn source(line: &Line, places: &cells::Places) -> Option<String> {
    let made_from = line.made_from.map(|from| MadeFrom::label(from.is_copy, &from.load.name()));
    line.row.source.as_deref().map(|place| places.short(place)).or(made_from)
}

fn legends(lines: &[Line], titles: &[&str]) -> Vec<&'static str> {
    let has = |test: fn(&Line) -> bool| lines.iter().any(test);
    let is_divided = has(|line| line.part == Some(Kind::Launch))
        || !has(|line| line.row.base_us.is_some()) && has(|line| line.is_estimate);
    let of_columns = LEGENDS.iter().filter(|(title, _)| titles.contains(title));
    let of_columns = of_columns
        .map(|&(title, legend)| if title == "self µs" && is_divided { PARTS_LEGEND } else { legend });
    let of_lines = [
        has(|line| line.is_fold).then_some(FOLD_LEGEND),
        has(|line| line.is_estimate).then_some(ESTIMATE_LEGEND),
    ];
    of_columns.chain(of_lines.into_iter().flatten()).collect()
}

fn slowest(Line { row, .. }: &Line) -> Option<String> {
    // Which of several figures that are all noise is the largest says nothing.
    let us = row.slowest_us.filter(|&us| row.error_us.is_none_or(|error| us >= error))?;
    Some(format!("{} {}", row.slowest_device.as_ref()?, cells::micros(us)))
}

fn bound(Line { row, .. }: &Line) -> Option<String> {
    Some(format!("{}{}", row.bound?, if row.bound_is_guess == Some(true) { "?" } else { "" }))
}

fn shared_memory(line: &Line) -> Option<String> {
    let launch = line.row.main_launch()?;
    // rocprofv3 gives one figure for both kinds.
    let bytes = launch.static_shared_bytes?.saturating_add(launch.dynamic_shared_bytes.unwrap_or(0));
    Some(cells::count(bytes, "B"))
}

/// Such as `96×4`.
fn sizes(sizes: [u32; 3]) -> String {
    let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
    sizes[..=used].iter().join("×")
}

fn style(line: &Line) -> Style {
    match line.row.self_us.or(line.row.alone_us) {
        _ if matches!(line.part, Some(Kind::Base | Kind::Unexplained)) => Style::new(),
        _ if line.is_estimate => Style::new().italic(),
        _ if line.branches.is_empty() => share_style(line.row.share).bold(),
        Some(us) if Some(us) >= line.row.error_us => anstyle::AnsiColor::Cyan.on_default(),
        _ => Style::new().dimmed(),
    }
}

/// `rest` says what is not among `kernels`.
pub(super) fn of(run: &Run, kernels: &[Shown], view: &View, rest: Option<String>) -> Vec<String> {
    let lines = tree::lines(kernels, view);
    let repeats = lines.iter().any(|line| line.row.count.is_some_and(|count| count != run.steps));
    let per_step = |Line { row, .. }: &Line| {
        (repeats && row.count.is_some()).then(|| cells::per_step(run.per_step(row)))
    };
    let span = |Line { row, .. }: &Line| figure(row.span_us, row.error_us.filter(|_| row.time_us.is_none()));
    let places = cells::Places::new(lines.iter().filter_map(|line| line.row.source.as_deref()));
    let has_traffic = lines.iter().any(|line| matches!(line.part, Some(Kind::Load | Kind::Store)));
    let (bytes, inclusive) = if has_traffic { (Useful, Extra) } else { (Extra, Useful) };
    let mut footnotes = IndexSet::new();
    let columns = Columns::of(&lines)
        .text("op", Needed, name)
        .text("opcode", Extra, |line| line.row.opcode.clone())
        .figures("time µs", Needed, |line| figure(line.row.time_us, line.row.error_us))
        .figures("incl µs", inclusive, |line| figure(line.row.inclusive_us, line.row.inclusive_error_us))
        .figures("self µs", Needed, own)
        .figures("alone µs", Needed, |line| figure(line.row.alone_us, line.row.error_us))
        .figures("± µs", Needed, |line| {
            line.row.error_us.filter(|_| line.part != Some(Kind::Base)).map(cells::error)
        })
        .figures("span µs", Wanted, span)
        .figures("wait µs", Useful, |line| figure(line.row.wait_us, line.row.error_us))
        .figures("slowest", Useful, slowest)
        .figures("per step", Wanted, per_step)
        .figures("share", Needed, |line| line.row.share.map(cells::percent))
        .text("does", Wanted, |line| line.row.does.clone())
        .figures("M×N×K", Wanted, |line| line.row.matmul.as_ref().map(ToString::to_string))
        .figures("of FLOP/s", Wanted, |line| line.row.flops_share.map(cells::whole_percent))
        .text("bound", Useful, bound)
        .figures("bytes", bytes, |line| line.row.bytes.map(|bytes| cells::count(bytes, "B")))
        .figures("FLOPs", Extra, |line| line.row.flops.map(|flops| cells::count(flops, "")))
        .figures("of peak", Extra, |line| line.row.bandwidth_share.map(cells::whole_percent))
        .figures("regs", Wanted, |line| Some(line.row.main_launch()?.registers?.to_string()))
        .figures("occupancy", Wanted, |line| line.row.main_launch()?.occupancy.map(cells::whole_percent))
        .figures("grid", Useful, |line| line.row.main_launch()?.grid.map(sizes))
        .figures("block", Useful, |line| line.row.main_launch()?.block.map(sizes))
        .figures("shared", Useful, shared_memory)
        .figures("copies", Useful, |line| line.row.memory_copies.as_deref().map(summary::copies))
        .text("shape", Extra, |line| cells::shape(&line.row.shape))
        .text("source", Needed, |line| source(line, &places))
        .text("note", Needed, |line| notes(line, run, &mut footnotes));
    let grid = view.screen.grid(columns, style);

    let notes = footnotes.iter().zip(1..).map(|(note, n)| format!("[{n}] {note}"));
    let below =
        rest.into_iter().chain(notes).chain(legends(&lines, &grid.shown).into_iter().map(str::to_owned));
    vec![grid.text, view.screen.paragraph(below)]
}
