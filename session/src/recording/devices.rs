//! The devices that stamps may run on: their names in the job, and their calibrations.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hloprof_model::{Device, DeviceInfo, Nanos};
use hloprof_profile::{Calibration, ClockPairs, Place};
use hloprof_runtime_shim::Recorder;
use parking_lot::Mutex;

use crate::watch::now_ns;
use crate::{Error, Result};

/// A stamp that took longer to come back waited for the program's kernels, and says too little.
const LONGEST_ROUND_TRIP_NS: u64 = 400_000;
const ROUND_TRIPS: usize = 3;

/// All sessions of a process share one.
pub struct Devices {
    pub recorder: &'static Recorder,
    opened: Mutex<BTreeMap<Device, Opened>>,
    /// How many have asked that no GPU be drained. A drain holds the lock.
    pub(super) holds: Mutex<usize>,
}

#[derive(Clone)]
pub(crate) struct Opened {
    pub info: DeviceInfo,
    pub place: Place,
    /// Made before the first stamp ran. A later one might find the device busy.
    pub calibration: Calibration,
    pub clock: ClockPairs,
}

/// No GPU is drained while it lives.
pub struct DrainHold(&'static Devices);

impl Drop for DrainHold {
    fn drop(&mut self) {
        *self.0.holds.lock() -= 1;
    }
}

impl Devices {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self { recorder, opened: Mutex::default(), holds: Mutex::default() }
    }

    pub fn open(&self, device: Device, place: Place) -> Result<()> {
        if self.opened(device).is_err() {
            let opened = self.recorder.open(device).map_err(Error::new).and_then(|()| self.calibrate(device));
            let (info, calibration) =
                opened.map_err(|error| Error::new(format!("{}: {error}", place.name)))?;
            self.opened
                .lock()
                .insert(device, Opened { info, place, calibration, clock: ClockPairs::default() });
            self.synchronize(device);
        }
        Ok(())
    }

    /// Reads the device's clock beside the host's. If that fails, earlier readings serve.
    pub(crate) fn synchronize(&self, device: Device) {
        let Ok(clock) = self.recorder.clock(device) else { return };
        let round_trip = |_| {
            let sent = now_ns();
            let stamp = clock.series(Nanos(0.0), 1).ok()?.pop()?;
            let took = now_ns() - sent;
            Some((took, clock.info().instant_ns(stamp.reading.enter), sent + took / 2))
        };
        if let Some((took, device_ns, host_ns)) = (0..ROUND_TRIPS).filter_map(round_trip).min()
            && let Some(Opened { clock, .. }) = self.opened.lock().get_mut(&device)
            && (took < LONGEST_ROUND_TRIP_NS || clock.is_empty())
        {
            clock.push(device_ns, host_ns);
        }
    }

    /// A drain is a kernel, which another profiler would count.
    pub fn hold_gpu_drains(&'static self) -> DrainHold {
        *self.holds.lock() += 1;
        DrainHold(self)
    }

    pub(crate) fn opened(&self, device: Device) -> Result<Opened> {
        self.opened.lock().get(&device).cloned().ok_or_else(|| Error::new(format!("{device} was not opened")))
    }

    fn calibrate(&self, device: Device) -> Result<(DeviceInfo, Calibration)> {
        let clock = self.recorder.clock(device)?;
        let calibration = Calibration::of(&clock.info(), &clock.calibrate()?);
        Ok((
            clock.info(),
            calibration.ok_or_else(|| Error::new(format!("the clock of {device} runs backwards")))?,
        ))
    }
}

pub(crate) enum Calibrations {
    AtOpening,
    /// For a device that is idle now, and in the state in which it ran the steps.
    Fresh(BTreeMap<Device, Calibration>),
}

impl Calibrations {
    pub fn of(&mut self, devices: &Devices, opened: &Opened) -> Result<Calibration> {
        let Self::Fresh(known) = self else { return Ok(opened.calibration) };
        Ok(match known.entry(opened.info.device) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => *unknown.insert(devices.calibrate(opened.info.device)?.1),
        })
    }
}
