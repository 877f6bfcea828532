//! The grid of a run's ops, and the notes under it.

use anstyle::Style;
use hloprof_profile::{Row, Run};
use indexmap::IndexSet;
use itertools::{Itertools, chain};

use super::layout::Need::{Extra, Important, Needed, Useful, Wanted};
use super::layout::{Columns, Legends};
use super::share_style;
use super::tree::{self, Line};
use crate::cells::{self, figure};
use crate::parts::{Kind, MadeFrom};
use crate::summary;
use crate::view::{Screen, Shown, View};

const ROOM_FOR_TWO_TIMES: usize = 130;

/// By the title of the column that each explains.
const LEGENDS: [(&str, &str); 7] = [
    (
        "slowest",
        "slowest: the device where it took longest. In a collective that is often the first to arrive.",
    ),
    ("self µs", "self: the op's own part of its kernel. (base): the launch, data movement and the rest."),
    ("incl µs", "incl: with the ops below it, and the loads that only they need."),
    ("alone µs", "alone: as its own kernel, with traffic that fusion removes. It is no share of the fusion."),
    ("bound", "bound: what limits the kernel, with `?` where only its opcodes suggest it."),
    ("of peak", "of peak: of the memory's bandwidth."),
    ("regs", "regs, grid, block, shared, occupancy: of its longest kernel. Occupancy is the most possible."),
];

/// In place of that of `self µs`, where the base is divided.
const PARTS_LEGEND: &str = "self: its part of the kernel's time. With (unexplained), the parts add up to it.";
const TREE_LEGEND: &str = "Below a kernel stand its parts. With (unexplained), they add up to its time.";
const FOLD_LEGEND: &str = "more ops, small loads, stores: below their error, or minor. `--all` lists them.";
const ESTIMATE_LEGEND: &str =
    "~: not measured, but worked out from bytes and bandwidth. These add up to no total.";
/// On a terminal, in place of the kernel's name.
const LIKE_ONE_ABOVE: &str = "its parts are those of a like kernel above";

/// Notes are long and repeat, so a line carries only their numbers among the `footnotes`.
fn notes<'a>(line: &'a Line, run: &Run, screen: Screen, footnotes: &mut IndexSet<&'a str>) -> String {
    let all = line.row.note.iter().flat_map(|note| note.split(Row::NOTE_SEPARATOR));
    let like = line.same_as.filter(|_| screen.is_terminal()).map(|_| LIKE_ONE_ABOVE);
    let own = all.filter(|&note| Some(note) != run.note.as_deref()).chain(like);
    let cited = own.map(|note| format!("[{}]", footnotes.insert_full(note).0 + 1)).join("");
    match line.same_as.filter(|_| like.is_none()) {
        Some(first) => format!("{cited} ops as in {first}").trim_start().to_owned(),
        None => cited,
    }
}

fn numbered(footnotes: IndexSet<&str>) -> Vec<String> {
    footnotes.iter().zip(1..).map(|(note, n)| format!("[{n}] {note}")).collect()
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
        (is_divided && !titles.contains(&"self µs")).then_some(TREE_LEGEND),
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

/// A kernel has a time and its parts have theirs, so one column can hold both.
fn time_or_own(line: &Line) -> String {
    if line.row.time_us.is_some() { figure(line.row.time_us, line.row.error_us) } else { own(line) }
}

/// The few columns of the first screen, and their footnotes.
pub(super) fn brief(run: &Run, lines: &[Line], screen: Screen) -> (String, Vec<String>) {
    let places = cells::Places::new(lines.iter().filter_map(|line| line.row.source.as_deref()));
    let with_repeats =
        |line: &Line| match line.branches.is_empty() && line.row.count.is_some_and(|it| it != run.steps) {
            true => format!("{} ×{}", name(line), cells::per_step(run.per_step(&line.row))),
            false => name(line),
        };
    let mut footnotes = IndexSet::new();
    let columns = Columns::of(lines)
        .text("kernel", Needed, with_repeats)
        .whole_where(|line| line.part.is_none())
        .figures("time µs", Needed, time_or_own)
        .figures("alone µs", Needed, |line| figure(line.row.alone_us, line.row.error_us))
        .figures("span µs", Needed, |line| {
            figure(line.row.span_us.filter(|_| line.row.time_us.is_none()), line.row.error_us)
        })
        .figures("± µs", Needed, |line| line.row.error_us.map(cells::error))
        .figures("share", Needed, |line| line.row.share.map(cells::percent))
        .text("shape", Important, |line| screen.shape(&line.row.shape))
        .whole()
        .text("source", Important, |line| source(line, &places))
        .text("does", Wanted, |line| line.row.does.clone())
        .text("note", Needed, |line| notes(line, run, screen, &mut footnotes));
    (screen.bare_grid(columns, style).text, numbered(footnotes))
}

/// `rest` says what is not among `kernels`.
pub(super) fn of(
    run: &Run,
    kernels: &[Shown],
    view: &View,
    rest: Option<String>,
    said: &mut Legends,
) -> Vec<String> {
    let (screen, lines) = (view.screen, tree::lines(kernels, view));
    let is_tight = screen.is_terminal() && screen.limit().is_some_and(|width| width < ROOM_FOR_TWO_TIMES);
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
        .whole_where(|line| line.part.is_none())
        .text("opcode", Extra, |line| line.row.opcode.clone())
        .figures("time µs", Needed, |line| {
            if is_tight { time_or_own(line) } else { figure(line.row.time_us, line.row.error_us) }
        })
        .figures("incl µs", inclusive, |line| figure(line.row.inclusive_us, line.row.inclusive_error_us))
        .figures("self µs", Needed, |line| (!is_tight).then(|| own(line)))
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
        .figures("regs", Extra, |line| Some(line.row.main_launch()?.registers?.to_string()))
        .figures("occupancy", Extra, |line| line.row.main_launch()?.occupancy.map(cells::whole_percent))
        .figures("grid", Extra, |line| line.row.main_launch()?.grid.map(sizes))
        .figures("block", Extra, |line| line.row.main_launch()?.block.map(sizes))
        .figures("shared", Extra, shared_memory)
        .figures("copies", Useful, |line| line.row.memory_copies.as_deref().map(summary::copies))
        .text("shape", Important, |line| screen.shape(&line.row.shape))
        .whole()
        .text("source", Important, |line| source(line, &places))
        .text("note", Needed, |line| notes(line, run, screen, &mut footnotes));
    let grid = screen.grid(columns, style);
    let below = chain!(rest, numbered(footnotes), said.new_among(legends(&lines, &grid.shown)));
    vec![grid.text, screen.paragraph(below)]
}
