//! `hloprof replay`: its two processes, and [`ReplayHost`] for JAX. See `hloprof/_replay/host.py`.

use std::io::{read_to_string, stdin, stdout};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use hlo_parser::Module;
use hloprof_instrument::replay::{Dump, Input};
use hloprof_profile::Profile;
use hloprof_session::Result;
use hloprof_session::child::Channel;
use hloprof_session::replay::{Fault, Process, ReplayHost, Settings, Task, plan, probe_saved, serve};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::destination::Destination;
use crate::errors::{failure, in_python};
use crate::host::{Data, Jax, Object};
use crate::{DEVICES, child, progress};

const MOST_CPU_DEVICES: u64 = 16;

/// The paths are those of the profile, the inputs and the results, or "". The module or the saved profile is on standard input.
#[pyfunction]
pub fn replay(
    python: PathBuf,
    settings: &str,
    output: PathBuf,
    inputs: PathBuf,
    results: PathBuf,
) -> PyResult<()> {
    let mut given: serde_json::Value = serde_json::from_str(settings).map_err(failure)?;
    let is_profile = given["is_profile"] == true;
    let mut destination = Destination::new(output, stdout().as_fd(), &given, is_profile);
    given["inputs"] = serde_json::to_value(inputs).map_err(failure)?;
    given["results"] = serde_json::to_value(results).map_err(failure)?;
    let title = given["title"].as_str().unwrap_or_default().to_owned();
    let run = || -> Result<_, Fault> {
        let settings: Settings = serde_json::from_value(given)?;
        let text = read_to_string(stdin())?;
        let process = |name: String, cpu_devices: u64| {
            let command = move || child(&python, &format!("serve_replay({cpu_devices})"));
            Process::new(command, move |stage| progress::show("replaying", &name, stage))
        };
        if is_profile {
            return probe_saved(Profile::from_bytes(text.as_bytes())?, &settings, process(title.clone(), 1));
        }
        let dump = Dump::new(&Module::parse(text)?)?;
        let cpu_devices = Some(dump.device_count()).filter(|&count| count <= MOST_CPU_DEVICES).unwrap_or(1);
        let name = dump.module().name().to_owned();
        plan(dump, &settings, process(name, cpu_devices))
    };
    let profile = run().map_err(|fault| failure(format!("{title}: {}", fault.cause)))?;
    destination.0.deliver(&profile).map_err(failure)
}

#[pyfunction]
pub fn serve_replay(py: Python<'_>, cpu_devices: u64) -> PyResult<()> {
    let tasks = Channel::to_parent()?;
    let parent = Arc::new(tasks.try_clone()?);
    let new_host = || {
        let host = in_python(|py| {
            py.import("hloprof._replay.host")?.call_method1("ReplayHost", (cpu_devices,))?.extract()
        })?;
        Ok(Jax { host, parent: Some(parent.clone()) })
    };
    Ok(py.detach(|| serve(tasks, &DEVICES, new_host))?)
}

/// One task in this process, for a host of the caller's.
#[pyfunction]
pub fn perform(py: Python<'_>, host: Object, task: Data<Task>) -> PyResult<Data<serde_json::Value>> {
    let outcome =
        py.detach(|| hloprof_session::replay::perform(Jax { host, parent: None }, &DEVICES, task.0));
    outcome.map(Data).map_err(|fault| failure(fault.cause))
}

impl ReplayHost for Jax {
    fn start(&self) -> Result<(String, u32)> {
        self.host.call("start", ())
    }

    fn reprint(&self, text: &str) -> Result<String> {
        self.host.call("reprint", (text,))
    }

    fn optimize(
        &self,
        text: &str,
        inputs: &[Input],
        counts: (u32, u32),
        uses_shardy: bool,
    ) -> Result<String> {
        let layouts: Vec<_> = inputs.iter().map(|input| &input.array.major_to_minor).collect();
        self.host.call("optimize", (text, layouts, counts, uses_shardy))
    }

    fn encode(&self, text: &str) -> Result<PyBackedBytes> {
        self.host.call("encode", (text,))
    }

    fn array_keys(&self, file: &str) -> Result<Vec<String>> {
        self.host.call("array_keys", (file,))
    }

    fn check_array(&self, file: &str, key: &str, input: &Input) -> Result<()> {
        self.host.run("read_array", (file, key, Data(input)))
    }

    fn are_finite(&self, results: &Object) -> Result<bool> {
        self.host.call("are_finite", (results,))
    }

    fn save(&self, standalone: &Object, results: &Object, file: &str) -> Result<()> {
        standalone.run("save", (results, file))
    }
}
