//! One reader for each tool's files.

pub(super) mod jax;
mod nsys;
mod numbers;
mod rocprof;
mod sheet;
mod unfit;

use self::sheet::Sheet;
use crate::sources::trace::events::TraceData;

const KINDS: &str = "hloprof reads jax.profiler's xplane.pb and trace.json.gz, the CSV of `nsys stats -r nvtx_kern_sum`, \
                     `cuda_gpu_trace` or `cuda_gpu_kern_sum`, and rocprofv3's kernel_trace.csv";
const LONGEST_NS: f64 = 86_400e9;

/// A file, unpacked.
#[derive(Clone, Copy)]
pub enum Content<'f> {
    Text(&'f str),
    Binary(&'f [u8]),
}

pub(super) fn read(trace: Content, markers: Option<&str>) -> Result<TraceData, String> {
    let data = by_kind(trace, markers)?;
    match data.events.iter().find(|event| !(0.0..LONGEST_NS).contains(&event.nanos)) {
        Some(event) => Err(format!(
            "`{}` at {} µs on {} has a duration that is negative or over a day. Is the file damaged?",
            event.work.name(),
            event.start_ns as f64 / 1e3,
            event.device
        )),
        None => Ok(data),
    }
}

fn by_kind(trace: Content, markers: Option<&str>) -> Result<TraceData, String> {
    let text = match trace {
        Content::Text(text) => text,
        Content::Binary(bytes) if bytes.starts_with(b"SQLite") || bytes.starts_with(b"NVIDIA") => {
            return Err("it is a profiler's own database. Export it as CSV, as with `nsys stats -r nvtx_kern_sum -f csv`".to_owned());
        }
        Content::Binary(bytes) => {
            return jax::xplane(bytes)
                .map_err(|cause| unfit::nul_in_text(bytes).unwrap_or(format!("{cause}. {KINDS}")));
        }
    };
    unfit::nul_in_text(text.as_bytes()).map_or(Ok(()), Err)?;
    if text.trim_start().starts_with('{') {
        return jax::chrome(text);
    }
    let found = match Sheet::find(text, &rocprof::KERNEL_COLUMNS)? {
        Some(sheet) => Some(rocprof::kernels(&sheet, markers)?),
        None => nsys::read(text)?,
    };
    if let Some(data) = found.filter(|it| !(it.events.is_empty() && it.summaries.is_empty())) {
        return Ok(data);
    }
    unfit::table(text).map_or(Ok(()), Err)?;
    if let Some(data) = nsys::read_headless(text)? {
        return Ok(data);
    }
    if Sheet::find(text, &rocprof::MARKER_COLUMNS)?.is_some() {
        return Err("it has no GPU events, only the host's. Name rocprofv3's kernel_trace.csv, and give this with --markers".to_owned());
    }
    Err(format!("it has no GPU events in any form that is known. {KINDS}"))
}
