//! Traffic from bytes and bandwidth, for the kernels that no copy can be made of.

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

/// A kernel that finds its arrays in the cache beats the bandwidth, so its traffic is cut to its time.
pub(crate) fn fill(kernel: &mut Row, bytes_per_us: f64) {
    let is_tried = kernel.copy_us.is_some() || kernel.opcode.starts_with("fusion");
    let (Some(time_us), Some(traffic), false) = (kernel.time_us, &mut kernel.traffic, is_tried) else {
        return;
    };
    let bytes: f64 = traffic.iter().map(|it| it.bytes as f64).sum();
    let us_for_a_byte = (1.0 / bytes_per_us).min(time_us / bytes);
    traffic.iter_mut().for_each(|it| it.time_us = Some(rounded(it.bytes as f64 * us_for_a_byte)));
}
