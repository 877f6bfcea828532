//! Traffic from bytes and bandwidth, for the kernels that were not probed.

use hloprof_model::{SiteMap, Timing};

use crate::sources::stamps::KeptStep;
use crate::{Estimate, Row, rounded};

/// In bytes for each microsecond: what the map's one copy with `work` reached.
pub(crate) fn bandwidth(map: &SiteMap, steps: &[KeptStep]) -> Option<f64> {
    let place = map.ops.iter().position(|op| op.timing == Timing::Copy && op.work.is_some())?;
    let runs = steps.iter().flat_map(|step| &step.copies).filter(|run| run.op.index() == place);
    let us = Estimate::of(&runs.map(|run| run.duration).collect::<Vec<_>>())?.median_us;
    (us > 0.0).then_some((map.ops[place].work?.bytes as f64 / us).round())
}

/// `groups` is as for [`super::fill`].
pub(crate) fn fill(groups: &mut [Vec<Row>], map: &SiteMap, bytes_per_us: f64) {
    let kernels = groups.iter_mut().zip(&map.ops).filter(|(_, op)| op.work.is_some());
    kernels.flat_map(|(group, _)| group.first_mut()).for_each(|kernel| estimate(kernel, bytes_per_us));
}

/// A kernel that finds its arrays in the cache beats the bandwidth, so its traffic is cut to its time.
fn estimate(kernel: &mut Row, bytes_per_us: f64) {
    let (Some(time_us), Some(traffic), None) = (kernel.time_us, &mut kernel.traffic, kernel.copy_us) else {
        return;
    };
    let bytes: f64 = traffic.iter().map(|it| it.bytes as f64).sum();
    let us_for_a_byte = (1.0 / bytes_per_us).min(time_us / bytes);
    traffic.iter_mut().for_each(|it| it.time_us = Some(rounded(it.bytes as f64 * us_for_a_byte)));
}
