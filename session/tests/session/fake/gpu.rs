//! A GPU on which each op takes a known time, and stamps take none.

use hlo_parser::{Instruction, Module};
use hloprof_instrument::STAMP_TARGET;
use hloprof_runtime_shim::{
    Clock, Device, DeviceInfo, Drained, EmptyIntervals, Error, Launch, ModuleId, Nanos, Platform, RawSample,
    Reading, Role, Tag, Ticks,
};
use parking_lot::Mutex;

pub const DEVICE: Device = Device { platform: Platform::Cuda, ordinal: 0 };
pub const KERNEL_US: f64 = 10.0;
pub const SINE_US: f64 = 30.0;

#[derive(Default)]
pub struct Gpu {
    /// What the next kernel waits before it starts.
    pub stall_nanos: Mutex<u64>,
    now: Mutex<u64>,
    pub buffer: Mutex<Drained>,
}

/// The module of a build, as what it has the device do.
pub enum Work {
    Stamp(Tag),
    Kernel { nanos: u64 },
}

impl Work {
    pub fn of(module: &Module) -> Vec<Self> {
        module.entry().instructions().filter_map(Self::of_op).collect()
    }

    fn of_op(op: Instruction<'_>) -> Option<Self> {
        if op.attribute("custom_call_target").is_some_and(|target| target.contains(STAMP_TARGET)) {
            let words = op.attribute("backend_config")?.split("= ").skip(1);
            let mut numbers = words.filter_map(|word| word.split(' ').next()?.parse().ok());
            return Some(Self::Stamp(Tag { module: ModuleId(numbers.next()?), site: numbers.next()? }));
        }
        let sines = op.fused_computation()?.instructions().filter(|op| op.opcode() == "sine");
        let sines_us: f64 =
            sines.map(|op| SINE_US * op.shape().unwrap().element_count().unwrap() as f64 / 64.0).sum();
        let kernel_us = KERNEL_US * op.shape()?.element_count()? as f64 / 64.0;
        Some(Self::Kernel { nanos: (1e3 * (kernel_us + sines_us)) as u64 })
    }
}

impl Gpu {
    pub fn run(&self, work: &[Work]) {
        let mut now = self.now.lock();
        for item in work {
            match *item {
                Work::Kernel { nanos } => *now += nanos + std::mem::take(&mut *self.stall_nanos.lock()),
                Work::Stamp(tag) => {
                    let (enter, leave) = (Ticks(*now), Ticks(*now));
                    let reading = Reading { enter, leave, in_graph: true, ..Reading::default() };
                    self.buffer.lock().samples.push(RawSample { tag, reading });
                }
            }
        }
    }
}

impl Clock for Gpu {
    fn info(&self) -> DeviceInfo {
        DeviceInfo {
            device: DEVICE,
            model: "simulated".to_owned(),
            pci_bus_id: None,
            tick: Nanos(1.0),
            peak_bytes_per_us: None,
            cache_bytes: None,
            cores: None,
        }
    }

    fn describe(&self) -> String {
        "simulated".to_owned()
    }

    #[allow(unsafe_code)]
    unsafe fn stamp(&self, _: Tag, _: Launch, _: Role) -> Result<(), Error> {
        unreachable!("`run` takes the place of XLA's handlers")
    }

    fn drain(&self) -> Result<Drained, Error> {
        Ok(std::mem::take(&mut self.buffer.lock()))
    }

    fn series(&self, _: Nanos, _: usize) -> Result<Vec<RawSample>, Error> {
        Ok(Vec::new())
    }

    fn calibrate(&self) -> Result<EmptyIntervals, Error> {
        let empty = vec![Ticks(0); 9];
        Ok(EmptyIntervals { timer_step: Ticks(1), in_graph: empty.clone(), outside_graph: empty })
    }
}
