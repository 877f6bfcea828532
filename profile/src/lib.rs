//! From clock samples to a [`Profile`], and its file.

mod builder;
mod calibration;
mod file;
mod model;
mod rows;
mod statistics;
mod timeline;

pub use builder::{MeasuredModule, WarmUp, marks};
pub use calibration::Calibration;
pub use file::{FORMAT_VERSION, FileError, write_atomically};
pub use model::{DeviceProfile, Mode, ModuleProfile, Profile, Row, Run};
pub use statistics::Estimate;
