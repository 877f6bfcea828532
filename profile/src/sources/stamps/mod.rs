//! Puts a profile together from what the shim recorded.

mod core_clock;
mod kernel_details;
mod log;
mod overheads;
mod pairing;
mod side;

use hloprof_model::{CAPACITY, DeviceInfo, Mark, Op, SiteMap};

pub(crate) use self::core_clock::CoreClock;
pub use self::kernel_details::{Trace, TracedStep};
pub(crate) use self::log::KeptStep;
pub use self::log::Log;
use crate::attribution::estimates;
use crate::schema::kernel_facts::KernelFacts;
use crate::schema::warning::COARSE_TIMER;
use crate::tally::Tally;
use crate::tally::rows::{self, Figures};
use crate::{
    Calibration, DeviceProfile, Estimate, HloProto, Mode, ModuleProfile, Profile, Row, Run, Sources,
    Timeline, attribution, rounded,
};

/// The site map in the shim's terms.
pub fn marks(map: &SiteMap) -> Vec<Mark> {
    map.sites.iter().map(|site| site.mark(|id| map.op(id).name.as_str().into())).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarmUp {
    /// The module ran before the recording began.
    Done,
    /// The first step recorded is the module's first.
    FirstStep,
}

/// A module that was compiled with stamps.
pub struct MeasuredModule {
    pub id: u32,
    pub name: String,
    pub mode: Mode,
    pub hlo: String,
    pub hlo_proto: Option<HloProto>,
    pub sources: Option<Sources>,
    pub map: SiteMap,
}

/// What became of a module's probes, which run in a second build of it.
#[derive(Clone, Copy)]
pub enum Probes<'a> {
    /// The mode has none.
    Unwanted,
    /// With the reason.
    Missing(&'a str),
    Ran {
        map: &'a SiteMap,
        log: &'a Log,
        /// How many of its first steps the program itself asked for. The rest do not count as steps.
        own_steps: usize,
    },
}

/// Where a device stands in a job.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// As the framework numbers it, such as `cuda:8`.
    pub name: String,
    pub host: Option<String>,
    pub process: Option<u32>,
}

/// All that one module recorded on one device.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    pub device: &'a DeviceInfo,
    pub calibration: &'a Calibration,
    pub place: &'a Place,
    pub log: &'a Log,
    pub warm_up: WarmUp,
    pub probes: Probes<'a>,
    pub traced: Option<&'a TracedStep>,
}

impl Profile {
    /// Adds what one module recorded on one device. If no op ran to its end, it adds only warnings.
    pub fn add(&mut self, module: &MeasuredModule, recorded: Recorded) {
        let Recorded { device, calibration, place, .. } = recorded;
        let (log, name) = (&recorded.log.digested(&module.map, device, calibration), place.name.clone());
        self.warn_of_losses(&module.name, &name, log);
        let Some((mut run, core_clock, bandwidth)) = run(module, Recorded { log, ..recorded }) else {
            if log.dropped > 0 {
                self.warn(format!("{} has no figures: if it ran, its samples were dropped", module.name));
            }
            return;
        };

        if let Some(warning) = core_clock.warning(&module.name, &run, device) {
            self.warn(warning);
        }
        if self.device(&name).is_none() {
            self.devices.push(DeviceProfile {
                device: name.clone(),
                model: device.model.clone(),
                pci_bus_id: device.pci_bus_id.clone(),
                host: place.host.clone(),
                process: place.process,
                calibration: Some(*calibration),
                peak_bytes_per_us: device.peak_bytes_per_us,
                measured_bytes_per_us: None,
                multiprocessors: device.cores.map(|cores| cores.multiprocessors),
                clock_khz: device.cores.map(|cores| cores.clock_khz),
                compute_capability: device.cores.map(|cores| cores.compute_capability),
            });
        }
        for known in self.devices.iter_mut().filter(|known| known.device == name) {
            known.measured_bytes_per_us = known.measured_bytes_per_us.or(bandwidth);
            known.fill_flops_shares(&mut run.rows);
        }
        match self.modules.iter_mut().find(|known| known.id == module.id) {
            Some(known) => {
                known.runs.push(run);
                known.mark_slowest_devices();
            }
            None => self.modules.push(ModuleProfile {
                id: module.id,
                name: module.name.clone(),
                mode: module.mode,
                runs: vec![run],
                hlo: module.hlo.clone(),
                hlo_proto: module.hlo_proto.clone(),
                sources: module.sources.clone(),
            }),
        }
        self.sort_modules();
        self.warn_of_a_coarse_timer();
    }

