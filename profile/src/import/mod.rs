//! Makes a profile of another tool's trace. `docs/import.md` has the rules.

mod live;
mod read;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use self::live::{LiveTrace, Wanted};
pub use self::read::Content;
use crate::sources::trace::TracedRun;
use crate::sources::trace::events::{Event, Labels, Summary, TraceData, mixed_compiles};
use crate::{Mode, ModuleProfile, Profile, Row, Schedule};

/// For what the trace does not put into a module.
const NO_MODULE: &str = "(no program)";
const NO_GPU_EVENTS: &str = "it has no GPU events. Was it recorded on a GPU, with CUPTI or rocprofiler at hand, and did the program wait for its results?";

/// A module's name and id in the trace.
type Key = (String, Option<u64>);

/// All of one module on one device.
#[derive(Default)]
struct Part<'r> {
    events: Vec<&'r Event>,
    summaries: Vec<&'r Summary>,
}

impl Part<'_> {
    fn labels_and_kernels(&self) -> impl Iterator<Item = (&Labels, &str)> {
        let of_events = self.events.iter().map(|event| (&event.labels, event.work.name()));
        of_events.chain(self.summaries.iter().map(|summary| (&summary.labels, summary.kernel.as_str())))
    }

    /// How many of its distinct launches bear the name of one of the program's ops.
    fn likeness(&self, schedule: &Schedule) -> usize {
        let is_known = |(labels, kernel): &(&Labels, &str)| {
            schedule.op_of(labels).or_else(|| schedule.namesake(kernel)).is_some()
        };
        self.labels_and_kernels().filter(is_known).collect::<BTreeSet<_>>().len()
    }
}

fn parts(data: &TraceData) -> BTreeMap<Key, BTreeMap<&str, Part<'_>>> {
    let mut all = BTreeMap::<Key, BTreeMap<&str, Part>>::new();
    let key =
        |labels: &Labels| (labels.module.clone().unwrap_or_else(|| NO_MODULE.to_owned()), labels.program_id);
    for event in &data.events {
        all.entry(key(&event.labels)).or_default().entry(&event.device).or_default().events.push(event);
    }
    for summary in &data.summaries {
        let devices = all.entry(key(&summary.labels)).or_default();
        devices.entry(&summary.device).or_default().summaries.push(summary);
    }
    all
}

/// Gives each program the module of the trace that has its name and most of its ops. Where the trace names no module, ops alone decide.
fn assign<'p>(
    schedules: &'p [Schedule],
    parts: &BTreeMap<Key, BTreeMap<&str, Part>>,
    profile: &mut Profile,
) -> Result<BTreeMap<Key, &'p Schedule>, String> {
    let mut assigned = BTreeMap::new();
    for schedule in schedules {
        let name = &schedule.name;
        let likeness =
            |devices: &BTreeMap<_, Part>| devices.values().map(|part| part.likeness(schedule)).sum::<usize>();
        let free = parts.iter().filter(|(key, _)| !assigned.contains_key(*key));
        let scored = free.map(|(key, devices)| (key.0 == *name, likeness(devices), key));
        let mut fitting: Vec<_> = scored
            .filter(|&(is_named, likeness, key)| {
                is_named || (likeness > 0 && (key.0 == NO_MODULE || parts.len() == 1))
            })
            .collect();
        // Of equals the lowest id comes first, so the order of --hlo decides.
        fitting.sort_by_key(|&(is_named, likeness, _)| Reverse((is_named, likeness)));
        let Some(&(is_named, likeness, key)) = fitting.first() else {
            if assigned.values().any(|other: &&Schedule| other.name == *name) {
                return Err(format!("--hlo gives {name} more often than it has compiles of that name"));
            }
            let names = parts.keys().take(12).map(|key| &key.0).dedup().join(", ");
            return Err(format!("nothing in it is from {name}, the module of --hlo. It has {names}"));
        };
        if fitting.get(1).is_some_and(|next| (next.0, next.1) == (is_named, likeness)) {
            profile.warn(format!("several compiles of {} fit one --hlo equally, so shapes and verdicts may be another's. Give one --hlo for each, in the order of their compiles", key.0));
        }
        if !is_named && key.0 != NO_MODULE {
            profile.warn(format!("the trace calls its module {}, and the HLO calls it {name}", key.0));
        }
        assigned.insert(key.clone(), schedule);
    }
    Ok(assigned)
}

/// Takes out what is not the program's, and says what the trace lacks.
fn tidy(data: &mut TraceData) {
    let count = data.events.len() + data.summaries.len();
    data.events.retain(|event| !event.work.name().starts_with("hloprof_"));
    data.summaries.retain(|summary| !summary.kernel.starts_with("hloprof_"));
    if data.events.len() + data.summaries.len() < count {
        data.warnings.push("hloprof was recording too. Its own kernels are left out, but a probe's copy may pass for its fusion".to_owned());
    }
    if data.events.iter().any(|event| event.work.name() == "set_while_condition") {
        data.warnings.push("a loop ran inside a CUDA graph, and the tracer shows only some of its trips: counts and shares are too low".to_owned());
    }
    data.events.iter_mut().for_each(|event| event.work.take_driver_kernel_as_copy());
    data.events.sort_by_key(|event| event.start_ns);
}

impl Profile {
    /// `markers` is the text of rocprofv3's file of them. An error's "it" is the trace.
    pub fn imported(trace: Content, markers: Option<&str>, schedules: &[Schedule]) -> Result<Self, String> {
        let mut data = read::read(trace, markers)?;
        tidy(&mut data);
        let devices =
            data.events.iter().map(|it| &it.device).chain(data.summaries.iter().map(|it| &it.device));
        let devices: BTreeSet<_> = devices.cloned().collect();
        let mut profile = Self::new(std::mem::take(&mut data.warnings));
        profile.devices = devices.iter().map(|name| data.device(name).clone()).collect();
        let parts = parts(&data);
        if parts.is_empty() {
            return Err(NO_GPU_EVENTS.to_owned());
        }
        let assigned = assign(schedules, &parts, &mut profile)?;
        for ((key, devices), id) in parts.iter().zip(1..) {
            let schedule = assigned.get(key).copied();
            let name = schedule.map_or(&key.0, |schedule| &schedule.name);
            let mut runs = Vec::new();
            for (device, Part { events, summaries }) in devices {
                let traced = TracedRun::new(events, summaries, schedule, &mut |_| true);
                // Beside XLA's modules, what is in none are transfers, which have no HLO.
                if name != NO_MODULE || parts.len() == 1 {
                    traced.caveats(name, false).for_each(|caveat| profile.warn(caveat));
                }
                if key.1.is_none() && traced.has_op_of_several_sizes() {
                    profile.warn(mixed_compiles(name));
                }
                let peak = profile.device(device).and_then(|device| device.peak_bytes_per_us);
                let mut run = traced.run(&Row::blank(name, id, device), peak);
                profile.device(device).inspect(|device| device.fill_flops_shares(&mut run.rows));
                runs.push(run);
            }
            let mut module = ModuleProfile {
                id,
                name: name.clone(),
                mode: Mode::Import,
                runs,
                hlo: schedule.map(|schedule| schedule.hlo.clone()).unwrap_or_default(),
                hlo_proto: key.1.and_then(|id| data.protos.get(&id)).cloned(),
                sources: None,
            };
            module.mark_slowest_devices();
            profile.modules.push(module);
        }
        profile.sort_modules();
        Ok(profile)
    }
}
