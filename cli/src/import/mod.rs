//! `hloprof import`.

mod find;
mod modules;

use std::fs::File;
use std::io::{BufReader, stdout};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::Args;
use hloprof_profile::{Content, ForeignTrace, LARGEST_UNPACKED, TraceKind};

use self::modules::Modules;
use crate::opened::Opened;
use crate::{Destination, Error, dump, files, say};

/// Of a trace that is read into memory as it is. No protobuf is larger.
const LARGEST: u64 = 2 << 30;

#[derive(Args)]
pub struct Import {
    /// An xplane.pb or trace.json.gz of jax.profiler, nsys's SQLite export or a CSV of `nsys stats`, a zip of
    /// nsys-jax, rocprofv3's database or kernel_trace.csv, or a folder with one; `-` is standard input
    trace: PathBuf,
    /// The optimized HLO of the same compile, as text, as a proto or as the folder of a dump. It gives sources,
    /// shapes, and the ops inside GPU graphs. An xplane.pb and a zip hold their own. May be repeated
    #[arg(long, value_name = "FILE")]
    hlo: Vec<PathBuf>,
    /// rocprofv3's marker_api_trace.csv or regions_trace.csv. By default, the one beside the trace
    #[arg(long, value_name = "FILE")]
    markers: Option<PathBuf>,
    /// Also save the profile. With `-` it goes to standard output in place of the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also list set-up modules, every device and kernel, and fused ops
    #[arg(long)]
    all: bool,
}

fn bytes_of(file: Opened) -> Result<Vec<u8>, Error> {
    let limit = if file.is_packed { LARGEST_UNPACKED } else { LARGEST };
    file.whole(limit)
}

fn read(path: &Path, markers: Option<&str>) -> Result<ForeignTrace, Error> {
    let file = Opened::new(path)?;
    let kind = TraceKind::of(&file.head).map_err(|cause| files::about(path, cause))?;
    if markers.is_some() && !dump::is_text(&file.head) {
        say("warning", "the markers are not used: they go with rocprofv3's kernel_trace.csv alone");
    }
    let read = match (kind, !file.is_packed && file.size().is_some()) {
        (TraceKind::Database, true) => ForeignTrace::of_database(path),
        (TraceKind::Archive, true) => ForeignTrace::of_archive(BufReader::new(
            File::open(path).map_err(|error| files::cannot_read(path, error))?,
        )),
        _ if dump::is_text(&file.head) => {
            ForeignTrace::read(Content::Text(&dump::decoded(path, bytes_of(file)?)?), markers)
        }
        _ => ForeignTrace::read(Content::Binary(&bytes_of(file)?), None),
    };
    read.map_err(|cause| files::about(path, cause))
}

pub fn import(call: &Import, python: Option<&Path>) -> Result<(), Error> {
    let is_folder = !files::is_standard_stream(&call.trace) && call.trace.is_dir();
    let trace = if is_folder { find::only_trace_in(&call.trace)? } else { call.trace.clone() };
    let markers = call.markers.clone().or_else(|| find::markers_beside(&trace));
    let inputs = || [&trace].into_iter().chain(&markers).chain(&call.hlo);
    if inputs().filter(|path| files::is_standard_stream(path)).count() > 1 {
        return Err(Error::WrongCall("only one file can come from standard input".to_owned()));
    }
    if let Some(output) = &call.output {
        inputs().try_for_each(|input| files::refuse_to_overwrite(input, "input", output))?;
        files::check_writable(output)?;
    }
    for path in call.hlo.iter().filter(|path| !files::is_standard_stream(path)) {
        path.metadata().map_err(|error| files::cannot_read(path, error))?;
    }
    let markers = markers.map(|path| dump::decoded(&path, bytes_of(Opened::new(&path)?)?)).transpose()?;
    let found = read(&trace, markers.as_deref())?;
    let hlo = if call.hlo.is_empty() { Vec::from_iter(find::dump_beside(&trace)) } else { call.hlo.clone() };
    let modules = Modules::of(&found, &hlo, python)?;
    let imported = found.profile(&modules.given, &modules.known);
    let profile = imported.map_err(|cause| files::about(&trace, cause))?;
    if call.output.as_deref().is_some_and(files::is_standard_stream) {
        profile.warnings.iter().for_each(|warning| say("warning", warning));
    }
    let stream = stdout().as_fd().try_clone_to_owned().ok().map(File::from);
    Destination::new(call.output.clone(), stream, call.all, false).deliver(&profile)
}
