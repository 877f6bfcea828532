//! The thread that samples the job's stack.
//!
//! A signal would interrupt the job's system calls, and before Python 3.12 a pending call waits for the
//! next switch of threads. So it takes the interpreter's lock, as any thread does.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use hloprof_profile::Activity;
use hloprof_session::Watch;
use hloprof_session::watch::{Pace, Threads, now_ns};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::stacks::{Stacks, without_collection};

/// Python's own. A thread that wants the lock waits so long, and would see only where the job lets go of it.
const USUAL_INTERVAL_S: f64 = 0.005;
const SHORT_INTERVAL_S: f64 = 0.0002;
const WHILE_UNWANTED: Duration = Duration::from_millis(20);

pub struct Sampler {
    pub watch: Arc<Watch>,
    pub stacks: Stacks,
    /// It is never held while Python runs.
    pub threads: Mutex<Threads>,
}

/// One that the job has set stays.
pub fn shorten_switch_interval(py: Python<'_>, is_short: bool) -> PyResult<()> {
    let (from, to) =
        if is_short { (USUAL_INTERVAL_S, SHORT_INTERVAL_S) } else { (SHORT_INTERVAL_S, USUAL_INTERVAL_S) };
    let sys = py.import(intern!(py, "sys"))?;
    let present: f64 = sys.call_method0(intern!(py, "getswitchinterval"))?.extract()?;
    if (present - from).abs() < 2e-6 {
        sys.call_method1("setswitchinterval", (to,)).map(drop)
    } else {
        Ok(())
    }
}

impl Sampler {
    pub fn threads(&self) -> MutexGuard<'_, Threads> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives what the job was doing, and a number that stays the same while the job's other threads stand still.
    fn sample(
        &self,
        sys: &Bound<'_, PyModule>,
        [slept_from, due]: [u64; 2],
        taken: u64,
    ) -> PyResult<(Option<Activity>, u64)> {
        let py = sys.py();
        let (own, others) = without_collection(py, || {
            let frames = sys.call_method0(intern!(py, "_current_frames"))?.cast_into::<PyDict>()?;
            let position = |(thread, frame): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
                let offset: i64 = frame.getattr(intern!(py, "f_lasti"))?.extract()?;
                Ok((
                    thread.extract()?,
                    frame.getattr(intern!(py, "f_code"))?.as_ptr() as u64 ^ (offset as u64) << 48,
                ))
            };
            let positions = frames.iter().map(position).collect::<PyResult<Vec<_>>>()?;
            let own = self.threads().choose(&positions, taken);
            let others = positions
                .iter()
                .filter(|it| Some(it.0) != own)
                .fold(0, |sum: u64, it| sum.wrapping_add(it.1));
            PyResult::Ok((frames.get_item(own)?, others))
        })?;
        let Some(frame) = own else { return Ok((None, others)) };
        let stack = self.stacks.read(frame, &self.watch)?;
        let inner: Vec<_> = stack.inner.iter().map(Arc::as_ref).collect();
        Ok((
            Some(self.watch.note_sample(due..taken, due - slept_from, stack.site, &inner, stack.bytes)),
            others,
        ))
    }

    /// Until the watch ends.
    pub fn run(&self, py: Python<'_>) -> PyResult<()> {
        let (sys, mut pace, mut last) = (py.import("sys")?, Pace::default(), now_ns());
        while !self.watch.has_ended() {
            if !self.watch.wants_samples() {
                shorten_switch_interval(py, false)?;
                py.detach(|| {
                    while !(self.watch.wants_samples() || self.watch.has_ended()) {
                        thread::park_timeout(WHILE_UNWANTED);
                    }
                });
                last = now_ns();
            }
            let sleep = pace.sleep();
            let due = py.detach(|| {
                thread::sleep(sleep);
                now_ns()
            });
            let taken = now_ns();
            // A stack that cannot be read leaves its time unsampled.
            let (found, others) =
                self.sample(&sys, [std::mem::replace(&mut last, taken), due], taken).unwrap_or_default();
            pace.note(Duration::from_nanos(taken - due), found, others);
            shorten_switch_interval(py, pace.is_alone())?;
        }
        shorten_switch_interval(py, false)
    }
}
