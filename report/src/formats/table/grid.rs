//! The grid of a run's ops, and the notes under it.

use anstyle::Style;
use hloprof_profile::{KernelLaunch, Row, Run};

use super::layout::{Column, Need};
use super::share_style;
use super::tree::{self, Line};
use crate::view::{Shown, View};
use crate::{cells, summary};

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
        "bound: what limits the kernel, with `?` where its opcodes alone suggest it. of peak: its bytes over its time, against the memory's bandwidth.",
    ),
    (
        "regs",
        "regs, grid, block, shared, occupancy: of the op's longest kernel, by the tracer. Occupancy is the most that its resources allow.",
    ),
];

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

fn bound(row: &Row) -> String {
    let mark = if row.bound_is_guess == Some(true) { "?" } else { "" };
    row.bound.map(|bound| format!("{bound}{mark}")).unwrap_or_default()
}

/// Such as `96×4`.
fn sizes(sizes: Option<[u32; 3]>) -> Option<String> {
    let used = sizes?.iter().rposition(|&size| size != 1).unwrap_or(0);
    Some(sizes?[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("×"))
}

fn style(line: &Line) -> Style {
    match line.row.self_us.or(line.row.alone_us) {
        _ if line.is_base => Style::new(),
        _ if line.row.fusion.is_none() => share_style(line.row.share).bold(),
        Some(us) if Some(us) >= line.row.error_us => anstyle::AnsiColor::Cyan.on_default(),
        _ => Style::new().dimmed(),
    }
}

/// `rest` says what is not among `kernels`.
pub(super) fn of(run: &Run, kernels: &[Shown], view: &View, rest: Option<String>) -> Vec<String> {
    use Need::{Extra, Needed, Useful, Wanted};
    let lines = tree::lines(kernels, view);
    let by_line = |cell: &dyn Fn(&Line) -> String| lines.iter().map(cell).collect::<Vec<_>>();
    let column = |cell: &dyn Fn(&Row) -> String| {
        by_line(&|line| if line.is_base { String::new() } else { cell(line.row) })
    };
    let repeats = lines.iter().any(|line| line.row.count.is_some_and(|count| count != run.steps));
    let per_step = |row: &Row| match row.count.filter(|_| repeats) {
        Some(_) => format!("{}", (run.per_step(row) * 100.0).round() / 100.0),
        None => String::new(),
    };
    let name = |line: &Line| match &line.row.alias {
        _ if line.is_base => format!("{}(base)", line.branches),
        Some(alias) => format!("{}{} ({alias})", line.branches, line.row.name),
        None => format!("{}{}", line.branches, line.row.name),
    };
    let slowest = |row: &Row| {
        // Which of several figures that are all noise is the largest says nothing.
        let us = row.slowest_us.filter(|&us| row.error_us.is_none_or(|error| us >= error))?;
        Some(format!("{} {}", row.slowest_device.as_ref()?, cells::micros(us)))
    };
    let own = |line: &Line| {
        cells::figure(if line.is_base { line.row.base_us } else { line.row.self_us }, line.row.error_us)
    };
    let span = |row: &Row| cells::figure(row.span_us, row.error_us.filter(|_| row.time_us.is_none()));
    let count = |count: Option<u64>, unit| count.map(|count| cells::count(count, unit)).unwrap_or_default();
    let launch = |cell: &dyn Fn(&KernelLaunch) -> Option<String>| {
        column(&|row| row.main_launch().and_then(cell).unwrap_or_default())
    };
    // rocprofv3 gives one figure for both kinds.
    let shared = |launch: &KernelLaunch| {
        Some(cells::count(
            launch.static_shared_bytes?.saturating_add(launch.dynamic_shared_bytes.unwrap_or(0)),
            "B",
        ))
    };
    let places = cells::Places::new(lines.iter().filter_map(|line| line.row.source.as_deref()));
    let mut footnotes = Footnotes::default();
    let note = |line: &'_ Line<'_>, cited: String| match line.same_as {
        Some(first) => format!("{cited}{}ops as in {first}", if cited.is_empty() { "" } else { " " }),
        None => cited,
    };
    let notes = lines
        .iter()
        .map(|line| note(line, if line.is_base { String::new() } else { footnotes.cite(line.row, run) }));
    let columns = vec![
        Column::text("op", Needed, by_line(&name)),
        Column::text("opcode", Extra, column(&|row| row.opcode.clone())),
        Column::figures("time µs", Needed, column(&|row| cells::figure(row.time_us, row.error_us))),
        Column::figures(
            "incl µs",
            Useful,
            column(&|row| cells::figure(row.inclusive_us, row.inclusive_error_us)),
        ),
        Column::figures("self µs", Needed, by_line(&own)),
        Column::figures("alone µs", Needed, column(&|row| cells::figure(row.alone_us, row.error_us))),
        Column::figures("± µs", Needed, column(&|row| row.error_us.map(cells::error).unwrap_or_default())),
        Column::figures("span µs", Wanted, column(&span)),
        Column::figures("wait µs", Useful, column(&|row| cells::figure(row.wait_us, row.error_us))),
        Column::figures("slowest", Useful, column(&|row| slowest(row).unwrap_or_default())),
        Column::figures("per step", Wanted, column(&per_step)),
        Column::figures("share", Needed, column(&|row| row.share.map(cells::percent).unwrap_or_default())),
        Column::text("bound", Useful, column(&bound)),
        Column::figures("bytes", Extra, column(&|row| count(row.bytes, "B"))),
        Column::figures("FLOPs", Extra, column(&|row| count(row.flops, ""))),
        Column::figures(
            "of peak",
            Extra,
            column(&|row| row.bandwidth_share.map(cells::whole_percent).unwrap_or_default()),
        ),
        Column::figures("regs", Wanted, launch(&|launch| Some(launch.registers?.to_string()))),
        Column::figures("occupancy", Wanted, launch(&|launch| launch.occupancy.map(cells::whole_percent))),
        Column::figures("grid", Useful, launch(&|launch| sizes(launch.grid))),
        Column::figures("block", Useful, launch(&|launch| sizes(launch.block))),
        Column::figures("shared", Useful, launch(&shared)),
        Column::figures(
            "copies",
            Useful,
            column(&|row| summary::copies(row.memory_copies.as_deref().unwrap_or_default())),
        ),
        Column::text("shape", Extra, column(&|row| cells::shape(&row.shape))),
        Column::text(
            "source",
            Needed,
            column(&|row| places.short(row.source.as_deref().unwrap_or_default()).to_owned()),
        ),
        Column::text("note", Needed, notes),
    ];
    let grid = view.screen.grid(columns, &lines.iter().map(style).collect::<Vec<_>>());

    let notes = footnotes.0.iter().zip(1..).map(|(note, n)| format!("[{n}] {note}"));
    let legends = LEGENDS.iter().filter(|(title, _)| grid.shown.contains(title));
    let below = rest.into_iter().chain(notes).chain(legends.map(|(_, legend)| (*legend).to_owned()));
    vec![grid.text, view.screen.paragraph(below)]
}
