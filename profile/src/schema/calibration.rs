//! What a device's clock and stamps were measured to do, and the errors that follow from it.

use hloprof_model::{DeviceInfo, EmptyIntervals, Placement, Ticks};
use serde::{Deserialize, Serialize};

use crate::tally::durations::Durations;
use crate::{Estimate, Row};

/// How far off the overhead may be, as a fraction of it. `docs/figures.md` shows how well this holds.
const OVERHEAD_ERROR: f64 = 0.3;
/// Steps of the timer, in an interval of which one reading can be trusted.
const FINE: u64 = 10;
/// A timer that steps by more is coarse: single readings cannot tell a short kernel's time.
const COARSE_US: f64 = 0.25;
/// With a coarse timer, times should be known to this.
const WANTED_US: f64 = 0.2;
/// The errors of the other placements, in empty intervals of a graph.
const OVERLAPPED_ERROR: f64 = 0.5;
const SIDE_ERROR: f64 = 0.7;
/// How far stamps move an op from its time in a plain run: a fraction of that time, and for stamps in line,
/// which end all overlap, a fraction of an empty interval.
const DISTURBANCE: f64 = 0.03;
const IN_LINE_DISTURBANCE: f64 = 0.4;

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
        let step_nanos = device.nanos(intervals.timer_step).0;
        let estimate = |ticks: &[Ticks]| {
            let mut all = Durations::default();
            ticks.iter().for_each(|&ticks| all.push_exact(device.nanos(ticks).0));
            all.estimate_at(Some(step_nanos).filter(|&nanos| nanos > COARSE_US * 1e3))
        };
        // A coarse timer rounds some intervals down by much of their length.
        let shortest =
            intervals.in_graph.iter().min().filter(|ticks| ticks.0 >= FINE * intervals.timer_step.0);
        Some(Self {
            shortest_us: shortest.map(|&ticks| device.nanos(ticks).0 / 1e3),
            timer_step_us: step_nanos / 1e3,
            in_graph: estimate(&intervals.in_graph),
            outside_graph: estimate(&intervals.outside_graph)?,
        })
    }

    /// For times from which nothing was taken off.
    pub(crate) fn of_tracer(timer_step_us: f64) -> Self {
        let outside_graph = Estimate { median_us: 0.0, error_us: None };
        Self { timer_step_us, in_graph: None, outside_graph, shortest_us: None }
    }

    /// The error of a median, in microseconds, that no number of steps averages away.
    pub(crate) fn systematic_error_us(&self, nanos_taken_off: f64) -> f64 {
        self.timer_step_us.hypot(OVERHEAD_ERROR * nanos_taken_off / 1e3)
    }

    /// The step of a timer that stamps read, if it is coarse. A tracer's times do not meet it at random.
    pub(crate) fn coarse_step_nanos(&self) -> Option<f64> {
        (self.timer_step_us > COARSE_US && self.outside_graph.error_us.is_some())
            .then_some(self.timer_step_us * 1e3)
    }

    /// How well a coarse timer knows what is taken off after so many steps: about twice a baseline's mean.
    pub(crate) fn coarse_error_us(&self, steps: u64) -> f64 {
        2.0 * self.timer_step_us / (steps.max(1) as f64).sqrt()
    }

    /// With a coarse timer: how many steps tell a short kernel's time.
    pub fn steps_for_short_kernels(&self) -> Option<u64> {
        let wanted = (2.0 * self.coarse_step_nanos()? / 1e3 / WANTED_US).powi(2) as u64;
        // To one digit, as it is advice.
        let unit = 10_u64.pow(wanted.ilog10());
        Some(wanted / unit * unit)
    }

    /// The error of a time that `stamps` gave over `steps`, beside that of its own median or mean.
    pub(crate) fn error_us(&self, stamps: Option<Placement>, nanos_taken_off: f64, steps: u64) -> f64 {
        let empty_us = self.in_graph.unwrap_or(self.outside_graph).median_us;
        let of_stamps = match stamps {
            Some(Placement::Overlapped) => OVERLAPPED_ERROR * empty_us,
            Some(Placement::Side) => SIDE_ERROR * empty_us,
            Some(Placement::InLine) | None => 0.0,
        };
        let of_timer = self.coarse_step_nanos().map_or(self.timer_step_us, |_| self.coarse_error_us(steps));
        of_timer.hypot(of_stamps.max(OVERHEAD_ERROR * nanos_taken_off / 1e3))
    }

    /// The further error of a row's time as that of a plain run. No figure of the same run shares it.
    pub(crate) fn disturbance_us(&self, row: &Row) -> f64 {
        let (Some(empty), Some(stamps), Some(time_us)) = (self.in_graph, row.stamps, row.time_us) else {
            return 0.0;
        };
        let of_empty = if stamps == Placement::InLine { IN_LINE_DISTURBANCE } else { 0.0 };
        (DISTURBANCE * time_us).hypot(of_empty * empty.median_us)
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
