//! Chooses a module in the folder that `--xla_dump_to` wrote.

use std::fs;
use std::path::{Path, PathBuf};

use hloprof_instrument::{Selection, require_matches};
use itertools::Itertools;

use super::read_file;
use crate::files::about;
use crate::{Error, files, say};

/// How the names of modules end, the most wanted kind first.
const KINDS: [&[&str]; 6] = [
    &["after_optimizations.txt"],
    &["after_optimizations.hlo.pb"],
    &["before_optimizations.txt"],
    &["before_optimizations.hlo.pb"],
    &[".hlo", ".hlotxt", ".hlo.txt"],
    &[".pb", "snapshot.txt"],
];

pub(super) fn choose(folder: &Path, ops: &[String], python: Option<&Path>) -> Result<PathBuf, Error> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map_ok(|it| it.path()).try_collect());
    let paths: Vec<_> = paths.map_err(|error| files::cannot_read(folder, error))?;
    let of_kind = |endings: &&[&str]| {
        let is_of_kind = |path: &&PathBuf| {
            let name = path.to_string_lossy();
            path.is_file()
                && endings
                    .iter()
                    .any(|ending| name.trim_end_matches(".gz").trim_end_matches(".xz").ends_with(ending))
        };
        Some(paths.iter().filter(is_of_kind).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let Some(mut choices) = KINDS.iter().find_map(of_kind) else {
        return Err(about(
            folder,
            "it is a folder with no HLO text or proto in it. Dump with --xla_dump_hlo_as_text",
        ));
    };
    if choices.len() > 1
        && let Ok(selection) = Selection::new(ops)
        && !selection.is_everything()
    {
        let has_the_ops = |path: &&PathBuf| {
            read_file(path, python).is_ok_and(|it| require_matches(&it, &selection).is_ok())
        };
        let narrowed: Vec<_> = choices.iter().copied().filter(has_the_ops).collect();
        choices = if narrowed.is_empty() { choices } else { narrowed };
    }
    if let [only] = choices.as_slice() {
        say("note", &format!("reading {}", only.display()));
        return Ok((*only).clone());
    }

    let size = |path: &Path| path.metadata().map_or(0, |found| found.len());
    choices.sort_by_cached_key(|&path| (std::cmp::Reverse(size(path)), path));
    let heading =
        format!("{} holds {} modules. Name one of them; the largest are:", folder.display(), choices.len());
    let with_size = |path: &PathBuf| format!("{}  ({} kB)", path.display(), size(path).div_ceil(1000));
    Err(files::name_one(heading, choices.into_iter().map(with_size)))
}
