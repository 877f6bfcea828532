//! [`Host`] for JAX. Each method calls its namesake in Python: see `hloprof/_host.py`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hloprof_session::child::Channel;
use hloprof_session::{
    Call, Carrier, Error, ErrorKind, Host, Memory, ProgramInfo, Progress, Result, Signature, Values, replay,
};
use pyo3::call::PyCallArgs;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::errors::{failure, in_python, noting_moved_internals};
use crate::{progress, to_python};

/// A Python object that can be cloned without the interpreter's lock.
#[derive(Clone)]
pub struct Object(Arc<Py<PyAny>>);

impl Object {
    pub fn call<T: for<'py> FromPyObjectOwned<'py>>(
        &self,
        method: &str,
        arguments: impl for<'py> PyCallArgs<'py>,
    ) -> Result<T> {
        in_python(|py| self.0.bind(py).call_method1(method, arguments)?.extract().map_err(Into::into))
    }

    /// For a step towards a build, which reaches deep into JAX.
    fn ask<T: for<'py> FromPyObjectOwned<'py>>(
        &self,
        method: &str,
        arguments: impl for<'py> PyCallArgs<'py>,
    ) -> Result<T> {
        self.call(method, arguments).map_err(noting_moved_internals)
    }

    /// For one whose result is of no use.
    pub fn run(&self, method: &str, arguments: impl for<'py> PyCallArgs<'py>) -> Result<()> {
        self.call::<Self>(method, arguments).map(drop)
    }
}

impl FromPyObject<'_, '_> for Object {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(object.to_owned().unbind())))
    }
}

impl<'py> IntoPyObject<'py> for &Object {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(self.0.bind(py).clone())
    }
}

/// Plain data, which Python has as dicts and lists.
pub struct Data<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Data<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let json: String = object.py().import("json")?.call_method1("dumps", (object,))?.extract()?;
        serde_json::from_str(&json).map(Self).map_err(failure)
    }
}

impl<'py, T: Serialize> IntoPyObject<'py> for Data<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        to_python(py, &self.0)
    }
}

pub struct Jax {
    pub host: Object,
    /// In a replay, the process that shows the progress.
    pub parent: Option<Arc<Channel>>,
}

impl Host for Jax {
    type Executable = Object;
    type Final = Object;
    type Proto = PyBackedBytes;
    type Request = Object;
    type Build = Object;
    type Arguments = Object;
    type Results = Object;
    type Remembered = Object;
    type Tracer = Object;

    fn describe(&self, executable: &Object) -> Result<ProgramInfo> {
        executable.ask("describe", ()).map(|Data(info)| info)
    }

    fn operations(&self, executable: &Object) -> Result<Vec<String>> {
        executable.ask("operations", ())
    }

    fn fingerprint(&self, executable: &Object) -> Result<i64> {
        executable.ask("fingerprint", ())
    }

    fn open_devices(&self, executable: &Object) -> Result<()> {
        self.host.ask::<Object>("open_devices", (executable,)).map(drop)
    }

    fn source_lines(&self, file: &str) -> Result<Vec<String>> {
        self.host.call("source_lines", (file,))
    }

    fn final_module(&self, executable: &Object) -> Result<Object> {
        executable.ask("final_module", ())
    }

    fn contents(&self, module: &Object) -> Result<(String, PyBackedBytes)> {
        module.ask("contents", ())
    }

    fn wrapped_ops(&self, module: &Object) -> Result<HashMap<String, String>> {
        module.ask("wrapped_ops", ())
    }

    fn keeps_donation(&self) -> Result<bool> {
        self.host.call("keeps_donation", ())
    }

    fn without_donation(&self, module: &Object) -> Result<Object> {
        self.host.call("without_donation", (module,))
    }

    fn request(&self, module: &Object, carrier: Carrier, donates: bool) -> Result<Object> {
        module.ask("request", (carrier == Carrier::Signature, donates))
    }

    fn standalone(&self, signature: &Signature, beside: Option<&Object>) -> Result<(Object, Object)> {
        self.host.call("standalone", (Data(signature), beside))
    }

    fn compile(&self, request: &Object, text: &str) -> Result<Object> {
        self.host.ask("compile", (request, text))
    }

    fn compiled_text(&self, build: &Object) -> Result<String> {
        self.host.ask("compiled_text", (build,))
    }

    fn memory(&self, build: &Object) -> Result<Option<Memory>> {
        self.host.call("memory", (build,)).map(|Data(memory)| memory)
    }

    fn load(&self, standalone: &Object, values: &Values) -> Result<Object> {
        standalone.call("load", (Data(values),))
    }

    fn launch(&self, call: &Call<Self>, build: Option<&Object>) -> Result<Object> {
        self.host.call("launch", (&call.executable, &call.arguments, build))
    }

    fn wait(&self, results: &Object, patience: Option<Duration>) -> Result<bool> {
        let mut outcome = self.host.call("wait", (results, patience.as_ref().map(Duration::as_secs_f64)));
        // A failed step is of another kind, so this one was thrown at the waiting thread.
        if let Err(Error { kind: kind @ ErrorKind::Other, .. }) = &mut outcome {
            *kind = ErrorKind::Interrupt;
        }
        outcome
    }

    fn wait_for_builds(&self) -> Result<()> {
        self.host.run("wait_for_builds", ())
    }

    fn has_pending_steps(&self) -> Result<bool> {
        self.host.call("has_pending_steps", ())
    }

    fn wait_for_arrays(&self) -> Result<()> {
        self.host.run("wait_for_arrays", ())
    }

    fn can_repeat(&self, call: &Call<Self>) -> Result<bool> {
        call.executable.call("can_repeat", (&call.arguments,))
    }

    fn remember(&self, call: &Call<Self>, exactly: bool) -> Result<Object> {
        call.executable.call("remember", (&call.arguments, exactly))
    }

    fn recall(&self, remembered: &Object) -> Result<Option<Call<Self>>> {
        let call: Option<_> = remembered.call("__call__", ())?;
        Ok(call.map(|(executable, arguments)| Call { executable, arguments }))
    }

    fn set_key(&self, key: u64) -> Result<()> {
        self.host.run("set_key", (key,))
    }

    fn forget_keys(&self) -> Result<()> {
        self.host.run("forget_keys", ())
    }

    fn start_tracer(&self) -> Result<Object> {
        self.host.call("start_tracer", ())
    }

    fn stop_tracer(&self, tracer: Object) -> Result<PyBackedBytes> {
        tracer.call("__call__", ())
    }

    fn warn(&self, warning: &str) {
        hloprof_cli::say("warning", warning);
    }

    fn progress(&self, program: &str, stage: &str) -> Progress {
        let Some(parent) = self.parent.clone() else { return progress::show("compiling", program, stage) };
        replay::announce(&parent, stage);
        Box::new(move |stage| replay::announce(&parent, stage))
    }
}
