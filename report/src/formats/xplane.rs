//! The timeline as an `xplane.pb`, which XProf opens.
//!
//! XProf adds up every event, so an op is there whole or in its parts, never both.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use hlo_parser::OpClass;
use hloprof_profile::xspace::{Event, GPU_PLANE, HLO_PROTO, Line, Metadata, Plane, Space, Stat, Value};
use hloprof_profile::{DeviceProfile, HloProto, Kernel, Mode, ModuleProfile, Profile, Row};
use indexmap::IndexSet;
use prost::Message;

use super::{Files, Spec};
use crate::cells::inert;
use crate::slices::{self, Lanes, OnDevice, Segment, Timed};
use crate::{Error, View, parts};

pub(super) const SPEC: Spec =
    Spec { is_binary: true, render_folder: Some(log_folder), ..Spec::new(&[".pb"], space) };

/// The lines of ops that overlap others come after those of steps.
const FIRST_SIDE_LANE: usize = 1000;

/// Gives each name of an event or a stat its id.
#[derive(Default)]
struct Names(IndexSet<String>);

impl Names {
    fn id(&mut self, name: &str) -> i64 {
        self.0.insert_full(inert(name)).0 as i64 + 1
    }

    fn stat(&mut self, name: &str, value: Value) -> Stat {
        Stat { metadata_id: self.id(name), value: Some(value) }
    }

    /// The text is stored once, however many events have it.
    fn text(&mut self, name: &str, text: &str) -> Stat {
        let reference = Value::Reference(self.id(text) as u64);
        self.stat(name, reference)
    }

    fn metadata(self) -> BTreeMap<i64, Metadata> {
        self.0.into_iter().zip(1..).map(|(name, id)| (id, Metadata { id, name, stats: Vec::new() })).collect()
    }
}

/// XProf takes a zero for none.
fn program_id(module: &ModuleProfile) -> u64 {
    u64::from(module.id) + 1
}

#[derive(Default)]
struct DevicePlane {
    events: Names,
    stats: Names,
    lines: BTreeMap<usize, Vec<Event>>,
}

/// What one event stands for.
struct Part<'p> {
    name: String,
    /// Such as `loop_add_fusion::add.3`.
    hlo_op: String,
    row: &'p Row,
    start_ps: u64,
    duration_ps: u64,
    is_attributed: bool,
}

/// Nothing for an op whose parts have slices of their own: a loop, or a fusion that was split.
fn parts<'p>(timed: &Timed, kernel: Kernel<'p>, duration_ns: u64) -> Vec<Part<'p>> {
    let part = |row: &'p Row, suffix: &str, start_ps, duration_ps| Part {
        name: format!("{}{suffix}", row.name),
        hlo_op: row.fusion.as_ref().map_or(row.name.clone(), |fusion| format!("{fusion}::{}", row.name)),
        row,
        start_ps,
        duration_ps,
        is_attributed: kernel.row.base_us.is_some(),
    };
    let row = kernel.row;
    let runs_others = OpClass::of(&row.opcode) == OpClass::ControlFlow && row.span_us.is_some();
    if runs_others || kernel.ops.iter().any(|op| timed.has_slices(op)) {
        return Vec::new();
    }
    if row.base_us.is_none() {
        let suffix = if row.fusion.is_some() { " (alone)" } else { "" };
        return vec![part(row, suffix, 0, duration_ns.saturating_mul(1000))];
    }
    let of_segment = |Segment { owner, start_ps, duration_ps }| match owner {
        Some(op) => part(op, " (attributed)", start_ps, duration_ps),
        None => part(row, " (base)", start_ps, duration_ps),
    };
    slices::segments(kernel, duration_ns).into_iter().map(of_segment).collect()
}

impl DevicePlane {
    fn stats_of(&mut self, part: &Part, kernel: &Row, module: &ModuleProfile, step: i64) -> Vec<Stat> {
        let stats = &mut self.stats;
        let mut all = vec![
            stats.text("hlo_op", &part.hlo_op),
            stats.text("hlo_module", &module.name),
            stats.stat("program_id", Value::Unsigned(program_id(module))),
            // Or XProf takes an op that ends one step and begins the next for one execution.
            stats.stat("group_id", Value::Signed(step)),
        ];
        all.extend(kernel.main_launch().map(|launch| stats.text("kernel_details", &launch.details())));
        for copy in kernel.memory_copies.iter().flatten().take(1).filter(|_| kernel.main_launch().is_none()) {
            all.extend(copy.bytes.map(|bytes| stats.text("memcpy_details", &format!("size:{bytes}"))));
        }
        all.extend(part.is_attributed.then(|| stats.stat("attributed", Value::Signed(1))));
        all.extend(part.row.error_us.map(|us| stats.stat("error_us", Value::Double(us))));
        all.extend(part.row.source.as_ref().map(|place| stats.text("source_line", place)));
        // Not as events, as XProf would count each as an execution of the kernel.
        if part.row.fusion.is_none() && kernel.launch_us.is_some() {
            let times = parts::of(kernel).into_iter().filter_map(|it| Some((it.name(), it.measured_us()?)));
            let times: Vec<_> = times.map(|(name, us)| format!("{name}: {us}")).collect();
            all.push(stats.text("parts_us", &times.join(", ")));
        }
        all.extend(
            parts::estimated_traffic_us(kernel)
                .map(|us| stats.stat("estimated_traffic_us", Value::Double(us))),
        );
        all
    }

