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

impl Run {
    pub(crate) fn count_trips(&mut self) {
        let kernels = || self.rows.iter().filter(|row| row.fusion.is_none());
        let inside: Inside = kernels()
            .filter_map(|row| Some((row.parent.as_deref()?, row)))
            .into_group_map()
            .into_iter()
            .collect();
        let figures = |row: &Row| {
            // A trace shows no loop, only its kernels.
            let runs = row.count.filter(|&count| count > 0).or(row.parent.is_none().then_some(self.steps))?;
            let counted = inside
                .get(row.name.as_str())?
                .iter()
                .filter(|it| it.opcode != "while" || it.span_us.is_some());
            let counts = counted.filter_map(|it| it.count).collect_vec();
            // The condition runs once more than the body, or never if XLA knows the trips.
            let has_trips = counts.iter().any(|&count| count > runs);
            let trips = counts.into_iter().filter(|&count| count > 0 || !has_trips).min()? as f64;
            // The median span misses an inner loop's long runs, and the rows miss what was not selected.
            let runs = runs as f64;
            let all_us = total_us(row, &inside).max(row.span_us.unwrap_or(0.0) * runs);
            Some((rounded(trips / runs), (trips > 0.0).then(|| rounded(all_us / trips))))
        };
        let all = self.rows.iter().map(|row| figures(row).filter(|_| row.opcode == "while")).collect_vec();
        for (row, (trips, trip_us)) in self.rows.iter_mut().zip(all).filter_map(|(row, it)| Some((row, it?)))
        {
            (row.trips, row.trip_us) = (Some(trips), trip_us);
        }
    }
}
