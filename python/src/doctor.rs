//! `hloprof doctor`: its two processes, and [`Installation`] for JAX. See `hloprof/_doctor.py`.

use std::io::{stderr, stdout};
use std::path::PathBuf;

use hloprof_instrument::Mode;
use hloprof_runtime_shim::Device;
use hloprof_session::Result;
use hloprof_session::child::Channel;
use hloprof_session::doctor::{self as checks, BackEnd, Installation, PATIENCE};
use pyo3::prelude::*;

use crate::errors::exception;
use crate::host::Object;
use crate::profile::Profile;
use crate::{DEVICES, child};

/// Gives the exit status.
#[pyfunction]
pub fn doctor(python: PathBuf, device_ids: Vec<u32>) -> u8 {
    let mut command = child(&python, &format!("serve_doctor({device_ids:?})"));
    // What a driver prints is no result.
    command.stdout(stderr());
    // XLA would take most of a GPU's memory, which a running job may need.
    const PREALLOCATE: &str = "XLA_PYTHON_CLIENT_PREALLOCATE";
    command.env(PREALLOCATE, std::env::var_os(PREALLOCATE).unwrap_or("false".into()));
    checks::examine(command, PATIENCE, &mut stdout(), hloprof_cli::say).unwrap_or_else(|error| {
        hloprof_cli::say("error", &format!("doctor cannot go on: {error}"));
        1
    })
}

#[pyfunction]
pub fn serve_doctor(py: Python<'_>, device_ids: Vec<u32>) -> PyResult<()> {
    let (jax, parent): (Object, _) =
        (py.import("hloprof._doctor")?.call_method0("Installation")?.extract()?, Channel::to_parent()?);
    Ok(py.detach(|| checks::check(&jax, DEVICES.recorder, &device_ids, &parent))?)
}

#[pyfunction]
pub fn jax_package() -> String {
    checks::jax_package()
}

#[pyfunction]
pub fn lack_of_hook(package: &str, version: &str) -> Option<String> {
    checks::lack_of_hook(package, version)
}

#[pyfunction]
#[pyo3(signature = (package, version, python, needs_hook=true))]
pub fn require_package(
    package: &str,
    version: Option<&str>,
    python: PathBuf,
    needs_hook: bool,
) -> PyResult<()> {
    checks::require_package(package, version, &python.to_string_lossy(), needs_hook).map_err(exception)
}

impl Installation for Object {
    fn python_version(&self) -> String {
        Python::version_str().split(' ').next().unwrap_or_default().to_owned()
    }

    fn require_jax(&self) -> Result<()> {
        self.run("require_jax", ())
    }

    fn packages(&self) -> Result<Vec<(String, String)>> {
        self.call("packages", ())
    }

    fn start(&self) -> Result<BackEnd> {
        let (platform, version, devices): (String, _, Vec<_>) = self.call("start", ())?;
        let clock = |(id, (platform, ordinal)): (u32, (String, u32))| {
            Ok((id, Device { platform: platform.parse()?, ordinal }))
        };
        Ok((platform.parse()?, version, devices.into_iter().map(clock).collect::<Result<_>>()?))
    }

    fn run_plain(&self, device_id: u32, sizes: [u32; 2]) -> Result<()> {
        self.run("run_plain", (device_id, sizes))
    }

    fn measure(
        &self,
        mode: Mode,
        iterations: usize,
        rounding: f64,
    ) -> Result<(hloprof_profile::Profile, bool)> {
        let (profile, is_same): (Py<Profile>, _) =
            self.call("measure", (mode.name(), iterations, rounding))?;
        Ok((profile.get().content()?.clone(), is_same))
    }
}