    fn add(&mut self, device: &OnDevice) {
        let picos = |ps: u64| i64::try_from(ps).unwrap_or(i64::MAX);
        let mut side_lanes = Lanes::default();
        for ((timed, step, lane), number) in device.steps().into_iter().zip(0..) {
            // A stamp's span is that of an async op, whose start and done have slices. A trace's is an execution.
            let overlapping =
                timed.named(&step.spans).filter(|_| matches!(timed.module.mode, Mode::Import | Mode::Trace));
            let in_line = timed.named(&step.slices).map(|it| (it, false));
            for ((slice, kernel), overlaps) in in_line.chain(overlapping.map(|it| (it, true))) {
                let began_ns = step.start_ns - device.origin_ns + slice.start_ns;
                let (began_ps, ended_ns) =
                    (began_ns.saturating_mul(1000), began_ns.saturating_add(slice.duration_ns));
                let lane =
                    if overlaps { FIRST_SIDE_LANE + side_lanes.take(began_ns, ended_ns) } else { lane };
                for part in parts(timed, kernel, slice.duration_ns) {
                    let event = Event {
                        metadata_id: self.events.id(&part.name),
                        offset_ps: Some(picos(began_ps.saturating_add(part.start_ps))),
                        duration_ps: picos(part.duration_ps),
                        stats: self.stats_of(&part, kernel.row, timed.module, number),
                    };
                    self.lines.entry(lane).or_default().push(event);
                }
            }
        }
    }

    fn finish(mut self, index: i64, name: &str, device: Option<&DeviceProfile>) -> Plane {
        let mut stats = vec![self.stats.text("hloprof_device", name)];
        if let Some(device) = device {
            stats.push(self.stats.text("gpu_device_name", &device.model));
            stats.extend(device.compute_capability.map(|_| self.stats.text("device_vendor", "Nvidia")));
            let limits = [
                ("memory_bandwidth", device.peak_bytes_per_us.map(|peak| (peak * 1e6) as u64)),
                ("core_count", device.multiprocessors.map(u64::from)),
                ("clock_rate", device.clock_khz.map(u64::from)),
                ("compute_cap_major", device.compute_capability.map(|[major, _]| major.into())),
                ("compute_cap_minor", device.compute_capability.map(|[_, minor]| minor.into())),
            ];
            let stat = |(name, limit): (_, Option<u64>)| Some(self.stats.stat(name, Value::Unsigned(limit?)));
            stats.extend(limits.into_iter().filter_map(stat));
        }
        let line = |(lane, events): (usize, _)| Line {
            id: lane as i64 + 1,
            name: format!("Stream #{}(Compute)", lane + 1),
            timestamp_ns: 0,
            events,
        };
        Plane {
            id: index + 1,
            name: format!("{GPU_PLANE}{index}"),
            lines: self.lines.into_iter().map(line).collect(),
            event_metadata: self.events.metadata(),
            stat_metadata: self.stats.metadata(),
            stats,
        }
    }
}

/// XProf lists only the ops that it finds in these.
fn modules_plane(devices: &[OnDevice], notes: &mut Vec<String>) -> Plane {
    let modules = devices.iter().flat_map(|device| &device.runs).map(|timed| timed.module);
    let modules: BTreeMap<_, _> = modules.map(|module| (program_id(module) as i64, module)).collect();
    let (mut stats, mut event_metadata) = (Names::default(), BTreeMap::new());
    for (id, module) in modules {
        let name = &module.name;
        let Some(serialized) = module.hlo_proto.as_ref().and_then(HloProto::serialized) else {
            notes.push(format!("XProf will list no op of {name}, as the profile lacks XLA's encoding of it"));
            continue;
        };
        // An `HloProto` holds the module as its first field, which is how prost encodes bytes.
        let stats = vec![stats.stat(HLO_PROTO, Value::Bytes(serialized.encode_to_vec()))];
        event_metadata.insert(id, Metadata { id, name: format!("{}({id})", inert(name)), stats });
    }
    let stat_metadata = stats.metadata();
    Plane { name: "/host:metadata".to_owned(), event_metadata, stat_metadata, ..Plane::default() }
}

fn space(profile: &Profile, view: &View, notes: &mut Vec<String>) -> Result<Vec<u8>, Error> {
    let devices = slices::by_device(profile, view, notes)?;
    let mut planes = vec![modules_plane(&devices, notes)];
    for (device, index) in devices.iter().zip(0..) {
        let mut plane = DevicePlane::default();
        plane.add(device);
        planes.push(plane.finish(index, device.name, profile.device(device.name)));
    }
    if devices.iter().flat_map(|device| &device.runs).any(|timed| timed.module.mode == Mode::Split) {
        let note = "in split mode XProf gets each fused op's time alone, so its totals are not the step's";
        notes.push(note.to_owned());
    }
    let warnings = profile.warnings.iter().chain(&*notes).map(|warning| inert(warning)).collect();
    Ok(Space { planes, warnings, hostnames: vec!["hloprof".to_owned()] }.encode_to_vec())
}

fn log_folder(profile: &Profile, view: &View, run: &str, notes: &mut Vec<String>) -> Result<Files, Error> {
    let content = space(profile, view, notes)?;
    // XProf keeps its figures beside the file, and would show those of an earlier one.
    let run = format!("{run}-{:08x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&content) as u32);
    Ok(vec![(Path::new("plugins/profile").join(run).join("hloprof.xplane.pb"), content)])
}
