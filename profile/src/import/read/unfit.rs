//! Why a file that is nearly a trace is none.

use super::cells::{DELIMITERS, cells};
use super::sheet::key;
use super::{nsys, rocprof};

/// A header is below the log, which is short.
const MOST_LINES: usize = 1000;
const TABLES: [(&str, &[&str]); 5] = [
    ("nsys's nvtx_gpu_proj_trace", nsys::PROJECTED_COLUMNS),
    ("nsys's nvtx_kern_sum", nsys::RANGE_COLUMNS),
    ("rocprofv3's kernel_trace.csv", &rocprof::KERNEL_COLUMNS),
    ("nsys's cuda_gpu_trace", nsys::LAUNCH_COLUMNS),
    ("nsys's cuda_gpu_kern_sum", nsys::KERNEL_COLUMNS),
];
/// Columns that only nsys's other reports have, beside a time.
const OF_OTHER_REPORTS: [&str; 7] =
    ["Range", "Num Calls", "Operation", "DurChild", "T-Pri", "API Start", "QCount"];
/// The same for AMD's tools.
const OF_AMDS_OTHER_FILES: [(&str, &str); 2] = [
    (
        "TotalDurationNs",
        "is the header of rocprof's statistics. Import rocprofv3's database or its kernel_trace.csv",
    ),
    ("BeginNs", "is the header of the old rocprof's results. Record with `rocprofv3 --kernel-trace`"),
];

/// Unless there are other control characters too, as in any binary file.
pub(super) fn nul_in_text(bytes: &[u8]) -> Option<String> {
    let at = bytes.iter().position(|&byte| byte == 0)?;
    let is_text = bytes
        .iter()
        .all(|&byte| matches!(byte, 0 | 0x1b) || !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let line = bytes[..at].iter().filter(|&&byte| byte == b'\n').count() + 1;
    (is_text && at > 0)
        .then(|| format!("line {line} has a NUL byte, which no text has. Is the file damaged?"))
}

fn of_header(line: &str, delimiter: u8) -> Option<String> {
    let keys: Vec<_> = cells(line, delimiter).iter().map(key).collect();
    let has = |title: &str| keys.contains(&key(title));
    if OF_OTHER_REPORTS.into_iter().any(has) && line.contains("s)") {
        return Some(
            "is the header of an nsys report that lists no kernels with their times on the GPU. Import what `nsys export -t sqlite` makes, or `nsys stats -r nvtx_kern_sum -f csv`"
                .to_owned(),
        );
    }
    if let Some((_, cause)) = OF_AMDS_OTHER_FILES.iter().find(|(title, _)| has(title)) {
        return Some((*cause).to_owned());
    }
    TABLES.into_iter().find_map(|(table, titles)| {
        match titles.iter().filter(|title| !has(title)).collect::<Vec<_>>()[..] {
            [] => Some(format!("is the header of {table}, but no row follows: it has no GPU events")),
            [title] => Some(format!("is like the header of {table}, but lacks the column {title}")),
            _ => None,
        }
    })
}

fn of_line(line: &str, delimiter: u8) -> Option<String> {
    let all = cells(line, delimiter);
    let is_of_table = |cell: &str| {
        DELIMITERS.into_iter().any(|inner| of_header(cell, inner).is_some()) || cell.contains(",PushPop,")
    };
    match all.iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>()[..] {
        [only] if line.starts_with('"') && line.contains(&only.replace('"', "\"\"")) && is_of_table(only) => {
            Some("is quoted as one cell, as by a spreadsheet that did not split it. Import the file as the profiler wrote it".to_owned())
        }
        _ => of_header(line, delimiter),
    }
}

/// For a text in which no table with rows was found.
pub(super) fn table(text: &str) -> Option<String> {
    text.lines().take(MOST_LINES).zip(1..).find_map(|(line, number)| {
        let cause = DELIMITERS.into_iter().find_map(|delimiter| of_line(line, delimiter))?;
        Some(format!("line {number} {cause}"))
    })
}

/// nsys's forms for a terminal have a `rule` below their titles.
pub(super) fn text_table(text: &str, rule: &str) -> Option<String> {
    let is_header = |line: &str| line.contains("Time (") || line.contains("Duration (");
    let mut pairs = text.lines().take(MOST_LINES).zip(text.lines().skip(1));
    let at = pairs.position(|(line, next)| is_header(line) && next.trim_start().starts_with(rule))?;
    Some(format!(
        "line {} begins a text table of nsys, which cuts long names short. Run `nsys stats -r nvtx_kern_sum -f csv`, or import what `nsys export -t sqlite` makes",
        at + 1
    ))
}
