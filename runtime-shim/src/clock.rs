//! The boundary between the shim and one kind of device.

use std::ffi::c_void;
use std::fmt;

use crate::{Error, Nanos, RawSample, Role, Tag, Ticks};

/// How many samples a device holds between two drains. Later ones are counted and dropped.
pub const CAPACITY: usize = 1 << 21;
/// The most stamps in one [`Clock::series`].
pub const SERIES: usize = 257;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Host,
    Cuda,
    Rocm,
}

/// It prints as `cuda:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub platform: Platform,
    /// XLA's number for the device within this process.
    pub ordinal: u32,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let platform = match self.platform {
            Platform::Host => "cpu",
            Platform::Cuda => "cuda",
            Platform::Rocm => "rocm",
        };
        write!(f, "{platform}:{}", self.ordinal)
    }
}

/// What sets an NVIDIA GPU's peak of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cores {
    pub multiprocessors: u32,
    pub clock_khz: u32,
    pub compute_capability: [u32; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub device: Device,
    pub model: String,
    /// Such as `0000:3b:00.0`.
    pub pci_bus_id: Option<String>,
    pub tick: Nanos,
    /// Of its memory, where the driver tells.
    pub peak_bytes_per_us: Option<f64>,
    /// Of the last cache before that memory.
    pub cache_bytes: Option<u64>,
    pub cores: Option<Cores>,
}

impl DeviceInfo {
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        Nanos(ticks.0 as f64 * self.tick.0)
    }

    /// For a reading, not a difference: a clock that counts from 1970 is beyond a float's precision.
    pub fn instant_ns(&self, ticks: Ticks) -> u64 {
        ((u128::from(ticks.0) * (self.tick.0 * 2_f64.powi(32)) as u128) >> 32) as u64
    }
}

/// Where XLA runs a stamp.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Null on the host.
    pub stream: *mut c_void,
    pub run: u64,
    /// It is to wait until the host has launched the next stamp. Only CUDA's can.
    pub is_gated: bool,
}

#[derive(Debug, Default)]
pub struct Drained {
    /// In the order in which the stamps ran.
    pub samples: Vec<RawSample>,
    pub dropped: u64,
}

/// Readings of pairs of stamps with nothing between them.
#[derive(Clone, Debug, Default)]
pub struct EmptyIntervals {
    /// The least amount by which the clock was seen to advance.
    pub timer_step: Ticks,
    /// After [`Clock::shorten_launch_gap`]. Empty where stamps stay out of graphs.
    pub in_graph: Vec<Ticks>,
    /// With the host ahead of the device.
    pub outside_graph: Vec<Ticks>,
}

/// One device's clock and sample buffer.
pub trait Clock: Send + Sync {
    fn info(&self) -> DeviceInfo;

    /// What reads the clock, such as the driver and its version, for people.
    fn describe(&self) -> String;

    /// Has the device record a sample.
    ///
    /// The stream may be capturing a graph that is replayed without this call, so it must not allocate
    /// or wait, and the write position must live on the device.
    ///
    /// # Safety
    /// `launch.stream` is a live stream of this device.
    unsafe fn stamp(&self, tag: Tag, launch: Launch, role: Role) -> Result<(), Error>;

    /// Waits for all work on the device. On a GPU this spoils a graph that another thread is
    /// capturing, so it is for work that the host has no other way to wait for.
    fn wait(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Takes the samples of the stamps that have run so far. Others may be running.
    fn drain(&self) -> Result<Drained, Error>;

    /// Runs `count` stamps apart from the buffer that `drain` reads, and waits for their samples. Their
    /// sites count from 0, and the first lasts at least `hold`.
    fn series(&self, hold: Nanos, count: usize) -> Result<Vec<RawSample>, Error>;

    /// Tries to undo what the clock's own launches have added to the gap between a graph's kernels.
    fn shorten_launch_gap(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Measures the clock and the stamps themselves, apart from the buffer that `drain` reads.
    fn calibrate(&self) -> Result<EmptyIntervals, Error>;
}
