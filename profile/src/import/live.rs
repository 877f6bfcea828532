//! Makes a profile of a trace that hloprof took itself, in `trace` mode.

use std::collections::BTreeMap;

use hlo_parser::Module;
use itertools::Itertools;

use super::parts::{NO_MODULE, Part, parts};
use super::read::jax;
use super::{is_jaxs, tidy};
use crate::sources::trace::TracedRun;
use crate::sources::trace::events::{Event, TraceData, Work};
use crate::wall_clock::Spans;
use crate::{DeviceLog, DeviceStep, MemoryCopy, Mode, ModuleProfile, Profile, Row, Schedule, Span, Upload};

const MOST_MODULES: usize = 1000;
/// A step that belongs to no module of the profile has this id.
const NO_ID: u32 = 0;

/// Its times are in nanoseconds since 1970.
pub struct LiveTrace {
    data: TraceData,
    is_gpu: bool,
}

/// A program's name, its id, and how often it ran.
type Calls = (String, Option<u64>, u64);

/// What is to become of a trace.
pub trait Wanted {
    fn is_chosen(&self, module: &str) -> bool;
    /// From a serialized `HloModuleProto`.
    fn text_of(&self, proto: &[u8]) -> Result<String, String>;
    /// Gives what is asked for each of a module's steps on a device in turn, with its start, whether it counts.
    fn window(&self, module: &str, program_id: Option<u64>) -> Box<dyn FnMut(u64) -> bool + '_>;
}

impl LiveTrace {
    /// `named` gives the job's name for a device such as `cuda:0`.
    pub fn read(xplane: &[u8], is_gpu: bool, named: impl Fn(&str) -> String) -> Result<Self, String> {
        let space = jax::Outline::of(xplane)?;
        let mut data = if is_gpu { space.of_gpus()? } else { space.of_host_ops()? };
        tidy(&mut data);
        let began = space.start_ns().ok_or("it does not say when it began")?;
        let names: BTreeMap<_, _> =
            data.events.iter().map(|it| &it.device).unique().map(|it| (it.clone(), named(it))).collect();
        data.events.iter_mut().for_each(|it| it.when.start_ns = it.when.start_ns.saturating_add(began));
        let devices = data.devices.clone();
        data.edit(|launch| launch.device = names.get(&launch.device).unwrap_or(&launch.device).clone());
        data.devices = devices;
        let mut renamed = |(old, new): (String, String)| {
            let mut device = data.device(&old).clone();
            device.device.clone_from(&new);
            device.model = if is_gpu { device.model } else { format!("{} CPU", std::env::consts::ARCH) };
            (new, device)
        };
        data.devices = names.into_iter().map(&mut renamed).collect();
        Ok(Self { data, is_gpu })
    }

    pub fn events(&self) -> usize {
        self.data.events.len()
    }

    /// The autotuner runs its trials during compiles, under names that JAX gives to no program.
    pub fn drop_trials(&mut self, compiles: &[Span]) {
        let compiles: Spans = compiles.iter().cloned().collect();
        self.data.events.retain(|event| {
            event.labels.module.as_deref().is_some_and(is_jaxs) || !compiles.holds(event.when.start_ns)
        });
    }

    /// With each device's steps, those that do not count too, and the number of calls of each program.
    pub fn profile(&self, wanted: &impl Wanted) -> (Profile, Vec<DeviceLog>, Vec<Calls>) {
        let mut profile = Profile::new(self.data.warnings.clone());
        profile.devices = self.data.devices.values().cloned().collect();
        let (mut logs, mut calls) = (BTreeMap::<&str, DeviceLog>::new(), Vec::new());
        for (((name, program_id), devices), id) in parts(&self.data).iter().zip(NO_ID + 1..) {
            let proto = program_id.and_then(|id| self.data.protos.get(&id));
            let schedule = || {
                let text =
                    wanted.text_of(&proto.and_then(|it| it.serialized()).ok_or("the trace lacks it")?)?;
                Schedule::new(&Module::parse(text).map_err(|error| error.to_string())?)
            };
            let is_wanted = name != NO_MODULE && wanted.is_chosen(name);
            let schedule = match (is_wanted, profile.modules.len() < MOST_MODULES) {
                (false, _) => None,
                (true, true) => {
                    schedule().map_err(|why| profile.warn(format!("{name} has no HLO: {why}"))).ok()
                }
                (true, false) => {
                    profile.warn(format!("only the first {MOST_MODULES} programs were recorded"));
                    None
                }
            };
            let mut runs = Vec::new();
            for (&device, Part { events, .. }) in devices {
                let (log, takes) = (logs.entry(device).or_default(), &mut *wanted.window(name, *program_id));
                let traced = match &schedule {
                    Some(schedule) if !self.is_gpu => Some(TracedRun::of_host_ops(events, schedule, takes)),
                    _ if self.is_gpu && is_wanted && profile.modules.len() < MOST_MODULES => {
                        Some(TracedRun::new(events, &[], schedule.as_ref(), takes))
                    }
                    _ => None,
                };
                note_steps(log, id, events, traced.as_ref().map_or(&[], |it| &it.spans));
                let Some(traced) = traced else { continue };
                calls.push((name.clone(), *program_id, traced.spans.len() as u64));
                if !traced.is_empty() {
                    runs.push(self.run(&traced, &Row::blank(name, id, device), &mut profile));
                }
            }
            if !runs.is_empty() {
                let (name, hlo) = (name.clone(), schedule.map(|it| it.hlo).unwrap_or_default());
                let mut module = ModuleProfile {
                    id,
                    name,
                    mode: Mode::Trace,
                    runs,
                    hlo,
                    hlo_proto: proto.cloned(),
                    sources: None,
                };
                module.mark_slowest_devices();
                profile.modules.push(module);
            }
        }
        profile.sort_modules();
        (
            profile,
            logs.into_iter().map(|(name, log)| DeviceLog { name: name.to_owned(), ..log }).collect(),
            calls,
        )
    }

    fn run(&self, traced: &TracedRun, blank: &Row, profile: &mut Profile) -> crate::Run {
        traced.caveats(blank, true).for_each(|caveat| profile.warn(caveat));
        let device = &self.data.devices[&blank.device];
        let mut run = traced.run_as_it_lasted(blank, device.peak_bytes_per_us);
        device.fill_flops_shares(&mut run.rows);
        for row in run.rows.iter_mut().filter(|_| !self.is_gpu) {
            (row.kernel_details, row.memory_copies) = (None, None);
        }
        run
    }
}

/// Where no steps are known, each kernel stands for one. Copies to and from the host are no steps.
fn note_steps(log: &mut DeviceLog, id: u32, events: &[&Event], steps: &[(Span, bool)]) {
    let step =
        |span, counts| DeviceStep { module_id: if counts { id } else { NO_ID }, span, has_probes: false };
    log.steps.extend(steps.iter().map(|(span, counts)| step(span.clone(), *counts)));
    for event in events.iter().filter(|_| steps.is_empty()) {
        match &event.work {
            Work::Copy(MemoryCopy { kind, bytes: Some(bytes @ Upload::LEAST_BYTES..), .. })
                if kind.ends_with("H2D") =>
            {
                log.uploads.push(Upload::until(event.span().end, *bytes));
            }
            Work::Copy(copy) if copy.kind.ends_with("H2D") || copy.kind.ends_with("D2H") => {}
            _ => log.steps.push(step(event.span(), false)),
        }
    }
}
