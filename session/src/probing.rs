//! Decides when a program's probes are compiled and run.
//!
//! Probes disturb the cache and the clock rate, so they live in a second build, which runs for a few
//! steps. Kernel times come from the other steps, and choose the fusions to probe.
//!
//! A program that spans processes runs no probes itself: one process's would hold up all the others in a
//! collective, and a process whose build failed could not take its step again. Its fusions are cut out
//! and probed apart, between two of its steps.

use std::sync::Arc;
use std::time::Duration;

use crate::build::{FirstBuild, ProbeBuild};
use crate::error::unless_failed;
use crate::options::Schedule;
use crate::step::{Outcome, Wait};
use crate::tracker::Tracker;
use crate::{Call, Host, Result, Session, Values};

/// A module earns a second compile with this share of all recorded time.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SHARE_OF_SET_UP: f64 = 0.2;
const LEAST_SHARE_AT_END: f64 = 0.05;
const LAST_CALL_WEIGHED: u64 = 64;
const TOO_CHEAP: &str = "its program took too little of the time (choose it with `--op`)";
/// Of the steps that are run after the job's end.
const LONGEST_STEP: Duration = Duration::from_millis(500);
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(5);
/// For all the steps that probes apart wait for. After that, they run at the end.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Probes<H: Host> {
    first: Arc<FirstBuild<H>>,
    is_set_up: bool,
    built: Option<Arc<ProbeBuild<H>>>,
    calls: u64,
    calls_before: u64,
    steps_left: u64,
    has_run: bool,
    patience: Duration,
    /// Only where nothing could notice a repeat of it.
    last_call: Option<H::Remembered>,
}

impl<H: Host> Probes<H> {
    pub fn of(session: &Session<H>, first: &Arc<FirstBuild<H>>, is_set_up: bool) -> Option<Self> {
        let Schedule { calls_before, probe_steps } = session.schedule();
        (first.mode.probes() && first.origin.can_be_probed).then(|| Self {
            first: first.clone(),
            is_set_up,
            built: None,
            calls: 0,
            calls_before,
            steps_left: probe_steps,
            has_run: false,
            patience: PATIENCE,
            last_call: None,
        })
    }

    fn are_apart(&self) -> bool {
        self.first.origin.info.spans_processes
    }

    pub fn may_catch_up(&self) -> bool {
        self.are_apart() || (self.last_call.is_some() && self.built.is_none())
    }

    fn is_worth_it(&self, session: &Session<H>, least_share: f64, longest_step: Duration) -> bool {
        let _own = session.store.watch().own_work();
        // If a stamp has failed, the profile will say so.
        let Some((share, step)) = session.store.recording().weigh(self.first.id) else { return false };
        let least_share = if self.is_set_up { LEAST_SHARE_OF_SET_UP } else { least_share };
        if self.built.is_none() && share < least_share && session.options.ops.is_empty() {
            session.with_module(self.first.id, |module| module.drop_probes(TOO_CHEAP));
            return false;
        }
        step <= longest_step
    }
}

/// `None` once the probes have run, or cannot.
type Pending<H> = Option<Probes<H>>;

fn give_up<H: Host>(session: &Session<H>, first: &FirstBuild<H>, cause: &str) {
    session.warn(format!("the probes of {} failed: {cause}", first.origin.info.name));
    session.with_module(first.id, |module| module.drop_probes("the probes failed (see the warning)"));
}

/// A module that is too cheap is weighed again when it has run twice as often.
fn are_due<H: Host>(session: &Session<H>, pending: &mut Pending<H>) -> bool {
    let Some(probes) = pending.as_mut().filter(|probes| probes.calls >= probes.calls_before) else {
        return false;
    };
    if probes.built.is_some() || probes.is_worth_it(session, LEAST_SHARE, Duration::MAX) {
        return true;
    }
    probes.calls_before *= 2;
    pending.take_if(|probes| probes.calls_before > LAST_CALL_WEIGHED);
    false
}

/// Compiles them, once. Says whether there are any to run.
fn prepare<H: Host>(session: &Session<H>, pending: &mut Pending<H>) -> Result<bool> {
    if let Some(mut probes) = pending.take_if(|probes| probes.built.is_none()) {
        let _own = session.store.watch().own_work();
        match session.build_probes(&probes.first) {
            Ok(built) => probes.built = built.map(Arc::new),
            Err(error) => give_up(session, &probes.first, &error.for_warning()?),
        }
        *pending = Some(probes).filter(|probes| probes.built.is_some());
        session.read_timer(false);
    }
    Ok(pending.is_some())
}

/// The build for one more step with probes, and whether it has run before.
fn take_step<H: Host>(pending: &mut Pending<H>) -> Option<(Arc<ProbeBuild<H>>, bool)> {
    let probes = pending.as_mut()?;
    let step = (probes.built.clone()?, std::mem::replace(&mut probes.has_run, true));
    probes.steps_left -= 1;
    pending.take_if(|probes| probes.steps_left == 0);
    Some(step)
}

