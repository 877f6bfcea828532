//! The types that cross crates. It needs no driver and no parser.

mod device;
mod placement;
mod probe;
mod sample;
mod sites;
mod units;
mod work;

pub use device::{CAPACITY, Cores, Device, DeviceInfo, EmptyIntervals, Platform, UnknownPlatform};
pub use placement::{Link, PlacedSample, Placement, Plan, ReadBy, SiteLayout};
pub use probe::{
    Cache, Contrast, CopyKey, FusionCopy, Ladder, Method, Parts, Probe, ProbedAccess, ProbedOp, Rung,
    are_alike, not_probed_notes,
};
pub use sample::{Mark, ModuleId, RawSample, Reading, Sample, Tag};
pub use sites::{Op, OpId, Site, SiteMap, Timing};
pub use units::{Nanos, Ticks};
pub use work::{Access, Matmul, Work};
