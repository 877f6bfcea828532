//! All that one build of a module has recorded on one device, in bounded memory.

use std::sync::{Arc, OnceLock};

use hloprof_model::{DeviceInfo, Mark, OpId, PlacedSample, Placement, Plan, Reading, Sample, SiteMap, Ticks};
use rustc_hash::FxHashMap;

use super::overheads::Baselines;
use super::pairing::{Pairing, Step};
use super::side::{SideStamps, has_known_times, join_idle_dones};
use crate::Calibration;
use crate::schema::kernel_facts::KernelFacts;
use crate::schema::timeline::LastSteps;
use crate::sources::Execution;
use crate::tally::{OpTally, Tally};

/// Samples wait until they are this many, so that a short run is read with all its baselines known.
const MOST_WAITING: usize = 1 << 17;
/// In the steps that are also kept one by one.
const MOST_KEPT_FIGURES: usize = 1_000_000;
/// A row of so many stamps keeps its late baseline, as the launch gap can change during a job.
const LONG_ROW: usize = 16;
/// Of a step that the timeline shows.
const MOST_UNMEASURED: f64 = 0.02;

/// One whole step.
#[derive(Clone, Debug)]
pub(crate) struct KeptStep {
    pub nanos: f64,
    /// Each op that ran: how often, and the median time of one execution.
    pub ops: Vec<(OpId, u64, f64)>,
    /// Those of probes.
    pub copies: Vec<Execution>,
}

/// Whole steps, sorted by what they can be trusted for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Steps {
    pub first: Tally,
    pub later: Tally,
    /// It found the cache as probes had left it.
    pub disturbed: Tally,
    disturbed_at: Option<u64>,
    pub kept: Vec<KeptStep>,
    /// Of `first` and `later`.
    pub last: LastSteps,
    pub first_start_ns: u64,
    figures_to_keep: usize,
}

impl Steps {
    pub fn count(&self) -> u64 {
        self.first.steps() + self.later.steps() + self.disturbed.steps()
    }

