//! What a pair of stamps adds to the time of the op between them, on one device.

use hloprof_runtime_shim::{DeviceInfo, EmptyIntervals, Ticks};
use serde::{Deserialize, Serialize};

use crate::Estimate;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub timer_step_us: f64,
    /// `None` where the device has no graphs.
    pub in_graph: Option<Estimate>,
    pub outside_graph: Estimate,
}

impl Calibration {
    /// `None` if the clock gave no interval.
    pub fn of(device: &DeviceInfo, intervals: &EmptyIntervals) -> Option<Self> {
        let estimate = |ticks: &[Ticks]| {
            Estimate::of(&ticks.iter().map(|&ticks| device.nanos(ticks).0).collect::<Vec<_>>())
        };
        Some(Self {
            timer_step_us: device.nanos(intervals.timer_step).0 / 1e3,
            in_graph: estimate(&intervals.in_graph),
            outside_graph: estimate(&intervals.outside_graph)?,
        })
    }

    pub(crate) fn cost(&self, in_graph: bool) -> Estimate {
        self.in_graph.filter(|_| in_graph).unwrap_or(self.outside_graph)
    }

    /// The error in one interval that no number of steps averages away.
    pub(crate) fn floor_us(&self, in_graph: bool) -> f64 {
        self.timer_step_us.hypot(self.cost(in_graph).error_us.unwrap_or_default())
    }
}