    /// For the dearest program alone, as a job has many that run once.
    fn warn_of_a_coarse_timer(&mut self) {
        self.warnings.retain(|it| !it.contains(COARSE_TIMER));
        let warning = self.modules.first().and_then(|module| {
            let run = module.runs.first()?;
            let (calibration, steps) = (self.device(&run.device)?.calibration?, run.timed_steps);
            let wanted = calibration.steps_for_short_kernels().filter(|&it| steps < it)?;
            Some(format!(
                "{} {COARSE_TIMER} {:.2} µs, so {steps} timed steps of {} leave each time off by {:.1} µs or more. \
                 Record {wanted} steps for its short kernels",
                run.device, calibration.timer_step_us, module.name, calibration.coarse_error_us(steps)
            ))
        });
        self.warnings.extend(warning);
    }

    /// Adds rows with no figure to every run, for ops that could not be run with the rest.
    pub fn add_left_out(&mut self, ops: &[Op]) {
        for ModuleProfile { id, name, runs, .. } in &mut self.modules {
            for run in runs {
                let blank = Row::blank(name, *id, &run.device);
                run.rows.extend(ops.iter().map(|op| rows::described(op, ops, &blank)));
            }
        }
    }

    fn warn_of_losses(&mut self, module: &str, device: &str, log: &Log) {
        let (dropped, broken, stray) = (log.dropped, log.pairing.broken, log.pairing.stray);
        if dropped > 0 {
            self.warn(format!(
                "{device} made samples faster than they were read, and dropped {dropped} beyond its {CAPACITY}. \
                 Select fewer ops"
            ));
        }
        if dropped > 0 && broken + stray > 0 {
            self.warn(format!(
                "the drops cut {broken} steps of {module} on {device} short, and {stray} more of its samples \
                 belong to no step"
            ));
        }
        if let count @ 1.. = log.pairing.faulty_steps() {
            self.warn(format!(
                "{count} steps of {module} on {device} did not end, or had stamps out of order"
            ));
        }
        if log.pairing.has_mixed_steps() {
            self.warn(format!(
                "calls of {module} from several threads ran into each other on {device}, so its counts are too low, \
                 and its step and loops hold other calls' work. See \"Threads\" in docs/jobs.md"
            ));
        }
        let kept = log.steps.kept.len();
        if (1..log.steps.count()).contains(&(kept as u64)) {
            self.warn(format!(
                "`iterations_us` of {module} holds only its first {kept} steps. The medians cover all"
            ));
        }
    }
}

/// The steps that only count, those behind the figures, and what makes the figures suspect.
fn choose_steps(Recorded { log, warm_up, probes, .. }: Recorded) -> (Tally, Tally, Option<&'static str>) {
    let (mut untimed, mut timed) = (log.steps.disturbed.clone(), log.steps.later.clone());
    if log.steps.count() == 0 {
        return (untimed, log.pairing.unfinished(), Some("no step was recorded to its end"));
    }
    let note = match (warm_up, timed.steps(), probes) {
        (WarmUp::FirstStep, 0, _) => Some("ran once, so the figures include its warm-up"),
        (WarmUp::FirstStep, 1, Probes::Ran { own_steps: 1.., .. }) => {
            Some("its other steps ran probes, so kernel times rest on one step")
        }
        _ => None,
    };
    let is_timed = warm_up == WarmUp::Done || timed.steps() == 0;
    if is_timed { &mut timed } else { &mut untimed }.absorb(&log.steps.first);
    (untimed, timed, note)
}

