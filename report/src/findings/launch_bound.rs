//! Many kernels that are too short to fill the device.

use hloprof_profile::{Bound, Run};

use super::{Finding, kernels};
use crate::cells::percent;

/// Of the step.
const MANY_LAUNCHES: f64 = 0.2;

pub(super) fn find(run: &Run) -> Vec<Finding> {
    let bound = || kernels(run).filter(|row| row.bound == Some(Bound::Launch));
    let shares: Vec<_> = bound().filter_map(|row| row.share).collect();
    let (count, share) = (shares.len(), shares.iter().sum::<f64>());
    let launches =
        bound().filter_map(|row| Some(row.share? * row.launch_us? / row.time_us.filter(|&us| us > 0.0)?));
    let launches = launches
        .reduce(|a, b| a + b)
        .map(|share| format!(", and their measured launches {}", percent(share)));
    let text = format!(
        "{count} launch-bound kernels make up {} of the step{}: fewer, larger ones help most.",
        percent(share),
        launches.unwrap_or_default()
    );
    Vec::from_iter((count > 1 && share >= MANY_LAUNCHES).then_some(Finding { share, text }))
}
