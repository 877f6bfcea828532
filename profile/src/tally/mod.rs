//! What is kept of the executions of ops, however many there are.

pub(crate) mod durations;
pub(crate) mod loops;
pub(crate) mod rows;
pub(crate) mod statistics;

use hloprof_model::{OpId, Placement};
use rustc_hash::FxHashMap;

use self::durations::Durations;
use crate::Estimate;
use crate::sources::stamps::CoreClock;
use crate::sources::{Execution, Kind};

/// Some executions of one op, in nanoseconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Executions {
    /// By [`Execution::size`].
    own: Vec<Durations>,
    /// In place of `own`, from a file that has only statistics: their count and time.
    summary: Option<(u64, Estimate)>,
    span: Durations,
    /// For an async start: the time in its done.
    wait: Durations,
    /// The overhead that is not in `own`, and that which is not in `span`.
    most_taken_off: f64,
    most_taken_off_span: f64,
    /// How many of them each [`Placement`] timed.
    by_placement: [u64; Placement::ALL.len()],
}

impl Executions {
    fn count(&self) -> u64 {
        self.summary.map_or_else(|| self.own.iter().map(Durations::count).sum(), |(count, _)| count)
    }

    /// Each size's median by its share of the executions: one median times the count would not be their total.
    pub fn time(&self, coarse_step: Option<f64>) -> Option<Estimate> {
        let count = self.count() as f64;
        let parts = self
            .own
            .iter()
            .filter_map(|size| Some((size.count() as f64 / count, size.estimate_at(coarse_step)?)));
        let add =
            |sum: Option<Estimate>, (share, time)| Some(sum.unwrap_or(Estimate::ZERO).plus(share, time));
        parts.fold(self.summary.map(|(_, time)| time), add)
    }

    /// The kind that timed most of them, and so decides the median.
    fn stamps(&self) -> Option<Placement> {
        let count = |placement: &Placement| self.by_placement[*placement as usize];
        Placement::ALL.into_iter().max_by_key(count).filter(|it| count(it) > 0)
    }

    /// The shortest and the longest, and by how much the middle four fifths differ.
    fn spread_nanos(&self) -> Option<([f64; 2], f64)> {
        let mut all = Durations::default();
        self.own.iter().for_each(|size| all.absorb(size));
        let [least, low, high, most] = all.quantiles([0.0, 0.1, 0.9, 1.0])?;
        Some(([least, most], high - low))
    }

    fn of_size(&mut self, size: usize) -> &mut Durations {
        self.own.resize_with(self.own.len().max(size + 1), Durations::default);
        &mut self.own[size]
    }

    fn absorb(&mut self, other: &Self) {
        other.own.iter().enumerate().for_each(|(size, own)| self.of_size(size).absorb(own));
        self.summary = self.summary.or(other.summary);
        self.by_placement.iter_mut().zip(other.by_placement).for_each(|(count, more)| *count += more);
        self.span.absorb(&other.span);
        self.wait.absorb(&other.wait);
        self.most_taken_off = self.most_taken_off.max(other.most_taken_off);
        self.most_taken_off_span = self.most_taken_off_span.max(other.most_taken_off_span);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OpTally {
    clean: Executions,
    /// These may hold a wait for the host.
    delayed: Executions,
    /// These count, but have no time, as a stamp was skipped or late.
    unmeasured: u64,
    late: u64,
    /// Of all its executions, and of the clean ones.
    means: Means,
    clean_means: Means,
}

#[derive(Clone, Debug, Default)]
struct Means {
    /// In the step that has not ended: the sum of the executions, and their number.
    in_step: (f64, u64),
    /// The mean execution of each step that had several.
    of_steps: Durations,
}

impl Means {
    fn add(&mut self, nanos: f64) {
        self.in_step = (self.in_step.0 + nanos, self.in_step.1 + 1);
    }

    fn end_step(&mut self) {
        if let (sum, count @ 2..) = std::mem::take(&mut self.in_step) {
            self.of_steps.push(sum / count as f64);
        }
    }
}

impl OpTally {
    pub fn count(&self) -> u64 {
        self.clean.count() + self.delayed.count() + self.unmeasured
    }

    /// The median and the width of the middle four fifths, if `stamps` have timed `fewest` executions at least.
    pub fn steady_nanos(&self, stamps: Placement, fewest: u64) -> Option<(f64, f64)> {
        let (time, (_, width)) = self.clean.time(None).zip(self.clean.spread_nanos())?;
        (self.clean.by_placement[stamps as usize] >= fewest).then(|| (time.median_nanos(), width))
    }

    /// The executions that stand for the op, and whether any of them may be delayed. After any
    /// compile XLA runs each program once outside its graphs, so those count only if they are most.
    pub fn usual(&self) -> (Executions, bool) {
        let (mut usual, is_delayed) = (self.clean.clone(), self.is_mostly_delayed());
        if is_delayed {
            usual.absorb(&self.delayed);
        }
        (usual, is_delayed)
    }

    /// Each step's mean of those executions.
    pub fn usual_means(&self) -> &Durations {
        &if self.is_mostly_delayed() { &self.means } else { &self.clean_means }.of_steps
    }

    fn is_mostly_delayed(&self) -> bool {
        self.clean.count() < self.delayed.count()
    }
}

/// Some steps of one module, or a part of one step.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub ops: FxHashMap<OpId, OpTally>,
    /// What was taken off each execution of any op.
    pub overhead: Durations,
    /// Each whole step: its time, what was taken off that, and its time outside the ops that have one.
    pub step: Durations,
    pub step_taken_off: Durations,
    pub rest: Durations,
    /// By how much each lasted longer than its time.
    pub step_added: Durations,
    pub core_clock: CoreClock,
    is_exact: bool,
}

impl Tally {
    /// One that keeps every duration, for a source that is in memory whole anyway.
    pub fn exact() -> Self {
        Self { is_exact: true, ..Self::default() }
    }

