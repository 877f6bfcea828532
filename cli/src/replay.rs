//! `hloprof replay`: reads the dump or the profile, then has Python run it.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use hloprof_instrument::{Mode, restore};
use hloprof_profile::ProtoFile;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::arguments::Replay;
use crate::dump::{self, DumpFile, Given};
use crate::{Error, files, npz, python, say};

pub fn hand_to_python(mut replay: Replay, python: Option<&Path>) -> Result<(), Error> {
    replay.rewriting.refuse_trace_mode("replay")?;
    let mut snapshot = None;
    let (path, content, is_profile) = match dump::or_profile(&replay.dump, &replay.rewriting.ops, python)? {
        Given::Dump(dump) => {
            snapshot = replay.inputs.is_none().then(|| arguments_of(&dump)).transpose()?.flatten();
            (dump.path.clone(), of_dump(&mut replay, *dump)?.into_bytes(), false)
        }
        Given::Profile(profile) => {
            (replay.dump.clone(), of_profile(&mut replay).map(|()| profile.to_bytes())?, true)
        }
    };
    let settings = serde_json::json!({
        "title": files::title(&path),
        "is_profile": is_profile,
        "in_place": replay.in_place,
        "seed": replay.seed,
        "iterations": replay.iterations,
        "allow_elided_constants": replay.allow_elided_constants,
    });
    let mut command =
        python::command(python, "_replay", python::settings(&replay.rewriting, &replay.reporting, settings)?);
    command.env_remove("HLOPROF");
    replay.inputs =
        replay.inputs.or(snapshot.as_ref().map(|file| format!("/dev/fd/{}", file.as_raw_fd()).into()));
    command.args([&replay.inputs, &replay.results].map(|path| path.clone().unwrap_or_default()));
    let text = tempfile::tempfile().and_then(|mut file| {
        file.write_all(&content)?;
        file.rewind().map(|()| file)
    });
    python::exec(command.stdin(text.map_err(files::no_temporary_file)?))
}

/// A snapshot's, as an `.npz` with no name that Python inherits.
fn arguments_of(dump: &DumpFile) -> Result<Option<File>, Error> {
    let Some(proto) = dump.proto.as_deref().and_then(ProtoFile::read) else { return Ok(None) };
    let arguments =
        proto.arguments().map_err(|cause| dump.error(format!("{cause}. Give all with --inputs")))?;
    if arguments.is_empty() {
        return Ok(None);
    }
    say("note", "the inputs are the snapshot's arguments");
    let file = tempfile::tempfile()
        .and_then(|file| npz::write(file, &arguments))
        .map_err(files::no_temporary_file)?;
    fcntl_setfd(&file, FdFlags::empty()).map_err(|error| files::no_temporary_file(error.into()))?;
    Ok(Some(file))
}

/// Gives its text, without any stamps.
fn of_dump(replay: &mut Replay, mut dump: DumpFile) -> Result<String, Error> {
    check_files(replay, &dump.path, "dump")?;
    // Stamps for one device would misplace time on another, and probes need a build without them.
    if let Some(restored) = restore(&dump.module).map_err(|error| dump.error(error))? {
        let rewriting = &mut replay.rewriting;
        rewriting.mode = rewriting.mode.or(restored.mode.and_then(|mode| mode.parse().ok()));
        if rewriting.ops.is_empty() {
            (rewriting.ops, replay.in_place) = (restored.ops, true);
        }
        dump.module = restored.module;
    }
    Ok(dump.module.text().to_owned())
}

/// The costs go into a copy of it.
fn of_profile(replay: &mut Replay) -> Result<(), Error> {
    let unfit = [
        ("--inputs", replay.inputs.is_some()),
        ("--results", replay.results.is_some()),
        ("--in-place", replay.in_place),
        ("--mode", replay.rewriting.mode.is_some_and(|mode| mode != Mode::Probe)),
    ];
    if let Some((option, _)) = unfit.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::WrongCall(format!(
            "{option} is for a dump: a profile's fusions are probed alone, on generated inputs"
        )));
    }
    if !files::is_standard_stream(&replay.dump) {
        let name = replay.dump.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.trim_end_matches(".gz").trim_end_matches(".hloprof");
        replay.reporting.output.get_or_insert(replay.dump.with_file_name(format!("{stem}.probed.hloprof")));
    }
    check_files(replay, &replay.dump, "profile")
}

/// Fails now if a run would only fail at its end. `what` the input is, for the message.
fn check_files(replay: &Replay, dump: &Path, what: &str) -> Result<(), Error> {
    if [&replay.inputs, &replay.results].into_iter().flatten().any(|path| files::is_standard_stream(path)) {
        return Err(Error::WrongCall("--inputs and --results take a file, not `-`".to_owned()));
    }
    if let Some(inputs) = &replay.inputs {
        inputs.metadata().map_err(|error| files::cannot_read(inputs, error))?;
    }
    for output in [&replay.reporting.output, &replay.results].into_iter().flatten() {
        files::refuse_to_overwrite(dump, what, output)?;
        replay.inputs.iter().try_for_each(|inputs| files::refuse_to_overwrite(inputs, "inputs", output))?;
        files::check_writable(output)?;
    }
    match (&replay.reporting.output, &replay.results) {
        (Some(profile), Some(results)) => files::refuse_to_share(profile, results),
        _ => Ok(()),
    }
}
