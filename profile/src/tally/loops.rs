//! A loop's trips, and what one costs.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{Row, Run, rounded};

type Inside<'r> = FxHashMap<&'r str, Vec<&'r Row>>;

/// Of all executions, with all that they ran.
fn total_us(row: &Row, inside: &Inside) -> f64 {
    let own = row.mean_or_median_us().unwrap_or(0.0) * row.count.unwrap_or(0) as f64;
    own + inside.get(row.name.as_str()).into_iter().flatten().map(|row| total_us(row, inside)).sum::<f64>()
}

/// Of all of a loop's `runs`.
fn trips(row: &Row, runs: u64, inside: &Inside) -> Option<u64> {
    let rows = inside.get(row.name.as_str())?;
    let counts = || rows.iter().filter_map(|it| it.count);
    let has_trips = counts().max()? > runs;
    // The condition runs once more than the body, or never if XLA knows the trips. In a trace, what never ran has no count.
    match rows.iter().any(|it| it.count.unwrap_or(0) == 0) && !has_trips {
        true => Some(0),
        false => counts().filter(|&count| count > 0).min(),
    }
}

/// A trace shows no loop, only its kernels.
fn runs(row: &Row, steps: u64, by_name: &FxHashMap<&str, &Row>, inside: &Inside) -> Option<u64> {
    let Some(parent) = row.parent.as_deref() else { return row.count.or(Some(steps)) };
    row.count.or_else(|| {
        let parent = by_name.get(parent).filter(|it| it.opcode != "conditional")?;
        let runs = runs(parent, steps, by_name, inside)?;
        if parent.opcode == "while" { trips(parent, runs, inside) } else { Some(runs) }
    })
}

impl Run {
    pub(crate) fn count_trips(&mut self) {
        let kernels = || self.rows.iter().filter(|row| row.fusion.is_none());
        let inside: Inside = kernels()
            .filter_map(|row| Some((row.parent.as_deref()?, row)))
            .into_group_map()
            .into_iter()
            .collect();
        let by_name: FxHashMap<_, _> = kernels().map(|row| (row.name.as_str(), row)).collect();
        let figures = |row: &Row| {
            let runs = runs(row, self.steps, &by_name, &inside).filter(|&runs| runs > 0)?;
            let (trips, runs) = (trips(row, runs, &inside)? as f64, runs as f64);
            // The median span misses an inner loop's long runs, and the rows miss what was not selected.
            let all_us = total_us(row, &inside).max(row.span_us.unwrap_or(0.0) * runs);
            Some((rounded(trips / runs), (trips > 0.0).then(|| rounded(all_us / trips))))
        };
        let all = self
            .rows
            .iter()
            .map(|row| Some(row).filter(|_| row.opcode == "while").and_then(figures))
            .collect_vec();
        for (row, (trips, trip_us)) in self.rows.iter_mut().zip(all).filter_map(|(row, it)| Some((row, it?)))
        {
            (row.trips, row.trip_us) = (Some(trips), trip_us);
        }
    }
}
