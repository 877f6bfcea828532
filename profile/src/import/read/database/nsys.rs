//! The export by `nsys export -t sqlite`.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::super::nsys::copy_kind;
use super::nsys_ranges::{Host, Origin, Strings};
use super::{Database, Devices, Row};
use crate::schema::launch::MOST_CUDA_REGISTERS;
use crate::sources::trace::events::{Launch, TraceData, When, Work};
use crate::{DeviceProfile, KernelLaunch};

const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const FILLS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
// Of a diagnostic's severities.
const WARNING: u64 = 2;
const ERROR: u64 = 3;
/// Other warnings are of child processes that never used the GPU.
const LOSSES: [&str; 5] = ["Error", "Not all CUDA", "dropped", "lost", "overflow"];

fn kernel(row: &Row, strings: &Strings) -> Result<Work, String> {
    let name = ["demangledName", "shortName"].into_iter().find_map(|it| strings.get(&row.number(it)?));
    let launch = KernelLaunch {
        name: name.ok_or_else(|| row.missing("name"))?.clone(),
        time_us: 0.0,
        registers: row.small("registersPerThread"),
        grid: row.sizes(["gridX", "gridY", "gridZ"]),
        block: row.sizes(["blockX", "blockY", "blockZ"]),
        static_shared_bytes: row.number("staticSharedMemory"),
        dynamic_shared_bytes: row.number("dynamicSharedMemory"),
        occupancy: None,
    };
    Ok(Work::Kernel(launch.without_unreal(MOST_CUDA_REGISTERS)))
}

fn copy(row: &Row) -> Work {
    let direction = match row.number("copyKind") {
        Some(1 | 11) => "HtoD",
        Some(2 | 12) => "DtoH",
        Some(8 | 13) => "DtoD",
        Some(9) => "HtoH",
        Some(10) => "PtoP",
        _ => "",
    };
    Work::copy(copy_kind(&format!("memcpy {direction}")), row.number("bytes"))
}

fn gpu(row: &Row) -> Option<DeviceProfile> {
    let positive = |column| row.number(column).filter(|&number| number > 0);
    Some(DeviceProfile {
        model: row.text("name")?,
        peak_bytes_per_us: positive("memoryBandwidth").map(|bytes| bytes as f64 / 1e6),
        multiprocessors: row.small("smCount"),
        clock_khz: positive("clockRate").and_then(|hz| (hz / 1000).try_into().ok()),
        compute_capability: row.small("computeMajor").zip(row.small("computeMinor")).map(Into::into),
        ..DeviceProfile::default()
    })
}

fn losses(database: &Database) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    database.each_row("DIAGNOSTIC_EVENT", |row| {
        let (text, severity) = (row.text("text").unwrap_or_default(), row.number("severity"));
        if severity == Some(ERROR) || (severity == Some(WARNING) && LOSSES.iter().any(|it| text.contains(it)))
        {
            all.push(format!(
                "nsys reported: {}",
                text.lines().next().unwrap_or_default().trim_end_matches('.')
            ));
        }
        Ok(())
    })?;
    Ok(all.into_iter().unique().collect())
}

pub(super) fn read(database: &Database) -> Result<TraceData, String> {
    for table in [KERNELS, COPIES, FILLS, "NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_RUNTIME"] {
        database.refuse_if_too_long(table)?;
    }
    let (mut data, mut strings, mut gpus) = (TraceData::default(), Strings::default(), FxHashMap::default());
    data.warnings = losses(database)?;
    database.each_row("StringIds", |row| {
        strings.extend(row.number("id").zip(row.text("value")));
        Ok(())
    })?;
    database.each_row("TARGET_INFO_GPU", |row| {
        gpus.extend(row.number("id").zip(gpu(row)));
        Ok(())
    })?;
    let (host, mut devices) = (Host::read(database, &strings)?, Devices::new("cuda"));
    for table in [KERNELS, GRAPHS, COPIES, FILLS] {
        database.each_row(table, |row| {
            let (id, Origin { labels, call, step }) = (row.number("deviceId").unwrap_or(0), host.origin(row));
            let device = devices.name(id, [None, row.number("globalPid")]);
            if let Some(gpu) = gpus.get(&id).filter(|_| !data.devices.contains_key(device)) {
                *data.device(device) = DeviceProfile { device: device.to_owned(), ..gpu.clone() };
            }
            let launch = match table {
                KERNELS => Launch::new(device, kernel(row, &strings)?, labels),
                GRAPHS => Launch::of_whole_graph(device, labels),
                COPIES => Launch::new(device, copy(row), labels),
                _ => Launch::new(device, Work::copy("Memset", row.number("bytes")), labels),
            };
            let (start_ns, nanos) = row.times()?;
            data.add(
                Launch { stream: row.number("streamId").unwrap_or(0), ..launch },
                When { start_ns, nanos, call, step },
            );
            Ok(())
        })?;
    }
    Ok(data)
}
