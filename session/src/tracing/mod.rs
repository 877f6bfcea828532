//! `trace` mode: no rewrite, but the framework's own profiler.
//!
//! Steps cannot be counted as they run, so it traces a stretch of time and cuts the window out of that. If
//! the window was not in it, another stretch follows.

mod stretch;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use hloprof_instrument::Selection;
use hloprof_profile::Profile;
use parking_lot::Mutex;
use serde::Deserialize;

use self::stretch::{Calls, Stretch};
use crate::recording::Recording;
use crate::watch::now_ns;
use crate::{Devices, Error, Options, Purpose, Result, Store};

/// Without compiles. One with few events is followed by a longer one, as a trace holds two million.
const FIRST_STRETCH: Duration = Duration::from_secs(10);
const LONGEST_STRETCH: Duration = Duration::from_secs(160);
const FEW_EVENTS: usize = 200_000;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Deserialize)]
pub struct Machine {
    pub is_gpu: bool,
    /// The framework's id of each device, by the tracer's number for it.
    pub ids: BTreeMap<u32, u32>,
    pub host: String,
    /// In a job of several.
    pub process: Option<u32>,
}

/// What `trace` mode asks of the framework.
pub trait Tracer: Send + Sync + 'static {
    fn machine(&self) -> Result<Machine>;
    /// Fails while the job has a trace of its own.
    fn start(&self, machine: &Machine) -> Result<()>;
    /// Gives an `xplane.pb`.
    fn stop(&self) -> Result<Vec<u8>>;
    /// From a serialized module.
    fn text_of(&self, proto: &[u8]) -> Result<String>;
    fn source_lines(&self, file: &str) -> Result<Vec<String>>;
    fn wait_for_arrays(&self) -> Result<()>;
    fn warn(&self, warning: &str);
}

#[derive(Default)]
struct State {
    running: Option<Stretch>,
    length: Duration,
    is_done: bool,
    /// In the stretches so far.
    calls: Calls,
    stretches: usize,
    best: Option<Profile>,
    /// Why the last stretch gave no profile.
    failure: Option<String>,
}

pub(crate) struct Tracing {
    tracer: Box<dyn Tracer>,
    options: Options,
    purpose: Purpose,
    /// It is held while the tracer works.
    state: Mutex<State>,
    has_begun: AtomicBool,
    /// How many threads want the tracer for the job.
    giving_way: AtomicUsize,
}

fn time_in_programs(profile: &Profile) -> f64 {
    profile.modules.iter().map(|module| module.total_us()).sum()
}

impl Tracing {
    fn start(&self, store: &Store, state: &mut State) -> Result<()> {
        if state.running.is_some() || state.is_done || self.giving_way.load(SeqCst) > 0 {
            return Ok(());
        }
        let started = self.tracer.machine().and_then(|machine| {
            store.note_process(machine.process);
            self.tracer.start(&machine).map(|()| Stretch::begin(machine))
        });
        match started {
            Ok(stretch) => state.running = Some(stretch),
            Err(error) => {
                state.failure = Some(format!("jax.profiler did not start: {}", error.for_warning()?))
            }
        }
        Ok(())
    }

    /// `is_early`: the job goes on.
    fn stop(&self, store: &Store, state: &mut State, is_early: bool) -> Result<()> {
        let Some(stretch) = state.running.take() else { return Ok(()) };
        state.stretches += 1;
        let read = match stretch.end(self, store, &mut state.calls) {
            Ok(read) => read,
            Err(error) => return error.for_warning().map(|cause| state.failure = Some(cause)),
        };
        if read.events < FEW_EVENTS {
            state.length = (2 * state.length).min(LONGEST_STRETCH);
        }
        let mut profile = read.profile;
        if is_early || state.stretches > 1 {
            profile.note(format!(
                "`trace` mode holds {:.0} s of the job, and no calls before or after those.",
                read.seconds
            ));
        }
        if state.stretches > 1 && self.options.window.skip > 0 {
            profile.note(
                "A few calls ran while the tracer started again, so more were skipped than was asked."
                    .to_owned(),
            );
        }
        state.is_done = read.holds_window;
        if state.is_done
            || state.best.as_ref().is_none_or(|best| time_in_programs(best) < time_in_programs(&profile))
        {
            state.best = Some(profile);
        }
        store.watch().sample_always(!state.is_done);
        Ok(())
    }

    /// Says whether there is more to do.
    fn tick(&self, store: &Store) -> bool {
        let state = &mut *self.state.lock();
        let spent =
            |it: &Stretch| (now_ns() - it.began_ns).saturating_sub(store.watch().compiling_ns(it.began_ns));
        if state.running.as_ref().is_some_and(|it| Duration::from_nanos(spent(it)) > state.length) {
            // No interrupt comes to this thread.
            let _ = self.stop(store, state, true);
        }
        let _ = self.start(store, state);
        !state.is_done
    }

