//! The most expensive kernel that waits for arithmetic, unless its probes have said where the time goes.

use hloprof_profile::{Bound, Row, Run};

use super::{Finding, kernels_bound_by, verdict};
use crate::cells;

/// Of the kernel's time, for its base.
const UNEXPLAINED: f64 = 0.8;

pub(super) fn find(run: &Run) -> Vec<Finding> {
    let is_unexplained =
        |row: &&Row| row.base_us.zip(row.time_us).is_none_or(|(base, time)| base > UNEXPLAINED * time);
    let describe = |kernel: &Row| {
        let rate = cells::count((kernel.flops? as f64 / kernel.time_us? * 1e6) as u64, "FLOP/s");
        Some(verdict(run, kernel, &format!("compute-bound: it reaches {rate}")))
    };
    kernels_bound_by(run, Bound::Compute).filter(is_unexplained).take(1).filter_map(describe).collect()
}
