//! The host's clock, for XLA:CPU.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use crate::backend::Backend;
use crate::{
    CAPACITY, Clock, Device, DeviceInfo, Drained, EmptyIntervals, Error, Launch, Nanos, Platform, RawSample,
    Reading, Role, Tag, Ticks, ffi,
};

const CALIBRATION_STAMPS: usize = 1000;

pub(crate) const BACKEND: Backend = Backend {
    open: |device| Ok(Arc::new(HostClock::new(device))),
    stream_handler: ffi::on_stream::<{ Platform::Host as usize }>,
    graph_handler: None,
    needs_head_start: false,
    wrong_rate_advice: "The system's clocks disagree. Check its clock source, and any library that fakes time",
};

struct HostClock {
    device: Device,
    epoch: Instant,
    buffer: Mutex<Drained>,
}

impl HostClock {
    fn new(device: Device) -> Self {
        Self { device, epoch: Instant::now(), buffer: Mutex::default() }
    }

    fn now(&self) -> Ticks {
        Ticks(self.epoch.elapsed().as_nanos() as u64)
    }

    fn record(&self, tag: Tag, run: u64, hold: Nanos) {
        let enter = self.now();
        while hold.0 > 0.0 && self.now().since(enter).is_some_and(|held| (held.0 as f64) < hold.0) {}
        let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
        if buffer.samples.len() == CAPACITY {
            buffer.dropped += 1;
            return;
        }
        buffer.samples.push(RawSample { tag, reading: Reading { enter, run, ..Reading::default() } });
        // Read last, as the push may have moved the buffer or touched a new page.
        if let Some(sample) = buffer.samples.last_mut() {
            sample.reading.leave = self.now();
        }
    }

    fn step(&self) -> Ticks {
        let first = self.now();
        loop {
            if let Some(step) = self.now().since(first).filter(|step| step.0 > 0) {
                return step;
            }
        }
    }
}

impl Clock for HostClock {
    fn info(&self) -> DeviceInfo {
        DeviceInfo {
            device: self.device,
            model: format!("{} CPU", std::env::consts::ARCH),
            pci_bus_id: None,
            tick: Nanos(1.0),
            peak_bytes_per_us: None,
            cache_bytes: None,
            cores: None,
        }
    }

    fn describe(&self) -> String {
        "none: stamps read the system's monotonic clock".to_owned()
    }

    unsafe fn stamp(&self, tag: Tag, launch: Launch, _: Role) -> Result<(), Error> {
        self.record(tag, launch.run, Nanos(0.0));
        Ok(())
    }

    fn drain(&self) -> Result<Drained, Error> {
        Ok(std::mem::take(&mut self.buffer.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn series(&self, hold: Nanos, count: usize) -> Result<Vec<RawSample>, Error> {
        let scratch = Self { epoch: self.epoch, ..Self::new(self.device) };
        for site in 0..count as u32 {
            scratch.record(Tag { site, ..Tag::default() }, 0, if site == 0 { hold } else { Nanos(0.0) });
        }
        Ok(scratch.drain()?.samples)
    }

    fn calibrate(&self) -> Result<EmptyIntervals, Error> {
        Ok(EmptyIntervals {
            timer_step: (0..16).map(|_| self.step()).min().unwrap_or_default(),
            in_graph: Vec::new(),
            outside_graph: crate::clock::gaps(&self.series(Nanos(0.0), CALIBRATION_STAMPS)?),
        })
    }
}
