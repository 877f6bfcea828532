//! `hloprof import`.

use std::fs::File;
use std::io::{Read, stdout};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::Args;
use hloprof_profile::{Content, LARGEST_UNPACKED, Profile, Program, unpacked};
use walkdir::WalkDir;

use crate::{Destination, Error, dump, files, say};

/// The files that a folder is searched for, the best first.
const ENDINGS: [&str; 3] = [".xplane.pb", ".trace.json.gz", "kernel_trace.csv"];
/// `jax.profiler` writes to `plugins/profile/<run>/`.
const DEEPEST: usize = 4;

#[derive(Args)]
pub struct Import {
    /// An xplane.pb or trace.json.gz of jax.profiler, a CSV of `nsys stats`, a kernel_trace.csv of
    /// rocprofv3, or a folder with one; `-` is standard input
    trace: PathBuf,
    /// The optimized HLO of the same compile, for sources, shapes, and the ops inside GPU graphs. May be repeated
    #[arg(long, value_name = "FILE")]
    hlo: Vec<PathBuf>,
    /// rocprofv3's marker_api_trace.csv. By default, the one beside the trace
    #[arg(long, value_name = "FILE")]
    markers: Option<PathBuf>,
    /// Also save the profile. With `-` it goes to standard output in place of the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also list set-up modules, every device and kernel, and fused ops
    #[arg(long)]
    all: bool,
}

fn only_trace_in(folder: &Path) -> Result<PathBuf, Error> {
    let entries = WalkDir::new(folder).max_depth(DEEPEST).follow_links(true).sort_by_file_name();
    let all: Vec<_> =
        entries.into_iter().flatten().map(|it| it.into_path()).filter(|it| !it.is_dir()).collect();
    let of_kind =
        |ending: &str| all.iter().filter(|path| path.to_string_lossy().ends_with(ending)).collect::<Vec<_>>();
    match &ENDINGS.into_iter().map(of_kind).find(|found| !found.is_empty()).unwrap_or_default()[..] {
        [] => Err(files::cannot_read(folder, format!("no file in it ends in {}", ENDINGS.join(" or ")))),
        [only] => Ok(only.to_path_buf()),
        several => {
            let heading = format!("{} holds {} traces. Name one:", folder.display(), several.len());
            Err(files::name_one(heading, several.iter().map(|path| path.display())))
        }
    }
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, Error> {
    let too_large =
        || files::cannot_read(path, format!("it is larger than the limit of {} GiB", LARGEST_UNPACKED >> 30));
    if !files::is_standard_stream(path) && path.metadata().is_ok_and(|found| found.len() > LARGEST_UNPACKED) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let read = files::open(path).and_then(|file| file.take(LARGEST_UNPACKED + 1).read_to_end(&mut bytes));
    if read.map_err(|error| files::cannot_read(path, error))? as u64 > LARGEST_UNPACKED {
        return Err(too_large());
    }
    Ok(unpacked(&bytes).map_err(|error| files::cannot_read(path, error))?.unwrap_or(bytes))
}

fn markers_beside(trace: &Path) -> Option<PathBuf> {
    let stem = trace.file_name()?.to_str()?.strip_suffix("kernel_trace.csv")?;
    Some(trace.with_file_name(format!("{stem}marker_api_trace.csv"))).filter(|path| path.is_file())
}

pub fn import(call: &Import) -> Result<(), Error> {
    let is_folder = !files::is_standard_stream(&call.trace) && call.trace.is_dir();
    let trace = if is_folder { only_trace_in(&call.trace)? } else { call.trace.clone() };
    let markers = call.markers.clone().or_else(|| markers_beside(&trace));
    let inputs = || [&trace].into_iter().chain(&markers).chain(&call.hlo);
    if inputs().filter(|path| files::is_standard_stream(path)).count() > 1 {
        return Err(Error::WrongCall("only one file can come from standard input".to_owned()));
    }
    if let Some(output) = &call.output {
        inputs().try_for_each(|input| files::refuse_to_overwrite(input, "input", output))?;
        files::check_writable(output)?;
    }
    let program = |path: &PathBuf| {
        dump::read(path, &[]).and_then(|dump| Program::new(&dump.module).map_err(|cause| dump.error(cause)))
    };
    let programs = call.hlo.iter().map(program).collect::<Result<Vec<_>, _>>()?;
    let markers = markers.map(|path| dump::decoded(&path, bytes_of(&path)?)).transpose()?;

    let bytes = bytes_of(&trace)?;
    let imported = if dump::is_text(&bytes) {
        Profile::imported(Content::Text(&dump::decoded(&trace, bytes)?), markers.as_deref(), &programs)
    } else {
        Profile::imported(Content::Binary(&bytes), None, &programs)
    };
    let profile = imported.map_err(|cause| files::about(&trace, cause))?;
    if call.output.as_deref().is_some_and(files::is_standard_stream) {
        profile.warnings.iter().for_each(|warning| say("warning", warning));
    }
    let stream = stdout().as_fd().try_clone_to_owned().ok().map(File::from);
    Destination::new(call.output.clone(), stream, call.all, false).deliver(&profile)
}
