//! The rate at which an NVIDIA GPU's multiprocessors ran, from the cycle counts in its stamps.

use hloprof_model::{DeviceInfo, Reading};

use crate::{Run, THROTTLED};

/// Of the GPU's full rate.
const SLOW: f64 = 0.95;
/// Steps of the timer that give a rate to within [`SLOW`]. On an H100 a stamp and an empty interval have as many.
const STRETCH: f64 = 30.0;

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    cycles: f64,
    nanos: f64,
}

impl Count {
    fn add(&mut self, other: Self) {
        (self.cycles, self.nanos) = (self.cycles + other.cycles, self.nanos + other.nanos);
    }

    fn mhz(self) -> Option<f64> {
        (self.nanos > 0.0).then(|| (1e3 * self.cycles / self.nanos).round())
    }
}

/// Over some intervals between stamps.
///
/// The rate dips by a tenth in any kernel that uses tensor cores, so a step counts as throttled only if
/// even its fastest stretch was slow.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CoreClock {
    all: Count,
    stretch: Count,
    /// Of one step's fastest stretch. Of several steps, the lowest such.
    top_mhz: Option<f64>,
    slow_steps: u64,
}

fn full_mhz(device: &DeviceInfo) -> Option<f64> {
    Some(f64::from(device.cores?.clock_khz) / 1e3)
}

impl CoreClock {
    /// Each multiprocessor has its own counter. AMD's may wrap, or not follow the clock.
    pub fn pass(&mut self, from: &Reading, to: &Reading, device: &DeviceInfo, timer_step_nanos: f64) {
        if device.cores.is_some()
            && from.multiprocessor == to.multiprocessor
            && let Some(cycles) = to.cycles.zip(from.cycles).and_then(|(to, from)| to.checked_sub(from))
            && let Some(ticks) = to.enter.since(from.enter)
        {
            let count = Count { cycles: cycles as f64, nanos: device.nanos(ticks).0 };
            self.all.add(count);
            self.stretch.add(count);
            if self.stretch.nanos >= STRETCH * timer_step_nanos {
                self.top_mhz =
                    self.top_mhz.into_iter().chain(std::mem::take(&mut self.stretch).mhz()).reduce(f64::max);
            }
        }
    }

    /// Call it once, on the intervals of one step.
    pub fn end_step(&mut self, device: &DeviceInfo) {
        self.slow_steps =
            self.top_mhz.zip(full_mhz(device)).is_some_and(|(seen, full)| seen < SLOW * full).into();
    }

    pub fn absorb(&mut self, other: &Self) {
        self.all.add(other.all);
        self.slow_steps += other.slow_steps;
        self.top_mhz = self.top_mhz.into_iter().chain(other.top_mhz).reduce(f64::min);
    }

    pub fn mhz(&self) -> Option<f64> {
        self.all.mhz()
    }

    /// Under a tenth of the steps would move no median.
    pub fn warning(&self, module: &str, run: &Run, device: &DeviceInfo) -> Option<String> {
        let (lowest, full) = self.top_mhz.zip(full_mhz(device))?;
        (self.slow_steps * 10 >= run.timed_steps.max(1)).then(|| {
            format!(
                "{} {THROTTLED} in {} of {} steps of {module}, down to {lowest:.0} of its {full:.0} MHz. \
                 Power, heat, a locked clock or tensor cores can do that: see `nvidia-smi -q -d PERFORMANCE`",
                run.device, self.slow_steps, run.timed_steps
            )
        })
    }
}
