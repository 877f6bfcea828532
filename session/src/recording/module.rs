//! A module that is being recorded, with the second build of it that holds its probes.

use std::collections::BTreeMap;
use std::time::Duration;

use hloprof_instrument::{Budget, Observed, Speeds};
use hloprof_model::{Device, Mark, ModuleId, SiteMap, Ticks};
use hloprof_profile::{
    Calibration, Log, MeasuredModule, Probes, Profile, Recorded, Row, Trace, TracedStep, WarmUp, marks,
};

use super::{Calibrations, Devices, Steps};
use crate::{Error, Result};

/// XLA's tracer drops events beyond two million.
const MOST_TRACED_STAMPS: usize = 1 << 20;
const TOO_FEW_CALLS: &str = "too few calls were recorded (record three, or use `hloprof.measure`)";

/// The samples of one build. The recorder keeps them coming for as long as this lives.
struct Samples {
    devices: &'static Devices,
    id: ModuleId,
    logs: BTreeMap<Device, Log>,
    /// What a device's log starts as.
    blank: Log,
    /// The stamps that have run, while `jax.profiler` traces a step.
    traced_marks: Option<BTreeMap<Device, Vec<Mark>>>,
    /// When each began and ended, until [`LiveModule::hand_over_steps`].
    new_steps: Vec<(Device, [Ticks; 2])>,
}

impl Samples {
    fn new(devices: &'static Devices, id: ModuleId, map: &SiteMap, blank: Log) -> Self {
        devices.recorder.register(id, marks(map));
        Self { devices, id, logs: BTreeMap::new(), blank, traced_marks: None, new_steps: Vec::new() }
    }

    /// Takes what the recorder has collected. Gives the number of samples.
    fn gather(&mut self, map: &SiteMap) -> Result<usize> {
        let mut count = 0;
        for (device, samples) in self.devices.recorder.take_placed(self.id)? {
            let log = self.logs.entry(device).or_insert_with(|| self.blank.clone());
            count += samples.len();
            if let Some(marks) = self.traced_marks.as_mut().map(|all| all.entry(device).or_default()) {
                let room = MOST_TRACED_STAMPS - marks.len();
                marks.extend(samples.iter().take(room).map(|it| it.sample.mark.clone()));
            }
            log.extend_placed(samples, |ends| self.new_steps.push((device, ends)));
            if log.is_full() {
                digest(self.devices, log, map, device)?;
            }
        }
        Ok(count)
    }

    /// Over all devices.
    fn steps(&self) -> u64 {
        self.logs.values().map(|log| log.busy().1).sum()
    }

    /// One for each device.
    fn durations(&self, ticks: impl Fn(&Log) -> Option<Ticks>) -> impl Iterator<Item = Duration> {
        self.logs.iter().filter_map(move |(&device, log)| {
            Some(Duration::from_nanos(self.devices.opened(device).ok()?.info.nanos(ticks(log)?).0 as u64))
        })
    }
}

fn digest(devices: &Devices, log: &mut Log, map: &SiteMap, device: Device) -> Result<()> {
    devices.opened(device).map(|opened| log.digest(map, &opened.info, &opened.calibration))
}

impl Drop for Samples {
    fn drop(&mut self) {
        self.devices.recorder.unregister(self.id);
    }
}

struct Probed {
    samples: Samples,
    map: SiteMap,
    /// Those that the job asked for.
    own_steps: usize,
}

pub(crate) struct LiveModule {
    pub measured: MeasuredModule,
    /// It is one of JAX's own small functions.
    pub is_set_up: bool,
    /// By XLA's count, for the plain build.
    pub peak_bytes: Option<u64>,
    /// Over all devices, since the warm-up. `None` once steps start without a word.
    steps_started: Option<u64>,
    stamped: Samples,
    /// Or why there are no probes.
    probed: Result<Probed, &'static str>,
    traced: BTreeMap<Device, TracedStep>,
}

impl LiveModule {
    pub fn new(devices: &'static Devices, measured: MeasuredModule) -> Self {
        Self {
            stamped: Samples::new(devices, ModuleId(measured.id), &measured.map, Log::default()),
            measured,
            traced: BTreeMap::new(),
            is_set_up: false,
            peak_bytes: None,
            steps_started: Some(0),
            probed: Err(TOO_FEW_CALLS),
        }
    }

    /// Takes what the recorder has collected. Gives the number of samples.
    pub fn gather(&mut self) -> Result<usize> {
        let probed = self.probed.as_mut().map_or(Ok(0), |probed| probed.samples.gather(&probed.map));
        Ok(self.stamped.gather(&self.measured.map)? + probed?)
    }

    pub(super) fn hand_over_steps(&mut self, steps: &mut Steps) {
        let probed = self.probed.iter_mut().map(|probed| (&mut probed.samples, true));
        for (samples, has_probes) in probed.chain([(&mut self.stamped, false)]) {
            for (device, ends) in samples.new_steps.drain(..) {
                steps.push(device, self.measured.id, ends, has_probes);
            }
        }
    }

    /// How many of its samples take room one by one.
    pub fn waiting(&self) -> usize {
        self.stamped.logs.values().map(Log::waiting).sum()
    }

    pub fn digest(&mut self) -> Result<()> {
        let Samples { devices, logs, .. } = &mut self.stamped;
        logs.iter_mut().try_for_each(|(&device, log)| digest(devices, log, &self.measured.map, device))
    }

    /// For a module on one device. `None` if nothing of it has been recorded.
    pub fn with_digested_log<T>(
        &mut self,
        work: impl FnOnce(&mut Log, &SiteMap, &Calibration) -> T,
    ) -> Result<Option<T>> {
        self.digest()?;
        let Samples { logs, devices, .. } = &mut self.stamped;
        let Some((&device, log)) = logs.iter_mut().next() else { return Ok(None) };
        Ok(Some(work(log, &self.measured.map, &devices.opened(device)?.calibration)))
    }

