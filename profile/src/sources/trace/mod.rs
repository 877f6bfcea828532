//! Executions from the kernels and copies that a vendor's tracer saw. `docs/import.md` has the rules.

mod align;
mod counts;
pub(crate) mod events;
mod executions;
mod grouping;
mod host_ops;
mod owners;
pub(crate) mod passes;
pub(crate) mod schedule;
mod steps;
mod summaries;

use hloprof_model::OpId;

use self::events::{Amount, Event, Summary};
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
const GUESSED_STEPS_NOTE: &str = "the number of steps is a guess from how often the ops ran";
const STRAY_NOTE: &str =
    "outside the steps: most do not run it, so the step's time and the shares leave it out";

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
    /// What is in its rows, and what is in steps that the trace has only a part of.
    pub kept: Amount,
    partial: Amount,
    strays: Vec<OpId>,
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
            kept: Amount::default(),
            partial: Amount::default(),
            strays: Vec::new(),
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

    /// For launches that no one program made.
    pub fn without_steps(events: &[&Event], summaries: &[&Summary]) -> Self {
        let mut run = Self::empty(None, !events.is_empty());
        if events.is_empty() {
            run.add_summaries(summaries);
        } else {
            let candidates = vec![Vec::new(); events.len()];
            let all = grouping::grouped(events, &candidates, None);
            run.kept = Amount::of(events.iter().copied());
            run.add_steps(
                [(executions::span_of(events.iter().copied()), &all[..])].into_iter(),
                false,
                &mut |_| true,
            );
        }
        Self { steps: None, strays: Vec::new(), ..run }
    }

    pub fn is_empty(&self) -> bool {
        self.tally.ops.is_empty()
    }

    /// As happens where the trace mixes several compiles.
    pub fn has_op_of_several_sizes(&self) -> bool {
        self.owners.iter().any(|(owner, details)| !owner.is_kernel() && details.sizes > 1)
    }

    /// What a reader of these figures must know. `is_live`: hloprof took the trace, and chose its ends.
    pub fn caveats(&self, blank: &Row, is_live: bool) -> impl Iterator<Item = String> {
        let Row { module: name, device, .. } = blank;
        let has_hlo = self.owners.schedule.is_some();
        let foreign = self.owners.iter().filter(|(owner, _)| matches!(owner, Owner::Named(_))).count();
        let has_kernels = self
            .owners
            .iter()
            .any(|(owner, it)| owner.is_kernel() && !it.is_whole_graph && !self.strays.contains(&it.op));
        let advice = if has_hlo || is_live { "see the notes" } else { "give its optimized HLO with --hlo" };
        [
            (has_hlo && foreign > 0).then(|| format!("the HLO of {name} lacks {foreign} of the ops that the trace names. Is it from the same compile?")),
            has_kernels.then(|| format!("{name} has rows that stand for a kernel, as its op is not known: {advice}")),
            self.partial.if_any().filter(|_| !is_live).map(|part| format!("the trace begins or ends within a step of {name} on {device}, and that part is left out: {part}")),
            (self.detours > 0).then(|| format!("the kernels of {name} do not keep to the order of its HLO. Is it from the same compile? Check the ops that share a kernel, and library calls")),
        ]
        .into_iter()
        .flatten()
    }

    /// How many of the ops that must launch a kernel in each step have none.
    pub fn absent_ops(&self) -> usize {
        let Some(schedule) = self.owners.schedule else { return 0 };
        let seen = self.owners.iter().flat_map(|(owner, _)| match owner {
            Owner::Op(op) => std::slice::from_ref(op),
            Owner::Kernel(_, ops) => ops,
            Owner::Named(_) => &[],
        });
        let seen: rustc_hash::FxHashSet<_> = seen.collect();
        schedule.needed_places().filter(|&place| !seen.contains(&schedule.places[place].op)).count()
    }

    /// With each step as long as it lasted, its gaps and overlaps included.
    pub fn run_as_it_lasted(&self, blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        let median = |at: usize| Estimate::of(&self.step_nanos.iter().map(|it| it[at]).collect::<Vec<_>>());
        let rest_us = median(1).map_or(0.0, |rest| rest.median_us.max(0.0)) * self.steps.unwrap_or(0) as f64;
        let step = self.steps.and(median(0)).map(|step| step.widened(TIMER_STEP_US));
        Run { step, ..self.run_beside(rest_us, &[], blank, peak_bytes_per_us) }
    }

    /// A step is the sum of its kernels. `blank` names module and device.
    pub fn run(&self, blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        self.run_beside(0.0, &self.strays, blank, peak_bytes_per_us)
    }

    fn run_beside(&self, rest_us: f64, strays: &[OpId], blank: &Row, peak_bytes_per_us: Option<f64>) -> Run {
        let (ops, steps) = (&self.owners.ops, self.steps.unwrap_or(1).max(1));
        let mut groups = Figures::new(ops, &self.calibration, &self.tally, true).groups(blank, Some(rest_us));
        self.owners.annotate(&mut groups);
        set_aside(&mut groups, strays);
        self.owners
            .schedule
            .inspect(|schedule| schedule.facts.fill(groups.iter_mut().flat_map(|it| it.first_mut())));
        let rows = rows::finished(groups, ops, &[], peak_bytes_per_us);
        let in_a_step = |us: fn(&Row) -> Option<f64>| {
            rounded(
                rows.iter()
                    .filter(|row| row.share.is_some())
                    .filter_map(|row| Some(us(row)? * row.count? as f64 / steps as f64))
                    .sum(),
            )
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

/// Takes their shares from the `strays`, and gives them to the rest.
fn set_aside(groups: &mut [Vec<Row>], strays: &[OpId]) {
    let mut rest = 1.0;
    for stray in strays {
        let row = &mut groups[stray.index()][0];
        rest -= row.share.take().unwrap_or(0.0);
        row.add_note(STRAY_NOTE);
    }
    let shares = groups.iter_mut().flatten().filter_map(|row| row.share.as_mut());
    shares.filter(|_| rest > 0.0).for_each(|share| *share /= rest);
}
