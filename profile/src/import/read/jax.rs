//! The two files of `jax.profiler`, which hold the same events.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::sources::trace::events::{Event, Labels, TraceData, Work, is_container, mixed_compiles};
use crate::xspace::{self, GPU_PLANE, HLO_PROTO, Line, Plane, Space, Value};
use crate::{HloProto, KernelLaunch, rounded};

const HOST_PLANE: &str = "/host:CPU";

/// `jax.profiler` writes no more into its JSON.
const MOST_JSON_EVENTS: usize = 1_000_000;

/// `None` for what is neither kernel nor copy, such as a line that XProf has derived.
fn event<'s>(
    device: &str,
    name: &str,
    (start_ns, nanos): (u64, f64),
    stat: impl Fn(&str) -> Option<Cow<'s, str>>,
) -> Option<Event> {
    let work = Work::parse(name, rounded(nanos / 1e3), &stat)?;
    let number = |key| stat(key)?.parse().ok();
    // After a scope with an open parenthesis, XLA takes the rest of its own label for part of the scope.
    let swallowed = stat("name").map(|name| Labels::of_range(&format!("#name={name}"))).unwrap_or_default();
    let op = stat("hlo_op").map(Cow::into_owned).or(swallowed.op);
    let labels = Labels {
        module: stat("hlo_module").map(Cow::into_owned),
        program_id: number("program_id"),
        op: op.and_then(|path| Some(path.rsplit("::").next()?.to_owned())),
        scope: swallowed.scope.or_else(|| stat("name").map(Cow::into_owned)),
    };
    Some(Event { device: device.to_owned(), start_ns, nanos, work, labels, call: number("scope_range_id") })
}

fn describe_device(plane: &Plane, data: &mut TraceData) -> Option<String> {
    let (ordinal, stat) = (plane.name.strip_prefix(GPU_PLANE)?, |key| plane.shown(&plane.stats, key));
    let is_amd = stat("device_vendor").is_some_and(|vendor| vendor == "AMD");
    let device = data.device(&format!("{}:{ordinal}", if is_amd { "rocm" } else { "cuda" }));
    stat("gpu_device_name").inspect(|model| device.model = model.to_string());
    if !is_amd {
        let number = |key| stat(key)?.parse::<u32>().ok();
        device.peak_bytes_per_us = stat("memory_bandwidth")
            .and_then(|it| Some(it.parse::<u64>().ok()? as f64 / 1e6))
            .filter(|&peak| peak > 0.0);
        (device.multiprocessors, device.clock_khz) = (number("core_count"), number("clock_rate"));
        device.compute_capability =
            number("compute_cap_major").zip(number("compute_cap_minor")).map(Into::into);
    }
    Some(device.device.clone())
}

pub(in crate::import) fn decoded(bytes: &[u8]) -> Result<Space, String> {
    Space::decode(bytes).map_err(|error| format!("it is no xplane.pb, or one that was cut short ({error})"))
}

pub(super) fn xplane(bytes: &[u8]) -> Result<TraceData, String> {
    decoded(bytes).map(|space| of_gpus(&space))
}

fn start_ns(line: &Line, event: &xspace::Event) -> u64 {
    line.timestamp_ns.saturating_add(event.offset_ps.unwrap_or(0) / 1000).max(0) as u64
}

/// The ops of XLA:CPU. One that other threads finish has a second event for its end.
pub(in crate::import) fn host_ops(space: &Space) -> Vec<Event> {
    let mut events = Vec::new();
    for plane in space.planes.iter().filter(|plane| plane.name == HOST_PLANE) {
        let ends = plane.events().filter(|(_, raw)| plane.name_of(raw).starts_with("end: "));
        let ends: BTreeMap<_, _> = ends
            .filter_map(|(line, raw)| Some((plane.shown(&raw.stats, "_c")?, start_ns(line, raw))))
            .collect();
        for (line, raw) in plane.events() {
            let stat = |key| plane.shown(&raw.stats, key);
            let Some((op, module)) = stat("hlo_op").zip(stat("hlo_module")) else { continue };
            let (start_ns, number) = (start_ns(line, raw), |key| stat(key)?.parse().ok());
            let end_ns = stat("_p").and_then(|id| ends.get(&id).copied());
            let nanos =
                end_ns.map_or(raw.duration_ps as f64 / 1e3, |end| end.saturating_sub(start_ns) as f64);
            events.push(Event {
                device: format!("cpu:{}", number("device_ordinal").unwrap_or(0)),
                start_ns,
                nanos,
                work: Work::Kernel(KernelLaunch::parse(&op, rounded(nanos / 1e3), "")),
                call: stat("run_id").and_then(|id| Some(id.parse::<i64>().ok()? as u64)),
                labels: Labels {
                    module: Some(module.into()),
                    program_id: number("program_id"),
                    op: Some(op.into()),
                    scope: None,
                },
            });
        }
    }
    events
}