    fn add(&mut self, Step { tally, nanos, copies, timeline, unmeasured, .. }: Step) {
        let is_disturbed = self.count() > 0 && Some(self.count()) == self.disturbed_at;
        match self.count() {
            0 => {
                self.first.absorb(&tally);
                self.first_start_ns = timeline.start_ns;
            }
            _ if is_disturbed => self.disturbed.absorb(&tally),
            _ => self.later.absorb(&tally),
        }
        if is_disturbed || unmeasured > MOST_UNMEASURED * nanos.abs() {
            self.last.break_off()
        } else {
            self.last.push(timeline)
        }
        if self.figures_to_keep > 0 {
            self.figures_to_keep = self.figures_to_keep.saturating_sub(1 + tally.ops.len());
            let figures = |(&op, seen): (_, &OpTally)| {
                Some((op, seen.count(), seen.usual().0.time(None)?.median_nanos()))
            };
            self.kept.push(KeptStep { nanos, ops: tally.ops.iter().filter_map(figures).collect(), copies });
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    waiting: Vec<PlacedSample>,
    baselines: Baselines,
    side: SideStamps,
    pub(crate) pairing: Pairing,
    pub(crate) steps: Steps,
    pub(crate) dropped: u64,
    /// When each running step began.
    running: FxHashMap<u64, Reading>,
    busy: (Ticks, u64),
    shortest_step: Option<Ticks>,
    /// Of its module. It is found at the first save, and clones share it.
    pub(crate) facts: Arc<OnceLock<KernelFacts>>,
}

impl Log {
    /// It also keeps the figures of each step, which probes need.
    pub fn step_by_step() -> Self {
        Self { steps: Steps { figures_to_keep: MOST_KEPT_FIGURES, ..Steps::default() }, ..Self::default() }
    }

    pub fn extend(&mut self, samples: Vec<Sample>) {
        self.extend_placed(samples.into_iter().map(PlacedSample::from).collect(), |_| {});
    }

    /// The same for a module that may have a [`Plan`]. `on_step` learns when each whole step began and ended.
    pub fn extend_placed(&mut self, mut samples: Vec<PlacedSample>, mut on_step: impl FnMut([Ticks; 2])) {
        for Sample { mark, reading } in samples.iter().map(|it| &it.sample) {
            match mark {
                Mark::StepBegin => drop(self.running.insert(reading.run, *reading)),
                Mark::StepEnd => {
                    if let Some(began) = self.running.remove(&reading.run)
                        && let Some(ticks) = reading.enter.since(began.leave)
                    {
                        self.count_step(ticks);
                        on_step([began.enter, reading.leave]);
                    }
                }
                Mark::Gap { dropped } => {
                    self.dropped += dropped;
                    self.running.clear();
                }
                _ => {}
            }
        }
        if self.waiting.is_empty() { self.waiting = samples } else { self.waiting.append(&mut samples) }
    }

    fn count_step(&mut self, ticks: Ticks) {
        let (before, steps) = self.busy;
        let before = if steps == 1 { ticks } else { before };
        self.busy = (Ticks(before.0 + ticks.0), steps + 1);
        self.shortest_step = Some(self.shortest_step.map_or(ticks, |it| it.min(ticks)));
    }

    /// The ticks from the start to the end of its whole steps, and how many those are.
    /// The first counts as long as the second, since it may wait milliseconds for kernels to load.
    pub fn busy(&self) -> (Ticks, u64) {
        self.busy
    }

    pub fn shortest_step(&self) -> Option<Ticks> {
        self.shortest_step
    }

    /// The step that comes next counts, but is not timed.
    pub fn distrust_next_step(&mut self) {
        self.steps.disturbed_at = Some(self.busy.1);
    }

    /// How many samples wait for [`Self::digest`].
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Whether it is time to call [`Self::digest`].
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING
    }

    /// Turns the waiting samples into tallies, whose size does not depend on their number.
    pub fn digest(&mut self, map: &SiteMap, device: &DeviceInfo, calibration: &Calibration) {
        let mut samples = std::mem::take(&mut self.waiting);
        self.baselines.observe(&samples, device);
        let overheads = self.baselines.overheads(calibration);
        self.side.review(&mut samples, device, &overheads);
        self.pairing.read(&samples, map, device, overheads, |step| self.steps.add(step));
    }

    /// Whether enough has been digested for a good [`Self::lean_plan`].
    pub fn has_known_times(&self) -> bool {
        has_known_times(&self.steps.later)
    }

    /// What the steps that have been digested allow after `first`. The log then holds its side stamps to their times.
    pub fn lean_plan(
        &mut self,
        map: &SiteMap,
        calibration: &Calibration,
        first: &Plan,
        cheapest: Placement,
    ) -> Plan {
        let mut plan = Plan { is_lean: true, ..first.clone() };
        join_idle_dones(map, &mut plan, &self.steps.later);
        for row in first.rows() {
            let op = map.sites[row.clone()].iter().find_map(|site| site.opens());
            let is_slow = op.is_some_and(|op| self.baselines.is_slow_to_start(&map.op(op).name, calibration));
            plan.kept[row.start] = is_slow || first.starts_graph(row.start);
            if let Some(closing) =
                row.clone().find(|&it| first.ends_ops(it)).filter(|_| row.len() >= LONG_ROW)
            {
                plan.kept[closing] = true;
            }
        }
        if cheapest == Placement::Side {
            plan.side = self.side.choose(map, &plan, &self.steps.later);
        }
        plan
    }

    /// With only those side stamps that have been on time since the last call.
    pub fn without_late_stamps(&mut self, map: &SiteMap, plan: &Plan) -> Plan {
        Plan { side: self.side.reliable(map, plan), ..plan.clone() }
    }

    /// The fraction of a step that its stamps take, as far as that is taken off.
    pub fn share_of_stamps(&self) -> Option<f64> {
        let [added, step] = [&self.steps.later.step_added, &self.steps.later.step].map(|it| it.estimate());
        Some(added?.median_us / (added?.median_us + step?.median_us))
    }

    /// A copy with nothing left to digest.
    pub(crate) fn digested(&self, map: &SiteMap, device: &DeviceInfo, calibration: &Calibration) -> Self {
        let mut copy = self.clone();
        copy.digest(map, device, calibration);
        copy
    }
}
