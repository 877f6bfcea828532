//! The `xplane.pb` of `jax.profiler`, and the events that its JSON has too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use prost::Message;

use crate::HloProto;
use crate::sources::trace::events::{Amount, Labels, Launch, TraceData, When, Work};
use crate::wire::{apart, value};
use crate::xspace::{Event, GPU_PLANE, HLO_PROTO, Line, Plane, Value};

const HOST_PLANE: &str = "/host:CPU";
/// How the tracer's own lines begin. XProf derives the others from them.
pub(super) const STREAM: &str = "Stream #";
// Field numbers: of a space, of a plane and of a line.
const PLANES: u32 = 1;
const LINES: u32 = 3;
const EVENTS: u32 = 4;

/// Takes the events of GPUs.
#[derive(Default)]
pub(super) struct Reader {
    pub data: TraceData,
    /// On streams, what is neither kernel nor copy, with the first one's name.
    others: (Amount, Option<String>),
}

pub(super) struct Place<'p> {
    pub device: &'p str,
    pub line: u64,
    pub is_stream: bool,
}

impl Reader {
    pub fn add<'s>(
        &mut self,
        place: &Place,
        name: &str,
        (start_ns, nanos): (u64, f64),
        stat: impl Fn(&str) -> Option<Cow<'s, str>>,
    ) -> Option<&Labels> {
        let Some(work) = Work::parse(name, 0.0, &stat) else {
            if place.is_stream && nanos > 0.0 {
                self.others.0.add(1, nanos);
                self.others.1.get_or_insert_with(|| name.to_owned());
            }
            return None;
        };
        let number = |key| stat(key)?.parse().ok();
        let (scope, op) = (stat("name"), stat("hlo_op"));
        // After a scope with an open parenthesis, XLA takes the rest of its own label for part of the scope.
        let swallowed =
            scope.as_ref().filter(|it| it.contains('=')).map(|it| Labels::of_range(&format!("#name={it}")));
        let swallowed = swallowed.unwrap_or_default();
        let labels = Labels {
            module: stat("hlo_module").map(Cow::into_owned),
            program_id: number("program_id"),
            op: op
                .as_deref()
                .or(swallowed.op.as_deref())
                .and_then(|it| Some(it.rsplit("::").next()?.to_owned())),
            scope: swallowed.scope.or(scope.map(Cow::into_owned)),
        };
        let launch = Launch { stream: place.line, ..Launch::new(place.device, work, labels) };
        self.data.add(launch, When { start_ns, nanos, call: number("scope_range_id"), step: None });
        self.data.events.last().map(|event| &event.labels)
    }

    pub fn finish(mut self) -> TraceData {
        if let (amount, Some(name)) = self.others {
            let warning = format!(
                "some events, such as {name}, say nothing of a kernel or a copy, and are left out: {amount}"
            );
            self.data.warnings.push(warning);
        }
        self.data
    }
}