    pub fn so_far(&self, store: &Store) -> Result<Profile> {
        let state = &mut *self.state.lock();
        self.stop(store, state, true)?;
        let cause = || state.failure.clone().unwrap_or_else(|| self.purpose.idle_reason().to_owned());
        let mut profile =
            state.best.clone().ok_or_else(|| Error::new(format!("no sample was collected: {}", cause())))?;
        store.watch().seen().inspect(|seen| profile.set_compiles(&seen.log));
        let recording = store.recording();
        recording.warnings.iter().for_each(|warning| profile.warn(warning.clone()));
        recording.notes.iter().for_each(|note| profile.note(format!("{note}.")));
        Ok(profile)
    }
}

fn keep_tracing(store: &Weak<Store>) {
    loop {
        thread::sleep(TICK);
        let Some(store) = store.upgrade() else { return };
        if !store.tracing.get().is_some_and(|tracing| tracing.tick(&store)) {
            return store.save(crate::recording::SAVED_EARLY);
        }
    }
}

/// One `run`, `trace` or `measure` in `trace` mode.
pub struct TraceSession(Arc<Store>);

impl TraceSession {
    /// `failed` is the store of a session whose host could not build with stamps. Its job goes on here.
    pub fn new(
        tracer: impl Tracer,
        devices: &'static Devices,
        (options, purpose): (Options, Purpose),
        failed: Option<Arc<Store>>,
    ) -> Result<Self> {
        Selection::new(&[&options.ops[..], &options.modules].concat())?;
        let store = failed.unwrap_or_else(|| {
            Arc::new(Store::new(Recording::new(devices, Vec::new(), purpose, options.window)))
        });
        store.watch().set_routed(false);
        store.watch().sample_always(true);
        let state = Mutex::new(State { length: FIRST_STRETCH, ..State::default() });
        let (tracer, (has_begun, giving_way)) = (Box::new(tracer), Default::default());
        store.tracing.get_or_init(|| Tracing { tracer, options, purpose, state, has_begun, giving_way });
        Ok(Self(store))
    }

    fn tracing(&self) -> &Tracing {
        self.0.tracing.get().expect("`new` has set it")
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.0
    }

    pub fn has_begun(&self) -> bool {
        self.tracing().has_begun.load(SeqCst)
    }

    /// It starts the back end, so a job's waits for the first compile. Only the first call counts.
    pub fn begin(&self) -> Result<()> {
        if self.tracing().has_begun.swap(true, SeqCst) {
            return Ok(());
        }
        let own = self.0.watch().own_work();
        self.tracing().start(&self.0, &mut self.tracing().state.lock())?;
        drop(own);
        if self.tracing().purpose.follows_a_job() {
            self.0.start_threads()?;
            let store = Arc::downgrade(&self.0);
            thread::Builder::new().name("hloprof-trace".to_owned()).spawn(move || keep_tracing(&store))?;
        }
        Ok(())
    }

    /// No trace of hloprof's runs during `work`. One that `work` starts must end before hloprof's goes on.
    pub fn give_way<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let tracing = self.tracing();
        tracing.giving_way.fetch_add(1, SeqCst);
        let stopped = tracing.stop(&self.0, &mut tracing.state.lock(), true);
        let result = stopped.map(|()| work());
        tracing.giving_way.fetch_sub(1, SeqCst);
        result
    }

    /// `step` waits for its programs, and is told when it runs for the last time. `begin` calls [`Self::begin`].
    pub fn benchmark(
        &self,
        mut step: impl FnMut(bool) -> Result<()>,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Purpose::Benchmark { warm_ups, iterations } = self.tracing().purpose else {
            return Err(Error::new("bug in hloprof: this session follows a job"));
        };
        (0..warm_ups).try_for_each(|_| step(false))?;
        begin()?;
        (1..=iterations).try_for_each(|number| step(number == iterations))
    }

    /// Waits for the steps that still run.
    pub fn settle(&self) -> Result<()> {
        let is_running = self.tracing().state.lock().running.is_some();
        if is_running { self.tracing().tracer.wait_for_arrays() } else { Ok(()) }
    }

    pub fn profile(&self) -> Result<Profile> {
        self.close()?;
        self.tracing().so_far(&self.0)
    }

    pub fn warn(&self, warning: String) {
        self.tracing().tracer.warn(&warning);
        self.0.recording().warnings.push(warning);
    }

    pub fn close(&self) -> Result<()> {
        let state = &mut *self.tracing().state.lock();
        self.0.recording().close();
        let stopped = self.tracing().stop(&self.0, state, false);
        state.is_done = true;
        stopped
    }
}
