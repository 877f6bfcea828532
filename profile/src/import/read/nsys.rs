//! The CSV of `nsys stats`.

use super::nsys_ranges::{Line, by_range};
use super::projected::Ranges;
use super::sheet::{Row, Sheet};
use crate::KernelLaunch;
use crate::schema::launch::MOST_CUDA_REGISTERS;
use crate::sources::trace::events::{Labels, Launch, Source, TraceData, When, Work};

pub(super) const RANGE_COLUMNS: &[&str] = &["NVTX Range", "Kern Inst", "Total Time", "Kernel Name"];
pub(super) const LAUNCH_COLUMNS: &[&str] = &["GrdX", "Start", "Duration", "Name"];
pub(super) const KERNEL_COLUMNS: &[&str] = &["Instances", "Total Time", "Name"];
/// That of `nvtx_kern_sum`.
const HEADER: &str =
    "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time,Avg,Med,Min,Max,StdDev,Kernel Name";
pub(super) const PROJECTED_COLUMNS: &[&str] =
    &["Projected Start", "Projected Duration", "Name", "RangeId", "ParentId"];

fn report() -> TraceData {
    let mut data = TraceData::default();
    data.source = Source::NsysReport;
    data
}

/// `None` if the text has none of nsys's tables. Of several, it takes the one that says most about ops.
pub(super) fn read(text: &str) -> Result<Option<TraceData>, String> {
    let mut data = report();
    let ranges = Sheet::find(text, RANGE_COLUMNS)?;
    let sheet = if let Some(sheet) = ranges.filter(|sheet| sheet.rows().next().is_some()) {
        by_range(&sheet, &mut data)?;
        sheet
    } else if let Some(sheet) = Sheet::find(text, LAUNCH_COLUMNS)? {
        sheet.rows().try_for_each(|row| event(&sheet, &row, &mut data))?;
        sheet
    } else if let Some(sheet) = Sheet::find(text, KERNEL_COLUMNS)? {
        for row in sheet.rows() {
            data.summaries
                .push(Line::of(&row, "Instances")?.summary("cuda", &row.required("Name", Row::name)?));
        }
        sheet
    } else if let Some(sheet) = Sheet::find(text, PROJECTED_COLUMNS)? {
        let mut ranges = Ranges::default();
        sheet.rows().try_for_each(|row| projected(&row, &mut ranges))?;
        ranges.add_to(&mut data, |(_, thread)| format!("cuda:thread{thread}"))?;
        sheet
    } else {
        return Ok(None);
    };
    data.warnings.extend(sheet.warning());
    Ok(Some(data))
}

pub(super) fn read_headless(text: &str) -> Result<Option<TraceData>, String> {
    let Some(sheet) = Sheet::find_headless(text, HEADER, "PushPop")? else { return Ok(None) };
    let warning = "the file has no header, so it was read as nvtx_kern_sum with times in ns".to_owned();
    let mut data = report();
    data.warnings.extend([warning].into_iter().chain(sheet.warning()));
    by_range(&sheet, &mut data)?;
    Ok(Some(data))
}

fn event(sheet: &Sheet, row: &Row, data: &mut TraceData) -> Result<(), String> {
    let (name, nanos) = (row.required("Name", Row::name)?, row.required("Duration", Row::nanos)?);
    // In larger units nsys rounds sizes to three places.
    let bytes = |title| if sheet.unit(title) == Some("B") { row.whole(title) } else { Ok(None) };
    let work = match name.strip_prefix("[CUDA ") {
        Some(kind) => Work::copy(copy_kind(kind.trim_end_matches(']')), bytes("Bytes")?),
        None => {
            let launch = KernelLaunch {
                name,
                time_us: 0.0,
                registers: row.small("Reg/Trd")?,
                grid: row.sizes("Grd")?,
                block: row.sizes("Blk")?,
                static_shared_bytes: bytes("StcSMem")?,
                dynamic_shared_bytes: bytes("DymSMem")?,
                occupancy: None,
            };
            Work::Kernel(launch.without_unreal(MOST_CUDA_REGISTERS))
        }
    };
    // Such as `NVIDIA H100 80GB HBM3 (0)`.
    let (model, ordinal) =
        row.text("Device").and_then(|text| text.strip_suffix(')')?.rsplit_once(" (")).unzip();
    let device = data.device(&format!("cuda:{}", ordinal.unwrap_or("0")));
    model.inspect(|&model| device.model = model.to_owned());
    let (device, start_ns) = (device.device.clone(), row.required("Start", Row::nanos)? as u64);
    data.add(Launch::new(device, work, Labels::default()), When { start_ns, nanos, ..When::default() });
    Ok(())
}

/// XLA's name for what nsys calls `memcpy Host-to-Device`, or once `memcpy HtoD`.
pub(super) fn copy_kind(name: &str) -> String {
    let words = [
        ("memcpy ", "Memcpy"),
        ("memset", "Memset"),
        ("Device", "D"),
        ("Host", "H"),
        ("Peer", "P"),
        ("-to-", "2"),
        ("to", "2"),
    ];
    words.into_iter().fold(name.to_owned(), |name, (word, short)| name.replace(word, short))
}

fn projected(row: &Row, ranges: &mut Ranges) -> Result<(), String> {
    let thread = (row.whole("PID")?.unwrap_or(0), row.whole("TID")?.unwrap_or(0));
    let start = row.required("Projected Start", Row::nanos)?;
    let span = start as u64..(start + row.required("Projected Duration", Row::nanos)?) as u64;
    ranges.add(
        row.text("Name").unwrap_or_default(),
        thread,
        span,
        row.whole("RangeId")?,
        row.whole("ParentId")?,
    );
    Ok(())
}
