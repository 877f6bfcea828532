//! `trace` mode, as Python drives it, and [`Tracer`] for JAX. See `hloprof/_tracer.py`.
//!
//! Each method lets go of the interpreter's lock first, as in `session.rs`.

use hloprof_session::{Machine, Result, Tracer};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::DEVICES;
use crate::errors::exception;
use crate::host::{Data, Object};
use crate::options::Options;
use crate::profile::Profile;
use crate::session::{Session, deliver, fill};

impl Tracer for Object {
    fn machine(&self) -> Result<Machine> {
        self.call("machine", ()).map(|Data(machine)| machine)
    }

    fn start(&self, machine: &Machine) -> Result<()> {
        self.run("start", (machine.is_gpu,))
    }

    fn stop(&self) -> Result<Vec<u8>> {
        self.call("stop", ()).map(|bytes: PyBackedBytes| bytes.to_vec())
    }

    fn text_of(&self, proto: &[u8]) -> Result<String> {
        self.call("text_of", (proto,))
    }

    fn source_lines(&self, file: &str) -> Result<Vec<String>> {
        self.call("source_lines", (file,))
    }

    fn wait_for_arrays(&self) -> Result<()> {
        self.run("wait_for_arrays", ())
    }

    fn warn(&self, warning: &str) {
        hloprof_cli::say("warning", warning);
    }
}

#[pyclass(frozen)]
pub struct TraceSession(pub hloprof_session::TraceSession);

#[pymethods]
impl TraceSession {
    #[new]
    fn new(tracer: Object, options: &Options, failed: Option<&Session>) -> PyResult<Self> {
        let (asked, failed) =
            ((options.options.clone(), options.purpose), failed.map(|it| it.0.store().clone()));
        let session =
            hloprof_session::TraceSession::new(tracer, &DEVICES, asked, failed).map_err(exception)?;
        options.hand_destination_to(session.store())?;
        Ok(Self(session))
    }

    fn has_begun(&self) -> bool {
        self.0.has_begun()
    }

    fn begin(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.begin()).map_err(exception)
    }

    fn give_way(&self, py: Python<'_>, work: Py<PyAny>) -> PyResult<Py<PyAny>> {
        py.detach(|| self.0.give_way(|| Python::attach(|py| work.call0(py)))).map_err(exception)?
    }

    fn benchmark(&self, py: Python<'_>, step: Object, begin: Object) -> PyResult<Profile> {
        let ran =
            || self.0.benchmark(|is_last| step.run("__call__", (is_last,)), || begin.run("__call__", ()));
        py.detach(|| ran().and_then(|()| self.0.profile())).map(Profile::from).map_err(exception)
    }

    fn end_block(&self, py: Python<'_>, profile: &Profile, _ended_well: bool) -> PyResult<()> {
        py.detach(|| {
            let settled = self.0.settle();
            fill(profile, self.0.profile());
            settled.map_err(exception)
        })
    }

    fn end_job(&self, py: Python<'_>, _ended_well: bool, flush: Object) -> PyResult<()> {
        py.detach(|| {
            // Ctrl-C gives up on a step that hangs.
            let _ = self.0.settle();
            deliver(self.0.store(), &flush, || self.0.profile())
        })
    }

    fn has_modules(&self) -> bool {
        self.0.has_begun()
    }

    fn warn(&self, py: Python<'_>, warning: String) {
        py.detach(|| self.0.warn(warning));
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.close()).map_err(exception)
    }
}
