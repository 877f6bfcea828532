//! `hloprof run` and `HLOPROF`: checks the call, and hands it to Python.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, FromArgMatches};

use crate::arguments::{Job, Run};
use crate::{Error, files, python};

fn is_python_source(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension == "py")
}

pub fn hand_to_python(run: &Run, python: Option<&Path>) -> Result<(), Error> {
    let script = run.script.first().map(Path::new);
    if let Some(script) = script
        && let Err(error) = script.metadata()
    {
        return Err(Error::Failed(format!("cannot read the script {}: {error}", script.display())));
    }
    if let Some((script, output)) = script.zip(run.job.reporting.output.as_deref()) {
        files::refuse_to_overwrite(script, "script", output)?;
    }
    let mut command = python::command(python, "_runner", settings(&run.job, script.is_none())?);
    python::exec(command.args(&run.module).args(&run.script))
}

fn settings(job: &Job, is_module: bool) -> Result<(String, PathBuf), Error> {
    hloprof_profile::Placement::cheapest_allowed().map_err(Error::WrongCall)?;
    if let Some(output) = job.reporting.output.as_deref().filter(|output| is_python_source(output)) {
        return Err(files::would_overwrite("script", output));
    }
    let window = serde_json::json!({ "skip": job.skip, "steps": job.steps, "seconds": job.seconds, "every": job.every });
    let own = serde_json::json!({ "is_module": is_module, "modules": job.modules, "window": window });
    python::settings(&job.rewriting, &job.reporting, own)
}

/// What `run` would hand to Python, from the value of `HLOPROF` and the words of `HLOPROF_OPTIONS`.
pub fn job_from_environment(
    mode: &str,
    options: &[String],
    default_output: PathBuf,
) -> Result<(String, PathBuf), Error> {
    let mode = mode.parse().map_err(|error| Error::WrongCall(format!("HLOPROF: {error}")))?;
    let parser = Job::command().no_binary_name(true).disable_help_flag(true);
    let parsed = parser.try_get_matches_from(options).and_then(|matches| Job::from_arg_matches(&matches));
    let mut job = parsed.map_err(|error| {
        let message = error.to_string();
        let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Error::WrongCall(format!("HLOPROF_OPTIONS: {cause}. It takes the options of `hloprof run`"))
    })?;
    job.rewriting.mode.get_or_insert(mode);
    if files::is_standard_stream(job.reporting.output.get_or_insert(default_output)) {
        return Err(Error::WrongCall(
            "HLOPROF_OPTIONS: -o takes a file, as standard output is the job's".to_owned(),
        ));
    }
    settings(&job, false)
}
