//! A step's slices with their rows, as both trace formats show them.

use std::collections::{HashMap, HashSet};

use hloprof_profile::{Kernel, Mode, ModuleProfile, Profile, Row, Run, Slice, Timeline, TimelineStep};
use itertools::Itertools;

use crate::cells::counted;
use crate::parts::{self, Part};
use crate::{Error, View};

/// A run that has a timeline.
pub(crate) struct Timed<'p> {
    pub module: &'p ModuleProfile,
    pub timeline: &'p Timeline,
    /// For each of the timeline's ops. A fused op that ran alone stands as a kernel with no ops.
    kernels: Vec<Option<Kernel<'p>>>,
    names: HashSet<&'p String>,
}

/// The runs of one device, which share a clock.
pub(crate) struct OnDevice<'p> {
    pub name: &'p str,
    /// The start of its first step.
    pub origin_ns: u64,
    pub runs: Vec<Timed<'p>>,
}

/// A part of a kernel's slice. Its length is measured, and its place within the kernel is not.
pub(crate) struct Segment<T> {
    pub owner: T,
    /// From the start of the kernel.
    pub start_ps: u64,
    pub duration_ps: u64,
}

impl<'p> Timed<'p> {
    fn new(module: &'p ModuleProfile, run: &'p Run) -> Option<Self> {
        let timeline = run.timeline.as_ref()?;
        let alone = run.rows.iter().map(|row| Kernel { row, ops: &[] });
        let by_name: HashMap<_, _> =
            alone.chain(run.kernels()).map(|kernel| (&kernel.row.name, kernel)).collect();
        Some(Self {
            module,
            timeline,
            names: timeline.ops.iter().collect(),
            kernels: timeline.ops.iter().map(|name| by_name.get(name).copied()).collect(),
        })
    }

    pub fn has_slices(&self, row: &Row) -> bool {
        self.names.contains(&row.name)
    }

    pub fn named(&self, slices: &'p [Slice]) -> impl Iterator<Item = (Slice, Kernel<'p>)> {
        slices.iter().filter_map(|&slice| Some((slice, (*self.kernels.get(slice.op as usize)?)?)))
    }
}

/// Lays `owners` end to end from `start_ps`, each as long as its part of their times.
fn shared_out<T>(owners: Vec<(T, f64)>, mut start_ps: u64, duration_ns: u64) -> Vec<Segment<T>> {
    let (total_us, count) = (owners.iter().map(|(_, us)| us.max(0.0)).sum::<f64>(), owners.len());
    let (first_ps, mut passed_us) = (start_ps, 0.0);
    let segment = |((owner, us), number): ((T, f64), usize)| {
        passed_us += us.max(0.0);
        // In whole nanoseconds, to which Perfetto rounds.
        let end_ns = (duration_ns as f64 * passed_us / total_us).round() as u64;
        let end_ns = if number == count { duration_ns } else { end_ns.min(duration_ns) };
        let end_ps = first_ps.saturating_add(end_ns.saturating_mul(1000)).max(start_ps);
        let start_ps = std::mem::replace(&mut start_ps, end_ps);
        Segment { owner, start_ps, duration_ps: end_ps - start_ps }
    };
    owners.into_iter().zip(1..).map(segment).collect()
}

/// Shares one execution of a probed kernel among its ops, by their costs, and its base, which is `None`.
/// Empty for any other op.
pub(crate) fn segments(kernel: Kernel<'_>, duration_ns: u64) -> Vec<Segment<Option<&Row>>> {
    let Some(base_us) = kernel.row.base_us else { return Vec::new() };
    // Reversed, each op comes after those that feed only it.
    let ops = kernel.ops.iter().rev().filter_map(|op| Some((Some(op), op.self_us?)));
    shared_out(ops.chain([(None, base_us)]).collect(), 0, duration_ns)
}

/// Shares the base's segment among its measured parts.
pub(crate) fn parts_of_base<'p, T>(kernel: &'p Row, base: &Segment<T>) -> Vec<Segment<Part<'p>>> {
    let measured = parts::of(kernel).into_iter().filter_map(|part| Some((part, part.measured_us()?)));
    shared_out(measured.collect(), base.start_ps, base.duration_ps / 1000)
}

/// Hands out tracks so that nothing on one overlaps. Ask in the order of their starts.
#[derive(Default)]
pub(crate) struct Lanes(Vec<u64>);

impl Lanes {
    pub fn take(&mut self, start_ns: u64, end_ns: u64) -> usize {
        let lane = self.0.iter().position(|&free_from| free_from <= start_ns).unwrap_or_else(|| {
            self.0.push(0);
            self.0.len() - 1
        });
        self.0[lane] = end_ns;
        lane
    }
}

impl<'p> OnDevice<'p> {
    /// By their start, each with its run and its lane. On a CPU, steps may overlap.
    pub fn steps(&self) -> Vec<(&Timed<'p>, &'p TimelineStep, usize)> {
        let steps =
            self.runs.iter().flat_map(|timed| timed.timeline.steps.iter().map(move |step| (timed, step)));
        let mut lanes = Lanes::default();
        let mut lane =
            |it: &TimelineStep| lanes.take(it.start_ns, it.start_ns.saturating_add(it.duration_ns));
        steps
            .sorted_by_key(|(_, step)| step.start_ns)
            .map(|(timed, step)| (timed, step, lane(step)))
            .collect()
    }
}

/// Also says what the timelines lack.
pub(crate) fn by_device<'p>(
    profile: &'p Profile,
    view: &View,
    notes: &mut Vec<String>,
) -> Result<Vec<OnDevice<'p>>, Error> {
    let mut devices = Vec::<OnDevice>::new();
    let set_up = view.hidden_set_up(profile);
    if !set_up.is_empty() {
        notes.push(format!("left out as set-up (`--all` keeps them): {}", counted(set_up.len(), "program")));
    }
    for (module, run) in view.runs(profile).into_iter().filter(|(module, _)| !set_up.contains(&module.id)) {
        let place = format!("{} on {}", module.name, run.device);
        let Some(timed) = Timed::new(module, run) else {
            notes.push(format!("{place} has no timeline"));
            continue;
        };
        let steps = &timed.timeline.steps;
        if (steps.len() as u64) < run.timed_steps {
            let (held, all) = (steps.len(), run.timed_steps);
            notes.push(format!("the timeline of {place} holds the last {held} of its {all} timed steps"));
        }
        if let Some(cut) = steps.iter().find(|step| step.is_cut) {
            notes.push(format!("a step of {place} shows only its first {} ops", cut.slices.len()));
        }
        let first_ns = steps.iter().map(|step| step.start_ns).min().unwrap_or(u64::MAX);
        match devices.iter_mut().find(|device| device.name == run.device) {
            Some(device) => {
                device.origin_ns = device.origin_ns.min(first_ns);
                device.runs.push(timed);
            }
            None => devices.push(OnDevice { name: &run.device, origin_ns: first_ns, runs: vec![timed] }),
        }
    }
    if devices.is_empty() && profile.modules.iter().any(|module| module.mode == Mode::Import) {
        return Err(Error::Unfit("the profile has no timeline, as it was imported from a summary. Import a trace of each launch, such as nsys's cuda_gpu_trace".to_owned()));
    }
    if devices.is_empty() {
        return Err(Error::Unfit("the profile has no timeline: no step ran to its end, or its format is older than version 4. Record it again".to_owned()));
    }
    if devices.len() > 1 {
        notes.push("devices have their own clocks, so each one's time counts from its first step".to_owned());
    }
    Ok(devices)
}
