//! Pairs samples into executions of ops.
//!
//! The time between two consecutive stamps, less their cost, goes to the innermost op that is open.
//! No moment is therefore counted twice.

use hloprof_model::{
    DeviceInfo, Mark, Op, OpId, PlacedSample, Placement, ReadBy, Reading, SiteMap, Ticks, Timing,
};
use rustc_hash::FxHashMap;

use super::overheads::{Overheads, Route, is_copy};
use crate::TimelineStep;
use crate::sources::{AsyncStart, Execution, Kind};
use crate::tally::Tally;
use crate::tally::rows::has_time;

#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub nanos: f64,
    taken_off: f64,
    /// The part of `nanos` in ops that have a time.
    in_ops: f64,
    /// The part of `in_ops` for which no op got a time, as a stamp was skipped or late.
    pub unmeasured: f64,
    pub tally: Tally,
    /// Probes' copies in their order, which tells in what state each found the cache.
    pub copies: Vec<Execution>,
    pub timeline: TimelineStep,
}

/// It reads samples batch by batch, and a step may reach over many.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pairing {
    lanes: FxHashMap<u64, Lane>,
    /// What ran of steps whose end was not recorded.
    cut_short: Tally,
    /// Steps that did not end although no sample was dropped, or whose stamps were out of order.
    faulty: u64,
    /// Steps in which samples were dropped.
    pub broken: u64,
    /// Samples that came after such a fault in their step.
    pub stray: u64,
    /// Steps that began before the last had ended.
    begun_early: u64,
    /// Ends that belonged to no step, and how many of those a drop or a stamp out of order may explain.
    lone_ends: u64,
    lost_beginnings: u64,
}

/// An op in progress.
#[derive(Clone, Debug)]
struct Frame {
    execution: Execution,
    opened_at: Ticks,
    step_nanos_before: f64,
    step_taken_off_before: f64,
    opened_by: ReadBy,
}

/// A step in progress.
#[derive(Clone, Debug, Default)]
struct Lane {
    /// When its first stamp started, and when that ended.
    entered: Ticks,
    began: Ticks,
    /// The last reading that can be used, and its stamp.
    previous: Reading,
    placement: Placement,
    /// Why the last site has no such reading.
    missing: Option<ReadBy>,
    ops_opened: usize,
    baseline: Option<f64>,
    step: Step,
    open: Vec<Frame>,
    /// The async ops in flight, and when each began.
    started: FxHashMap<OpId, (AsyncStart, Ticks)>,
}

impl Lane {
    fn starting_at(PlacedSample { sample, read_by }: &PlacedSample) -> Self {
        let placement = if let ReadBy::Own(placement) = *read_by { placement } else { Placement::InLine };
        let first = sample.reading;
        Self { entered: first.enter, began: first.leave, previous: first, placement, ..Self::default() }
    }
}

struct Reader<'a> {
    map: &'a SiteMap,
    ids: FxHashMap<&'a str, OpId>,
    device: &'a DeviceInfo,
    overheads: Overheads<'a>,
}