    /// With `None`, steps may start at any time from now on.
    pub fn expect_steps(&mut self, count: Option<i64>) {
        self.steps_started =
            self.steps_started.zip(count).map(|(before, more)| before.saturating_add_signed(more));
    }

    /// Whether a device may hold samples of it, now or soon.
    pub fn may_be_running(&self) -> bool {
        let ended = self.stamped.steps() + self.probed.as_ref().map_or(0, |probed| probed.samples.steps());
        self.steps_started.is_none_or(|started| started > ended)
    }

    /// Starts anew, and keeps each step's figures from now on.
    pub fn end_warm_up(&mut self) -> Result<()> {
        self.gather()?;
        self.steps_started = self.steps_started.map(|_| 0);
        (self.stamped.logs, self.stamped.blank) = (BTreeMap::new(), Log::step_by_step());
        Ok(())
    }

    pub fn begin_traced_step(&mut self) {
        self.stamped.traced_marks = Some(BTreeMap::new());
    }

    /// `trace` is an `xplane.pb` of all that has run since [`Self::begin_traced_step`].
    pub fn end_traced_step(&mut self, trace: Option<&[u8]>) -> Result<()> {
        let (Some(marks), Some(trace)) = (self.stamped.traced_marks.take(), trace) else { return Ok(()) };
        let (trace, MeasuredModule { name, map, .. }) =
            (Trace::decode(trace).map_err(Error::new)?, &self.measured);
        let of_device = |(device, marks): (Device, Vec<Mark>)| match marks.len() {
            MOST_TRACED_STAMPS => {
                Err("its step runs over a million ops, which is more than a trace holds".to_owned())
            }
            _ => Ok((device, trace.step(device.ordinal, name, map, &marks)?)),
        };
        self.traced = marks.into_iter().map(of_device).collect::<Result<_, String>>().map_err(Error::new)?;
        Ok(())
    }

    /// The time that its steps have taken, stamps included, and how many they are.
    pub fn busy(&self) -> (Duration, u64) {
        (self.stamped.durations(|log| Some(log.busy().0)).sum(), self.stamped.steps())
    }

    pub fn shortest_step(&self) -> Option<Duration> {
        self.stamped.durations(Log::shortest_step).min()
    }

    /// A budget with the kernels' times on the first device that ran it, and with what that device is like.
    pub fn observe(&mut self) -> Result<(Budget, Speeds)> {
        let mut profile = Profile::new(Vec::new());
        self.add_to(&mut profile, &mut Calibrations::AtOpening, WarmUp::FirstStep)?;
        let observed = |row: &Row, steps: u64| {
            let runs_in_a_step = row.count? as f64 / steps.max(1) as f64;
            Some((row.name.clone(), Observed { time_us: row.time_us?, runs_in_a_step }))
        };
        let runs = profile.modules.iter().flat_map(|module| &module.runs).rev();
        let kernels = runs.flat_map(|run| run.rows.iter().filter_map(|row| observed(row, run.steps)));
        let device =
            self.stamped.logs.keys().next().map(|&it| self.stamped.devices.opened(it)).transpose()?;
        let (mut budget, mut speeds) = (Budget::default(), Speeds::default());
        if let Some(device) = device {
            (budget.observed, budget.cache_bytes) = (Some(kernels.collect()), device.info.cache_bytes);
            speeds.peak_bytes_per_us = device.info.peak_bytes_per_us;
        }
        Ok((budget, speeds))
    }

    pub fn start_probes(&mut self, id: ModuleId, mut map: SiteMap) {
        for (op, first) in map.ops.iter_mut().zip(&self.measured.map.ops) {
            op.alias.clone_from(&first.alias);
        }
        let samples = Samples::new(self.stamped.devices, id, &map, Log::step_by_step());
        self.probed = Ok(Probed { samples, map, own_steps: 0 });
    }

    /// Its samples must have been gathered.
    pub fn end_probe_step(&mut self, is_own: bool) {
        if let Ok(probed) = &mut self.probed {
            probed.own_steps += usize::from(is_own);
            self.stamped.logs.values_mut().for_each(Log::distrust_next_step);
        }
    }

    /// What they have already measured is kept.
    pub fn drop_probes(&mut self, reason: &'static str) {
        if self.probed.as_ref().is_ok_and(|probed| !probed.samples.logs.is_empty()) {
            return;
        }
        self.probed = Err(reason);
    }

    pub(super) fn add_to(
        &mut self,
        profile: &mut Profile,
        calibrations: &mut Calibrations,
        warm_up: WarmUp,
    ) -> Result<()> {
        self.gather()?;
        let nothing = Log::default();
        for (&device, log) in &self.stamped.logs {
            let probes = match &self.probed {
                _ if !self.measured.mode.probes() => Probes::Unwanted,
                Err(reason) => Probes::Missing(reason),
                Ok(Probed { samples, map, own_steps }) => Probes::Ran {
                    map,
                    log: samples.logs.get(&device).unwrap_or(&nothing),
                    own_steps: *own_steps,
                },
            };
            let opened = self.stamped.devices.opened(device)?;
            let (calibration, place) = (&calibrations.of(self.stamped.devices, &opened)?, &opened.place);
            let traced = self.traced.get(&device);
            profile.add(
                &self.measured,
                Recorded { device: &opened.info, calibration, place, log, warm_up, probes, traced },
            );
        }
        let runs =
            profile.modules.iter_mut().filter(|it| it.id == self.measured.id).flat_map(|it| &mut it.runs);
        runs.for_each(|run| run.peak_bytes = self.peak_bytes);
        Ok(())
    }
}
