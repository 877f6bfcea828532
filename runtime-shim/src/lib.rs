//! The code behind a stamp: XLA FFI handlers that read a device's clock.
//!
//! A host registers [`handler`] with XLA, calls [`Recorder::open`] for each device and
//! [`Recorder::register`] for each module, runs the program, and reads [`Recorder::take`].
//! GPU libraries are loaded only when a GPU is opened. `include/hloprof.h` offers the same to C.

mod backend;
mod c_api;
mod checkup;
mod clock;
mod cuda;
mod error;
mod ffi;
mod gpu;
mod host;
mod placed;
mod recorder;
mod rocm;
mod role;
mod site_listing;

pub use checkup::{Finding, TIMER_STEP, check_up};
pub use clock::{Clock, Drained, Launch, SERIES};
pub use error::Error;
pub use ffi::{handler, register_node_recorder, stream_handler};
pub use hloprof_model::{
    CAPACITY, Cores, Device, DeviceInfo, EmptyIntervals, Mark, ModuleId, Nanos, PlacedSample, Placement,
    Plan, Platform, RawSample, ReadBy, Reading, Sample, Tag, Ticks,
};
pub use placed::{Node, NodeMemory};
pub use recorder::Recorder;
pub use role::Role;

fn backend(platform: Platform) -> &'static backend::Backend {
    match platform {
        Platform::Host => &host::BACKEND,
        Platform::Cuda => &cuda::BACKEND,
        Platform::Rocm => &rocm::BACKEND,
    }
}
