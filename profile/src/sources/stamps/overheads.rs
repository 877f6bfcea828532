//! What a pair of stamps adds to the time of the op between them, on one device.

use std::sync::Arc;

use hloprof_model::{DeviceInfo, Mark, Op, PlacedSample, Placement, ReadBy, Sample, Timing};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::tally::durations::Durations;
use crate::{Calibration, Estimate};

/// Two baselines of one graph that differ by less than this fraction both stand for it.
const ALIKE: f64 = 0.1;
/// An overlapped empty interval, in calibrated ones: as a rule, and at most with a long launch gap.
const OVERLAPPED: f64 = 0.72;
const LONGEST_OVERLAPPED: f64 = 1.7;
/// A coarse timer shows only the mean of empty intervals. A fine one finds the shortest about this much of it.
const SHORTEST_OF_MEAN: f64 = 0.93;

/// How the work between two stamps reached the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    InGraph,
    /// On a stream, with the host known to be ahead.
    HostAhead,
    /// The device may have waited for the host.
    HostMayLag,
}

/// The empty intervals seen in a program itself, by the op that each comes before.
#[derive(Clone, Debug, Default)]
pub(crate) struct Baselines {
    in_graph: FxHashMap<Arc<str>, Durations>,
    /// At the end of the same graph.
    late: FxHashMap<Arc<str>, Durations>,
    /// Before the end of a step that has only this baseline. It holds any last ops that are not timed.
    closing: FxHashMap<Arc<str>, Durations>,
    host_ahead: FxHashMap<Arc<str>, Durations>,
    /// Between two overlapped stamps, at the end of a row.
    overlapped: FxHashMap<Arc<str>, Durations>,
    /// The same at its start, where none overlaps.
    overlapped_early: FxHashMap<Arc<str>, Durations>,
    last_opened: Option<Arc<str>>,
    opened_in_step: usize,
}

fn typical<'a>(
    all: &'a FxHashMap<Arc<str>, Durations>,
    calibration: &Calibration,
) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
    let coarse_step = calibration.coarse_step_nanos();
    let of = move |seen: &Durations| match coarse_step {
        Some(_) => seen.estimate_at(coarse_step).map(Estimate::median_nanos),
        None => seen.middle_mean_nanos(),
    };
    all.iter().filter_map(move |(op, seen)| Some((&**op, of(seen)?)))
}

/// In a graph, XLA makes async only those fusions that are copies, unless the user has named streams.
pub(crate) fn is_copy(op: &Op) -> bool {
    op.opcode == "copy" || op.timing == Timing::AsyncStart
}

/// If they differ by much, the graph was slow to start.
fn of_one_graph(early: f64, late: f64) -> f64 {
    let least = early.min(late);
    if (early - late).abs() < ALIKE * least { early.midpoint(late) } else { least }
}

impl Baselines {
    pub fn observe(&mut self, samples: &[PlacedSample], device: &DeviceInfo) {
        for (first, second) in samples.iter().tuple_windows() {
            let (before, Sample { mark, reading }) = (&first.sample.reading, &second.sample);
            match mark {
                Mark::Baseline { opens } => {
                    self.last_opened = Some(opens.clone());
                    self.opened_in_step += 1;
                }
                Mark::LateBaseline => {}
                Mark::StepEnd if std::mem::take(&mut self.opened_in_step) == 1 => {}
                _ => continue,
            }
            let both_are = |placement| [first.read_by, second.read_by] == [ReadBy::Own(placement); 2];
            // A stamp that stands for the sites before a pair is overlapped too.
            let is_overlapped = second.read_by == ReadBy::Own(Placement::Overlapped)
                && (first.read_by == ReadBy::Shared || both_are(Placement::Overlapped));
            let seen = match (before.host_was_ahead, before.in_graph && reading.in_graph) {
                _ if is_overlapped => match mark {
                    Mark::Baseline { .. } => &mut self.overlapped_early,
                    _ => &mut self.overlapped,
                },
                _ if !both_are(Placement::InLine) => continue,
                (false, true) if *mark == Mark::StepEnd => &mut self.closing,
                _ if *mark == Mark::StepEnd => continue,
                (true, _) => &mut self.host_ahead,
                (_, true) if *mark == Mark::LateBaseline => &mut self.late,
                (_, true) => &mut self.in_graph,
                _ => continue,
            };
            if let Some((op, interval)) = self.last_opened.clone().zip(reading.enter.since(before.leave)) {
                seen.entry(op).or_default().push(device.nanos(interval).0);
            }
        }
    }

