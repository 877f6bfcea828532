//! The CSV of `rocprofv3 --kernel-trace --marker-trace`. Its columns differ between versions.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::sheet::{Row, Sheet};
use crate::KernelLaunch;
use crate::schema::launch::MOST_ROCM_REGISTERS;
use crate::sources::trace::events::{Labels, Launch, TraceData, When, Work, is_container};
use crate::sources::trace::schedule::kernel_name;

pub(super) const KERNEL_COLUMNS: [&str; 4] = ["Kernel_Name", "Agent_Id", "Start_Timestamp", "End_Timestamp"];
pub(super) const MARKER_COLUMNS: [&str; 4] =
    ["Function", "Correlation_Id", "Start_Timestamp", "End_Timestamp"];
/// A spreadsheet keeps fifteen digits.
const TOO_LONG_FOR_A_SPREADSHEET: u64 = 10_u64.pow(15);

fn times(row: &Row) -> Result<(u64, u64), String> {
    let (start, end) =
        (row.required("Start_Timestamp", Row::whole)?, row.required("End_Timestamp", Row::whole)?);
    if end < start { Err(row.fault("End_Timestamp", "is before its start")) } else { Ok((start, end)) }
}

#[derive(Clone, Default)]
struct Range {
    id: u64,
    labels: Labels,
    call: u64,
    end_ns: u64,
    /// That of XLA's outermost range around it.
    outer_end_ns: u64,
    /// No range follows it within XLA's, so later ids may be those of other code.
    is_last: bool,
}

impl Range {
    /// Whether a kernel whose id follows its own is surely its op's. `earlier` is the id of its kernel before.
    fn holds(&self, kernel: &str, start_ns: u64, id: u64, earlier: Option<u64>) -> bool {
        let (true, Some(op), Some(earlier)) = (self.is_last, &self.labels.op, earlier) else { return true };
        start_ns < self.end_ns
            || kernel.starts_with(&kernel_name(op))
            || (is_container(op) && id - earlier == 1)
    }
}

/// Ranges that are named as XLA names them on CUDA. On ROCm it emits none, so only a job's own code can.
/// Each has the labels of those around it. They are kept by thread and correlation id.
///
/// They are in the host's time, so a kernel may run long after its range has ended. But ids count up,
/// so it was launched in the last range that began on its thread before its own id was given out.
#[derive(Default)]
struct Ranges(BTreeMap<(u64, u64), Range>);

impl Ranges {
    fn read(text: &str) -> Result<Self, String> {
        let sheet = Sheet::find(text, &MARKER_COLUMNS)?
            .ok_or("it is no marker_api_trace.csv or regions_trace.csv of rocprofv3")?;
        let mut all = BTreeMap::new();
        for row in sheet.rows() {
            let place =
                (row.whole("Thread_Id")?.unwrap_or_default(), row.required("Correlation_Id", Row::whole)?);
            all.insert(place, (times(&row)?, Labels::of_range(row.text("Function").unwrap_or_default())));
        }
        let (mut ranges, mut open) = (Self::default(), Vec::<(u64, Range)>::new());
        for ((thread, id), ((start, end_ns), own)) in all {
            if let Some((_, before)) = ranges.0.range_mut((thread, 0)..).next_back() {
                before.is_last = before.outer_end_ns <= start;
            }
            open.retain(|(its_thread, range)| *its_thread == thread && range.end_ns > start);
            let Range { labels: outer, call, outer_end_ns, .. } =
                open.last().map(|(_, range)| range.clone()).unwrap_or_default();
            let call = if own.op.is_some() { id } else { call };
            let outer_end_ns = if outer == Labels::default() { end_ns } else { outer_end_ns };
            let labels = Labels {
                module: own.module.or(outer.module),
                program_id: own.program_id.or(outer.program_id),
                scope: if own.op.is_some() { own.scope } else { outer.scope },
                op: own.op.or(outer.op),
            };
            let range = Range { id, labels, call, end_ns, outer_end_ns, is_last: true };
            ranges.0.insert((thread, id), range.clone());
            open.push((thread, range));
        }
        Ok(ranges)
    }

    fn around(&self, thread: Option<u64>, id: Option<u64>) -> Option<&Range> {
        // Early versions do not name a kernel's thread, which leaves no doubt only if there is one.
        let (first, last) = (self.0.keys().next()?.0, self.0.keys().next_back()?.0);
        let thread = thread.or((first == last).then_some(first))?;
        self.0.range((thread, 0)..=(thread, id?)).next_back().map(|(_, range)| range)
    }
}

