//! Becomes the Python process that does a command's work.
//!
//! With no process in between, signals, the terminal and the exit status are Python's own.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arguments::{Reporting, Rewriting};
use crate::{Error, files};

const BOOTSTRAP: &str = include_str!("bootstrap.py");

/// The settings as JSON, and the profile's path or "". `more` holds the command's own settings.
pub(crate) fn settings(
    rewriting: &Rewriting,
    reporting: &Reporting,
    mut more: serde_json::Value,
) -> Result<(String, PathBuf), Error> {
    let output = match reporting.output.as_deref() {
        Some(path) if files::is_standard_stream(path) => path.to_owned(),
        Some(path) => {
            files::check_writable(path)?;
            // A script may change its working folder.
            std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
        }
        None => PathBuf::new(),
    };
    more["mode"] = rewriting.mode.unwrap_or(hloprof_instrument::Mode::DEFAULT).name().into();
    more["ops"] = rewriting.ops.clone().into();
    more["budget"] = rewriting.budget.into();
    more["all"] = reporting.all.into();
    more["brief"] = reporting.brief.into();
    more["kernel_details"] = reporting.kernel_details.into();
    Ok((more.to_string(), output))
}

pub(crate) fn interpreter(known: Option<&Path>) -> Command {
    let chosen = std::env::var_os("HLOPROF_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    Command::new(chosen.as_deref().or(known).unwrap_or(Path::new("python3")))
}

/// Calls `main` of hloprof's `module` with the [`settings`], and any arguments that are added.
pub(crate) fn command(known: Option<&Path>, module: &str, (settings, output): (String, PathBuf)) -> Command {
    let mut command = interpreter(known);
    command.args(["-c", BOOTSTRAP, module, &settings]).arg(output);
    command
}

/// Returns only if Python cannot be started.
pub(crate) fn exec(command: &mut Command) -> Result<(), Error> {
    let error = command.exec();
    let advice = "Set HLOPROF_PYTHON to a Python, 3.10 or newer, that has hloprof and JAX";
    Err(Error::Failed(format!("cannot start {}: {error}. {advice}", command.get_program().display())))
}