fn describe_device(plane: &Plane, data: &mut TraceData) -> Option<String> {
    let (ordinal, stat) = (plane.name.strip_prefix(GPU_PLANE)?, |key| plane.shown(&plane.stats, key));
    let ordinal = ordinal.split(' ').next()?;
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

#[derive(prost::Message)]
struct Remarks {
    #[prost(bytes = "vec", repeated, tag = "2")]
    errors: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    warnings: Vec<Vec<u8>>,
}

/// A space whose events are decoded one at a time. All at once they take ten times the file's size.
pub(in crate::import) struct Outline<'b> {
    /// Each with its lines.
    planes: Vec<(Vec<&'b [u8]>, Plane)>,
    remarks: Remarks,
}

fn damaged() -> String {
    "it is no xplane.pb, or one that was cut short".to_owned()
}

fn each_event(lines: &[&[u8]], mut take: impl FnMut(&Line, &Event, u64)) -> Result<(), String> {
    for line in lines {
        let (events, line) = apart::<Line>(line, EVENTS).ok_or_else(damaged)?;
        for event in events {
            let event = Event::decode(event).map_err(|_| damaged())?;
            take(
                &line,
                &event,
                line.timestamp_ns.saturating_add(event.offset_ps.unwrap_or(0) / 1000).max(0) as u64,
            );
        }
    }
    Ok(())
}

impl<'b> Outline<'b> {
    pub fn of(bytes: &'b [u8]) -> Result<Self, String> {
        let (planes, remarks) = apart(bytes, PLANES).ok_or_else(damaged)?;
        let planes = planes.into_iter().map(|plane| apart(plane, LINES)).collect::<Option<_>>();
        Ok(Self { planes: planes.ok_or_else(damaged)?, remarks })
    }

    /// Since 1970.
    pub fn start_ns(&self) -> Option<u64> {
        self.planes.iter().find_map(|(_, it)| it.shown(&it.stats, "profile_start_time")?.parse().ok())
    }

    /// With its remarks and its modules.
    fn without_events(&self) -> TraceData {
        let (mut data, text) = (TraceData::default(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        let errors =
            self.remarks.errors.iter().map(|error| {
                format!("the tracer reported an error, so events may be missing: {}", text(error))
            });
        data.warnings = errors.chain(self.remarks.warnings.iter().map(|warning| text(warning))).collect();
        for (_, plane) in &self.planes {
            for (&id, metadata) in &plane.event_metadata {
                if let Some(Value::Bytes(proto)) = plane.stat(&metadata.stats, HLO_PROTO) {
                    // An `HloProto` holds the module as its first field.
                    let proto = value(proto, 1).and_then(HloProto::new);
                    // An older XLA has no such stat, and numbers the metadata by program.
                    let program_id =
                        plane.shown(&metadata.stats, "program_id").and_then(|id| id.parse().ok());
                    data.protos.extend(proto.map(|proto| (program_id.unwrap_or(id as u64), proto)));
                }
            }
        }
        data
    }

    pub fn of_gpus(&self) -> Result<TraceData, String> {
        let mut reader = Reader { data: self.without_events(), ..Reader::default() };
        for (lines, plane) in &self.planes {
            let Some(device) = describe_device(plane, &mut reader.data) else { continue };
            each_event(lines, |line, raw, start_ns| {
                let place =
                    Place { device: &device, line: line.id as u64, is_stream: line.name.starts_with(STREAM) };
                let times = (start_ns, raw.duration_ps as f64 / 1e3);
                reader.add(&place, plane.name_of(raw), times, |key| plane.shown(&raw.stats, key));
            })?;
        }
        Ok(reader.finish())
    }

    /// The ops of XLA:CPU. One that other threads finish has a second event for its end.
    pub fn of_host_ops(&self) -> Result<TraceData, String> {
        let mut data = self.without_events();
        for (lines, plane) in self.planes.iter().filter(|(_, plane)| plane.name == HOST_PLANE) {
            let mut ends = BTreeMap::new();
            each_event(lines, |_, raw, start_ns| {
                let id =
                    plane.name_of(raw).starts_with("end: ").then(|| plane.shown(&raw.stats, "_c")).flatten();
                ends.extend(id.map(|id| (id.into_owned(), start_ns)));
            })?;
            each_event(lines, |_, raw, start_ns| {
                let stat = |key| plane.shown(&raw.stats, key);
                let Some((op, module)) = stat("hlo_op").zip(stat("hlo_module")) else { return };
                let number = |key| stat(key)?.parse().ok();
                let end_ns = stat("_p").and_then(|id| ends.get(&*id).copied());
                let nanos =
                    end_ns.map_or(raw.duration_ps as f64 / 1e3, |end| end.saturating_sub(start_ns) as f64);
                let (device, work) =
                    (format!("cpu:{}", number("device_ordinal").unwrap_or(0)), Work::kernel(&op));
                let labels = Labels {
                    module: Some(module.into()),
                    program_id: number("program_id"),
                    op: Some(op.into()),
                    scope: None,
                };
                let call = stat("run_id").and_then(|id| Some(id.parse::<i64>().ok()? as u64));
                data.add(Launch::new(device, work, labels), When { start_ns, nanos, call, step: None });
            })?;
        }
        Ok(data)
    }
}
