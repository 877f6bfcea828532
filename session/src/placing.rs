//! Makes a program's stamps cheaper once they have been measured: see "Three kinds of stamp" in docs/method.md.
//!
//! ```text
//! overlapped ── some calls ──► lean, with side stamps ── a trial, after which the late ones go back in line
//!                                     ▲──────────────────────────┘
//! ```

use std::sync::atomic::Ordering;

use hloprof_instrument::STAMP_TARGET;
use hloprof_model::{Placement, Plan};

use crate::build::{FirstBuild, compile, parse};
use crate::step::Wait;
use crate::{Error, Host, Result, Session, Signature};

const VARIABLE: &str = "HLOPROF_STAMPS";
/// After the probes, and before each change of plan.
const CALLS_IN_A_TRIAL: u32 = 12;
/// Each makes XLA record the graphs of every program again.
const MOST_PLANS: u32 = 4;
/// A plan is not worth that if the program, or its stamps in it, take less of the time than these.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SHARE_OF_STAMPS: f64 = 0.005;

/// The cheapest kind of stamp that the user allows.
pub(crate) fn cheapest_allowed() -> Result<Placement> {
    let Some(value) = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()) else {
        return Ok(Placement::Side);
    };
    Placement::ALL.into_iter().find(|it| value == it.name()).ok_or_else(|| {
        Error::new(format!("{VARIABLE} is {value:?}, but must be in_line, overlapped or side"))
    })
}

/// A program whose plan may still change.
pub(crate) struct Placing {
    plan: Plan,
    calls_left: u32,
    plans_left: u32,
}

impl Placing {
    pub fn new(plan: Plan) -> Self {
        Self { plan, calls_left: CALLS_IN_A_TRIAL, plans_left: MOST_PLANS }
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
        let _own = session.store.watch().own_work();
        let changed = self.change_plan(session, first, results);
        session.read_timer(false);
        self.calls_left = CALLS_IN_A_TRIAL;
        self.plans_left -= 1;
        match changed {
            Ok(has_changed) => {
                Ok((has_changed && self.plans_left > 0 && self.plan.side.contains(&true)).then_some(self))
            }
            Err(error) => {
                let note = format!(
                    "The stamps of {} could not be made cheaper: {}",
                    first.origin.info.name,
                    error.for_warning()?
                );
                session.store.recording().notes.push(note);
                Ok(None)
            }
        }
    }

    fn change_plan<H: Host>(
        &mut self,
        session: &Session<H>,
        first: &FirstBuild<H>,
        results: &H::Results,
    ) -> Result<bool> {
        session.wait_for(results, Wait::UntilStarted)?;
        let share = session.store.recording().weigh(first.id).map_or(0.0, |it| it.0);
        let may_branch = session.cheapest_stamps == Placement::Side;
        let side = session.with_module(first.id, |module| {
            module.with_digested_log(|log, map| match self.plan.is_lean {
                true => {
                    Some(log.reliable_side_stamps(map, &self.plan)).filter(|side| *side != self.plan.side)
                }
                false if share < LEAST_SHARE || log.share_of_stamps()? < LEAST_SHARE_OF_STAMPS => None,
                false if may_branch => Some(log.choose_side_stamps(map, &self.plan)),
                false => Some(self.plan.side.clone()),
            })
        });
        let Some(side) = side.transpose()?.flatten().flatten() else { return Ok(false) };
        if !self.plan.is_lean && self.plan.layout.iter().any(|it| it.is_on_stream) {
            session.store.recording().notes.push(format!(
                "After its first calls, the ops that {} launches from the host were timed one time in {}. Their \
                 counts are exact",
                first.origin.info.name,
                Plan::STREAM_PERIOD
            ));
        }
        (self.plan.is_lean, self.plan.side) = (true, side);
        first.has_lean_graphs.store(true, Ordering::SeqCst);
        session.devices.recorder.place(first.id, self.plan.clone());
        session.renew_graphs(first).map(|()| true)
    }
}

impl<H: Host> Session<H> {
    /// XLA records every program's graphs again when it has compiled a module that has one.
    pub(crate) fn renew_graphs(&self, beside: &FirstBuild<H>) -> Result<()> {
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
