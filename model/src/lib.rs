//! The types that cross crates. It needs no driver and no parser.

mod device;
mod sample;
mod units;

pub use device::{CAPACITY, Cores, Device, DeviceInfo, EmptyIntervals, Platform, UnknownPlatform};
pub use sample::{Mark, ModuleId, RawSample, Reading, Sample, Tag};
pub use units::{Nanos, Ticks};
