//! What a run's loops take, with all that they run.

use hloprof_profile::{Row, Run};
use itertools::Itertools;

use crate::view::descending;

pub(crate) fn trips_in_a_step(run: &Run, row: &Row) -> Option<f64> {
    Some(row.trips? * row.count.filter(|&it| it > 0).map_or(1.0, |_| run.per_step(row)))
}

pub(crate) fn step_us(run: &Run, row: &Row) -> Option<f64> {
    Some(trips_in_a_step(run, row)? * row.trip_us?)
}

/// Those that ran, the most expensive first.
pub(crate) fn among<'p>(run: &Run, rows: impl IntoIterator<Item = &'p Row>) -> Vec<&'p Row> {
    let loops = rows.into_iter().filter(|row| row.trip_us.is_some());
    loops.sorted_by(|a, b| descending(step_us(run, a), step_us(run, b))).collect()
}
