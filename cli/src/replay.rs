//! `hloprof replay`: reads the dump, then has Python run it.

use std::io::{Seek, Write};
use std::path::Path;

use hloprof_instrument::restore;

use crate::arguments::Replay;
use crate::{Error, dump, files, python};

pub fn hand_to_python(mut replay: Replay, python: Option<&Path>) -> Result<(), Error> {
    let mut dump = dump::read(&replay.dump, &replay.rewriting.ops)?;
    check_files(&replay, &dump.path)?;
    // Stamps for one device would misplace time on another, and probes need a build without them.
    if let Some(restored) = restore(&dump.module).map_err(|error| dump.error(error))? {
        let rewriting = &mut replay.rewriting;
        rewriting.mode = rewriting.mode.or(restored.mode.and_then(|mode| mode.parse().ok()));
        if rewriting.ops.is_empty() {
            (rewriting.ops, replay.in_place) = (restored.ops, true);
        }
        dump.module = restored.module;
    }

    let settings = serde_json::json!({
        "title": files::title(&dump.path),
        "in_place": replay.in_place,
        "seed": replay.seed,
        "iterations": replay.iterations,
        "allow_elided_constants": replay.allow_elided_constants,
    });
    let mut command =
        python::command(python, "_replay", python::settings(&replay.rewriting, &replay.reporting, settings)?);
    command.env_remove("HLOPROF");
    command.args([&replay.inputs, &replay.results].map(|path| path.clone().unwrap_or_default()));
    let text = tempfile::tempfile().and_then(|mut file| {
        file.write_all(dump.module.text().as_bytes())?;
        file.rewind().map(|()| file)
    });
    let text = text.map_err(|error| Error::Failed(format!("cannot write a temporary file: {error}")))?;
    python::exec(command.stdin(text))
}

/// Fails now if a run would only fail at its end.
fn check_files(replay: &Replay, dump: &Path) -> Result<(), Error> {
    if [&replay.inputs, &replay.results].into_iter().flatten().any(|path| files::is_standard_stream(path)) {
        return Err(Error::WrongCall("--inputs and --results take a file, not `-`".to_owned()));
    }
    if let Some(inputs) = &replay.inputs {
        inputs.metadata().map_err(|error| files::cannot_read(inputs, error))?;
    }
    for output in [&replay.reporting.output, &replay.results].into_iter().flatten() {
        files::refuse_to_overwrite(dump, "dump", output)?;
        replay.inputs.iter().try_for_each(|inputs| files::refuse_to_overwrite(inputs, "inputs", output))?;
        files::check_writable(output)?;
    }
    match (&replay.reporting.output, &replay.results) {
        (Some(profile), Some(results)) => files::refuse_to_share(profile, results),
        _ => Ok(()),
    }
}
