//! The `trace.json` of `jax.profiler`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value as Json;

use super::jax::{Place, Reader, STREAM};
use crate::sources::trace::events::{Labels, TraceData, is_container, mixed_compiles};
use crate::xspace::GPU_PLANE;

/// `jax.profiler` writes no more into its JSON.
const MOST_JSON_EVENTS: usize = 1_000_000;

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
    tid: Json,
    ts: f64,
    dur: f64,
    args: BTreeMap<String, Json>,
}

pub(super) fn read(text: &str) -> Result<TraceData, String> {
    let trace: ChromeTrace = serde_json::from_str(text)
        .map_err(|error| format!("it is no trace.json of jax.profiler, or a damaged one: {error}"))?;
    let mut reader = Reader::default();
    let ordinal = |raw: &ChromeEvent| {
        Some(raw.args.get("name")?.as_str()?.split_once(GPU_PLANE)?.1.split(' ').next()?.to_owned())
    };
    let processes = trace.events.iter().filter(|raw| raw.name == "process_name");
    // The JSON does not tell the vendor.
    let devices: BTreeMap<_, _> =
        processes.filter_map(|raw| Some((raw.pid.to_string(), format!("gpu:{}", ordinal(raw)?)))).collect();
    let thread = |raw: &ChromeEvent| (raw.pid.as_u64(), raw.tid.as_u64());
    let is_stream = |raw: &&ChromeEvent| {
        raw.name == "thread_name"
            && raw.args.get("name").and_then(Json::as_str).is_some_and(|it| it.starts_with(STREAM))
    };
    let streams: BTreeSet<_> = trace.events.iter().filter(is_stream).map(thread).collect();
    let (mut op_ids, mut merged) = (BTreeMap::new(), BTreeSet::new());
    for raw in &trace.events {
        let Some(device) = devices.get(&raw.pid.to_string()) else { continue };
        let stat = |key: &str| {
            raw.args.get(key).map(|value| value.as_str().map_or_else(|| value.to_string().into(), Cow::from))
        };
        let times = ((raw.ts * 1e3).round() as u64, (raw.dur * 1e3).round());
        let place =
            Place { device, line: raw.tid.as_u64().unwrap_or(0), is_stream: streams.contains(&thread(raw)) };
        // The id's upper half is the computation's, so it shows that there are two programs, but not which is which.
        if let Some(Labels { module: Some(module), program_id: None, op: Some(op), .. }) =
            reader.add(&place, &raw.name, times, stat)
            && let Some(id) = raw.args.get("unique_hlo_op_id").filter(|_| !is_container(op))
            && *op_ids.entry((module.clone(), op.clone())).or_insert(id) != id
        {
            merged.insert(module.clone());
        }
    }
    let mut data = reader.finish();
    data.warnings.extend(merged.iter().map(|module| mixed_compiles(module)));
    if trace.events.len() >= MOST_JSON_EVENTS {
        data.warnings.push(
            "jax.profiler cuts its JSON off at a million events. Import the xplane.pb beside it".to_owned(),
        );
    }
    Ok(data)
}
