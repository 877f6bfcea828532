//! Reads and writes what the user names, where `-` is a standard stream.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use hloprof_profile::{FileError, LARGEST_UNPACKED, Profile, TraceKind};

use crate::opened::Opened;
use crate::{Error, write_atomically};

const CHOICES_SHOWN: usize = 20;
/// A profile that was edited may begin with anything, so a file this small is read whole.
const LARGEST_READ_ON_TRUST: u64 = 64 << 20;
pub(crate) const TRUNCATED: &str = "the file seems to be truncated";

pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// `what` the input is, for the message.
pub(crate) fn refuse_to_overwrite(input: &Path, what: &str, output: &Path) -> Result<(), Error> {
    let real =
        |path: &Path| fs::canonicalize(path).ok().filter(|real| !is_standard_stream(path) && real.is_file());
    if real(input).is_some_and(|input| Some(input) == real(output)) {
        return Err(would_overwrite(what, input));
    }
    Ok(())
}

pub(crate) fn would_overwrite(what: &str, path: &Path) -> Error {
    Error::WrongCall(format!("the output would overwrite the {what} {}", path.display()))
}

/// Two outputs of one command.
pub(crate) fn refuse_to_share(one: &Path, other: &Path) -> Result<(), Error> {
    if std::path::absolute(one).ok() == std::path::absolute(other).ok() {
        return Err(Error::WrongCall(format!("two outputs would both go to {}", one.display())));
    }
    refuse_to_overwrite(one, "other output", other)
}

/// How messages call an input.
pub(crate) fn title(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_standard_stream(path) { Box::new(io::stdin()) } else { Box::new(fs::File::open(path)?) })
}

/// What is wrong with the content of an input.
pub(crate) fn about(path: &Path, cause: impl Display) -> Error {
    Error::Failed(format!("{}: {cause}", title(path)))
}

/// For a folder that holds several inputs.
pub(crate) fn name_one(heading: String, choices: impl Iterator<Item = impl Display>) -> Error {
    let shown = choices.take(CHOICES_SHOWN).map(|choice| format!("  {choice}"));
    Error::Detailed([heading].into_iter().chain(shown).collect())
}

pub(crate) fn cannot_read(path: &Path, cause: impl Display) -> Error {
    Error::Failed(format!("cannot read {}: {cause}", title(path)))
}

pub(crate) fn no_temporary_file(error: io::Error) -> Error {
    Error::Failed(format!("cannot write a temporary file: {error}"))
}

/// A new file that only the user can read, and that outlasts the process.
pub(crate) fn kept_temporary(ending: &str) -> Result<PathBuf, Error> {
    let file = tempfile::Builder::new().prefix("hloprof-").suffix(ending).disable_cleanup(true).tempfile();
    Ok(file.map_err(no_temporary_file)?.path().to_owned())
}

pub fn load(path: &Path) -> Result<Profile, Error> {
    let file = Opened::new(path)?;
    let advice = match () {
        () if TraceKind::is_likely(&file.head) => {
            "it is not an hloprof profile, and seems to be another tool's trace. Make one of it with `hloprof import -o FILE`"
        }
        () if memchr::memmem::find(&file.head, b"HloModule ").is_some() => {
            "it is not an hloprof profile, but HLO. Make one of it with `hloprof replay -o FILE`"
        }
        () => "",
    };
    let limit = if file.is_packed { LARGEST_UNPACKED } else { u64::MAX };
    let bytes = match Profile::may_begin_with(&file.head) {
        true => Some(file.whole(limit)?),
        false => file.whole_if_within(LARGEST_READ_ON_TRUST)?,
    };
    let read = bytes.map_or(Err(FileError::NotAProfile), |bytes| Profile::from_bytes(&bytes));
    read.map_err(|error| match error {
        FileError::NotAProfile if !advice.is_empty() => about(path, advice),
        _ => about(path, error),
    })
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let written = if is_standard_stream(path) {
        io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
    } else {
        write_atomically(path, bytes)
    };
    match written {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(cannot_write(path, error)),
        _ => Ok(()),
    }
}

/// Fails now if writing later would, so that a long run is not lost to a typo.
pub(crate) fn check_writable(path: &Path) -> Result<(), Error> {
    if is_standard_stream(path) {
        return Ok(());
    }
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(cannot_write(path, "it is a folder"));
    }
    if path.exists() && !path.is_file() {
        return Ok(());
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let probe = fs::metadata(folder).and_then(|_| tempfile::tempfile_in(folder));
    probe.map(drop).map_err(|error| cannot_write(path, error))
}

pub(crate) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::Failed(format!("cannot write {}: {cause}", path.display()))
}
