//! Executions from the kernels and copies that a vendor's tracer saw. `docs/import.md` has the rules.

mod align;
pub(crate) mod events;
mod executions;
mod host_ops;
mod owners;
pub(crate) mod schedule;
mod steps;
mod summaries;

use self::events::{Event, Summary};
use self::owners::{Owner, Owners};
use self::schedule::Schedule;
use crate::schema::timeline::LastSteps;
use crate::tally::Tally;
use crate::tally::rows::{self, Figures};
use crate::{Calibration, Estimate, Row, Run, Span, Timeline, rounded};

/// No tracer's clock is finer. Without it, equal times would claim an error of zero.
const TIMER_STEP_US: f64 = 0.032;
const NO_STEPS_NOTE: &str =
    "the trace shows no whole step, or not where one begins, so all of it counts as one";
const GUESSED_STEPS_NOTE: &str = "the op that ran least often is taken to run once a step";

/// Is asked for each step in turn, with its start, whether it is to count.
pub(crate) type Takes<'t> = &'t mut dyn FnMut(u64) -> bool;

/// What a trace shows of one module on one device.
pub(crate) struct TracedRun<'s> {
    owners: Owners<'s>,
    tally: Tally,
    timeline: LastSteps,
    calibration: Calibration,
    steps: Option<u64>,
    /// Every whole step, and whether it counts.
    pub spans: Vec<(Span, bool)>,
    /// Of those that count: from the first kernel's start to the last one's end, and that less their times.
    step_nanos: Vec<[f64; 2]>,
    are_steps_guessed: bool,
    has_partial_step: bool,
    /// How often its events left the schedule.
    detours: usize,
}

impl<'s> TracedRun<'s> {
    fn empty(schedule: Option<&'s Schedule>, has_events: bool) -> Self {
        Self {
            owners: Owners::new(schedule),
            tally: Tally::exact(),
            timeline: LastSteps::default(),
            calibration: Calibration::of_tracer(if has_events { TIMER_STEP_US } else { 0.0 }),
            steps: None,
            spans: Vec::new(),
            step_nanos: Vec::new(),
            are_steps_guessed: false,
            has_partial_step: false,
            detours: 0,
        }
    }

    /// `events` are in the order of their starts. Only without any do `summaries` count.
    pub fn new(
        events: &[&Event],
        summaries: &[&Summary],
        schedule: Option<&'s Schedule>,
        takes: Takes,
    ) -> Self {
        let mut run = Self::empty(schedule, !events.is_empty());
        if events.is_empty() {
            run.add_summaries(summaries)
        } else {
            run.add_events(events, takes)
        }
        run
    }

    pub fn is_empty(&self) -> bool {
        self.tally.ops.is_empty()
    }

    /// As happens where the trace mixes several compiles.
    pub fn has_op_of_several_sizes(&self) -> bool {
        self.owners.iter().any(|(owner, details)| !owner.is_kernel() && details.sizes > 1)
    }

    /// What a reader of these figures must know. `is_live`: hloprof took the trace, and chose its ends.
    pub fn caveats(&self, name: &str, is_live: bool) -> impl Iterator<Item = String> {
        let has_hlo = self.owners.schedule.is_some();
        let foreign = self.owners.iter().filter(|(owner, _)| matches!(owner, Owner::Named(_))).count();
        let has_kernels = self.owners.iter().any(|(owner, _)| owner.is_kernel());
        let advice = if has_hlo || is_live { "see the notes" } else { "give its optimized HLO with --hlo" };
        [
            (has_hlo && foreign > 0).then(|| format!("the HLO of {name} lacks {foreign} of the ops that the trace names. Is it from the same compile?")),
            has_kernels.then(|| format!("{name} has rows that stand for a kernel, as its op is not known: {advice}")),
            (self.has_partial_step && !is_live).then(|| format!("the trace begins or ends within a step of {name}, and that part is left out")),
            (self.detours > 0).then(|| format!("the kernels of {name} do not keep to the order of its HLO. Is it from the same compile? Check the ops that share a kernel, and library calls")),
        ]
        .into_iter()
        .flatten()
    }

    /// With each step as long as it lasted, its gaps and overlaps included.
    pub fn run_as_it_lasted(&self, blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        let median = |at: usize| Estimate::of(&self.step_nanos.iter().map(|it| it[at]).collect::<Vec<_>>());
        let rest_us = median(1).map_or(0.0, |rest| rest.median_us.max(0.0)) * self.steps.unwrap_or(0) as f64;
        let step = self.steps.and(median(0)).map(|step| step.widened(TIMER_STEP_US));
        Run { step, ..self.run_beside(rest_us, blank, peak_bytes_per_us) }
    }

    /// A step is the sum of its kernels. `blank` names module and device.
    pub fn run(&self, blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        self.run_beside(0.0, blank, peak_bytes_per_us)
    }

    fn run_beside(&self, rest_us: f64, blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        let (ops, steps) = (&self.owners.ops, self.steps.unwrap_or(1).max(1));
        let mut groups = Figures::new(ops, &self.calibration, &self.tally, true).groups(blank, Some(rest_us));
        self.owners.annotate(&mut groups);
        self.owners
            .schedule
            .inspect(|schedule| schedule.facts.fill(groups.iter_mut().flat_map(|it| it.first_mut())));
        let rows = rows::finished(groups, ops, &[], peak_bytes_per_us);
        let in_a_step = |us: fn(&Row) -> Option<f64>| {
            rounded(rows.iter().filter_map(|row| Some(us(row)? * row.count? as f64 / steps as f64)).sum())
        };
        let mut run = Run {
            device: blank.device.clone(),
            steps,
            timed_steps: steps,
            step: self.steps.map(|_| Estimate {
                median_us: in_a_step(Row::mean_or_median_us),
                error_us: (steps > 1).then(|| in_a_step(|row| row.error_us)),
            }),
            note: match self.steps {
                None => Some(NO_STEPS_NOTE.to_owned()),
                Some(_) => self.are_steps_guessed.then(|| GUESSED_STEPS_NOTE.to_owned()),
            },
            rows,
            timeline: Timeline::of(self.timeline.iter().cloned().collect(), ops),
            ..Run::default()
        };
        run.count_trips();
        run
    }
}
