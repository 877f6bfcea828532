//! `hloprof._native`. Its types are declared in `hloprof/_native.pyi`.

mod destination;
mod doctor;
mod errors;
mod hook;
mod host;
mod options;
mod profile;
mod progress;
mod replay;
mod sampler;
mod session;
mod stacks;
mod termination;
mod trace_session;
mod views;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use hloprof_runtime_shim::Recorder;
use hloprof_session::Devices;
use pyo3::prelude::*;

use errors::failure;

static DEVICES: LazyLock<Devices> = LazyLock::new(|| Devices::new(Recorder::global()));

/// Goes through JSON, so that Python sees exactly what `report --format json` prints.
fn to_python<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1("loads", (serde_json::to_string(value).map_err(failure)?,))
}

/// A child process that evaluates `call`, a call of one of this module's functions.
fn child(python: &std::path::Path, call: &str) -> Command {
    let mut command = Command::new(python);
    // `-c` puts the working folder first, and Python 3.10 has no `-P`.
    let code = format!(
        "import sys; sys.path[:] = filter(None, sys.path); from hloprof import _native; _native.{call}"
    );
    command.args(["-c", &code]);
    command
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::doctor::{doctor, jax_package, lack_of_hook, require_package, serve_doctor};
    #[pymodule_export]
    use super::errors::HloprofError;
    #[pymodule_export]
    use super::hook::{
        completed_proto, module_name, open_device, registers_itself, stamp_handlers, wait_for_devices,
        xla_name,
    };
    #[pymodule_export]
    use super::options::Options;
    #[pymodule_export]
    use super::profile::{Profile, load};
    #[pymodule_export]
    use super::replay::{perform, replay, serve_replay};
    #[pymodule_export]
    use super::session::{Program, Session, without_gpu_drains};
    #[pymodule_export]
    use super::trace_session::TraceSession;
    #[pymodule_export]
    use super::views::{Diff, diff};
    #[pymodule_export]
    use super::watch::Watch;
    use super::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DEFAULT_MODE: &str = hloprof_instrument::Mode::DEFAULT.into_str();
    #[pymodule_export]
    const DEFAULT_BUDGET: usize = hloprof_instrument::Budget::DEFAULT_COPIES;
    #[pymodule_export]
    const STAMP_TARGET: &str = hloprof_instrument::STAMP_TARGET;

    /// Writes the file whole or not at all.
    #[pyfunction]
    fn write_file(path: PathBuf, content: &[u8]) -> PyResult<()> {
        hloprof_cli::write(&path, content).map_err(failure)
    }

    /// Writes a line to standard error, with anything that a terminal would obey escaped.
    #[pyfunction]
    fn say(kind: &str, message: &str) {
        hloprof_cli::say(kind, message);
    }

    /// The `hloprof` command. Returns its exit status.
    #[pyfunction]
    fn command(arguments: Vec<OsString>, python: PathBuf) -> u8 {
        hloprof_cli::main(arguments, Some(&python))
    }
}
