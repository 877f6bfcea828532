//! Chooses, call by call, which build of one program runs.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::build::FirstBuild;
use crate::choice::Chosen;
use crate::error::unless_failed;
use crate::placing::{Graphs, Placing};
use crate::probing::Probes;
use crate::route::{Route, Router};
use crate::step::{Outcome, Wait};
use crate::window::Cursor;
use crate::{Call, Host, Program, ProgramInfo, Purpose, Result, Session, Shortcut};

/// After so many recorded calls, a set-up program is weighed.
const TRIAL_CALLS: u32 = 64;
/// Stamps would make a shorter one's call much dearer for the host, and the job would get the blame.
const SHORTEST_SET_UP_STEP: Duration = Duration::from_micros(20);

thread_local! {
    static LOCKS_HELD: Cell<u32> = const { Cell::new(0) };
}

/// Whether this thread holds a lock while the host works. The host may then run a signal handler or a
/// finalizer of the job's, whose calls must not wait for that lock.
pub(crate) fn is_deciding() -> bool {
    LOCKS_HELD.get() > 0
}

/// A lock that is held across calls of the host.
pub(crate) struct Deciding<'a, T>(MutexGuard<'a, T>);

impl<'a, T> Deciding<'a, T> {
    pub fn with(mutex: &'a Mutex<T>) -> Self {
        LOCKS_HELD.set(LOCKS_HELD.get() + 1);
        Self(mutex.lock())
    }
}

impl<T> Drop for Deciding<'_, T> {
    fn drop(&mut self) {
        LOCKS_HELD.set(LOCKS_HELD.get() - 1);
    }
}

impl<T> Deref for Deciding<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Deciding<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

pub(crate) struct State<H: Host> {
    router: Router,
    /// From the first recorded call to the window's end.
    first: Option<Arc<FirstBuild<H>>>,
    has_run: bool,
    is_yet_to_trace: bool,
    trial_calls_left: u32,
    /// The fast path was refused under the plain route's key, and would never ask again.
    has_spoilt_key: bool,
    /// Until they have run, or cannot.
    pub probes: Option<Probes<H>>,
    placing: Option<Placing>,
}

/// One session's way through the calls of one program.
pub(crate) struct Tracker<H: Host> {
    pub info: ProgramInfo,
    pub is_set_up: bool,
    cursor: Arc<Mutex<Cursor>>,
    /// Other threads wait for it while the program is compiled. It is never held during a job's step.
    state: Mutex<State<H>>,
}

impl<H: Host> Tracker<H> {
    pub fn new(info: ProgramInfo, Chosen { cursor, is_set_up, .. }: Chosen) -> Self {
        let state = State {
            router: Router::new(),
            first: None,
            has_run: false,
            is_yet_to_trace: false,
            has_spoilt_key: false,
            trial_calls_left: if is_set_up { TRIAL_CALLS } else { 0 },
            probes: None,
            placing: None,
        };
        Self { info, is_set_up, cursor, state: Mutex::new(state) }
    }

