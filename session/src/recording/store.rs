//! A recording as threads share it, and the place that a job's profile goes to.

use std::sync::{Arc, Once, OnceLock};
use std::{io, thread};

use hloprof_profile::Profile;
use parking_lot::{Mutex, MutexGuard};

use super::{Recording, drain};
use crate::tracing::Tracing;
use crate::{Error, Result, Watch};

pub trait Destination: Send {
    /// Comes before the first save, in a job of several processes.
    fn set_process(&mut self, index: u32);
    /// A pipe cannot be.
    fn can_save_often(&self) -> bool;
    fn save(&mut self, profile: &Profile) -> Result<()>;
    /// The last save, which also shows the profile.
    fn deliver(&mut self, profile: &Profile) -> Result<()>;
    /// Has a signal that ends the job save it first. It is asked once there is something to save, so
    /// that it comes after the job's own handlers.
    fn save_on_signals(&self, store: Arc<Store>) -> io::Result<()>;
}

pub struct Store {
    recording: Mutex<Recording>,
    watch: Arc<Watch>,
    /// Once it is set, the profile comes from there.
    pub(crate) tracing: OnceLock<Tracing>,
    /// For a job, until its profile has been delivered. Lock it before `recording`.
    destination: Mutex<Option<Box<dyn Destination>>>,
    threads: Once,
    process: Once,
}

impl Store {
    pub(crate) fn new(recording: Recording) -> Self {
        let (threads, process, tracing, watch) =
            (Once::new(), Once::new(), OnceLock::new(), recording.watch.clone());
        Self {
            recording: Mutex::new(recording),
            watch,
            tracing,
            destination: Mutex::default(),
            threads,
            process,
        }
    }

    pub fn is_tracing(&self) -> bool {
        self.tracing.get().is_some()
    }

    pub fn watch(&self) -> &Arc<Watch> {
        &self.watch
    }

    pub(crate) fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock()
    }

    /// From now on the profile is saved there now and then.
    pub fn keep_saved(&self, destination: Box<dyn Destination>) {
        *self.destination.lock() = Some(destination);
    }

    /// The job may set up its processes at any time before its first program.
    pub(crate) fn note_process(&self, index: Option<u32>) {
        self.process.call_once(|| {
            if let Some((destination, index)) = self.destination.lock().as_mut().zip(index) {
                destination.set_process(index);
            }
        });
    }

    pub(crate) fn start_threads(self: &Arc<Self>) -> Result<()> {
        let start = || {
            let store = Arc::downgrade(self);
            thread::Builder::new().name("hloprof".to_owned()).spawn(move || drain::run(&store))?;
            self.destination.lock().iter().try_for_each(|it| it.save_on_signals(self.clone()))
        };
        let mut started = Ok(());
        self.threads.call_once(|| started = start());
        started.map_err(|error| Error::new(format!("cannot start a thread: {error}")))
    }

    /// The profile so far, for which no device need be idle.
    pub fn snapshot(&self, warning: &str) -> Result<Profile> {
        let traced = self.tracing.get().map(|tracing| tracing.so_far(self));
        let mut recording = self.recording();
        let profile = traced.unwrap_or_else(|| recording.profile(false));
        (recording.is_unsaved, recording.wants_save) = (false, false);
        profile.map(|mut profile| {
            profile.warn(warning.to_owned());
            profile
        })
    }

    /// A failure is left for the last save to report.
    pub fn save(&self, warning: &str) {
        match self.destination.lock().as_mut().filter(|destination| destination.can_save_often()) {
            Some(destination) => drop(self.snapshot(warning).map(|profile| destination.save(&profile))),
            None => self.recording().is_unsaved = false,
        }
    }

    /// Only once, whether the job's own end or a signal comes first. The other waits for it.
    pub fn deliver(&self, profile: impl FnOnce() -> Result<Profile>) -> Result<()> {
        let mut held = self.destination.lock();
        held.take().map_or(Ok(()), |mut destination| destination.deliver(&profile()?))
    }
}
