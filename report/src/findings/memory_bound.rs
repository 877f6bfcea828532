//! The most expensive kernel that waits for memory.

use hloprof_profile::{Bound, Row, Run};

use super::{Finding, kernels_bound_by, verdict};
use crate::cells::{count, whole_percent};

/// Of the peak bandwidth.
const POOR_ACCESS: f64 = 0.4;

pub(super) fn find(run: &Run) -> Vec<Finding> {
    let describe = |kernel: &Row| {
        let rate = kernel.bandwidth_share.map_or(String::new(), |peak| match whole_percent(peak) {
            share if peak < POOR_ACCESS => {
                format!(" at only {share} of peak bandwidth, so look at its access pattern")
            }
            share => format!(" at {share} of peak bandwidth, so fewer bytes help most"),
        });
        Some(verdict(run, kernel, &format!("memory-bound: it moves {}{rate}", count(kernel.bytes?, "B"))))
    };
    kernels_bound_by(run, Bound::Memory).take(1).filter_map(describe).collect()
}