    /// Whether the row whose baseline opens `op` stalls after its first stamp, as a graph does that the GPU awaited.
    pub fn is_slow_to_start(&self, op: &str, calibration: &Calibration) -> bool {
        let nanos = self.overlapped_early.get(op).and_then(Durations::middle_mean_nanos);
        nanos.is_some_and(|nanos| nanos > calibration.outside_graph.median_nanos())
    }

    pub fn overheads(&self, calibration: &Calibration) -> Overheads<'_> {
        let typical = |all| typical(all, calibration);
        let outside_graph = calibration.outside_graph.median_us * 1e3;
        let in_graph = calibration.in_graph.map_or(outside_graph, |estimate| estimate.median_us * 1e3);
        // One that is slower than a launch outside a graph saw a stall, not a gap.
        let mut baselines = FxHashMap::<_, f64>::default();
        let in_graphs = typical(&self.in_graph).chain(typical(&self.late));
        for (op, nanos) in in_graphs.filter(|it| it.1 < outside_graph) {
            baselines.entry(op).and_modify(|known| *known = of_one_graph(*known, nanos)).or_insert(nanos);
        }
        for (op, closing) in typical(&self.closing) {
            if let Some(early) = baselines.get_mut(op).filter(|early| **early >= (1.0 + ALIKE) * closing) {
                *early = closing;
            }
        }
        let shortest = calibration.shortest_us.map_or(in_graph, |us| us * 1e3).min(outside_graph);
        let shortest = baselines.values().copied().fold(shortest, f64::min);
        let shortest = shortest * calibration.coarse_step_nanos().map_or(1.0, |_| SHORTEST_OF_MEAN);
        baselines.extend(typical(&self.host_ahead));
        let timer_step = calibration.timer_step_us * 1e3;
        let late = typical(&self.overlapped).filter(|it| it.1 < LONGEST_OVERLAPPED * in_graph);
        let (sum, count) = late.fold((0.0, 0.0), |(sum, count), (op, nanos)| {
            let seen = self.overlapped[op].count() as f64;
            (sum + nanos * seen, count + seen)
        });
        let overlapped = if count > 0.0 { sum / count } else { OVERLAPPED * in_graph };
        Overheads { baselines, in_graph, overlapped, outside_graph, shortest, timer_step }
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
    overlapped: f64,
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
            Route::HostAhead => baseline.unwrap_or(self.outside_graph),
            Route::HostMayLag => self.outside_graph,
        }
    }

    /// What two stamps of a graph add to the time from the end of the kernel before the op to the end of the op.
    ///
    /// The closing stamp reads the clock an empty interval after the op's end. An op that a side stamp opens
    /// was launched together with that stamp, which is an empty interval before the stamp's reading.
    /// No stamp's launch overlaps a copy.
    pub fn between(&self, opening: Placement, closing: Placement, is_copy: bool) -> f64 {
        // The program's graphs may have a longer launch gap than the calibration's.
        let in_line = self.overlapped + (1.0 - OVERLAPPED) * self.in_graph;
        let until_reading = match closing {
            Placement::Overlapped if is_copy => 2.0 * in_line - self.shortest,
            Placement::Overlapped => self.overlapped,
            Placement::InLine | Placement::Side => in_line,
        };
        until_reading - if opening == Placement::Side { in_line } else { 0.0 }
    }

    /// The second gap of an interval. After a host-wait stamp, the stream's own is nearer to it than
    /// the baseline's, which also holds the end of the wait.
    pub fn launch_gap(&self, route: Route, empty_interval: f64) -> f64 {
        (if route == Route::HostAhead { self.outside_graph } else { empty_interval }) - self.shortest
    }

    /// No kernel or copy is much shorter than an empty interval with no gap.
    pub fn is_room_for_a_launch(&self, nanos: f64) -> bool {
        nanos >= self.shortest
    }
}
