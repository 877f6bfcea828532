//! A module that is being recorded, with the second build of it that holds its probes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hloprof_instrument::{FusionCopy, Observed, SiteMap};
use hloprof_profile::{Calibration, MeasuredModule, Mode, Probes, Profile, Recorded, Row, WarmUp, marks};
use hloprof_runtime_shim::{Clock, Device, DeviceInfo, Mark, ModuleId, Recorder, Recording, Sample, Ticks};
use pyo3::PyResult;
use rustc_hash::FxHashMap;

use crate::failure;

const TOO_FEW_CALLS: &str = "the program ran too few times (call it three times, or use `hloprof.measure`)";

#[derive(Default)]
pub struct Calibrations(BTreeMap<Device, Calibration>);

impl Calibrations {
    fn of(&mut self, clock: &dyn Clock) -> PyResult<&Calibration> {
        let info = clock.info();
        Ok(match self.0.entry(info.device) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(
                Calibration::of(&info, &clock.calibrate().map_err(failure)?)
                    .ok_or_else(|| failure(format!("the clock of {} runs backwards", info.device)))?,
            ),
        })
    }
}

/// The samples of one build. The recorder keeps them coming for as long as this lives.
struct Build {
    id: ModuleId,
    recordings: BTreeMap<Device, Recording>,
    /// The ticks from the start to the end of its steps, and how many those are.
    busy: (u64, u64),
}

impl Build {
    fn new(id: u32, map: &SiteMap) -> Self {
        Recorder::global().register(ModuleId(id), marks(map));
        Self { id: ModuleId(id), recordings: BTreeMap::new(), busy: (0, 0) }
    }

    /// Takes what the recorder has collected.
    fn gather(&mut self, name: &str) -> PyResult<()> {
        let taken = Recorder::global().take(self.id).map_err(|error| failure(format!("{name}: {error}")))?;
        for (device, recording) in taken {
            let mut began = None;
            for Sample { mark, reading } in &recording.samples {
                match mark {
                    Mark::StepBegin => began = Some(reading.leave),
                    Mark::StepEnd => {
                        let ticks = began.take().and_then(|began| reading.enter.since(began));
                        ticks.inspect(|ticks| self.busy = (self.busy.0 + ticks.0, self.busy.1 + 1));
                    }
                    _ => {}
                }
            }
            self.recordings.entry(device).or_default().append(recording);
        }
        Ok(())
    }
}

/// Moves the devices' samples to the recorder. Call it before asking a module for any.
pub fn collect() -> PyResult<()> {
    Recorder::global().collect().map_err(failure)
}

impl Drop for Build {
    fn drop(&mut self) {
        Recorder::global().unregister(self.id);
    }
}

struct Probed {
    build: Build,
    map: SiteMap,
    own_steps: usize,
    after_steps: usize,
}

pub struct LiveModule {
    pub measured: MeasuredModule,
    stamped: Build,
    /// Or why there are no probes.
    probed: Result<Probed, String>,
}

impl LiveModule {
    pub fn new(measured: MeasuredModule) -> Self {
        Self {
            stamped: Build::new(measured.id, &measured.map),
            measured,
            probed: Err(TOO_FEW_CALLS.to_owned()),
        }
    }

    pub fn discard_samples(&mut self) -> PyResult<()> {
        self.stamped.gather(&self.measured.name)?;
        self.stamped.recordings.clear();
        Ok(())
    }

    /// The seconds that its steps have taken, stamps included, and how many they are. It is cheap.
    pub fn busy(&mut self) -> PyResult<(f64, u64)> {
        self.stamped.gather(&self.measured.name)?;
        let (ticks, steps) = self.stamped.busy;
        Ok((self.device().map_or(0.0, |device| device.nanos(Ticks(ticks)).0 / 1e9), steps))
    }

    /// What each kernel that has run took, on the first device that ran it.
    pub fn observe(&mut self, calibrations: &mut Calibrations) -> PyResult<FxHashMap<String, Observed>> {
        let mut profile = Profile::new(Vec::new());
        self.add_to(&mut profile, calibrations, WarmUp::FirstStep)?;
        let observed = |row: &Row, steps: u64| {
            let runs_in_a_step = row.count? as f64 / steps.max(1) as f64;
            Some((row.name.clone(), Observed { time_us: row.time_us?, runs_in_a_step }))
        };
        let runs = profile.modules.iter().flat_map(|module| &module.runs).rev();
        Ok(runs.flat_map(|run| run.rows.iter().filter_map(|row| observed(row, run.steps))).collect())
    }

    /// The first that ran it.
    pub fn device(&self) -> Option<DeviceInfo> {
        Some(Recorder::global().clock(*self.stamped.recordings.keys().next()?).ok()?.info())
    }

    pub fn start_probes(&mut self, id: u32, map: SiteMap) {
        let samples = self.stamped.recordings.values().take(1).flat_map(|recording| &recording.samples);
        let after_steps = samples.filter(|sample| sample.mark == Mark::StepEnd).count();
        self.probed = Ok(Probed { build: Build::new(id, &map), map, own_steps: 0, after_steps });
    }

    pub fn copies(&self) -> impl Iterator<Item = &FusionCopy> {
        self.probed.iter().flat_map(|probed| &probed.map.probes).flat_map(|probe| &probe.copies)
    }

    pub fn end_probe_step(&mut self, is_own: bool) -> PyResult<()> {
        let Ok(probed) = &mut self.probed else { return Ok(()) };
        probed.own_steps += usize::from(is_own);
        probed.build.gather(&self.measured.name)
    }

    /// What they have already measured is kept.
    pub fn drop_probes(&mut self, reason: String) {
        if self.probed.as_ref().is_ok_and(|probed| !probed.build.recordings.is_empty()) {
            return;
        }
        self.probed = Err(reason);
    }

    pub fn add_to(
        &mut self,
        profile: &mut Profile,
        calibrations: &mut Calibrations,
        warm_up: WarmUp,
    ) -> PyResult<()> {
        self.stamped.gather(&self.measured.name)?;
        if let Ok(probed) = &mut self.probed {
            probed.build.gather(&self.measured.name)?;
        }
        let nothing = Recording::default();
        for (device, recording) in &self.stamped.recordings {
            let probes = match &self.probed {
                _ if self.measured.mode != Mode::Probe => Probes::Unwanted,
                Err(reason) => Probes::Missing(reason),
                Ok(Probed { build, map, own_steps, after_steps }) => {
                    let recording = build.recordings.get(device).unwrap_or(&nothing);
                    Probes::Ran { map, recording, own_steps: *own_steps, after_steps: *after_steps }
                }
            };
            let clock = Recorder::global().clock(*device).map_err(failure)?;
            let calibration = calibrations.of(&*clock)?;
            profile.add(
                &self.measured,
                Recorded { device: &clock.info(), calibration, recording, warm_up, probes },
            );
        }
        Ok(())
    }
}
