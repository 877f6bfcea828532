//! Has jaxlib turn module protos into text. It works in a child process, as XLA aborts on some.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use crate::python;

const SCRIPT: &str = include_str!("print_protos.py");
/// Each costs a start of Python.
const MOST_CRASHES: usize = 5;

/// Fails if jaxlib is missing.
fn run(python: Option<&Path>, files: &[PathBuf]) -> Result<Output, String> {
    let mut command = python::interpreter(python);
    let ran = command.args(["-c", SCRIPT]).args(files).env_remove("HLOPROF").stdin(Stdio::null()).output();
    let missing = |cause: &str| {
        let python = command.get_program().display();
        format!(
            "reading an HLO proto takes jaxlib, and {python} gives none ({cause}). Run `pip install jaxlib`, or set HLOPROF_PYTHON to a Python that has it"
        )
    };
    match ran {
        Ok(output) if !output.stdout.is_empty() => Ok(output),
        Ok(output) => {
            Err(missing(String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("no answer")))
        }
        Err(error) => Err(missing(&error.to_string())),
    }
}

pub(super) fn folder(python: Option<&Path>) -> Result<PathBuf, String> {
    Ok(OsStr::from_bytes(run(python, &[])?.stdout.trim_ascii_end()).into())
}

/// For each serialized `HloModuleProto`, its text or why there is none.
pub(crate) fn texts(modules: &[&[u8]], python: Option<&Path>) -> Result<Vec<Result<String, String>>, String> {
    let no_room = |error: std::io::Error| format!("cannot write a temporary file: {error}");
    let folder = tempfile::tempdir().map_err(no_room)?;
    let files: Vec<_> = (0..modules.len()).map(|number| folder.path().join(format!("{number}.pb"))).collect();
    files.iter().zip(modules).try_for_each(|(path, bytes)| fs::write(path, bytes)).map_err(no_room)?;
    let refused = |cause: &str| format!("jaxlib does not take its module: {cause}. Is it from a newer XLA?");
    let outcome = |path: &PathBuf| {
        let [text, error] =
            ["txt", "error"].map(|ending| fs::read_to_string(path.with_extension(ending)).ok());
        text.map(Ok)
            .or_else(|| Some(Err(refused(error?.lines().next().unwrap_or_default().trim_end_matches('.')))))
    };
    let (mut all, mut crashes) = (Vec::new(), 0);
    while all.len() < files.len() {
        if crashes < MOST_CRASHES {
            run(python, &files[all.len()..])?;
        }
        all.extend(files[all.len()..].iter().map_while(outcome));
        if all.len() < files.len() {
            all.push(Err(refused("it crashed")));
            crashes += 1;
        }
    }
    Ok(all)
}
