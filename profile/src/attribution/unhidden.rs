//! An op's cost where nothing hides it: the slope of its kernel's time against repeats of it.

use hloprof_model::Ladder;
use itertools::Itertools;

use super::cost::{Figure, Measurement};

/// A kernel has clearly grown by this fraction of its time, and by this many times the error of that.
const GROWTH: f64 = 0.5;
const ERRORS: f64 = 5.0;
/// Repeats take registers and instruction cache, so no two slopes are quite alike.
const LEAST_ERROR: f64 = 0.05;

pub(super) const NEVER_GREW: &str =
    "the kernel hid even the most repeats of it, so its unhidden cost may be higher than shown";

/// With whether the kernel grew. The slope is taken from the first rung at which it had, to the next.
pub(super) fn slope(measurement: &Measurement, Ladder { rungs, .. }: &Ladder) -> Option<(Figure, bool)> {
    let added = rungs.iter().map(|rung| Some((rung.repeats as f64, measurement.warm(&rung.added)?)));
    let between = |((few, short), (many, long)): ((f64, Figure), (f64, Figure))| {
        long.plus(Figure { us: -short.us, ..short }).times(1.0 / (many - few))
    };
    let slopes = added.collect::<Option<Vec<_>>>()?.into_iter().tuple_windows().map(between).collect_vec();
    let is_clear =
        |growth: Figure| growth.us >= (GROWTH * measurement.copy_us).max(ERRORS * measurement.systematic_us);
    let grown = rungs.iter().position(|rung| measurement.warm(&rung.growth).is_some_and(is_clear));
    let at = grown.unwrap_or(usize::MAX).min(slopes.len().checked_sub(1)?);
    // Beyond the knee the slopes agree. The last has none after it, and the one before may lie across the knee.
    let neighbour = slopes.get(at + 1).or(at.checked_sub(1).map(|before| &slopes[before]));
    let bend = neighbour.map_or(0.0, |other| (other.us - slopes[at].us) / 2.0);
    let slope = slopes[at].within(f64::INFINITY);
    Some((slope.widened(bend).widened(LEAST_ERROR * slope.us), grown.is_some()))
}
