//! The boundary between the shim and one kind of device.

use std::ffi::c_void;

use crate::{DeviceInfo, EmptyIntervals, Error, ModuleId, Nanos, NodeMemory, RawSample, Role, Tag, Ticks};

/// The most stamps in one [`Clock::series`].
pub const SERIES: usize = 257;

/// Where XLA runs a stamp.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Null on the host.
    pub stream: *mut c_void,
    pub run: u64,
    /// It is a host-wait stamp: it spins until the host has launched the next one. Only CUDA's can.
    pub is_gated: bool,
}

#[derive(Debug, Default)]
pub struct Drained {
    /// In the order in which the stamps ran.
    pub samples: Vec<RawSample>,
    pub dropped: u64,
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

    /// `None` unless stamps can be put into this device's graphs as [`crate::Node`]s.
    fn node_memory(&self, _module: ModuleId) -> Option<NodeMemory> {
        None
    }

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

pub(crate) fn median(clock: &dyn Clock, mut ticks: Vec<Ticks>) -> Option<Nanos> {
    ticks.sort();
    ticks.get(ticks.len() / 2).map(|&ticks| clock.info().nanos(ticks))
}

/// The intervals between consecutive stamps.
pub(crate) fn gaps(samples: &[RawSample]) -> Vec<Ticks> {
    samples.windows(2).filter_map(|pair| pair[1].reading.enter.since(pair[0].reading.leave)).collect()
}
