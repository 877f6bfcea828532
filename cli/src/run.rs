//! `hloprof run`: checks the call, then becomes the Python process that runs the script.
//!
//! With no process in between, signals, the terminal and the exit status are the script's own.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arguments::Run;
use crate::{Error, files};

const BOOTSTRAP: &str = include_str!("bootstrap.py");

fn is_python_source(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension == "py")
}

pub fn hand_to_python(run: &Run, python: Option<&Path>) -> Result<Infallible, Error> {
    let script = run.script.first().map(Path::new);
    if let Some(script) = script
        && let Err(error) = script.metadata()
    {
        return Err(Error::Failed(format!("cannot read the script {}: {error}", script.display())));
    }
    let output = match run.output.as_deref() {
        Some(path) if files::is_standard_stream(path) => path.to_owned(),
        Some(path)
            if is_python_source(path) || script.is_some_and(|script| files::are_the_same(script, path)) =>
        {
            return Err(Error::WrongCall(format!("-o would overwrite the script {}", path.display())));
        }
        Some(path) => {
            files::check_writable(path)?;
            // The script may change its working folder.
            std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
        }
        None => PathBuf::new(),
    };
    let settings = serde_json::json!({ "mode": run.mode, "ops": run.ops, "budget": run.budget, "all": run.all, "is_module": script.is_none() });

    let chosen = std::env::var_os("HLOPROF_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    let python = chosen.as_deref().or(python).unwrap_or(Path::new("python3"));
    let mut command = Command::new(python);
    command.args(["-c", BOOTSTRAP, &settings.to_string()]).arg(output).args(&run.module).args(&run.script);
    let error = command.exec();
    Err(Error::Failed(format!(
        "cannot start {}: {error}. Set HLOPROF_PYTHON to a Python, 3.11 or newer, that has hloprof and JAX",
        python.display()
    )))
}
