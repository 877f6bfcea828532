//! The CSV of `nsys stats`.

use std::collections::{BTreeMap, BTreeSet};

use super::sheet::{Row, Sheet};
use crate::sources::trace::events::{Event, Labels, Summary, TraceData, Work};
use crate::{KernelLaunch, MemoryCopy, rounded};

pub(super) const RANGE_COLUMNS: &[&str] = &["NVTX Range", "Kern Inst", "Total Time", "Kernel Name"];
pub(super) const LAUNCH_COLUMNS: &[&str] = &["GrdX", "Start", "Duration", "Name"];
pub(super) const KERNEL_COLUMNS: &[&str] = &["Instances", "Total Time", "Name"];
/// That of `nvtx_kern_sum`.
const HEADER: &str =
    "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time,Avg,Med,Min,Max,StdDev,Kernel Name";
const MEAN_NOTE: &str = "the time is a mean, as the file has no median for it";
const RANGES_NOTE: &str = "it ran in several NVTX ranges that are not XLA's, and only the busiest is counted";

/// `None` if the text has none of nsys's tables. Of several, it takes the one that says most about ops.
pub(super) fn read(text: &str) -> Result<Option<TraceData>, String> {
    let mut data = TraceData::default();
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
    } else {
        return Ok(None);
    };
    data.warnings.extend(sheet.warning());
    Ok(Some(data))
}

pub(super) fn read_headless(text: &str) -> Result<Option<TraceData>, String> {
    let Some(sheet) = Sheet::find_headless(text, HEADER, "PushPop")? else { return Ok(None) };
    let warning = "the file has no header, so it was read as nvtx_kern_sum with times in ns".to_owned();
    let mut data = TraceData::default();
    data.warnings.extend([warning].into_iter().chain(sheet.warning()));
    by_range(&sheet, &mut data)?;
    Ok(Some(data))
}

fn event(sheet: &Sheet, row: &Row, data: &mut TraceData) -> Result<(), String> {
    let (name, nanos) = (row.required("Name", Row::name)?, row.required("Duration", Row::nanos)?);
    // In larger units nsys rounds sizes to three places.
    let bytes = |title| if sheet.unit(title) == Some("B") { row.whole(title) } else { Ok(None) };
    let (time_us, kind) =
        (rounded(nanos / 1e3), name.strip_prefix("[CUDA ").map(|kind| kind.trim_end_matches(']')));
    let work = match kind {
        Some(kind) => {
            let kind = kind
                .replace("memcpy ", "Memcpy")
                .replace("memset", "Memset")
                .replace("Device", "D")
                .replace("Host", "H")
                .replace("-to-", "2")
                .replace("to", "2");
            Work::Copy(MemoryCopy { kind, time_us, bytes: bytes("Bytes")? })
        }
        None => Work::Kernel(KernelLaunch {
            name,
            time_us,
            registers: row.small("Reg/Trd")?,
            grid: row.sizes("Grd")?,
            block: row.sizes("Blk")?,
            static_shared_bytes: bytes("StcSMem")?,
            dynamic_shared_bytes: bytes("DymSMem")?,
            occupancy: None,
        }),
    };
    // Such as `NVIDIA H100 80GB HBM3 (0)`.
    let (model, ordinal) =
        row.text("Device").and_then(|text| text.strip_suffix(')')?.rsplit_once(" (")).unzip();
    let device = data.device(&format!("cuda:{}", ordinal.unwrap_or("0")));
    model.inspect(|&model| device.model = model.to_owned());
    let (device, start_ns) = (device.device.clone(), row.required("Start", Row::nanos)? as u64);
    data.events.push(Event { device, start_ns, nanos, work, labels: Labels::default(), call: None });
    Ok(())
}

/// One kernel's figures within one range.
#[derive(Clone)]
struct Line {
    labels: Labels,
    is_outside_ranges: bool,
    range_count: Option<u64>,
    count: u64,
    total_ns: f64,
    median_ns: Option<f64>,
    deviation_ns: Option<f64>,
}

impl Line {
    fn of(row: &Row, count: &str) -> Result<Self, String> {
        Ok(Self {
            labels: row.text("NVTX Range").map(Labels::of_range).unwrap_or_default(),
            is_outside_ranges: row.text("NVTX Range").is_none(),
            range_count: row.whole("NVTX Inst")?,
            count: row.required(count, Row::whole)?,
            total_ns: row.required("Total Time", Row::nanos)?,
            median_ns: row.nanos("Med")?,
            deviation_ns: row.nanos("StdDev")?,
        })
    }

    fn summary(&self, device: &str, kernel: &str) -> Summary {
        Summary {
            device: device.to_owned(),
            kernel: kernel.to_owned(),
            labels: self.labels.clone(),
            count: self.count,
            op_count: self.range_count.filter(|_| self.labels.op.is_some()),
            steps: self.range_count.filter(|_| self.labels.module.is_some()),
            total_ns: self.total_ns,
            median_ns: self.median_ns.unwrap_or(self.total_ns / self.count.max(1) as f64),
            deviation_ns: self.deviation_ns,
            note: (self.median_ns.is_none() && self.count > 1).then_some(MEAN_NOTE),
        }
    }
}