pub(in crate::import) fn of_gpus(space: &Space) -> TraceData {
    let mut data = TraceData { warnings: space.warnings.clone(), ..TraceData::default() };
    for plane in &space.planes {
        for (&id, metadata) in &plane.event_metadata {
            if let Some(Value::Bytes(proto)) = plane.stat(&metadata.stats, HLO_PROTO) {
                // An `HloProto` holds the module as its first field, which is how prost encodes bytes.
                let proto = Vec::<u8>::decode(&proto[..]).ok().and_then(|module| HloProto::new(&module));
                // An older XLA has no such stat, and numbers the metadata by program.
                let program_id = plane.shown(&metadata.stats, "program_id").and_then(|id| id.parse().ok());
                data.protos.extend(proto.map(|proto| (program_id.unwrap_or(id as u64), proto)));
            }
        }
        let Some(device) = describe_device(plane, &mut data) else { continue };
        for (line, raw) in plane.events() {
            let times = (start_ns(line, raw), raw.duration_ps as f64 / 1e3);
            data.events.extend(event(&device, plane.name_of(raw), times, |key| plane.shown(&raw.stats, key)));
        }
    }
    data
}

#[derive(Deserialize)]
struct ChromeTrace {
    #[serde(rename = "traceEvents")]
    events: Vec<ChromeEvent>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChromeEvent {
    name: String,
    pid: Json,
    ts: f64,
    dur: f64,
    args: BTreeMap<String, Json>,
}

pub(super) fn chrome(text: &str) -> Result<TraceData, String> {
    let trace: ChromeTrace = serde_json::from_str(text)
        .map_err(|error| format!("it is no trace.json of jax.profiler, or a damaged one: {error}"))?;
    let mut data = TraceData::default();
    let ordinal = |raw: &ChromeEvent| {
        Some(raw.args.get("name")?.as_str()?.split_once(GPU_PLANE)?.1.split(' ').next()?.to_owned())
    };
    let processes = trace.events.iter().filter(|raw| raw.name == "process_name");
    // The JSON does not tell the vendor.
    let devices: BTreeMap<_, _> =
        processes.filter_map(|raw| Some((raw.pid.to_string(), format!("gpu:{}", ordinal(raw)?)))).collect();
    let (mut op_ids, mut merged) = (BTreeMap::new(), BTreeSet::new());
    for raw in &trace.events {
        let Some(device) = devices.get(&raw.pid.to_string()) else { continue };
        let stat = |key: &str| {
            raw.args.get(key).map(|value| value.as_str().map_or_else(|| value.to_string().into(), Cow::from))
        };
        let times = ((raw.ts * 1e3).round() as u64, (raw.dur * 1e3).round());
        let Some(event) = event(device, &raw.name, times, stat) else { continue };
        // The id's upper half is the computation's, so it shows that there are two programs, but not which is which.
        if let Labels { module: Some(module), program_id: None, op: Some(op), .. } = &event.labels
            && let Some(id) = raw.args.get("unique_hlo_op_id").filter(|_| !is_container(op))
            && *op_ids.entry((module.clone(), op.clone())).or_insert(id) != id
        {
            merged.insert(module.clone());
        }
        data.events.push(event);
    }
    data.warnings.extend(merged.iter().map(|module| mixed_compiles(module)));
    if trace.events.len() >= MOST_JSON_EVENTS {
        data.warnings.push(
            "jax.profiler cuts its JSON off at a million events. Import the xplane.pb beside it".to_owned(),
        );
    }
    Ok(data)
}