impl Pairing {
    /// Hands each step that ends to `on_step`.
    pub fn read(
        &mut self,
        samples: &[PlacedSample],
        map: &SiteMap,
        device: &DeviceInfo,
        overheads: Overheads,
        mut on_step: impl FnMut(Step),
    ) {
        let ids = map.ops.iter().zip(0..).map(|(op, id)| (op.name.as_str(), OpId(id))).collect();
        let reader = Reader { map, ids, device, overheads };
        for placed @ PlacedSample { sample, .. } in samples {
            let run = sample.reading.run;
            if let Mark::Gap { .. } = sample.mark {
                self.broken += self.lanes.len() as u64;
                self.lost_beginnings += 1 + self.lanes.len() as u64;
                self.lanes.drain().for_each(|(_, lane)| self.cut_short.absorb(&lane.step.tally));
            } else if sample.mark == Mark::StepBegin {
                if let Some(unfinished) = self.lanes.insert(run, Lane::starting_at(placed)) {
                    self.cut_short.absorb(&unfinished.step.tally);
                    self.begun_early += 1;
                    self.faulty += 1;
                }
            } else if let Some(lane) = self.lanes.get_mut(&run) {
                if reader.advance(lane, placed).is_none() {
                    self.lanes.remove(&run);
                    self.faulty += 1;
                    self.lost_beginnings += u64::from(sample.mark != Mark::StepEnd);
                } else if sample.mark == Mark::StepEnd
                    && let Some(Lane { mut step, entered, began, .. }) = self.lanes.remove(&run)
                {
                    step.tally.end_step();
                    step.tally.step.push(step.nanos);
                    step.tally.step_taken_off.push(step.taken_off);
                    step.tally.rest.push(step.nanos - step.in_ops);
                    let lasted = device.nanos(sample.reading.leave.since(entered).unwrap_or_default()).0;
                    step.tally.step_added.push(lasted - step.nanos);
                    step.tally.core_clock.end_step(device);
                    step.timeline.start_ns = device.instant_ns(began);
                    step.timeline.duration_ns =
                        device.nanos(sample.reading.enter.since(began).unwrap_or_default()).0 as u64;
                    on_step(step);
                }
            } else {
                self.stray += 1;
                self.lone_ends += u64::from(sample.mark == Mark::StepEnd);
            }
        }
    }

    /// A step that failed never ends, but one that another ran into does.
    pub fn has_mixed_steps(&self) -> bool {
        self.begun_early > 0 && self.lone_ends > self.lost_beginnings
    }

    /// With those that are still running.
    pub fn faulty_steps(&self) -> u64 {
        self.faulty + self.lanes.len() as u64
    }

    /// What ran of the steps that have not ended.
    pub fn unfinished(&self) -> Tally {
        let mut all = self.cut_short.clone();
        self.lanes.values().for_each(|lane| all.absorb(&lane.step.tally));
        all
    }
}

