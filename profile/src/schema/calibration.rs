//! What a device's clock and stamps were measured to do, and the errors that follow from it.

use hloprof_model::{DeviceInfo, EmptyIntervals, Ticks};
use serde::{Deserialize, Serialize};

use crate::Estimate;

/// How far off the overhead may be, as a fraction of it. `docs/figures.md` shows how well this holds.
const OVERHEAD_ERROR: f64 = 0.3;
/// Steps of the timer, in an interval of which one reading can be trusted.
const FINE: u64 = 10;

/// The intervals between two stamps with nothing between them, measured apart from the program.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub timer_step_us: f64,
    /// `None` where the device has no graphs.
    pub in_graph: Option<Estimate>,
    pub outside_graph: Estimate,
    /// The shortest of those in a graph, which has the least launch gap. `None` with a coarse timer.
    pub shortest_us: Option<f64>,
}

impl Calibration {
    /// `None` if the clock gave no interval.
    pub fn of(device: &DeviceInfo, intervals: &EmptyIntervals) -> Option<Self> {
        let estimate = |ticks: &[Ticks]| {
            Estimate::of(&ticks.iter().map(|&ticks| device.nanos(ticks).0).collect::<Vec<_>>())
        };
        // A coarse timer rounds some intervals down by much of their length.
        let shortest =
            intervals.in_graph.iter().min().filter(|ticks| ticks.0 >= FINE * intervals.timer_step.0);
        Some(Self {
            shortest_us: shortest.map(|&ticks| device.nanos(ticks).0 / 1e3),
            timer_step_us: device.nanos(intervals.timer_step).0 / 1e3,
            in_graph: estimate(&intervals.in_graph),
            outside_graph: estimate(&intervals.outside_graph)?,
        })
    }

    /// For times from which nothing was taken off.
    pub(crate) fn of_tracer(timer_step_us: f64) -> Self {
        let outside_graph = Estimate { median_us: 0.0, error_us: None };
        Self { timer_step_us, in_graph: None, outside_graph, shortest_us: None }
    }

    /// The error, in microseconds, that no number of steps averages away.
    pub(crate) fn systematic_error_us(&self, nanos_taken_off: f64) -> f64 {
        self.timer_step_us.hypot(OVERHEAD_ERROR * nanos_taken_off / 1e3)
    }

    /// The further error of a library call: about one launch outside a graph. In a graph it waits that
    /// long if it begins with a fill, and after a host-wait stamp it saves as much if it overlaps
    /// its own launch. Stamps see neither, but a short call has no room for them.
    pub(crate) fn library_error_us(&self, opcode: &str, time_us: f64) -> f64 {
        let launch_us = self.outside_graph.median_us;
        let is_library_call = matches!(opcode, "custom-call" | "fft");
        if is_library_call && self.in_graph.is_some() && time_us > 2.0 * launch_us { launch_us } else { 0.0 }
    }
}
