//! Reads a module from a file as someone saved it, or from the folder of a dump.

mod decode;
mod excerpt;
mod folder;
mod lookalike;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use hlo_parser::{ErrorKind, Module, ParseError};
use hloprof_profile::{FileError, Profile};
use itertools::Itertools;

pub(crate) use self::decode::{decoded, is_text};
use self::excerpt::Excerpt;
use crate::files::about;
use crate::{Error, files, say};

const TRUNCATED: &str = "the file seems to be truncated";

pub(crate) struct DumpFile {
    pub path: PathBuf,
    pub module: Module,
}

impl DumpFile {
    pub fn error(&self, cause: impl Display) -> Error {
        about(&self.path, cause)
    }
}

pub(crate) enum Given {
    Dump(Box<DumpFile>),
    Profile(Profile),
}

fn text_and_path(path: &Path, ops: &[String]) -> Result<(String, PathBuf), Error> {
    let is_folder = !files::is_standard_stream(path) && path.is_dir();
    let path = if is_folder { folder::choose(path, ops)? } else { path.to_owned() };
    Ok((decode::text_of(&path)?, path))
}

/// `ops` are patterns, which may single out one module of a folder.
pub(crate) fn read(path: &Path, ops: &[String]) -> Result<DumpFile, Error> {
    text_and_path(path, ops).and_then(|(text, path)| parsed(text, path))
}

pub(crate) fn or_profile(path: &Path, ops: &[String]) -> Result<Given, Error> {
    let (text, path) = text_and_path(path, ops)?;
    match text.trim_start().starts_with('{').then(|| Profile::from_bytes(text.as_bytes())) {
        None | Some(Err(FileError::NotAProfile)) => {
            parsed(text, path).map(|dump| Given::Dump(Box::new(dump)))
        }
        Some(read) => read.map(Given::Profile).map_err(|error| about(&path, error)),
    }
}

fn parsed(text: String, path: PathBuf) -> Result<DumpFile, Error> {
    let module = module_in(text, &path)?;
    if !module.has_marked_entry() && is_as_xla_prints(&module) {
        let entry = module.entry().name();
        let cause = format!("no computation is marked ENTRY, so `{entry}` is taken for it");
        say("warning", &format!("{cause}. Is the file truncated?"));
    }
    Ok(DumpFile { path, module })
}

/// XLA always marks the entry. People seldom write a schedule, or a signature with `%`.
fn is_as_xla_prints(module: &Module) -> bool {
    let entry = module.slice(module.entry().span());
    module.is_scheduled()
        || entry.starts_with('%') && entry.lines().next().is_some_and(|line| line.contains("->"))
}

fn read_file(path: &Path) -> Result<Module, Error> {
    module_in(decode::text_of(path)?, path)
}

fn module_in(text: String, path: &Path) -> Result<Module, Error> {
    let starts = excerpt::module_starts(&text);
    if starts.is_empty()
        && let Some(cause) = lookalike::of_text(&text)
    {
        return Err(about(path, cause));
    }
    let has_no_header = !text.contains("HloModule");
    let excerpt = Excerpt::of(text, starts.first());
    let holds = |modules| about(path, format!("it holds {modules}. Save each in a file of its own"));
    let lines = || starts.iter().take(10).map(|start| start.line).join(", ");
    let several = || holds(format!("{} modules, at lines {}", starts.len(), lines()));
    let (module, rest) = match Module::parse_leading(excerpt.text) {
        Ok(parsed) => parsed,
        Err(_) if starts.len() > 1 => return Err(several()),
        Err(error) if error.is_second_entry() => {
            return Err(holds(format!("several modules (see line {})", error.line + excerpt.origin.0)));
        }
        Err(error) => return Err(unparsed(path, error, excerpt.origin, has_no_header)),
    };
    if !excerpt::module_starts(&rest).is_empty() || excerpt.has_modules_after {
        return Err(several());
    }
    if !module.has_marked_entry() && module.attribute("entry_computation_layout").is_some() {
        return Err(about(path, format!("{TRUNCATED}: it ends before its ENTRY computation")));
    }
    Ok(module)
}

/// `origin` is how many lines and columns of the file precede those of the text that was parsed.
fn unparsed(path: &Path, mut error: ParseError, origin: (usize, usize), has_no_header: bool) -> Error {
    let cause = match error.kind() {
        ErrorKind::OverLimit => String::new(),
        _ if has_no_header && error.line == 1 => {
            "found no `HloModule` line, and it is not HLO text: ".to_owned()
        }
        kind if error.is_at_end || kind == ErrorKind::UnexpectedEnd => format!("{TRUNCATED}: "),
        _ => String::new(),
    };
    (error.line, error.column) = (error.line + origin.0, error.column + origin.1);
    let mut lines: Vec<_> = error.to_string().lines().map(str::to_owned).collect();
    lines[0].insert_str(0, &format!("{}: {cause}", files::title(path)));
    Error::Detailed(lines)
}
