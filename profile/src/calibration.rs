//! What a pair of stamps adds to the time of the op between them, on one device.

use std::sync::Arc;

use hloprof_model::{DeviceInfo, EmptyIntervals, Mark, Sample, Ticks};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Estimate;
use crate::durations::Durations;

/// How far off the overhead may be, as a fraction of it. `docs/figures.md` shows how well this holds.
const DOUBT: f64 = 0.3;
/// Steps of the timer, in an interval of which one reading can be trusted.
const FINE: u64 = 10;
/// Two baselines of one graph that differ by less than this fraction both stand for it.
const ALIKE: f64 = 0.1;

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

    /// The error, in microseconds, that no number of steps averages away.
    pub(crate) fn floor_us(&self, nanos_taken_off: f64) -> f64 {
        self.timer_step_us.hypot(DOUBT * nanos_taken_off / 1e3)
    }

    /// The further error of a library call: about one launch outside a graph. In a graph it waits that
    /// long if it begins with a fill, and behind the gate it saves as much if it overlaps its own
    /// launch. Stamps see neither, but a short call has no room for them.
    pub(crate) fn library_doubt_us(&self, opcode: &str, time_us: f64) -> f64 {
        let launch_us = self.outside_graph.median_us;
        let is_library_call = matches!(opcode, "custom-call" | "fft");
        if is_library_call && self.in_graph.is_some() && time_us > 2.0 * launch_us { launch_us } else { 0.0 }
    }
}

/// How the work between two stamps reached the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    InGraph,
    /// On a stream, with the host known to be ahead.
    Gated,
    /// The device may have waited for the host.
    Ungated,
}

/// The empty intervals seen in a program itself, by the op that each comes before.
#[derive(Clone, Debug, Default)]
pub(crate) struct Baselines {
    in_graph: FxHashMap<Arc<str>, Durations>,
    /// At the end of the same graph.
    late: FxHashMap<Arc<str>, Durations>,
    gated: FxHashMap<Arc<str>, Durations>,
    last_opened: Option<Arc<str>>,
}

fn typical(all: &FxHashMap<Arc<str>, Durations>) -> impl Iterator<Item = (&str, f64)> {
    all.iter().filter_map(|(op, seen)| Some((&**op, seen.middle_mean_nanos()?)))
}

/// If they differ by much, the graph was slow to start.
fn of_one_graph(early: f64, late: f64) -> f64 {
    let least = early.min(late);
    if (early - late).abs() < ALIKE * least { early.midpoint(late) } else { least }
}

impl Baselines {
    pub fn observe(&mut self, samples: &[Sample], device: &DeviceInfo) {
        for (Sample { reading: before, .. }, Sample { mark, reading }) in
            samples.iter().zip(samples.iter().skip(1))
        {
            match mark {
                Mark::Baseline { opens } => self.last_opened = Some(opens.clone()),
                Mark::LateBaseline => {}
                _ => continue,
            }
            let seen = match (before.host_was_ahead, before.in_graph && reading.in_graph) {
                (true, _) => &mut self.gated,
                (_, true) if *mark == Mark::LateBaseline => &mut self.late,
                (_, true) => &mut self.in_graph,
                _ => continue,
            };
            if let Some((op, interval)) = self.last_opened.clone().zip(reading.enter.since(before.leave)) {
                seen.entry(op).or_default().push(device.nanos(interval).0);
            }
        }
    }

    pub fn overheads(&self, calibration: &Calibration) -> Overheads<'_> {
        let outside_graph = calibration.outside_graph.median_us * 1e3;
        let in_graph = calibration.in_graph.map_or(outside_graph, |estimate| estimate.median_us * 1e3);
        // One that is slower than a launch outside a graph saw a stall, not a gap.
        let mut baselines = FxHashMap::<_, f64>::default();
        for (op, nanos) in
            typical(&self.in_graph).chain(typical(&self.late)).filter(|it| it.1 < outside_graph)
        {
            baselines.entry(op).and_modify(|known| *known = of_one_graph(*known, nanos)).or_insert(nanos);
        }
        let shortest = calibration.shortest_us.map_or(in_graph, |us| us * 1e3).min(outside_graph);
        let shortest = baselines.values().copied().fold(shortest, f64::min);
        baselines.extend(typical(&self.gated));
        Overheads {
            baselines,
            in_graph,
            outside_graph,
            shortest,
            timer_step: calibration.timer_step_us * 1e3,
        }
    }
}

/// What stamps cost in one recording, in nanoseconds.
///
/// An empty interval holds the end of one stamp, a launch gap, and the start of the next. On a GPU
/// the gap differs between graphs, so each has a baseline. An op's interval holds a second gap. The
/// shortest empty interval seen stands for one with no gap.
pub(crate) struct Overheads<'a> {
    baselines: FxHashMap<&'a str, f64>,
    in_graph: f64,
    outside_graph: f64,
    shortest: f64,
    pub timer_step: f64,
}

impl Overheads<'_> {
    /// The empty interval in the graph whose baseline opens `op`.
    pub fn baseline(&self, op: &str) -> Option<f64> {
        self.baselines.get(op).copied()
    }

    pub fn empty_interval(&self, route: Route, baseline: Option<f64>) -> f64 {
        match route {
            Route::InGraph => baseline.unwrap_or(self.in_graph),
            Route::Gated => baseline.unwrap_or(self.outside_graph),
            Route::Ungated => self.outside_graph,
        }
    }

    /// The second gap of an interval. Behind the gate, the stream's own is nearer to it than the
    /// baseline's, which also holds the gate's edge.
    pub fn launch_gap(&self, route: Route, empty_interval: f64) -> f64 {
        (if route == Route::Gated { self.outside_graph } else { empty_interval }) - self.shortest
    }

    /// No kernel or copy is much shorter than an empty interval with no gap.
    pub fn is_room_for_a_launch(&self, nanos: f64) -> bool {
        nanos >= self.shortest
    }
}