/// A kernel as AMD's tools describe it.
pub(super) struct Dispatch<'n> {
    pub name: &'n str,
    /// AMD counts a grid in threads, where CUDA and XLA count blocks.
    pub threads: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// The vector and the accumulation registers.
    pub registers: [Option<u32>; 2],
    pub shared_bytes: Option<u64>,
}

impl Dispatch<'_> {
    pub fn work(self) -> Work {
        let Self { name, threads, block, registers: [vector, accumulation], shared_bytes } = self;
        let launch = KernelLaunch {
            name: name.strip_suffix(".kd").unwrap_or(name).to_owned(),
            time_us: 0.0,
            registers: vector.map(|count| count.saturating_add(accumulation.unwrap_or(0))),
            grid: threads
                .zip(block)
                .map(|(threads, block)| [0, 1, 2].map(|axis| threads[axis].div_ceil(block[axis].max(1)))),
            block,
            static_shared_bytes: shared_bytes,
            dynamic_shared_bytes: None,
            occupancy: None,
        };
        Work::Kernel(launch.without_unreal(MOST_ROCM_REGISTERS))
    }
}

fn work(row: &Row, name: &str) -> Result<Work, String> {
    let dispatch = Dispatch {
        name,
        threads: row.sizes("Grid_Size_")?,
        block: row.sizes("Workgroup_Size_")?,
        registers: [row.small("VGPR_Count")?, row.small("Accum_VGPR_Count")?],
        shared_bytes: row.whole("LDS_Block_Size")?.or(row.whole("Group_Segment_Size")?),
    };
    Ok(dispatch.work())
}

/// `GPU 3` counts GPUs. `Agent 4` and `4` count the CPUs too, so that is not the device's number in JAX.
fn device(row: &Row) -> Result<String, String> {
    let agent = row.required("Agent_Id", Row::name)?.to_lowercase();
    let number = agent.trim_start_matches(|c: char| !c.is_ascii_digit());
    let number: u32 = number.parse().map_err(|_| row.fault("Agent_Id", "names no agent"))?;
    Ok(format!("rocm:{}{number}", if agent.starts_with("gpu") { "" } else { "agent" }))
}

pub(super) fn kernels(sheet: &Sheet, markers: Option<&str>) -> Result<TraceData, String> {
    let ranges = markers.map(Ranges::read).transpose().map_err(|cause| format!("its markers: {cause}"))?;
    let ranges = ranges.filter(|ranges| ranges.0.values().any(|range| range.labels != Labels::default()));
    let (mut data, mut is_rounded) = (TraceData::default(), true);
    let place = |row: &Row| Ok::<_, String>((row.whole("Thread_Id")?, row.whole("Correlation_Id")?));
    let launched: BTreeSet<_> =
        sheet.rows().take_while(|_| ranges.is_some()).map(|row| place(&row)).try_collect()?;
    let mut uncertain = BTreeSet::new();
    for row in sheet.rows() {
        let ((start_ns, end_ns), name) = (times(&row)?, row.required("Kernel_Name", Row::name)?);
        is_rounded &= start_ns >= TOO_LONG_FOR_A_SPREADSHEET && start_ns % 10 == 0 && end_ns % 10 == 0;
        let (thread, id) = place(&row)?;
        let mut range = ranges.as_ref().and_then(|ranges| ranges.around(thread, id));
        let rejected = range.take_if(|range| {
            let earlier = launched.range((thread, Some(range.id))..(thread, id)).next_back();
            !range.holds(&name, start_ns, id.unwrap_or_default(), earlier.and_then(|&(_, id)| id))
        });
        uncertain.extend(rejected.and_then(|range| range.labels.op.clone()));
        let (labels, call) = range.map(|range| (range.labels.clone(), range.call)).unzip();
        // With `--kernel-rename`, a kernel bears its range's name.
        let labels = labels.unwrap_or_else(|| Labels::of_range(&name));
        let when = When { start_ns, nanos: (end_ns - start_ns) as f64, call, step: None };
        data.add(Launch::new(device(&row)?, work(&row, &name)?, labels), when);
    }
    data.warnings.extend(uncertain.iter().map(|op| {
        format!("{op} is the last op of its module, and the markers do not tell if the kernels after its first are its own. They are under (no program), so its time and the step's may be too low")
    }));
    data.warnings.extend(sheet.warning());
    if is_rounded && data.events.len() > 3 {
        data.warnings.push("every timestamp ends in 0. If a spreadsheet has rounded them to 15 digits, times are off by that much".to_owned());
    }
    if ranges.is_some() && data.events.iter().all(|event| event.labels == Labels::default()) {
        data.warnings.push(
            "no kernel was launched in a marker that names an op. Are the two files from one run?".to_owned(),
        );
    }
    Ok(data)
}
