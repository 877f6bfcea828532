//! The timeline in Chrome's trace format, which Perfetto opens. Slices on one track nest strictly.

use std::collections::BTreeSet;

use hloprof_profile::{Kernel, KernelLaunch, Mode, Profile, Row, Traffic, WallClock, gzip};
use serde_json::{Value, json};

use super::Spec;
use crate::cells::{self, is_active};
use crate::parts::{Part, estimated_traffic_us};
use crate::records::escaped;
use crate::slices::{self, Lanes, OnDevice};
use crate::{Error, View};

pub(super) const SPEC: Spec = Spec { is_binary: true, ..Spec::new(&[".json.gz", "trace.json"], trace) };

/// Those of async work come after the tracks of steps.
const FIRST_ASYNC_TRACK: usize = 1000;
/// And the host's after those.
const FIRST_HOST_TRACK: usize = 1_000_000;

/// The events of one device.
struct Process<'t> {
    id: usize,
    events: &'t mut Vec<String>,
    tracks: BTreeSet<usize>,
}

impl Process<'_> {
    /// `time` is its start and its duration, in nanoseconds.
    fn slice(&mut self, track: usize, time: [u64; 2], category: &str, name: &str, mut args: Value) {
        args.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
        self.tracks.insert(track);
        let [start, duration] = time.map(|nanos| nanos as f64 / 1e3);
        let event = json!({
            "ph": "X", "pid": self.id, "tid": track + 1, "ts": start, "dur": duration, "cat": category, "name": name, "args": args,
        });
        self.events.push(event.to_string());
    }

    fn name(&mut self, what: &str, track: Option<usize>, name: String) {
        let tid = track.map_or(0, |track| track + 1);
        let event = json!({ "ph": "M", "pid": self.id, "tid": tid, "name": what, "args": { "name": name } });
        self.events.push(event.to_string());
    }

    fn op(&mut self, track: usize, [start_ns, duration_ns]: [u64; 2], kernel: Kernel) {
        let category = if kernel.row.fusion.is_some() { "alone" } else { "op" };
        self.slice(track, [start_ns, duration_ns], category, &kernel.row.name, measured(kernel.row));
        let time = |start_ps: u64, duration_ps: u64| [start_ns + start_ps / 1000, duration_ps / 1000];
        for segment in slices::segments(kernel, duration_ns).iter().filter(|it| it.duration_ps > 0) {
            let (name, args) = match segment.owner {
                Some(op) => (op.name.as_str(), attributed(op)),
                None => ("(base)", json!({ "attributed": true, "base_us": kernel.row.base_us })),
            };
            self.slice(track, time(segment.start_ps, segment.duration_ps), "attributed", name, args);
            if segment.owner.is_none() && kernel.row.launch_us.is_some() {
                for it in slices::parts_of_base(kernel.row, segment).iter().filter(|it| it.duration_ps > 0) {
                    self.slice(
                        track,
                        time(it.start_ps, it.duration_ps),
                        "base",
                        &it.owner.name(),
                        of_base(it.owner),
                    );
                }
            }
        }
    }

    fn add_host(&mut self, clock: &WallClock, origin_ns: u64) {
        let since = |start_ns: u64, duration_ns: u64| {
            let start = start_ns.max(origin_ns);
            Some([start - origin_ns, start_ns.saturating_add(duration_ns).checked_sub(start)?])
        };
        for time in clock.gaps_ns.iter().filter_map(|&[start_ns, duration_ns]| since(start_ns, duration_ns)) {
            self.slice(FIRST_HOST_TRACK, time, "idle", "idle", json!({}));
        }
        let mut lanes = Lanes::default();
        for (slice, time) in
            clock.slices.iter().filter_map(|it| Some((it, since(it.start_ns, it.duration_ns)?)))
        {
            let lane = if slice.is_sampled { 0 } else { 1 + lanes.take(time[0], time[0] + time[1]) };
            let name = format!("{}{}", slice.activity, cells::at(slice.source.as_deref()));
            let args = json!({ "source": slice.source, "sampled": slice.is_sampled });
            self.slice(FIRST_HOST_TRACK + 1 + lane, time, "host", &name, args);
        }
        for track in std::mem::take(&mut self.tracks) {
            let names =
                ["Device idle", "Host, by samples of its stack", "Host: compiles, and hloprof's own work"];
            self.name("thread_name", Some(track), names[(track - FIRST_HOST_TRACK).min(2)].to_owned());
        }
    }

    fn add(&mut self, device: &OnDevice) {
        let mut spans = Vec::new();
        for (timed, step, track) in device.steps() {
            let (began, has_stamps) = (step.start_ns - device.origin_ns, timed.module.mode != Mode::Trace);
            let args = json!({ "hlo_module": timed.module.name, "mode": timed.module.mode, "note": has_stamps.then_some("with its stamps") });
            self.slice(track, [began, step.duration_ns], "step", &timed.module.name, args);
            for (slice, kernel) in timed.named(&step.slices) {
                self.op(track, [began + slice.start_ns, slice.duration_ns], kernel);
            }
            for (span, kernel) in timed.named(&step.spans) {
                spans.push((began + span.start_ns, span.duration_ns, kernel.row));
            }
        }
        spans.sort_by_key(|&(start_ns, ..)| start_ns);
        let mut lanes = Lanes::default();
        for (start_ns, duration_ns, row) in spans {
            let track = FIRST_ASYNC_TRACK + lanes.take(start_ns, start_ns + duration_ns);
            let name = row.alias.as_ref().unwrap_or(&row.name);
            self.slice(track, [start_ns, duration_ns], "async", name, measured(row));
        }
        for track in std::mem::take(&mut self.tracks) {
            let name = if track < FIRST_ASYNC_TRACK { "Steps" } else { "Async and overlapping ops" };
            self.name("thread_name", Some(track), name.to_owned());
        }
    }
}