impl<H: Host> Tracker<H> {
    /// For a benchmark, whose timed steps must not come after a compile.
    pub fn prepare_probes(&self, session: &Session<H>) -> Result<bool> {
        let pending = &mut self.state().probes;
        Ok(pending.as_ref().is_some_and(|it| it.calls > 0 && !it.are_apart()) && prepare(session, pending)?)
    }

    /// Sees each recorded call. `None`: the first build is to take it.
    pub fn probe_if_due(
        self: &Arc<Self>,
        session: &Session<H>,
        call: &Call<H>,
        first: &FirstBuild<H>,
    ) -> Result<Option<H::Results>> {
        let mut state = self.state();
        let pending = &mut state.probes;
        let is_in_place = pending.as_ref().is_some_and(|probes| !probes.are_apart());
        let is_probed = is_in_place && are_due(session, pending) && prepare(session, pending)?;
        if let Some(probes) = pending {
            probes.calls += 1;
            session.keep_for_catching_up(self, &call.executable);
            if session.purpose.follows_a_job() && first.origin.is_pure && !self.info.donates {
                // On other values a loop might never end.
                probes.last_call = unless_failed(session.host.remember(call, first.origin.has_loops))?;
            }
        }
        let Some((built, has_run)) = is_probed.then(|| take_step(pending)).flatten() else { return Ok(None) };
        drop(state);

        let _own = session.store.watch().own_work();
        let is_the_jobs = session.purpose.follows_a_job();
        let (cause, results) = match session.step(call, (first, &built.build), has_run, Wait::UntilEnded) {
            Outcome::Done(results) => (None, Some(results)),
            Outcome::Retry { cause } => (Some(cause), None),
            Outcome::Lost { cause, results } => (Some(cause), Some(results)),
        };
        if let Some(cause) = cause {
            give_up(session, first, &cause);
            self.state().probes = None;
        }
        let results = results.transpose()?;
        if results.is_some() {
            session.end_probe_step(first.id, is_the_jobs);
        }
        Ok(results)
    }

    pub fn after_stamped_step(&self, session: &Session<H>, results: &H::Results) -> Result<()> {
        let mut state = self.state();
        let Some(probes) = state.probes.as_mut().filter(|probes| probes.calls >= probes.calls_before) else {
            return Ok(());
        };
        // A failed step is the program's own affair: it raises where the program reads the result.
        let has_ended = |patience| {
            let _own = session.store.watch().own_work();
            unless_failed(session.host.wait(results, patience)).map(|it| it == Some(true))
        };
        if !probes.are_apart() {
            drop(state);
            // The next call is weighed by its samples.
            return has_ended(None).map(drop);
        }
        if !session.purpose.follows_a_job() || probes.patience.is_zero() {
            return Ok(());
        }
        // The step may wait for a process that has died.
        let began = session.host.now();
        if !has_ended(Some(probes.patience))? {
            probes.patience = probes.patience.saturating_sub(session.host.now() - began);
        } else if are_due(session, &mut state.probes) {
            run_the_rest(session, &mut state.probes, None)?;
        }
        Ok(())
    }

    /// At the end, runs the probes of an expensive program that was called too few times.
    pub fn catch_up(&self, session: &Session<H>) -> Result<()> {
        let pending = &mut self.state().probes;
        let Some(probes) = pending.as_ref().filter(|probes| probes.calls > 0) else { return Ok(()) };
        let least_share = if session.purpose.follows_a_job() { LEAST_SHARE_AT_END } else { 0.0 };
        let call = probes.last_call.as_ref().map_or(Ok(None), |last| session.host.recall(last));
        let call = unless_failed(call)?.flatten();
        let longest_step = if probes.are_apart() { Duration::MAX } else { LONGEST_STEP };
        if (probes.are_apart() || call.is_some()) && probes.is_worth_it(session, least_share, longest_step) {
            run_the_rest(session, pending, call)?;
        }
        Ok(())
    }
}

/// Runs steps that the job did not ask for: repeats of `call`, or else of the fusions alone.
fn run_the_rest<H: Host>(
    session: &Session<H>,
    pending: &mut Pending<H>,
    call: Option<Call<H>>,
) -> Result<()> {
    prepare(session, pending)?;
    let Some(Probes { first, built: Some(built), steps_left, .. }) = pending.take() else { return Ok(()) };
    let _own = session.store.watch().own_work();
    let run = || {
        let call = match (call, built.standalone.clone()) {
            (_, Some(executable)) => {
                Call { arguments: session.host.load(&executable, &Values::generated(0))?, executable }
            }
            (Some(call), None) => call,
            (None, None) => return Ok(()),
        };
        let deadline = session.host.now() + LONGEST_CATCHING_UP;
        for _ in (0..steps_left).take_while(|_| built.standalone.is_some() || session.host.now() < deadline) {
            session.expect_steps(&first, 1);
            session.host.wait(&session.host.launch(&call, Some(&built.build))?, None)?;
            session.end_probe_step(first.id, false);
        }
        Result::<()>::Ok(())
    };
    if let Err(error) = run() {
        give_up(session, &first, &error.for_warning()?);
    }
    session.read_timer(false);
    Ok(())
}
