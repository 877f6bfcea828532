//! Finds the files of a trace.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Error, files};

/// The files that a folder is searched for, the best first.
const ENDINGS: [&str; 7] = [
    ".xplane.pb",
    ".trace.json.gz",
    "kernel_trace.csv",
    "results.db",
    ".sqlite",
    "trace.parquet",
    ".nsys-rep",
];
/// In an unpacked archive of nsys-jax.
const RANGES: &str = "nvtx_gpu_proj_trace/trace.parquet";
/// `jax.profiler` writes to `plugins/profile/<run>/`.
const DEEPEST: usize = 4;

pub(super) fn only_trace_in(folder: &Path) -> Result<PathBuf, Error> {
    let entries = WalkDir::new(folder).max_depth(DEEPEST).follow_links(true).sort_by_file_name();
    let all: Vec<_> =
        entries.into_iter().flatten().map(|it| it.into_path()).filter(|it| !it.is_dir()).collect();
    let of_kind =
        |ending: &str| all.iter().filter(|path| path.to_string_lossy().ends_with(ending)).collect::<Vec<_>>();
    match &ENDINGS.into_iter().map(of_kind).find(|found| !found.is_empty()).unwrap_or_default()[..] {
        [] => Err(files::cannot_read(
            folder,
            format!("no file in it ends in {}. The folder of a dump goes with --hlo", ENDINGS.join(", ")),
        )),
        [only] => Ok(only.to_path_buf()),
        several => {
            let heading = format!("{} holds {} traces. Name one:", folder.display(), several.len());
            Err(files::name_one(heading, several.iter().map(|path| path.display())))
        }
    }
}

pub(super) fn markers_beside(trace: &Path) -> Option<PathBuf> {
    let stem = trace.file_name()?.to_str()?.strip_suffix("kernel_trace.csv")?;
    let beside =
        ["marker_api", "regions"].map(|kind| trace.with_file_name(format!("{stem}{kind}_trace.csv")));
    beside.into_iter().find(|path| path.is_file())
}

pub(super) fn dump_beside(trace: &Path) -> Option<PathBuf> {
    Some(trace.parent()?.with_file_name("dump")).filter(|dump| trace.ends_with(RANGES) && dump.is_dir())
}
