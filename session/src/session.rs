//! One `run`, `trace`, `measure` or `replay`, from its first call to its profile.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hloprof_instrument::Selection;
use hloprof_model::{ModuleId, Placement};
use hloprof_profile::Profile;
use parking_lot::Mutex;

use crate::build::{FirstBuild, Spare};
use crate::choice::Choice;
use crate::options::Schedule;
use crate::recording::{LiveModule, Recording};
use crate::route::Key;
use crate::tracker::{Deciding, Tracker, is_deciding};
use crate::window::Timer;
use crate::{Call, Devices, Error, ErrorKind, Host, Options, ProgramInfo, Purpose, Result, Shortcut, Store};

const KEPT_FOR_CATCHING_UP: usize = 4;

/// What sessions know of one executable. The host keeps it for as long as the job keeps that.
pub struct Program<H: Host> {
    trackers: Mutex<Vec<OfSession<H>>>,
    pub(crate) spare: Mutex<Option<Spare<H>>>,
}

impl<H: Host> Default for Program<H> {
    fn default() -> Self {
        Self { trackers: Mutex::default(), spare: Mutex::default() }
    }
}

/// The store tells which session.
type OfSession<H> = (Weak<Store>, Arc<Tracker<H>>);
type Kept<H> = (Arc<Tracker<H>>, <H as Host>::Executable);

pub struct Session<H: Host> {
    pub(crate) host: H,
    pub(crate) devices: &'static Devices,
    pub(crate) options: Options,
    pub(crate) purpose: Purpose,
    pub(crate) selection: Selection,
    pub(crate) cheapest_stamps: Placement,
    pub(crate) store: Arc<Store>,
    pub(crate) key: Mutex<Key>,
    /// Set when it has ended, and none of its steps can still run.
    pub(crate) frees_its_builds: Arc<AtomicBool>,
    /// Why the host cannot build with stamps at all, once that has shown.
    pub(crate) unsupported: OnceLock<String>,
    choice: Mutex<Choice>,
    timer: Mutex<Timer>,
    trackers: Mutex<Vec<Weak<Tracker<H>>>>,
    kept: Mutex<VecDeque<Kept<H>>>,
}

impl<H: Host> Session<H> {
    pub fn new(host: H, devices: &'static Devices, options: Options, purpose: Purpose) -> Result<Self> {
        let selection = Selection::new(&options.ops)?;
        let recording = Recording::new(devices, selection.misses(), purpose, options.window);
        let store = Arc::new(Store::new(recording));
        store.watch().set_routed(true);
        store.watch().sample_always(options.window.is_everything());
        Ok(Self {
            store,
            cheapest_stamps: Placement::cheapest_allowed().map_err(crate::Error::new)?,
            unsupported: OnceLock::new(),
            choice: Mutex::new(Choice::new(&options, purpose)?),
            key: Mutex::new(Key::new(&host)?),
            timer: Mutex::new(Timer::new(host.now())),
            frees_its_builds: Arc::default(),
            trackers: Mutex::default(),
            kept: Mutex::default(),
            host,
            devices,
            options,
            purpose,
            selection,
        })
    }