impl Reader<'_> {
    /// `None` if the sample cannot follow the lane's last one.
    fn advance(&self, lane: &mut Lane, PlacedSample { sample, read_by }: &PlacedSample) -> Option<()> {
        match &sample.mark {
            Mark::Baseline { opens } => lane.baseline = self.overheads.baseline(opens),
            Mark::StepBegin | Mark::StepEnd if !lane.open.is_empty() => return None,
            Mark::Gap { .. } => return None,
            _ => {}
        }
        let [closes, opens] = sample.mark.closes_and_opens();
        match *read_by {
            ReadBy::Own(placement) => self.charge(lane, &sample.reading, placement)?,
            ReadBy::Shared if lane.missing.is_none() => lane.previous.leave = sample.reading.leave,
            ReadBy::Shared => {}
            ReadBy::Nobody | ReadBy::Late => lane.missing = Some(*read_by),
        }
        let (Reading { enter, leave, .. }, by) =
            (lane.previous, lane.missing.unwrap_or(ReadBy::Own(lane.placement)));
        if let Some(name) = closes {
            let frame = lane.open.pop().filter(|frame| self.map.op(frame.execution.op).name == name)?;
            match (frame.opened_by, by) {
                (ReadBy::Own(opening), ReadBy::Own(closing)) => {
                    self.close(lane, frame, enter, opening.max(closing))?
                }
                ends => lane
                    .step
                    .tally
                    .add_unmeasured(frame.execution.op, <[_; 2]>::from(ends).contains(&ReadBy::Late)),
            }
        }
        if let Some(name) = opens {
            let start = self.device.nanos(leave.since(lane.began)?).0 as u64;
            lane.open.push(Frame {
                execution: Execution::new(*self.ids.get(name)?, start, lane.ops_opened),
                opened_at: leave,
                step_nanos_before: lane.step.nanos,
                step_taken_off_before: lane.step.taken_off,
                opened_by: by,
            });
            lane.ops_opened += 1;
        }
        Some(())
    }

    fn charge(&self, lane: &mut Lane, reading: &Reading, closing: Placement) -> Option<()> {
        let (opening, follows_a_gap) =
            (std::mem::replace(&mut lane.placement, closing), lane.missing.take().is_some());
        let previous = std::mem::replace(&mut lane.previous, *reading);
        lane.step.tally.core_clock.pass(&previous, reading, self.device, self.overheads.timer_step);
        let op = lane.open.last().map(|frame| self.map.op(frame.execution.op));
        let timing = op.map(|op| op.timing);
        let route = match (previous.host_was_ahead, previous.in_graph && reading.in_graph) {
            (true, _) => Route::HostAhead,
            (_, true) if timing != Some(Timing::OutsideGraph) => Route::InGraph,
            _ => Route::HostMayLag,
        };
        let interval = self.device.nanos(reading.enter.since(previous.leave)?).0;
        let is_placed = route == Route::InGraph && opening.max(closing) != Placement::InLine;
        let empty = match is_placed {
            true => self.overheads.between(opening, closing, op.is_some_and(is_copy)),
            false => self.overheads.empty_interval(route, lane.baseline),
        };
        if follows_a_gap {
            lane.step.in_ops += interval - empty;
            lane.step.unmeasured += interval - empty;
        } else if let Some(Frame { execution, .. }) = lane.open.last_mut() {
            // The gap before a kernel is no part of the kernel, but it is part of the step.
            let is_kernel = timing.is_some_and(|timing| match timing {
                Timing::Alone | Timing::Copy => true,
                // A graph may run the work in line.
                Timing::AsyncStart => {
                    route == Route::InGraph && self.overheads.is_room_for_a_launch(interval - empty)
                }
                _ => timing.is_in_place(),
            });
            let overhead =
                empty + if is_kernel && !is_placed { self.overheads.launch_gap(route, empty) } else { 0.0 };
            execution.duration += interval - overhead;
            execution.overhead += overhead;
            execution.is_delayed |= route == Route::HostMayLag || op.is_some_and(Op::may_wait_for_host);
        }
        // A replay's copies are no part of the user's step. Nor are a fusion's ops run alone, if it ran whole.
        let is_users = |op: &Op| match op.fusion {
            Some(fusion) => self.map.op(fusion).timing == Timing::Untimed,
            None => op.timing != Timing::Scaffold,
        };
        if op.is_none_or(is_users) {
            lane.step.nanos += interval - empty;
            lane.step.taken_off += empty;
        }
        Some(())
    }

    fn close(
        &self,
        Lane { step, started, began, .. }: &mut Lane,
        frame: Frame,
        now: Ticks,
        stamps: Placement,
    ) -> Option<()> {
        let Frame { mut execution, opened_at, .. } = frame;
        let (Execution { op, start, is_delayed, .. }, timing) = (execution, self.map.op(execution.op).timing);
        execution.end = self.device.nanos(now.since(*began)?).0 as u64;
        execution.stamps = Some(stamps);
        execution.kind = match timing {
            Timing::ControlFlow { .. } => Kind::ControlFlow {
                span: step.nanos - frame.step_nanos_before,
                overhead: step.taken_off - frame.step_taken_off_before,
            },
            Timing::AsyncStart => {
                started.insert(op, (AsyncStart { op, start, is_delayed }, opened_at));
                Kind::InLine
            }
            Timing::AsyncDone { start } => match start.and_then(|start| started.remove(&start)) {
                Some((began, at)) => Kind::AsyncDone { began, span: self.device.nanos(now.since(at)?).0 },
                None => Kind::InLine,
            },
            _ if timing.is_added() => Kind::Added,
            _ => Kind::InLine,
        };
        step.tally.add(&execution);
        step.timeline.add(&execution);
        step.in_ops += if has_time(timing) { execution.duration } else { 0.0 };
        step.copies.extend((timing == Timing::Copy).then_some(execution));
        Some(())
    }
}
