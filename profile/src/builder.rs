//! Puts a profile together from what the shim recorded.

use hloprof_instrument::{Site, SiteMap};
use hloprof_runtime_shim::{CAPACITY, DeviceInfo, Mark, Recording};

use crate::rows::Tallies;
use crate::timeline::Timeline;
use crate::{Calibration, DeviceProfile, Estimate, Mode, ModuleProfile, Profile, Row, Run};

/// The site map in the shim's terms.
pub fn marks(map: &SiteMap) -> Vec<Mark> {
    let name = |id| map.op(id).name.as_str().into();
    let mark = |site: &Site| match *site {
        Site::StepBegin => Mark::StepBegin,
        Site::StepEnd => Mark::StepEnd,
        Site::Baseline { opens } => Mark::Baseline { opens: name(opens) },
        Site::Between { closes, opens } => Mark::Between { closes: closes.map(name), opens: opens.map(name) },
    };
    map.sites.iter().map(mark).collect()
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
    pub map: SiteMap,
}

impl Profile {
    pub fn new(warnings: Vec<String>) -> Self {
        Self { warnings, devices: Vec::new(), modules: Vec::new() }
    }

    /// Adds what one module recorded on one device. If no op ran to its end, it adds only warnings.
    pub fn add(
        &mut self,
        module: &MeasuredModule,
        device: &DeviceInfo,
        calibration: &Calibration,
        recording: &Recording,
        warm_up: WarmUp,
    ) {
        let timeline = Timeline::of(&recording.samples, &module.map, device, calibration);
        let name = device.device.to_string();
        if recording.dropped > 0 {
            self.warn(format!(
                "{name} holds {CAPACITY} samples, and dropped {} more: later steps are not in the figures. \
                 Run fewer steps, or select fewer ops",
                recording.dropped
            ));
        }
        let unfinished = if recording.dropped > 0 { 0 } else { timeline.cut_short.len() as u64 };
        if timeline.garbled + unfinished > 0 {
            let (count, module) = (timeline.garbled + unfinished, &module.name);
            self.warn(format!("{count} steps of {module} on {name} did not end, or had stamps out of order"));
        }
        let Some(run) = run(module, name.clone(), calibration, &timeline, warm_up) else {
            if recording.dropped > 0 {
                self.warn(format!("{} has no figures: if it ran, its samples were dropped", module.name));
            }
            return;
        };

        if !self.devices.iter().any(|known| known.device == name) {
            self.devices.push(DeviceProfile {
                device: name,
                model: device.model.clone(),
                calibration: *calibration,
            });
        }
        match self.modules.iter_mut().find(|known| known.id == module.id) {
            Some(known) => known.runs.push(run),
            None => {
                let (name, hlo) = (module.name.clone(), module.hlo.clone());
                self.modules.push(ModuleProfile {
                    id: module.id,
                    name,
                    mode: module.mode,
                    runs: vec![run],
                    hlo,
                });
            }
        }
        self.modules.sort_by(|a, b| b.total_us().total_cmp(&a.total_us()));
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

fn run(
    module: &MeasuredModule,
    device: String,
    calibration: &Calibration,
    timeline: &Timeline,
    warm_up: WarmUp,
) -> Option<Run> {
    let ((skipped, timed), note) = match (timeline.steps.as_slice(), warm_up) {
        ([], _) => (timeline.cut_short.split_at(0), Some("no step was recorded to its end")),
        (steps @ [_], WarmUp::FirstStep) => {
            (steps.split_at(0), Some("ran once, so the figures include its warm-up"))
        }
        (steps, WarmUp::FirstStep) => (steps.split_at(1), None),
        (steps, WarmUp::Done) => (steps.split_at(0), None),
    };
    let whole = if timeline.steps.is_empty() { &[] } else { timed };
    let stamp_nanos = whole.iter().map(|step| step.taken_off).fold(0.0, f64::max);
    let step = Estimate::of(&whole.iter().map(|step| step.nanos).collect::<Vec<_>>())
        .map(|step| step.widened(calibration.floor_us(stamp_nanos)));
    let taken_off: Vec<_> = timed.iter().flat_map(|step| &step.executions).map(|op| op.taken_off).collect();
    let overhead_us = Estimate::of(&taken_off)?.widened(0.0).median_us;

    let blank =
        Row { module: module.name.clone(), module_id: module.id, device: device.clone(), ..Row::default() };
    let mut rows = Tallies::new(&module.map, calibration, skipped, timed, step.is_some()).rows(&blank);
    if let Some(note) = note {
        rows.iter_mut().for_each(|row| row.add_note(note));
    }
    let (steps, timed_steps) = (timeline.steps.len() as u64, whole.len() as u64);
    Some(Run { device, steps, timed_steps, step, overhead_us, note: note.map(str::to_owned), rows })
}
