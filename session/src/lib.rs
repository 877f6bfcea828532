//! Decides what to record, and when to build, warm up, probe, drain and save.
//!
//! `run`, `trace`, `measure` and `replay` all send each call of a program through [`Session::call`].
//! What only JAX can do, such as compiling and launching, is asked of a [`Host`].

mod build;
pub mod child;
mod choice;
pub mod doctor;
mod error;
mod host;
mod options;
mod placing;
mod probing;
mod proto;
mod recording;
pub mod replay;
mod route;
mod session;
mod standalone;
mod step;
mod tracing;
mod tracker;
mod turns;
pub mod watch;
mod window;

pub use error::{Error, ErrorKind, Result};
pub use host::{Call, Carrier, Host, Memory, ProgramInfo, Progress};
pub use options::{Options, Purpose};
pub use proto::module_name;
pub use recording::{Destination, Devices, DrainHold, Store};
pub use route::Shortcut;
pub use session::{Program, Session};
pub use standalone::{Signature, Values};
pub use tracing::{Machine, TraceSession, Tracer};
pub use watch::Watch;
pub use window::Window;
