//! Makes a program's stamps cheaper once they have been measured: see "Three kinds of stamp" in docs/method.md.
//!
//! ```text
//! overlapped ── some calls ──► lean, with side stamps ── a trial, after which the late ones go back in line
//!                                     ▲──────────────────────────┘
//! ```

use hloprof_instrument::STAMP_TARGET;
use hloprof_model::{Placement, Plan, SiteMap};
use hloprof_profile::{Calibration, Log};

use crate::build::{FirstBuild, compile, parse};
use crate::step::Wait;
use crate::{Host, Result, Session, Signature};

/// After the probes, and before each change of plan.
const CALLS_IN_A_TRIAL: u32 = 12;
/// Each change makes XLA record the graphs of every program again.
const MOST_TRIALS: u32 = 5;
/// So many trials may pass before the first change, while times are not known.
const MOST_WAITS: u32 = 2;
/// A plan is not worth that if the program, or its stamps in it, take less of the time than these.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SHARE_OF_STAMPS: f64 = 0.005;

/// The stamps in a build's graphs. They outlast the session that chose them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Graphs {
    InLine,
    Overlapped,
    /// Their samples can only be read against the times of the calls before.
    Lean,
}

/// A program whose plan may still change.
pub(crate) struct Placing {
    plan: Plan,
    calls_left: u32,
    trials: u32,
}

enum Verdict {
    Keep,
    Wait,
    Change(Plan),
}

impl Placing {
    pub fn new(plan: Plan) -> Self {
        Self { plan, calls_left: CALLS_IN_A_TRIAL, trials: 0 }
    }

    /// Sees each call that ran the build with stamps, once probes are done. `None` when the plan is final.
    pub fn after_step<H: Host>(
        mut self,
        session: &Session<H>,
        first: &FirstBuild<H>,
        results: &H::Results,
    ) -> Result<Option<Self>> {
        self.calls_left -= 1;
        if self.calls_left > 0 {
            return Ok(Some(self));
        }
        (self.calls_left, self.trials) = (CALLS_IN_A_TRIAL, self.trials + 1);
        let _own = session.store.watch().own_work();
        let goes_on = self.judge(session, first, results).and_then(|verdict| match verdict {
            Verdict::Keep => Ok(false),
            Verdict::Wait => Ok(true),
            Verdict::Change(plan) => {
                self.change_to(plan, session, first).map(|()| self.plan.side.contains(&true))
            }
        });
        session.read_timer(false);
        match goes_on {
            Ok(goes_on) => Ok((goes_on && self.trials < MOST_TRIALS).then_some(self)),
            Err(error) => {
                let (name, cause) = (&first.origin.info.name, error.for_warning()?);
                session
                    .store
                    .recording()
                    .notes
                    .push(format!("The stamps of {name} could not be made cheaper: {cause}"));
                Ok(None)
            }
        }
    }

    fn judge<H: Host>(
        &self,
        session: &Session<H>,
        first: &FirstBuild<H>,
        results: &H::Results,
    ) -> Result<Verdict> {
        session.wait_for(results, Wait::UntilStarted)?;
        let share = session.store.recording().share_after_set_up(first.id)?;
        let judge = |log: &mut Log, map: &SiteMap, calibration: &Calibration| {
            if self.plan.is_lean {
                let next = log.without_late_stamps(map, &self.plan);
                if next == self.plan { Verdict::Keep } else { Verdict::Change(next) }
            } else if share < LEAST_SHARE
                || log.share_of_stamps().is_some_and(|it| it < LEAST_SHARE_OF_STAMPS)
            {
                Verdict::Keep
            } else if self.trials <= MOST_WAITS && !log.has_known_times() {
                Verdict::Wait
            } else {
                Verdict::Change(log.lean_plan(map, calibration, &self.plan, session.cheapest_stamps))
            }
        };
        let verdict = session.with_module(first.id, |module| module.with_digested_log(judge));
        Ok(verdict.transpose()?.flatten().unwrap_or(Verdict::Keep))
    }

    fn change_to<H: Host>(&mut self, plan: Plan, session: &Session<H>, first: &FirstBuild<H>) -> Result<()> {
        if !self.plan.is_lean && plan.layout.iter().any(|it| it.is_on_stream) {
            session.store.recording().notes.push(format!(
                "After its first calls, the ops that {} launches from the host were timed one time in {}. Their \
                 counts are exact. The other steps hold any wait for the host, which is in no op's time",
                first.origin.info.name,
                Plan::STREAM_PERIOD
            ));
        }
        *first.graphs.lock() = Graphs::Lean;
        session.devices.recorder.place(first.id, plan.clone());
        self.plan = plan;
        session.renew_graphs(first)
    }
}

impl<H: Host> Session<H> {
    /// hloprof's own calls hold up no job, so they get the most exact stamps.
    pub(crate) fn first_graphs(&self) -> Graphs {
        let may_be_cheaper = self.purpose.follows_a_job() && self.cheapest_stamps > Placement::InLine;
        if may_be_cheaper { Graphs::Overlapped } else { Graphs::InLine }
    }

    pub(crate) fn follow_first_plan(&self, first: &FirstBuild<H>) -> Result<()> {
        let (Some(plan), wanted) = (&first.plan, self.first_graphs()) else { return Ok(()) };
        if *first.graphs.lock() != wanted {
            self.renew_graphs(first)?;
            *first.graphs.lock() = wanted;
        }
        if wanted == Graphs::Overlapped {
            self.devices.recorder.place(first.id, plan.clone());
        }
        Ok(())
    }

    /// XLA records every program's graphs again when it has compiled a module that has one.
    fn renew_graphs(&self, beside: &FirstBuild<H>) -> Result<()> {
        let text = format!(
            "HloModule hloprof_renew, is_scheduled=true\nENTRY %main {{\n\
             %stamp = token[] custom-call(), custom_call_target=\"{STAMP_TARGET}\", custom_call_has_side_effect=true, \
             api_version=API_VERSION_TYPED_FFI, backend_config={{module = 0 : i64, site = 0 : i64}}\n\
             ROOT %nothing = () tuple()\n}}\n"
        );
        let signature =
            Signature { inputs: Vec::new(), outputs: Vec::new(), replicas_and_partitions: (1, 1) };
        let (request, _) = self.host.standalone(&signature, Some(&beside.request))?;
        compile(&self.host, &request, &parse(text)?, &beside.origin).map(drop)
    }
}
