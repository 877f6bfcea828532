//! One reader for each tool's files.

pub(super) mod archive;
mod cells;
mod chrome;
pub(super) mod database;
pub(super) mod jax;
mod kind;
mod nsys;
mod nsys_ranges;
mod numbers;
mod parquet;
mod projected;
mod rocprof;
mod sheet;
mod unfit;

pub use self::kind::TraceKind;
use self::sheet::Sheet;
use crate::ProtoFile;
use crate::sources::trace::events::TraceData;

const KINDS: &str = "hloprof reads jax.profiler's xplane.pb and trace.json.gz, nsys's SQLite export and the CSV of its \
                     kernel reports, nsys-jax's zip, and rocprofv3's database and kernel_trace.csv";
const LONGEST_NS: f64 = 86_400e9;
/// In one table of a database or an archive.
const MOST_EVENTS: usize = 50_000_000;

/// A file, unpacked.
#[derive(Clone, Copy)]
pub enum Content<'f> {
    Text(&'f str),
    Binary(&'f [u8]),
}

pub(super) fn check_durations(data: &TraceData) -> Result<(), String> {
    match data.events.iter().find(|event| !(0.0..LONGEST_NS).contains(&event.when.nanos)) {
        Some(event) => Err(format!(
            "`{}` at {} µs on {} has a duration that is negative or over a day. Is the file damaged?",
            event.work.name(),
            event.when.start_ns as f64 / 1e3,
            event.device
        )),
        None => Ok(()),
    }
}

pub(super) fn by_kind(trace: Content, markers: Option<&str>) -> Result<TraceData, String> {
    match trace {
        Content::Text(text) => TraceKind::of(text.as_bytes()).and_then(|_| of_text(text, markers)),
        Content::Binary(bytes) => match TraceKind::of(bytes)? {
            TraceKind::Database => database::of_bytes(bytes),
            TraceKind::Archive => archive::read(std::io::Cursor::new(bytes)),
            TraceKind::Other => of_binary(bytes),
        },
    }
}

fn of_binary(bytes: &[u8]) -> Result<TraceData, String> {
    if bytes.starts_with(b"PAR1") {
        let mut data = TraceData::default();
        parquet::ranges(bytes.to_vec())?.add_to(&mut data, |(_, thread)| format!("cuda:thread{thread}"))?;
        return Ok(data);
    }
    if ProtoFile::read(bytes).is_some() {
        return Err(kind::IS_HLO.to_owned());
    }
    let read = jax::Outline::of(bytes).and_then(|space| space.of_gpus());
    read.map_err(|cause| unfit::nul_in_text(bytes).unwrap_or(format!("{cause}. {KINDS}")))
}

fn of_text(text: &str, markers: Option<&str>) -> Result<TraceData, String> {
    unfit::nul_in_text(text.as_bytes()).map_or(Ok(()), Err)?;
    if text.trim_start().starts_with('{') {
        return chrome::read(text);
    }
    // Its bars would pass for delimiters.
    unfit::text_table(text, "+---").map_or(Ok(()), Err)?;
    let found = match Sheet::find(text, &rocprof::KERNEL_COLUMNS)? {
        Some(sheet) => Some(rocprof::kernels(&sheet, markers)?),
        None => nsys::read(text)?,
    };
    if let Some(data) = found.filter(|it| !(it.events.is_empty() && it.summaries.is_empty())) {
        return Ok(data);
    }
    unfit::text_table(text, "----").or_else(|| unfit::table(text)).map_or(Ok(()), Err)?;
    if let Some(data) = nsys::read_headless(text)? {
        return Ok(data);
    }
    if Sheet::find(text, &rocprof::MARKER_COLUMNS)?.is_some() {
        return Err("it has no GPU events, only the host's. Name rocprofv3's kernel_trace.csv, and give this with --markers".to_owned());
    }
    Err(format!("it has no GPU events in any form that is known. {KINDS}"))
}
