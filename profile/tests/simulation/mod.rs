//! A simulated GPU, whose true costs are known.

use hlo_parser::Module;
use hloprof_model::{Cores, Device, DeviceInfo, Nanos, Platform, Reading, Sample, SiteMap, Ticks};
use hloprof_profile::{
    Calibration, Estimate, Log, MeasuredModule, Mode, Place, Probes, Profile, Recorded, Row, TracedStep,
    WarmUp, marks,
};

/// An empty interval with no launch gap, and one outside a graph, in nanoseconds.
const SHORTEST: u64 = 700;
const OUTSIDE: u64 = 1700;
const PEAK_BYTES_PER_US: f64 = 1e6;

pub struct Gpu {
    pub map: SiteMap,
    pub hlo: String,
    pub samples: Vec<Sample>,
    pub now: u64,
    /// The gap before each launch, which the device's own calibration did not see.
    pub gap: u64,
    pub in_graph: bool,
    pub host_is_ahead: bool,
    /// The rate of its multiprocessors, of 2,000 at most.
    pub mhz: u64,
    pub cycles: u64,
    pub traced: Option<TracedStep>,
}

pub fn module(body: &str) -> Module {
    Module::parse(format!("HloModule m, is_scheduled=true\n{body}")).unwrap()
}

impl Gpu {
    pub fn new(map: SiteMap) -> Self {
        Self {
            map,
            hlo: String::new(),
            samples: Vec::new(),
            now: 0,
            gap: 0,
            in_graph: true,
            host_is_ahead: false,
            mhz: 2000,
            cycles: 0,
            traced: None,
        }
    }

    /// Runs each stamp after some work, in nanoseconds. Work is a launch too, with its own gap.
    pub fn run(&mut self, path: &[(u64, usize)]) {
        let work_gap = if self.in_graph { self.gap } else { OUTSIDE - SHORTEST };
        let (gap, marks) = (if self.host_is_ahead { self.gap } else { work_gap }, marks(&self.map));
        for &(work, site) in path {
            let passed = SHORTEST + gap + if work > 0 { work + work_gap } else { 0 };
            let (enter, leave) = (Ticks(self.now + passed), Ticks(self.now + passed + 250));
            (self.now, self.cycles) = (leave.0, self.cycles + (passed + 250) * self.mhz / 1000);
            let reading = Reading {
                enter,
                leave,
                cycles: Some(self.cycles),
                in_graph: self.in_graph,
                host_was_ahead: self.host_is_ahead,
                ..Reading::default()
            };
            self.samples.push(Sample { mark: marks[site].clone(), reading });
        }
    }

    pub fn log(&self) -> Log {
        let mut log = Log::step_by_step();
        log.extend(self.samples.clone());
        log
    }

    pub fn profile_with(&self, warm_up: WarmUp, probes: Probes) -> Profile {
        self.profile_of(&self.log(), warm_up, probes)
    }

    pub fn profile_of(&self, log: &Log, warm_up: WarmUp, probes: Probes) -> Profile {
        let mode = if matches!(probes, Probes::Unwanted) { Mode::Stamp } else { Mode::Probe };
        let module = MeasuredModule {
            id: 1,
            name: "m".into(),
            mode,
            hlo: self.hlo.clone(),
            hlo_proto: None,
            sources: None,
            map: self.map.clone(),
        };
        let ((device, calibration), place) =
            (&device(), &Place { name: "cuda:0".into(), ..Place::default() });
        let mut profile = Profile::new(Vec::new());
        profile.add(
            &module,
            Recorded { device, calibration, place, log, warm_up, probes, traced: self.traced.as_ref() },
        );
        profile
    }
}

pub fn device() -> (DeviceInfo, Calibration) {
    let exactly = |nanos: u64| Estimate { median_us: nanos as f64 / 1e3, error_us: Some(0.0) };
    let device = DeviceInfo {
        device: Device { platform: Platform::Cuda, ordinal: 0 },
        model: "simulated".into(),
        pci_bus_id: None,
        tick: Nanos(1.0),
        peak_bytes_per_us: Some(PEAK_BYTES_PER_US),
        cache_bytes: None,
        cores: Some(Cores { multiprocessors: 1, clock_khz: 2_000_000, compute_capability: [9, 0] }),
    };
    (
        device,
        Calibration {
            timer_step_us: 0.032,
            shortest_us: None,
            in_graph: Some(exactly(SHORTEST)),
            outside_graph: exactly(OUTSIDE),
        },
    )
}

pub fn row<'p>(profile: &'p Profile, name: &str) -> &'p Row {
    profile.rows().find(|row| row.name == name).unwrap()
}

pub fn note<'p>(profile: &'p Profile, name: &str) -> &'p str {
    row(profile, name).note.as_deref().unwrap_or_default()
}
