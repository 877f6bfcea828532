//! Writes launches as each tool does.

use hloprof_profile::xspace::{Event, Line, Metadata, Plane, Space, Stat, Value};
use itertools::Itertools;
use prost::Message;
use rusqlite::{Connection, MAIN_DB, params};
use serde_json::json;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub device: u64,
    pub start: u64,
    pub nanos: u64,
    pub kernel: String,
    pub module: Option<String>,
    pub op: Option<String>,
    pub scope: Option<String>,
    /// Numbers the calls of ops, and those of modules.
    pub call: u64,
    pub step: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray)]
pub enum Tool {
    Json,
    OlderJson,
    Xplane,
    NsysExport,
    NsysRanges,
    NsysUserRanges,
    NsysProjected,
    NsysLaunches,
    Rocpd,
    RocprofCsv,
}

impl Launch {
    fn stats(&self, has_calls: bool) -> Vec<(&'static str, String)> {
        let all = [
            ("kernel_details", Some("regs:32 grid:8,1,1 block:128,1,1".to_owned())),
            ("hlo_module", self.module.clone()),
            ("hlo_op", self.op.clone()),
            ("name", self.scope.clone()),
            ("scope_range_id", has_calls.then(|| self.call.to_string())),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// With the number of each range's call.
    fn ranges(&self) -> impl Iterator<Item = (String, u64)> {
        let module = self
            .module
            .as_ref()
            .map(|name| (format!("XlaModule:#hlo_module={name},program_id=1#"), self.step));
        module.into_iter().chain(self.op.as_ref().map(|op| (format!("Thunk:#hlo_op={op}#"), self.call)))
    }
}

impl Tool {
    pub fn names_ops(self) -> bool {
        !matches!(self, Self::NsysUserRanges | Self::NsysLaunches | Self::Rocpd | Self::RocprofCsv)
    }

    pub fn write(self, all: &[Launch]) -> Vec<u8> {
        let csv = |header: &str, line: fn(&Launch) -> String| {
            format!("{header}\n{}\n", all.iter().map(line).join("\n")).into()
        };
        match self {
            Self::Json | Self::OlderJson => json(all, self == Self::Json),
            Self::Xplane => space(all).encode_to_vec(),
            Self::NsysExport => nsys_export(all),
            Self::NsysRanges => nsys_ranges(all, |it| it.ranges().collect()),
            Self::NsysUserRanges => nsys_ranges(all, |it| vec![(format!(":step {}", it.step), 0)]),
            Self::NsysProjected => nsys_projected(all),
            Self::NsysLaunches => csv("Start (ns),Duration (ns),GrdX,Device,Name", |it| {
                format!("{},{},8,A100 ({}),{}", it.start, it.nanos, it.device, it.kernel)
            }),
            Self::Rocpd => rocpd(all),
            Self::RocprofCsv => csv("Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp", |it| {
                format!("GPU {},{},{},{}", it.device, it.kernel, it.start, it.start + it.nanos)
            }),
        }
    }
}

fn json(all: &[Launch], has_calls: bool) -> Vec<u8> {
    let process =
        |id| json!({ "name": "process_name", "pid": id, "args": { "name": format!("/device:GPU:{id}") } });
    let event = |it: &Launch| {
        let args: serde_json::Map<_, _> =
            it.stats(has_calls).into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        json!({ "name": it.kernel, "pid": it.device, "tid": 7, "ts": it.start as f64 / 1e3, "dur": it.nanos as f64 / 1e3, "args": args })
    };
    let events = all.iter().map(|it| it.device).unique().map(process).chain(all.iter().map(event));
    json!({ "traceEvents": events.collect_vec() }).to_string().into()
}

fn id_in(names: &mut std::collections::BTreeMap<i64, Metadata>, name: &str) -> i64 {
    let id = names.values().find(|it| it.name == name).map_or(names.len() as i64 + 1, |it| it.id);
    names.insert(id, Metadata { id, name: name.to_owned(), stats: Vec::new() });
    id
}

pub fn space(all: &[Launch]) -> Space {
    let plane = |device| {
        let mut plane = Plane { name: format!("/device:GPU:{device}"), ..Plane::default() };
        let event = |it: &Launch| {
            let stat = |(key, text): (_, String)| Stat {
                metadata_id: id_in(&mut plane.stat_metadata, key),
                value: Some(Value::Text(text.into())),
            };
            Event {
                stats: it.stats(true).into_iter().map(stat).collect(),
                metadata_id: id_in(&mut plane.event_metadata, &it.kernel),
                offset_ps: Some(1000 * it.start as i64),
                duration_ps: 1000 * it.nanos as i64,
            }
        };
        let events = all.iter().filter(|it| it.device == device).map(event).collect();
        Plane {
            lines: vec![Line { name: "Stream #7(Compute)".to_owned(), events, ..Line::default() }],
            ..plane
        }
    };
    Space { planes: all.iter().map(|it| it.device).unique().map(plane).collect(), ..Space::default() }
}

/// Here an op's kernels have no gaps.
fn nsys_projected(all: &[Launch]) -> Vec<u8> {
    let mut text = "Name,Projected Start (ns),Projected Duration (ns),TID,RangeId,ParentId\n".to_owned();
    for step in all.chunk_by(|one, next| (one.device, one.step) == (next.device, next.step)) {
        let id = 1000 + step[0].step;
        let ops =
            step.chunk_by(|one, next| one.call == next.call).map(|op| (op, 1, op[0].call, id.to_string()));
        for (launches, level, id, parent) in ops.chain([(step, 0, id, String::new())]) {
            let (name, Launch { start, device, .. }) =
                (launches[0].ranges().nth(level).unwrap().0, &launches[0]);
            let nanos: u64 = launches.iter().map(|it| it.nanos).sum();
            text += &format!("\"{name}\",{start},{nanos},{device},{id},{parent}\n");
        }
    }
    text.into()
}

fn nsys_ranges(all: &[Launch], ranges: fn(&Launch) -> Vec<(String, u64)>) -> Vec<u8> {
    let in_ranges = all.iter().flat_map(|it| {
        let outside = ranges(it).is_empty().then(|| (String::new(), 0));
        ranges(it)
            .into_iter()
            .chain(outside)
            .map(move |(range, call)| ((range, it.device, &it.kernel), (call, it.nanos)))
    });
    let line = |((range, device, kernel), runs): (_, Vec<(u64, u64)>)| {
        let (calls, times) =
            (runs.iter().map(|it| it.0).unique().count(), runs.iter().map(|it| it.1).sorted().collect_vec());
        let (count, total) = (times.len(), times.iter().sum::<u64>());
        format!(
            "\"{range}\",1,{device},{calls},{count},{total},{},{},{},{kernel}\n",
            times[count / 2],
            times[0],
            times[count - 1]
        )
    };
    let header =
        "NVTX Range,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),Med (ns),Min (ns),Max (ns),Kernel Name\n";
    (header.to_owned() + &in_ranges.into_group_map().into_iter().sorted().map(line).join("")).into()
}

pub fn database(schema: &str, fill: impl Fn(&Connection) -> rusqlite::Result<()>) -> Vec<u8> {
    let database = Connection::open_in_memory().unwrap();
    database.execute_batch(schema).and_then(|()| fill(&database)).unwrap();
    database.serialize(MAIN_DB).unwrap().to_vec()
}

/// Each device has a process, whose correlation ids are its own.
fn nsys_export(all: &[Launch]) -> Vec<u8> {
    let schema = "CREATE TABLE StringIds (id, value);
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, globalPid, correlationId, demangledName);
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, globalTid, correlationId);
        CREATE TABLE NVTX_EVENTS (start, end, text, globalTid);";
    database(schema, |database| {
        for (device, launches) in all.iter().into_group_map_by(|it| it.device as i64) {
            let (process, numbered) = ((device + 1) << 24, || launches.iter().zip(0_i64..));
            for (it, id) in numbered() {
                let (start, end, name) = (it.start as i64, (it.start + it.nanos) as i64, process + id);
                database.execute("INSERT INTO StringIds VALUES (?, ?)", params![name, it.kernel])?;
                database.execute(
                    "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, ?, ?, ?, ?)",
                    [start, end, device, process, id, name],
                )?;
                database.execute(
                    "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?)",
                    [10 * id, process + 5, id],
                )?;
            }
            for ((text, _), ids) in
                numbered().flat_map(|(it, id)| it.ranges().map(move |range| (range, id))).into_group_map()
            {
                let margin = if text.starts_with("Thunk") { 1 } else { 2 };
                let row = params![10 * ids[0] - margin, 10 * ids[ids.len() - 1] + margin, text, process + 5];
                database.execute("INSERT INTO NVTX_EVENTS VALUES (?, ?, ?, ?)", row)?;
            }
        }
        Ok(())
    })
}

/// The columns that hloprof reads of ROCm 7's views.
pub const ROCPD: &str = "CREATE TABLE rocpd_info_agent (type, type_index, name, product_name);
    CREATE TABLE dispatches (name, agent_type_index, start, end);
    CREATE VIEW kernels AS SELECT *, 1 AS nid, 9 AS pid, '' AS region, 'GPU' AS agent_type, 512 AS lds_size, 300 AS vgpr_count,
        1024 AS grid_x, 1 AS grid_y, 1 AS grid_z, 256 AS workgroup_x, 1 AS workgroup_y, 1 AS workgroup_z FROM dispatches;
    CREATE TABLE memory_copies (nid, pid, start, end, size, src_agent_type, src_agent_type_index, dst_agent_type, dst_agent_type_index);";

fn rocpd(all: &[Launch]) -> Vec<u8> {
    database(ROCPD, |database| {
        all.iter().try_for_each(|it| {
            let row = params![it.kernel, it.device as i64, it.start as i64, (it.start + it.nanos) as i64];
            database.execute("INSERT INTO dispatches VALUES (?, ?, ?, ?)", row).map(drop)
        })
    })
}
