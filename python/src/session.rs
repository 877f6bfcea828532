//! A session, as Python drives it.
//!
//! Each method lets go of the interpreter's lock first: other threads hold the session's locks while they
//! wait for that one.

use hloprof_session::{Call, Result, Shortcut, Store};
use pyo3::prelude::*;

use crate::errors::exception;
use crate::host::{Jax, Object};
use crate::options::Options;
use crate::profile::Profile;
use crate::{DEVICES, termination};

#[pyclass(frozen)]
pub struct Program(hloprof_session::Program<Jax>);

#[pymethods]
impl Program {
    #[new]
    fn new() -> Self {
        Self(hloprof_session::Program::default())
    }
}

#[pyclass(frozen)]
pub struct Session(pub hloprof_session::Session<Jax>);

#[pymethods]
impl Session {
    #[new]
    fn new(host: Object, options: &Options) -> PyResult<Self> {
        let host = Jax { host, parent: None };
        let session = hloprof_session::Session::new(host, &DEVICES, options.options.clone(), options.purpose);
        let session = session.map_err(exception)?;
        options.hand_destination_to(session.store())?;
        Ok(Self(session))
    }

    /// Gives the results, and any shortcut: its build, and whether its calls are to be counted.
    fn call<'py>(
        &self,
        py: Python<'py>,
        program: &Program,
        executable: Object,
        arguments: Object,
    ) -> PyResult<Bound<'py, PyAny>> {
        let call = Call { executable, arguments };
        let (results, shortcut) = py.detach(|| self.0.call(&program.0, &call)).map_err(exception)?;
        let shortcut = shortcut.as_ref().map(|shortcut| match shortcut {
            Shortcut::Plain => (None, false),
            Shortcut::Counted => (None, true),
            Shortcut::Build(build) => (Some(build), false),
        });
        Ok((&results, shortcut).into_pyobject(py)?.into_any())
    }

    fn count_plain_call(&self, py: Python<'_>, program: &Program) -> PyResult<()> {
        if self.0.try_count_plain_call(&program.0) {
            return Ok(());
        }
        py.detach(|| self.0.count_plain_call(&program.0)).map_err(exception)
    }

    fn benchmark(&self, py: Python<'_>, step: Object) -> PyResult<Profile> {
        let profile = || {
            self.0.benchmark(|is_last| step.run("__call__", (is_last,))).and_then(|()| self.0.profile(true))
        };
        py.detach(profile).map(Profile::from).map_err(exception)
    }

    /// Fills `profile` whatever happens.
    fn end_block(&self, py: Python<'_>, profile: &Profile, ended_well: bool) -> PyResult<()> {
        py.detach(|| {
            let settled = self.0.settle(ended_well);
            fill(profile, self.0.profile(settled.is_ok()));
            settled.map_err(exception)
        })
    }

    /// Hands the profile to the job's destination, after a call of `flush`. Ctrl-C gives up on a step that hangs.
    fn end_job(&self, py: Python<'_>, ended_well: bool, flush: Object) -> PyResult<()> {
        py.detach(|| {
            let has_settled = self.0.settle(ended_well).is_ok();
            deliver(self.0.store(), &flush, || self.0.profile(has_settled))
        })
    }

    /// The name of a program that has been called, and whether it is one of JAX's own functions.
    fn described(&self, program: &Program) -> Option<(String, bool)> {
        self.0.described(&program.0)
    }

    fn unsupported(&self) -> Option<&str> {
        self.0.unsupported()
    }

    fn has_modules(&self, py: Python<'_>) -> bool {
        py.detach(|| self.0.has_modules())
    }

    fn warn(&self, py: Python<'_>, warning: String) {
        py.detach(|| self.0.warn(warning));
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.close()).map_err(exception)
    }
}

/// With no samples, it holds only a warning.
pub fn fill(profile: &Profile, content: Result<hloprof_profile::Profile>) {
    profile.fill(content.unwrap_or_else(|error| {
        hloprof_cli::say("warning", &error.cause);
        hloprof_profile::Profile::new(vec![error.cause])
    }));
}

pub fn deliver(
    store: &Store,
    flush: &Object,
    profile: impl FnOnce() -> Result<hloprof_profile::Profile>,
) -> PyResult<()> {
    // The job may have closed its output.
    let _ = flush.run("__call__", ());
    let delivered = store.deliver(profile);
    termination::die_if_signalled();
    delivered.map_err(exception)
}

#[pyfunction]
pub fn without_gpu_drains<'py>(work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let hold = work.py().detach(|| DEVICES.hold_gpu_drains());
    let result = work.call0();
    work.py().detach(|| drop(hold));
    result
}