    pub fn host(&self) -> &H {
        &self.host
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Runs one call of `program` that has missed the fast path. With no shortcut, later calls under the
    /// same key must come here too.
    pub fn call(&self, program: &Program<H>, call: &Call<H>) -> Result<(H::Results, Option<Shortcut<H>>)> {
        if !is_deciding() {
            match self.tracker(program, &call.executable, || self.host.describe(&call.executable)) {
                Ok(tracker) => return tracker.call(self, program, call),
                Err(error) => self.leave_alone("a program was", error)?,
            }
        }
        Ok((self.host.launch(call, None)?, None))
    }

    /// `subject` ends with its verb.
    pub(crate) fn leave_alone(&self, subject: &str, error: Error) -> Result<()> {
        if error.kind == ErrorKind::Unsupported && !self.has_modules() {
            self.unsupported.get_or_init(|| error.brief());
        } else {
            self.warn(format!("{subject} left alone: {}", error.for_warning()?));
        }
        Ok(())
    }

    /// If it gives a cause, a [`crate::TraceSession`] should take over.
    pub fn unsupported(&self) -> Option<&str> {
        self.unsupported.get().map(String::as_str)
    }

    /// The name of a program that has been called, and whether it is one of the framework's own functions.
    pub fn described(&self, program: &Program<H>) -> Option<(String, bool)> {
        self.known_tracker(program).map(|it| (it.info.name.clone(), it.info.is_library_function))
    }

    /// For [`Shortcut::Counted`]. It is quick, and asks nothing of the host. If it says false, call
    /// [`Self::count_plain_call`].
    pub fn try_count_plain_call(&self, program: &Program<H>) -> bool {
        is_deciding() || self.known_tracker(program).is_none_or(|tracker| tracker.try_count_plain_call(self))
    }

    pub fn count_plain_call(&self, program: &Program<H>) -> Result<()> {
        self.known_tracker(program).map_or(Ok(()), |tracker| tracker.count_plain_call(self))
    }

    /// Warms up, times and probes the programs that `step` calls. `step` waits for them, and is told when
    /// it runs for the last time.
    pub fn benchmark(&self, mut step: impl FnMut(bool) -> Result<()>) -> Result<()> {
        let Purpose::Benchmark { warm_ups, iterations } = self.purpose else {
            return Err(Error::new("bug in hloprof: this session follows a job"));
        };
        let mut step = |is_last| step(is_last).and_then(|()| self.host.wait_for_builds());
        (0..warm_ups).try_for_each(|_| step(false))?;
        let mut has_probes = false;
        for tracker in self.trackers() {
            has_probes |= tracker.prepare_probes(self)?;
        }
        if has_probes {
            // After a compile, XLA runs a step outside its GPU graphs.
            step(false)?;
        }
        self.store.recording().end_warm_up()?;
        let steps = iterations.saturating_add(if has_probes { self.schedule().probe_steps } else { 0 });
        (1..=steps).try_for_each(|number| step(number == steps))?;
        self.catch_up()
    }

    /// Waits for the recorded steps. If the calls `ended_well`, it runs the probes that they left undone.
    pub fn settle(&self, ended_well: bool) -> Result<()> {
        self.host.wait_for_builds()?;
        // A job's steps may have taken the fast path.
        if self.purpose == Purpose::Job && self.has_modules() {
            self.host.wait_for_arrays()?;
            self.devices.recorder.wait()?;
        }
        self.store.watch().end();
        if ended_well { self.catch_up() } else { Ok(()) }
    }

    /// Whether any program has been built with stamps.
    pub fn has_modules(&self) -> bool {
        !self.store.recording().modules.is_empty()
    }

    /// `has_settled`: [`Self::settle`] came to its end. An idle device is calibrated anew.
    pub fn profile(&self, has_settled: bool) -> Result<Profile> {
        // Outside a block's window plain steps may be running, and nothing says when they end.
        let may_be_busy = self.purpose == Purpose::Block && !self.options.window.is_everything();
        self.store.recording().profile(has_settled && !may_be_busy)
    }

    /// Every program runs plain from now on. It frees the samples, and ends the drain thread.
    pub fn close(&self) -> Result<()> {
        let has_modules = self.has_modules();
        self.store.recording().close();
        self.trackers().iter().for_each(|tracker| tracker.leave_plain());
        // A step that still runs, or whose samples are still on the device, would count in the next session.
        let is_drained = has_modules && !self.host.has_pending_steps()? && self.collect().is_ok();
        self.frees_its_builds.store(is_drained, Ordering::SeqCst);
        self.kept.lock().clear();
        self.host.forget_keys()
    }

    pub fn warn(&self, warning: String) {
        let mut recording = self.store.recording();
        if !recording.warnings.contains(&warning) {
            self.host.warn(&warning);
            recording.warnings.push(warning);
        }
    }

    /// Takes `first` for the build of a module that stands alone.
    pub(crate) fn adopt(&self, executable: &H::Executable, first: Arc<FirstBuild<H>>) -> Result<Program<H>> {
        let program = Program::default();
        let tracker = self.tracker(&program, executable, || Ok(first.origin.info.clone()))?;
        tracker.adopt(self, &mut tracker.state(), Some(first));
        Ok(program)
    }

    fn known_tracker(&self, program: &Program<H>) -> Option<Arc<Tracker<H>>> {
        let trackers = program.trackers.lock();
        trackers.iter().find(|(store, _)| store.as_ptr() == Arc::as_ptr(&self.store)).map(|it| it.1.clone())
    }

    fn tracker(
        &self,
        program: &Program<H>,
        executable: &H::Executable,
        describe: impl FnOnce() -> Result<ProgramInfo>,
    ) -> Result<Arc<Tracker<H>>> {
        let mut choice = Deciding::with(&self.choice);
        if let Some(tracker) = self.known_tracker(program) {
            return Ok(tracker);
        }
        let info = describe()?;
        let chosen = choice.of(&self.host, executable, &info)?;
        self.store.note_process(info.process);
        if let Some(reason) = chosen.why_not_recorded {
            self.store.recording().note_passed_over(&info.name, reason);
        }
        let tracker = Arc::new(Tracker::new(info, chosen));
        let (mut of_session, mut of_program) = (self.trackers.lock(), program.trackers.lock());
        of_session.retain(|tracker| tracker.strong_count() > 0);
        of_session.push(Arc::downgrade(&tracker));
        of_program.retain(|(store, _)| store.strong_count() > 0);
        of_program.push((Arc::downgrade(&self.store), tracker.clone()));
        Ok(tracker)
    }

    fn trackers(&self) -> Vec<Arc<Tracker<H>>> {
        self.trackers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn catch_up(&self) -> Result<()> {
        self.trackers().iter().try_for_each(|tracker| tracker.catch_up(self))
    }

    /// The last few programs outlive their functions. Any other goes when the job drops it.
    pub(crate) fn keep_for_catching_up(&self, tracker: &Arc<Tracker<H>>, executable: &H::Executable) {
        let mut kept = self.kept.lock();
        kept.retain(|(other, _)| !Arc::ptr_eq(other, tracker));
        kept.push_front((tracker.clone(), executable.clone()));
        kept.truncate(KEPT_FOR_CATCHING_UP);
    }

    pub(crate) fn schedule(&self) -> Schedule {
        self.purpose.schedule(&self.options.window)
    }

    /// See [`Timer::read`].
    pub(crate) fn read_timer(&self, counts: bool) -> Duration {
        self.timer.lock().read(self.host.now(), counts)
    }

    /// `None` once the session is closed.
    pub(crate) fn with_module<T>(&self, id: ModuleId, work: impl FnOnce(&mut LiveModule) -> T) -> Option<T> {
        self.store.recording().module(id).map(work)
    }

    pub(crate) fn collect(&self) -> Result<()> {
        self.store.recording().collect()
    }

    /// A stamp that failed is reported with the profile.
    pub(crate) fn end_probe_step(&self, id: ModuleId, is_the_jobs: bool) {
        if self.collect().is_ok() {
            self.with_module(id, |module| module.end_probe_step(is_the_jobs));
        }
    }
}