/// With the bandwidth that its probes measured.
fn run(module: &MeasuredModule, recorded: Recorded) -> Option<(Run, CoreClock, Option<f64>)> {
    let Recorded { device, calibration, log, .. } = recorded;
    let (untimed, timed, note) = choose_steps(recorded);
    let stamp_nanos = timed.step_taken_off.estimate().map_or(0.0, Estimate::median_nanos);
    let step = timed.step.estimate_at(calibration.coarse_step_nanos());
    let step = step.map(|step| step.widened(calibration.error_us(None, stamp_nanos, timed.steps())));
    let overhead_us = timed.overhead.estimate()?.widened(0.0).median_us;

    // The map with probes lists the same ops first, and has the notes on what was not probed.
    let (map, probe_steps, own_steps) = match recorded.probes {
        Probes::Ran { map, log, own_steps } => {
            let steps = log.digested(map, device, calibration).steps.kept;
            let own_steps = own_steps.min(steps.len());
            (map, steps, own_steps)
        }
        _ => (&module.map, Vec::new(), 0),
    };
    let probed =
        probe_steps[..own_steps].iter().flat_map(|step| &step.ops).map(|&(op, count, _)| (op, count));

    let (name, kept) = (recorded.place.name.clone(), &log.steps.kept);
    let blank = Row::blank(&module.name, module.id, &name);
    let mut figures = Figures::new(&map.ops, calibration, &timed, device.device.platform.is_gpu());
    figures.add_untimed(untimed.counts().chain(probed));
    figures.add_iterations(kept.iter().map(|step| &step.ops[..]));
    let rest_us = timed.rest.estimate().map(|rest| rest.median_us.max(0.0) * timed.steps() as f64);
    let mut groups = figures.groups(&blank, rest_us);
    log.facts
        .get_or_init(|| KernelFacts::of(&module.hlo))
        .fill(groups.iter_mut().flat_map(|it| it.first_mut()));
    // No copy can match a warm-up, and few match on the CPU, whose cache cannot be emptied. Errors cover that.
    let is_warm = recorded.warm_up == WarmUp::Done || log.steps.later.steps() > 0;
    let must_match = is_warm && device.device.platform.is_gpu();
    let totals = attribution::fill(&mut groups, map, &probe_steps, calibration, must_match);
    let bandwidth = estimates::bandwidth(map, &probe_steps);
    bandwidth.inspect(|&bandwidth| estimates::fill(&mut groups, map, bandwidth));
    if let Probes::Missing(reason) = recorded.probes {
        groups.iter_mut().for_each(|group| attribution::note_not_probed(group, reason));
    }
    let mut rows = rows::finished(groups, &map.ops, &totals, device.peak_bytes_per_us);
    for row in &mut rows {
        row.error_us = row.error_us.map(|us| rounded(us.hypot(calibration.disturbance_us(row))));
    }
    if let Some(note) = note {
        rows.iter_mut().for_each(|row| row.add_note(note));
    }
    recorded.traced.inspect(|traced| traced.fill(&mut rows));
    let is_first_timed = timed.steps() > log.steps.later.steps();
    let shown =
        log.steps.last.iter().filter(|step| is_first_timed || step.start_ns != log.steps.first_start_ns);
    let mut run = Run {
        device: name,
        steps: log.steps.count() + own_steps as u64,
        timed_steps: timed.steps(),
        step,
        iterations_us: (!kept.is_empty())
            .then(|| kept.iter().map(|step| rounded(step.nanos.max(0.0) / 1e3)).collect()),
        overhead_us,
        added_us: timed.step_added.estimate().map(|added| added.widened(0.0).median_us),
        sm_clock_mhz: timed.core_clock.mhz(),
        note: note.map(str::to_owned),
        rows,
        timeline: Timeline::of(shown.cloned().collect(), &module.map.ops),
        transfers: recorded.traced.map(|traced| traced.transfers.clone()),
        ..Run::default()
    };
    run.count_trips();
    Some((run, timed.core_clock, bandwidth))
}