    pub fn steps(&self) -> u64 {
        self.step.count()
    }

    fn of(&mut self, op: OpId, is_delayed: bool) -> &mut Executions {
        let tally = self.ops.entry(op).or_default();
        if is_delayed { &mut tally.delayed } else { &mut tally.clean }
    }

    pub fn add(&mut self, execution: &Execution) {
        let &Execution { op, duration, overhead, size, is_delayed, kind, stamps, .. } = execution;
        let push = if self.is_exact { Durations::push_exact } else { Durations::push };
        self.overhead.push(overhead);
        let tally = self.ops.entry(op).or_default();
        tally.means.add(duration);
        if !is_delayed {
            tally.clean_means.add(duration);
        }
        let executions = self.of(op, is_delayed);
        push(executions.of_size(size), duration);
        executions.most_taken_off = executions.most_taken_off.max(overhead);
        stamps.inspect(|&placement| executions.by_placement[placement as usize] += 1);
        match kind {
            Kind::ControlFlow { span, overhead } => {
                push(&mut executions.span, span);
                executions.most_taken_off_span = executions.most_taken_off_span.max(overhead);
            }
            Kind::AsyncDone { began, span } => {
                let starts = self.of(began.op, began.is_delayed);
                push(&mut starts.span, span);
                push(&mut starts.wait, duration);
            }
            Kind::InLine | Kind::Overlapping | Kind::Added => {}
        }
    }

    pub fn add_unmeasured(&mut self, op: OpId, was_late: bool) {
        let tally = self.ops.entry(op).or_default();
        (tally.unmeasured, tally.late) = (tally.unmeasured + 1, tally.late + u64::from(was_late));
    }

    pub fn end_step(&mut self) {
        for tally in self.ops.values_mut() {
            tally.means.end_step();
            tally.clean_means.end_step();
        }
    }

    /// Adds a kernel's `time` to that of an op which ran `count` times, and launched it `launches` times in each.
    pub fn add_summary(&mut self, op: OpId, count: u64, launches: f64, time: Estimate) {
        let (most, sum) = self.of(op, false).summary.get_or_insert((0, Estimate::ZERO));
        (*most, *sum) = (count.max(*most), sum.plus(launches, time));
    }

    pub fn counts(&self) -> impl Iterator<Item = (OpId, u64)> {
        self.ops.iter().map(|(&op, tally)| (op, tally.count()))
    }

    pub fn absorb(&mut self, other: &Self) {
        for (&op, tally) in &other.ops {
            let own = self.ops.entry(op).or_default();
            own.clean.absorb(&tally.clean);
            own.delayed.absorb(&tally.delayed);
            own.means.of_steps.absorb(&tally.means.of_steps);
            own.clean_means.of_steps.absorb(&tally.clean_means.of_steps);
            (own.unmeasured, own.late) = (own.unmeasured + tally.unmeasured, own.late + tally.late);
        }
        self.overhead.absorb(&other.overhead);
        self.step.absorb(&other.step);
        self.step_taken_off.absorb(&other.step_taken_off);
        self.rest.absorb(&other.rest);
        self.step_added.absorb(&other.step_added);
        self.core_clock.absorb(&other.core_clock);
    }
}
