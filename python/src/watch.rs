//! A session's watch of the host, as Python feeds it. See `hloprof/_watch.py`.

use std::sync::{Arc, Mutex, Once, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hloprof_session::watch::{Compiled, Folders, now_ns};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::host::Data;
use crate::sampler::{Sampler, shorten_switch_interval};
use crate::session::Session;
use crate::stacks::Stacks;
use crate::trace_session::TraceSession;

#[derive(FromPyObject)]
pub enum AnySession<'py> {
    Stamps(Bound<'py, Session>),
    Trace(Bound<'py, TraceSession>),
}

#[pyclass(frozen)]
pub struct Watch {
    sampler: Arc<Sampler>,
    started: Once,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Watch {
    /// The user's line in this thread.
    fn site(&self, py: Python<'_>) -> PyResult<Option<u32>> {
        let frame = py.import("sys")?.call_method0("_getframe")?;
        Ok(self.sampler.stacks.read(frame, &self.sampler.watch)?.site)
    }

    fn follow(&self, py: Python<'_>, is_library_function: bool) -> PyResult<()> {
        static GET_IDENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let thread = GET_IDENT.import(py, "_thread", "get_ident")?.call0()?.extract()?;
        self.sampler.threads().note_call(thread, !is_library_function, now_ns());
        self.started.call_once(|| {
            let sampler = self.sampler.clone();
            // With no thread, the host's time counts as not sampled.
            let thread = thread::Builder::new().name("hloprof-sampler".to_owned());
            let thread = thread.spawn(move || drop(Python::attach(|py| sampler.run(py))));
            *self.thread.lock().unwrap_or_else(PoisonError::into_inner) = thread.ok();
        });
        Ok(())
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new(session: AnySession<'_>, folders: Data<Folders>, describe: Py<PyAny>) -> Self {
        let watch = match &session {
            AnySession::Stamps(session) => session.get().0.store().watch(),
            AnySession::Trace(session) => session.get().0.store().watch(),
        };
        let sampler = Sampler {
            watch: watch.clone(),
            stacks: Stacks::new(folders.0, describe),
            threads: Mutex::default(),
        };
        Self { sampler: Arc::new(sampler), started: Once::new(), thread: Mutex::default() }
    }

    fn begin(&self, py: Python<'_>) -> PyResult<()> {
        self.sampler.watch.begin();
        self.follow(py, true)
    }

    fn note_call(&self, py: Python<'_>, module: &str, is_library_function: bool) -> PyResult<()> {
        self.sampler.watch.begin();
        self.sampler.watch.note_call(self.site(py)?, module, is_library_function);
        self.follow(py, is_library_function)
    }

    fn note_upload(&self, py: Python<'_>, bytes: u64) -> PyResult<()> {
        self.sampler.watch.note_upload(self.site(py)?, bytes);
        Ok(())
    }

    fn note_own_work(&self, seconds: f64) {
        self.sampler.watch.note_own_work(duration(seconds));
    }

    fn note_tracing(&self, py: Python<'_>, function: &str, seconds: f64) -> PyResult<()> {
        self.sampler.watch.note_tracing(self.site(py)?, function, duration(seconds));
        Ok(())
    }

    fn note_compile(
        &self,
        py: Python<'_>,
        function: &str,
        seconds: f64,
        call: Data<Option<Compiled>>,
    ) -> PyResult<()> {
        let is_library_function = call.0.as_ref().is_some_and(|it| it.is_library_function);
        self.sampler.watch.note_compile(self.site(py)?, function, duration(seconds), call.0);
        self.follow(py, is_library_function)
    }

    /// Waits for the sampler, which must not outlive the interpreter.
    fn end(&self, py: Python<'_>) {
        self.sampler.watch.end();
        self.started.call_once(|| {});
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(thread) = thread {
            thread.thread().unpark();
            let _ = py.detach(|| thread.join());
        }
    }

    /// For a forked child, which has no sampler.
    #[staticmethod]
    fn restore_switch_interval(py: Python<'_>) -> PyResult<()> {
        shorten_switch_interval(py, false)
    }
}

/// The system's clock may have been set meanwhile.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