fn by_range(sheet: &Sheet, data: &mut TraceData) -> Result<(), String> {
    let mut by_kernel = BTreeMap::<_, Vec<Line>>::new();
    for row in sheet.rows() {
        let place = (row.whole("PID")?, row.whole("TID")?, row.required("Kernel Name", Row::name)?);
        by_kernel.entry(place).or_default().push(Line::of(&row, "Kern Inst")?);
    }
    let (mut shared, mut strays) = (BTreeSet::new(), BTreeSet::new());
    for ((_, thread, kernel), lines) in &by_kernel {
        // The report names no device, but XLA drives each from a thread of its own.
        let device = thread.map_or("cuda".to_owned(), |thread| format!("cuda:thread{thread}"));
        let (found, has_lost_ops) = each_once(lines, |line| line.summary(&device, kernel));
        shared.extend(has_lost_ops.then_some(kernel));
        strays.extend(
            found.iter().filter(|it| it.labels.module.is_none()).filter_map(|it| it.labels.op.clone()),
        );
        data.summaries.extend(found);
    }
    if let Some(kernel) = shared.first() {
        data.warnings.push(format!("the file does not tell which module's ops ran a kernel that several modules share, such as {kernel}. Each module has it as a row of its own"));
    }
    if let Some(op) = strays.first().filter(|_| data.summaries.iter().any(|it| it.labels.module.is_some())) {
        data.warnings.push(format!("some ops, such as {op}, are in no module's range, so a step may lack them. Is the file cut short?"));
    }
    Ok(())
}

/// Every range around a kernel counts it: its module's, a loop's, its op's and a library's.
/// Also says whether ops were dropped, as their module is not known.
fn each_once(lines: &[Line], summary: impl Fn(&Line) -> Summary) -> (Vec<Summary>, bool) {
    let modules: Vec<_> = lines.iter().filter(|line| line.labels.module.is_some()).collect();
    let mut ops: Vec<_> = lines.iter().filter(|line| line.labels.leaf_op().is_some()).collect();
    let count = |lines: &[&Line]| lines.iter().fold(0_u64, |sum, line| sum.saturating_add(line.count));
    let total_ns = |lines: &[&Line]| lines.iter().map(|line| line.total_ns).sum::<f64>();
    let busiest = lines.iter().filter(|line| !line.is_outside_ranges).max_by_key(|line| line.count);
    let all = if modules.is_empty() { busiest.into_iter().collect() } else { modules.clone() };
    let is_same = |a: &Line, b: &Line| (a.count, a.total_ns) == (b.count, b.total_ns);
    // Two ops' ranges nest, as an async start's around what it wraps, if they hold the same runs.
    if count(&ops) > count(&modules) {
        ops.sort_by(|a, b| a.total_ns.total_cmp(&b.total_ns));
        let is_start = |line: &Line| line.labels.op.as_ref().is_some_and(|op| op.contains("-start"));
        ops.dedup_by(|a, b| is_same(a, b) && (!modules.is_empty() || is_start(a) || is_start(b)));
    }
    let within = |line: &Line, module: &Line| {
        let Labels { op, scope, .. } = line.labels.clone();
        let labels = Labels { op, scope, ..module.labels.clone() };
        Summary { labels, steps: module.range_count, ..summary(line) }
    };
    let only_op_of = |module: &&Line| {
        let op = ops.iter().find(|op| is_same(op, module))?;
        (modules.iter().filter(|other| is_same(other, module)).count() == 1).then(|| within(op, module))
    };
    let mut found: Vec<_> = match (&modules[..], &ops[..]) {
        ([module], _) => ops.iter().map(|op| within(op, module)).collect(),
        // One range's name can stand for an op in each of several modules.
        ([_, _, ..], [op]) if op.count == count(&modules) => {
            let of_module = |module: &&Line| {
                let range_count =
                    op.range_count.and_then(|ranges| ranges.checked_mul(module.count)?.checked_div(op.count));
                within(&Line { labels: op.labels.clone(), range_count, ..(*module).clone() }, module)
            };
            modules.iter().map(of_module).collect()
        }
        ([_, _, ..], _) => {
            let paired = modules.iter().map(only_op_of).collect::<Option<_>>();
            paired.filter(|_| ops.len() == modules.len()).unwrap_or_default()
        }
        ([], _) => ops.iter().map(|op| summary(op)).collect(),
    };
    let has_lost_ops = found.is_empty() && !ops.is_empty();
    let unnamed = |line: &Line| Line {
        labels: Labels { op: None, scope: None, ..line.labels.clone() },
        ..line.clone()
    };
    if found.is_empty() {
        let are_foreign = modules.is_empty()
            && lines.iter().any(|line| !line.is_outside_ranges && line.count != count(&all));
        let noted = |it: Summary| Summary { note: are_foreign.then_some(RANGES_NOTE).or(it.note), ..it };
        found.extend(all.iter().map(|line| noted(summary(&unnamed(line)))));
    } else if let count @ 1.. = count(&all).saturating_sub(count(&ops)) {
        let total_ns = (total_ns(&all) - total_ns(&ops)).max(0.0);
        let rest = Line { count, total_ns, median_ns: None, deviation_ns: None, ..unnamed(all[0]) };
        found.push(summary(&rest));
    }
    found.extend(lines.iter().filter(|line| line.is_outside_ranges).map(summary));
    (found, has_lost_ops)
}
