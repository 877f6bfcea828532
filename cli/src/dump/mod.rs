//! Reads a module from a file as someone saved it, or from the folder of a dump.

mod decode;
mod excerpt;
mod folder;
pub(crate) mod jaxlib;
mod lookalike;
mod notebook;
mod text_proto;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use hlo_parser::{ErrorKind, MAX_BYTES, Mended, Module, ParseError};
use hloprof_profile::{FileError, Profile, ProtoFile};
use itertools::Itertools;

pub(crate) use self::decode::{decoded, is_text};
use self::excerpt::Excerpt;
use crate::files::{TRUNCATED, about};
use crate::opened::Opened;
use crate::{Error, files, say};

const PASTE_WHOLE: &str = "Paste a fusion's computation whole, from its name to its last brace, below the computations that it calls.";

pub(crate) struct DumpFile {
    pub path: PathBuf,
    pub module: Module,
    /// The file, if it is a proto, in the binary form.
    pub proto: Option<Vec<u8>>,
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

/// A file's text, or that of the proto which it is.
struct Content {
    text: String,
    proto: Option<Vec<u8>>,
}

fn content_of(path: &Path, python: Option<&Path>) -> Result<Content, Error> {
    let file = Opened::new(path)?;
    file.refuse_past(MAX_BYTES as u64)?;
    if let Some(cause) = lookalike::of_bytes(&file.head, &UTF_8.decode(&file.head).0) {
        return Err(about(path, cause));
    }
    let bytes = file.whole(MAX_BYTES as u64)?;
    // A log may begin with an empty line, and hold a control character.
    let is_log =
        || memchr::memmem::find(&bytes, b"HloModule ").is_some() && ProtoFile::read(&bytes).is_none();
    let proto = if lookalike::may_be_proto(&bytes) && !is_text(&bytes) && !is_log() {
        bytes
    } else {
        let text = decoded(path, bytes)?;
        match text_proto::message_of(&text) {
            Some(message) => {
                text_proto::encoded(&text, message, python).map_err(|cause| about(path, cause))?
            }
            None => return Ok(Content { text, proto: None }),
        }
    };
    let no_module = || {
        format!(
            "it is a binary proto that holds no HLO module, or one that was cut short. {}",
            lookalike::USE_THE_TEXT
        )
    };
    let text = ProtoFile::read(&proto)
        .ok_or_else(no_module)
        .and_then(|file| jaxlib::texts(&[file.module], python)?.remove(0));
    Ok(Content { text: text.map_err(|cause| about(path, cause))?, proto: Some(proto) })
}

fn content_and_path(path: &Path, ops: &[String], python: Option<&Path>) -> Result<(Content, PathBuf), Error> {
    let is_folder = !files::is_standard_stream(path) && path.is_dir();
    let path = if is_folder { folder::choose(path, ops, python)? } else { path.to_owned() };
    Ok((content_of(&path, python)?, path))
}

/// `ops` are patterns, which may single out one module of a folder. `python` has jaxlib, for a proto.
pub(crate) fn read(path: &Path, ops: &[String], python: Option<&Path>) -> Result<DumpFile, Error> {
    content_and_path(path, ops, python).and_then(|(content, path)| parsed(content, path))
}

pub(crate) fn or_profile(path: &Path, ops: &[String], python: Option<&Path>) -> Result<Given, Error> {
    let (content, path) = content_and_path(path, ops, python)?;
    match content.text.trim_start().starts_with('{').then(|| Profile::from_bytes(content.text.as_bytes())) {
        None | Some(Err(FileError::NotAProfile)) => {
            parsed(content, path).map(|dump| Given::Dump(Box::new(dump)))
        }
        Some(read) => read.map(Given::Profile).map_err(|error| about(&path, error)),
    }
}

fn parsed(Content { text, proto }: Content, path: PathBuf) -> Result<DumpFile, Error> {
    let (module, elided) = mended_module_in(text, &path)?;
    if !elided.is_empty() {
        let what = elided.iter().map(|key| if key == "..." { "other text" } else { key }).join(", ");
        say("warning", &format!("{}: it is read without what `...` leaves out: {what}", files::title(&path)));
    }
    // People paste a fusion's computation without a header. Only its reducers should come with it.
    let has_others = || {
        let called: BTreeSet<_> =
            module.instructions().flat_map(|op| op.callees()).map(|it| it.id()).collect();
        module.computations().len() > called.len() + 1
    };
    if !module.has_marked_entry()
        && if module.name().is_empty() { has_others() } else { is_as_xla_prints(&module) }
    {
        let entry = module.entry().name();
        let cause = format!("no computation is marked ENTRY, so `{entry}` is taken for it");
        say(
            "warning",
            &format!("{cause}, and those that it does not call are left out. Is the file truncated?"),
        );
    }
    Ok(DumpFile { path, module, proto })
}

/// XLA always marks the entry. People seldom write a schedule, or a signature with `%`.
fn is_as_xla_prints(module: &Module) -> bool {
    let entry = module.slice(module.entry().span());
    module.is_scheduled()
        || entry.starts_with('%') && entry.lines().next().is_some_and(|line| line.contains("->"))
}

fn read_file(path: &Path, python: Option<&Path>) -> Result<Module, Error> {
    Ok(mended_module_in(content_of(path, python)?.text, path)?.0)
}

/// Also gives what was elided.
fn mended_module_in(mut text: String, path: &Path) -> Result<(Module, BTreeSet<String>), Error> {
    if let Some(modules) = notebook::modules_in(&text) {
        let advice = "Save what `jax.jit(f).lower(*args).compile().as_text()` gives in a file of its own";
        let only = modules.map_err(|cause| about(path, cause))?.into_iter().exactly_one();
        text = only.map_err(|all| {
            about(path, format!("it is a notebook that shows {} HLO modules. {advice}", all.count()))
        })?;
    }
    let Mended { text, elided } = Mended::of(&text).unwrap_or(Mended { text, ..Mended::default() });
    let (module, first_line) = module_in(excerpt::without_callers(text), path)?;
    let lines = first_line..first_line + elided.first().map_or(0, |_| module.text().lines().count());
    Ok((module, elided.into_iter().filter(|it| lines.contains(&it.0)).map(|it| it.1).collect()))
}

/// Also gives its first line, from 0.
fn module_in(text: String, path: &Path) -> Result<(Module, usize), Error> {
    let starts = excerpt::module_starts(&text);
    if starts.is_empty()
        && let Some(cause) = lookalike::of_text(&text)
    {
        return Err(about(path, cause));
    }
    let has_no_header = !text.contains("HloModule");
    let is_pasted = has_no_header && text.contains(" parameter(");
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
        Err(error) => return Err(unparsed(path, error, excerpt.origin, has_no_header, is_pasted)),
    };
    if !excerpt::module_starts(&rest).is_empty() || excerpt.has_modules_after {
        return Err(several());
    }
    if !module.has_marked_entry() && module.attribute("entry_computation_layout").is_some() {
        return Err(about(path, format!("{TRUNCATED}: it ends before its ENTRY computation")));
    }
    Ok((module, excerpt.origin.0))
}

/// `origin` is how many lines and columns of the file precede those of the text that was parsed.
fn unparsed(
    path: &Path,
    mut error: ParseError,
    origin: (usize, usize),
    has_no_header: bool,
    is_pasted: bool,
) -> Error {
    let cause = match error.kind() {
        ErrorKind::OverLimit => String::new(),
        _ if is_pasted => String::new(),
        _ if has_no_header && error.line == 1 => {
            "found no `HloModule` line, and it is not HLO text: ".to_owned()
        }
        kind if error.is_at_end || kind == ErrorKind::UnexpectedEnd => format!("{TRUNCATED}: "),
        _ => String::new(),
    };
    (error.line, error.column) = (error.line + origin.0, error.column + origin.1);
    let mut lines: Vec<_> = error.to_string().lines().map(str::to_owned).collect();
    lines[0].insert_str(0, &format!("{}: {cause}", files::title(path)));
    lines.extend(is_pasted.then(|| PASTE_WHOLE.to_owned()));
    Error::Detailed(lines)
}
