//! Runs a step of one of hloprof's builds, and judges whose fault a failure is.

use std::time::Duration;

use crate::build::FirstBuild;
use crate::{Call, ErrorKind, Host, Result, Session};

/// A build that cannot run fails as its first step starts.
const FIRST_STEP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Wait {
    No,
    UntilStarted,
    UntilEnded,
}

pub(crate) enum Outcome<R> {
    /// What the program gets. Results of a failed step raise where it reads them.
    Done(Result<R>),
    /// The build may be at fault, and a simpler one can take the step.
    Retry { cause: String },
    /// The build may be at fault, but the step cannot begin again.
    Lost { cause: String, results: Result<R> },
}

impl<H: Host> Session<H> {
    /// `build` is `first`'s own, or has its probes.
    pub(crate) fn step(
        &self,
        call: &Call<H>,
        (first, build): (&FirstBuild<H>, &H::Build),
        has_run: bool,
        wait: Wait,
    ) -> Outcome<H::Results> {
        // Before the launch, which may last the whole step.
        self.expect_steps(first, 1);
        self.store.watch().note_launch();
        let (error, results) = match first.turns.take(|| self.host.launch(call, Some(build))) {
            Ok(results) => match self.wait_for(&results, wait) {
                Ok(()) => return Outcome::Done(Ok(results)),
                Err(error) => (error, Some(results)),
            },
            Err(error) => {
                self.expect_steps(first, -1);
                (error, None)
            }
        };
        // A build that has run before is at fault only by taking more memory.
        let may_be_ours = match error.kind {
            ErrorKind::Interrupt => return Outcome::Done(Err(error)),
            ErrorKind::OutOfMemory => true,
            ErrorKind::Runtime => !has_run,
            ErrorKind::Callback | ErrorKind::Unsupported | ErrorKind::Other => false,
        };
        // A step that has effects, or that other processes take part in, must never begin twice.
        let never_began = results.is_none() && error.kind == ErrorKind::OutOfMemory;
        let (cause, results) = (error.brief(), results.ok_or(error));
        if !may_be_ours {
            return Outcome::Done(results);
        }
        match self.host.can_repeat(call) {
            Ok(true) if first.origin.is_pure || never_began => Outcome::Retry { cause },
            Ok(_) => Outcome::Lost { cause, results },
            Err(error) => Outcome::Done(Err(error)),
        }
    }

    pub(crate) fn wait_for(&self, results: &H::Results, wait: Wait) -> Result<()> {
        match wait {
            Wait::No => Ok(()),
            Wait::UntilStarted => self.host.wait(results, Some(FIRST_STEP_PATIENCE)).map(drop),
            Wait::UntilEnded => self.host.wait(results, None).map(drop),
        }
    }

    /// The devices' buffers are emptied until these have ended.
    pub(crate) fn expect_steps(&self, first: &FirstBuild<H>, steps: i64) {
        let on_all_devices = steps * i64::from(first.origin.info.devices);
        self.with_module(first.id, |module| module.expect_steps(Some(on_all_devices)));
    }

    /// Has the host's profiler trace `step`, a program's first, which is its warm-up and so is not timed.
    pub(crate) fn traced<R>(&self, first: &FirstBuild<H>, step: impl FnOnce() -> Result<R>) -> Result<R> {
        if !first.origin.platform.is_gpu() {
            self.warn("kernel details need a GPU, so programs on the CPU have none".to_owned());
            return step();
        }
        let _own = self.store.watch().own_work();
        let warn = |outcome: Result<()>| -> Result<()> {
            let Err(error) = outcome else { return Ok(()) };
            self.warn(format!("{} has no kernel details: {}", first.origin.info.name, error.for_warning()?));
            Ok(())
        };
        let start = || {
            self.host.wait_for_builds()?;
            // The trace would show a drain's copies as the program's.
            let hold = self.devices.hold_gpu_drains();
            self.collect()?;
            Ok((hold, self.host.start_tracer()?))
        };
        let (_hold, tracer) = match start() {
            Ok(started) => started,
            Err(error) => return warn(Err(error)).and_then(|()| step()),
        };
        self.with_module(first.id, |module| module.begin_traced_step());
        let results = step().and_then(|results| self.host.wait_for_builds().map(|()| results));
        let trace = self.host.stop_tracer(tracer).and_then(|trace| self.collect().map(|()| trace));
        let read = self.with_module(first.id, |module| module.end_traced_step(trace.as_deref().ok()));
        warn(trace.and(read.unwrap_or(Ok(()))))?;
        results
    }
}