    pub fn state(&self) -> Deciding<'_, State<H>> {
        Deciding::with(&self.state)
    }

    fn cursor(&self) -> Cursor {
        *self.cursor.lock()
    }

    pub fn call(
        self: &Arc<Self>,
        session: &Session<H>,
        program: &Program<H>,
        call: &Call<H>,
    ) -> Result<(H::Results, Option<Shortcut<H>>)> {
        let mut state = self.state();
        state.router.note_miss(&mut session.key.lock(), &session.host)?;
        let shortcut = self.shortcut(&state);
        state.has_spoilt_key |= shortcut.is_none() && state.router.route == Route::Plain;
        // The time until it has a build is set-up.
        let is_recorded = self.cursor.lock().take_call(|| session.read_timer(state.first.is_some()));
        if is_recorded && state.first.is_none() {
            let first = session.build_beside_plain(program, &call.executable, &self.info)?;
            self.adopt(session, &mut state, first);
        }
        let first = state.first.clone().filter(|_| is_recorded);
        let is_traced = is_recorded && std::mem::take(&mut state.is_yet_to_trace);
        drop(state);

        let results = match &first {
            None => {
                self.note_unrecorded(session, self.cursor().is_over());
                session.host.launch(call, None)
            }
            Some(first) if is_traced => session.traced(first, || self.record(session, call, first)),
            Some(first) => self.record(session, call, first),
        };

        let mut state = self.state();
        if let Some(first) = &first {
            self.end_trial_if_due(session, &mut state, first);
            if let Ok(results) = &results
                && state.probes.is_none()
                && !self.cursor().is_over()
                && let Some(placing) = state.placing.take()
            {
                state.placing = placing.after_step(session, first, results)?;
            }
        }
        if self.cursor().is_over() && state.first.take().is_some() {
            state.probes.take_if(|probes| !probes.may_catch_up());
            session.store.recording().wants_save = true;
        }
        self.update_route(session, &mut state)?;
        Ok((results?, shortcut))
    }

    fn end_trial_if_due(&self, session: &Session<H>, state: &mut State<H>, first: &FirstBuild<H>) {
        let left = state.trial_calls_left;
        state.trial_calls_left = left.saturating_sub(1);
        if left == 1 {
            let _own = session.store.watch().own_work();
            if session.store.recording().drops_set_up(first.id, SHORTEST_SET_UP_STEP) {
                self.cursor.lock().end();
                state.probes = None;
            }
        }
    }

    /// Set-up programs are too short to matter.
    fn note_unrecorded(&self, session: &Session<H>, is_last_seen: bool) {
        if !self.is_set_up {
            session.store.watch().note_unrecorded(&self.info.name, is_last_seen);
        }
    }

    pub fn adopt(&self, session: &Session<H>, state: &mut State<H>, first: Option<Arc<FirstBuild<H>>>) {
        session.store.recording().note_recorded(&self.info.name);
        let Some(first) = first else { return self.cursor.lock().end() };
        session.with_module(first.id, |it| {
            (it.is_set_up, it.peak_bytes) = (self.is_set_up, self.info.peak_bytes)
        });
        state.probes = Probes::of(session, &first, self.is_set_up);
        let may_be_lean = session.first_graphs() == Graphs::Overlapped && !self.is_set_up;
        state.placing = first.plan.clone().filter(|_| may_be_lean).map(Placing::new);
        state.is_yet_to_trace = session.options.kernel_details && !self.is_set_up;
        state.first = Some(first);
        session.read_timer(false);
    }

    fn record(
        self: &Arc<Self>,
        session: &Session<H>,
        call: &Call<H>,
        first: &FirstBuild<H>,
    ) -> Result<H::Results> {
        if let Some(results) = self.probe_if_due(session, call, first)? {
            return Ok(results);
        }
        let has_run = self.state().has_run;
        let wait = if has_run { Wait::No } else { Wait::UntilStarted };
        match session.step(call, (first, &first.build), has_run, wait) {
            Outcome::Done(results) => {
                let results = results?;
                self.state().has_run = true;
                self.after_stamped_step(session, &results)?;
                Ok(results)
            }
            Outcome::Lost { cause, results } => {
                self.stop(
                    session,
                    &format!("a step with stamps failed, and could not be taken again: {cause}"),
                );
                results
            }
            // The failure was hloprof's only if the plain build has none.
            Outcome::Retry { cause } => {
                let results = session.host.launch(call, None)?;
                if unless_failed(session.wait_for(&results, Wait::UntilStarted))?.is_some() {
                    self.stop(session, &cause);
                }
                Ok(results)
            }
        }
    }

    fn stop(&self, session: &Session<H>, reason: &str) {
        session.warn(format!("{} is no longer recorded: {reason}", self.info.name));
        self.leave_plain();
    }

    pub fn leave_plain(&self) {
        let mut state = self.state();
        self.cursor.lock().end();
        (state.first, state.probes) = (None, None);
    }

    /// It must hold for as long as the key is what it was when this call began.
    fn shortcut(&self, state: &State<H>) -> Option<Shortcut<H>> {
        match state.router.route {
            Route::Stamped => state.first.as_ref().map(|first| Shortcut::Build(first.build.clone())),
            Route::ThroughSession => None,
            // Other threads that wait for a program's first call would take a plain shortcut.
            Route::Plain if self.cursor().takes_all_the_rest() => None,
            Route::Plain if self.cursor().is_over() => Some(Shortcut::Plain),
            Route::Plain => Some(Shortcut::Counted),
        }
    }

    fn update_route(&self, session: &Session<H>, state: &mut State<H>) -> Result<()> {
        let may_go_unseen =
            session.purpose == Purpose::Job && self.info.can_wait_on_fast_path && state.trial_calls_left == 0;
        let takes_turns = state.first.as_ref().is_some_and(|first| first.turns.are_needed());
        let is_settled = state.probes.is_none() && state.placing.is_none() && !takes_turns;
        let route = match &state.first {
            _ if !self.cursor().is_due() => Route::Plain,
            Some(first) if may_go_unseen && self.cursor().takes_all_the_rest() && is_settled => {
                session.with_module(first.id, |module| module.expect_steps(None));
                Route::Stamped
            }
            _ => Route::ThroughSession,
        };
        let key = &mut *session.key.lock();
        state.router.take(route, key, &session.host)?;
        if route == Route::Plain && std::mem::take(&mut state.has_spoilt_key) {
            state.router.renew_ticket(key, &session.host)?;
        }
        Ok(())
    }

    /// True if the call is counted, and changes no route. It waits for no lock that is held for long.
    pub fn try_count_plain_call(&self, session: &Session<H>) -> bool {
        self.note_unrecorded(session, false);
        let mut cursor = self.cursor.lock();
        let is_far_from_due = cursor.is_over() || cursor.plain_calls_left > 1;
        if is_far_from_due {
            cursor.pass_call();
        }
        is_far_from_due
    }

    pub fn count_plain_call(&self, session: &Session<H>) -> Result<()> {
        let mut state = self.state();
        self.cursor.lock().pass_call();
        if state.router.route == Route::ThroughSession {
            state.router.renew_ticket(&mut session.key.lock(), &session.host)?;
        }
        self.update_route(session, &mut state)
    }
}
