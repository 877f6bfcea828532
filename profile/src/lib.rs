//! From stamps' samples or another tool's trace to a [`Profile`], and its file.
//!
//! Each of the `sources` gives executions to a `tally`, which makes rows. `attribution` divides them.

mod attribution;
mod diff;
mod file;
mod import;
mod merge;
mod names;
mod proto_file;
mod schema;
mod sources;
mod tally;
mod wall_clock;
mod wire;
pub mod xspace;

pub use diff::{Change, Compared, Diff, Pair, ProgramDiff};
pub use file::{FORMAT_VERSION, FileError, LARGEST_UNPACKED, gzip, unpacked, unpacking};
pub use hloprof_model::Placement;
pub use import::{Content, ForeignTrace, LiveTrace, TraceKind, TracedProgram, Wanted};
pub use names::some_of;
pub use proto_file::{Argument, ProtoFile};
pub use schema::calibration::Calibration;
pub use schema::hlo_proto::HloProto;
pub use schema::launch::{KernelLaunch, MemoryCopy};
pub use schema::queries::Kernel;
pub use schema::source_lines::Sources;
pub use schema::timeline::{MOST_SLICES, Slice, Timeline, TimelineStep};
pub use schema::traffic::{Access, Traffic};
pub use schema::wall_clock::{Account, Activity, Compile, HostSlice, HostTime, Steady, WallClock};
pub use schema::warning::{COARSE_TIMER, THROTTLED, WarningKind};
pub use schema::{Bound, DeviceProfile, Matmul, Mode, ModuleProfile, Profile, Row, Run};
pub use sources::stamps::{Log, MeasuredModule, Place, Probes, Recorded, Trace, TracedStep, WarmUp, marks};
pub use sources::trace::schedule::{Schedule, Schedule as Program};
pub use tally::statistics::{Estimate, rounded};
pub use wall_clock::{ClockPairs, DeviceLog, DeviceStep, HostLog, Site, Span, StackSample, Upload};
