//! The grids of the loops, and of the kernels whose executions differ.

use anstyle::Style;
use hloprof_profile::{Row, Run};

use super::layout::Columns;
use super::layout::Need::{Needed, Useful};
use crate::view::Shown;
use crate::{Screen, cells, loops};

const MOST: usize = 5;
/// Of the step.
const LEAST_SHARE: f64 = 0.01;

fn source(row: &&Row) -> Option<String> {
    row.source.as_deref().map(cells::source)
}

/// Empty if none of these is a loop that ran.
pub(super) fn loops(run: &Run, kernels: &[Shown], screen: Screen) -> String {
    let in_a_step = |row: &Row| loops::step_us(run, row);
    let mut rows = loops::among(run, kernels.iter().map(|it| it.kernel.row));
    rows.truncate(MOST);
    let columns = Columns::of(&rows)
        .text("loop", Needed, |row| row.name.clone())
        .figures("trips", Needed, |row| row.trips.map(cells::per_step))
        .figures("a trip µs", Needed, |row| row.trip_us.map(cells::micros))
        .figures("in a step µs", Useful, |row| in_a_step(row).map(cells::micros))
        .text("source", Useful, source);
    titled("Loops, with all that they run:", columns, rows.is_empty(), screen)
}

/// Empty if none of these differs, or matters.
pub(super) fn spreads(kernels: &[Shown], screen: Screen) -> String {
    let differs = |row: &&Row| row.min_us.is_some() && row.share >= Some(LEAST_SHARE);
    let rows: Vec<_> = kernels.iter().map(|it| it.kernel.row).filter(differs).take(MOST).collect();
    let columns = Columns::of(&rows)
        .text("op", Needed, |row| row.name.clone())
        .figures("least µs", Needed, |row| row.min_us.map(cells::micros))
        .figures("median µs", Needed, |row| row.time_us.map(cells::micros))
        .figures("mean µs", Needed, |row| row.mean_us.map(cells::micros))
        .figures("most µs", Needed, |row| row.max_us.map(cells::micros))
        .text("source", Useful, source);
    titled(
        "Executions that differ (a share counts all of those in a step):",
        columns,
        rows.is_empty(),
        screen,
    )
}

fn titled(title: &str, columns: Columns<&Row>, is_empty: bool, screen: Screen) -> String {
    if is_empty {
        String::new()
    } else {
        format!("{}\n{}", screen.heading(title), screen.grid(columns, |_| Style::new()).text)
    }
}
