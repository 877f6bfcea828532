//! What a file is, by how it begins.

use encoding_rs::UTF_8;

pub(super) const IS_HLO: &str =
    "it is HLO, not a trace. Give it with --hlo beside a trace, or run it with `hloprof replay`";
const NSYS_REPORT: &str = "it is nsys's own report, which only nsys reads. Import what `nsys export -t sqlite FILE.nsys-rep` makes of it";
const MAGIC: [(&[u8], &str); 3] = [
    (b"NVIDIA Tegra Profiler", NSYS_REPORT),
    (
        b"U3w[END]NVIDIA",
        "it is nsys's raw stream. Make a report of it with nsys's QdstrmImporter, and import what `nsys export -t sqlite` makes of that",
    ),
    (
        b"NVR\0",
        "it is a report of Nsight Compute, which times kernels apart from their program. Record with nsys or jax.profiler",
    ),
];
/// What a JSON text is, if it holds one of these near its start.
const JSON: [(&[&str], &str); 6] = [
    (
        &["The slice of a fused op"],
        "it is hloprof's own export for Perfetto. Use the profile that it was made of",
    ),
    (
        &["\"cell_type\"", "\"nbformat\""],
        "it is a notebook, not a trace. Import the folder that `jax.profiler.trace` wrote when it ran",
    ),
    (&["\"hloprof-profile\""], "it is a profile already. Show it with `hloprof report`"),
    (
        &["\"rocprofiler-sdk-tool\""],
        "it is rocprofv3's JSON. Record with `--output-format rocpd`, the default of ROCm 7, or with `--output-format csv`",
    ),
    (
        &["\"schemaVersion\"", "\"cpu_op\"", "\"distributedInfo\""],
        "it is a trace of PyTorch's profiler, which names no HLO ops. For PyTorch/XLA, record with `torch_xla.debug.profiler` and import its xplane.pb, or record with nsys",
    ),
    (
        &["\"Total Time (", "\"Duration ("],
        "it is a report of nsys as JSON. Run `nsys stats` with `-f csv`, or import what `nsys export -t sqlite` makes",
    ),
];
/// Only traces hold these.
const SIGNS: [&str; 8] = [
    "\"traceEvents\"",
    "\"rocprofiler-sdk-tool\"",
    "NVTX Range",
    "Total Time (",
    "Start (ns)",
    "Start_Timestamp",
    "TotalDurationNs",
    "\"schemaVersion\"",
];
const XPLANE_SIGNS: [&str; 2] = ["/host:", "/device:"];

/// How a trace is best read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TraceKind {
    Database,
    Archive,
    Other,
}

fn start(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    UTF_8.decode(&bytes[..bytes.len().min(TraceKind::HEAD_BYTES)]).0
}

impl TraceKind {
    /// So much of a file's start is looked at.
    pub const HEAD_BYTES: usize = 4096;

    /// Refuses, with the next step, what is known to be no trace that hloprof reads.
    pub fn of(head: &[u8]) -> Result<Self, String> {
        let text = start(head);
        let is_json = text.trim_start().strip_prefix('[').unwrap_or(&text).trim_start().starts_with('{');
        let of_json = JSON.iter().find(|(signs, _)| is_json && signs.iter().any(|sign| text.contains(sign)));
        let refusal =
            MAGIC.iter().find(|(magic, _)| head.starts_with(magic)).map(|it| it.1).or(of_json.map(|it| it.1));
        let is_hlo =
            ["HloModule ", "hlo_module {", "hlo {"].iter().any(|it| text.trim_start().starts_with(it))
                || text.contains("\ncomputations {");
        match refusal.or(is_hlo.then_some(IS_HLO)) {
            Some(cause) => Err(cause.to_owned()),
            None if head.starts_with(b"SQLite format 3\0") => Ok(Self::Database),
            None if head.starts_with(b"PK\x03\x04") => Ok(Self::Archive),
            None => Ok(Self::Other),
        }
    }

    /// Whether it is some profiler's file, for a command that wants another kind.
    pub fn is_likely(head: &[u8]) -> bool {
        let text = start(head);
        let is_xplane = head.starts_with(b"\n")
            && XPLANE_SIGNS.iter().any(|sign| text.find(sign).is_some_and(|at| at < 32));
        is_xplane
            || [b"SQLite format 3\0", &b"PAR1"[..]]
                .into_iter()
                .chain(MAGIC.map(|it| it.0))
                .any(|magic| head.starts_with(magic))
            || (SIGNS.iter().any(|sign| text.contains(sign)) && !text.contains("HloModule "))
    }
}