fn measured(row: &Row) -> Value {
    json!({
        "hlo_op": row.name, "opcode": row.opcode, "shape": row.shape, "fusion": row.fusion, "scope": row.scope, "source": row.source,
        "median_us": row.time_us.or(row.alone_us), "error_us": row.error_us, "bound": row.bound, "note": row.note,
        "estimated_traffic_us": estimated_traffic_us(row),
        "kernel_details": row.main_launch().map(KernelLaunch::details),
        "kernels": row.kernel_details.as_ref().filter(|all| !all.is_empty()).map(|all| all.iter().map(|launch| &launch.name).collect::<Vec<_>>()),
        "memory_copies": row.memory_copies.as_ref().filter(|all| !all.is_empty()),
    })
}

fn attributed(op: &Row) -> Value {
    json!({
        "attributed": true, "opcode": op.opcode, "source": op.source, "self_us": op.self_us, "error_us": op.error_us,
        "below_error": (op.self_us < op.error_us).then_some(true),
        "unhidden_us": op.unhidden_us, "unhidden_error_us": op.unhidden_error_us,
    })
}

fn of_base(part: Part) -> Value {
    let (time_us, error_us, traffic) = (part.time_us, part.error_us, part.traffic);
    json!({
        "attributed": true, "kind": part.kind, "time_us": time_us, "error_us": error_us,
        "array": traffic.map(Traffic::name), "shape": traffic.map(|it| &it.shape), "bytes": traffic.map(|it| it.bytes),
        "source": traffic.map(|it| &it.source),
    })
}

fn trace(profile: &Profile, view: &View, notes: &mut Vec<String>) -> Result<Vec<u8>, Error> {
    let mut events = Vec::new();
    for (device, id) in slices::by_device(profile, view, notes)?.iter().zip(1..) {
        let mut process = Process { id, events: &mut events, tracks: BTreeSet::new() };
        let model = profile.device(device.name).map(|known| format!(" {}", known.model)).unwrap_or_default();
        process.name("process_name", None, format!("{}{model}", device.name));
        process.add(device);
        let clocks = profile.wall_clocks.iter().flatten().filter(|clock| clock.device == device.name);
        clocks.for_each(|clock| process.add_host(clock, device.origin_ns));
    }
    let about = json!({
        "attributed": "The slice of a fused op, a load, a store or a launch has the length that probes measured. Its place within the kernel means nothing.",
        "warnings": profile.warnings, "notes": notes,
    });
    let events = events.join(",\n");
    let text =
        format!("{{\"displayTimeUnit\":\"ns\",\"metadata\":{about},\"traceEvents\":[\n{events}\n]}}\n");
    Ok(gzip(escaped(&text, |c| c != '\n' && is_active(c)).as_bytes()))
}
