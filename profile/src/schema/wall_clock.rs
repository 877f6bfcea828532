//! Where a job's time went, between its programs too. `docs/wall-clock.md` has the method.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Of one process, and of its busiest device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WallClock {
    pub device: String,
    /// All that was recorded, set-up included.
    pub whole: Account,
    /// `None` unless some program ran twice.
    pub steady: Option<Steady>,
    /// What the host did beside the timeline's steps.
    pub slices: Vec<HostSlice>,
    /// When the device ran nothing there: each a start on its clock, and a duration.
    pub gaps_ns: Vec<[u64; 2]>,
    /// The text of each line that is named.
    pub code: BTreeMap<String, String>,
}

/// The parts of `wall_us`. All but `programs_us` and the stamps in `own_us` lie between the programs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Account {
    pub wall_us: f64,
    pub programs_us: f64,
    /// With tracing and lowering.
    pub compile_us: f64,
    pub transfer_us: f64,
    /// The device waited for any other work of the host's.
    pub host_us: f64,
    /// hloprof's compiles, probes, stamps and calls.
    pub own_us: f64,
}

impl Account {
    /// Without hloprof's own work.
    pub fn job_us(&self) -> f64 {
        crate::rounded(self.wall_us - self.own_us)
    }

    pub fn idle_us(&self) -> f64 {
        crate::rounded(self.compile_us + self.transfer_us + self.host_us)
    }
}

/// The mean period, from one call of the main program to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steady {
    pub module: String,
    /// All that were recorded, and the periods behind the figures.
    pub calls: u64,
    pub periods: u64,
    /// What kept the device idle most in a single far longer period, which is left out.
    pub pause: Option<HostTime>,
    pub median_idle_us: f64,
    pub mean: Account,
    /// Half the width of the 95% interval on the mean idle time.
    pub error_us: Option<f64>,
    /// Programs that may have run unseen in those periods, so that the idle time is not known.
    pub unrecorded: Vec<String>,
    /// The part of `programs_us` in JAX's own functions, as un-jitted ops are.
    pub eager_us: f64,
    pub eager_calls: f64,
    /// The most idle time first.
    pub host: Vec<HostTime>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    /// Anything that is not JAX's, such as loading data.
    #[strum(serialize = "host work")]
    Host,
    #[strum(serialize = "compiling")]
    Compile,
    /// Tracing that led to no compile.
    #[strum(serialize = "tracing")]
    Trace,
    #[strum(serialize = "reading a result")]
    Read,
    #[strum(serialize = "waiting for a result")]
    Wait,
    #[strum(serialize = "copying to the device")]
    Upload,
    #[strum(serialize = "un-jitted ops")]
    Eager,
    #[strum(serialize = "calling a program")]
    Call,
    #[strum(serialize = "hloprof's own work")]
    Own,
    #[strum(serialize = "not sampled")]
    Unknown,
}

/// One activity at one line, in the mean period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostTime {
    pub activity: Activity,
    pub source: Option<String>,
    /// While the device ran nothing, and while it ran something.
    pub idle_us: f64,
    pub overlapped_us: f64,
    /// Half the width of the 95% interval that sampling leaves on `idle_us`.
    pub error_us: f64,
    /// The most that one read or upload there was seen to move.
    pub bytes: Option<u64>,
    /// How often the samples saw the host come there.
    pub visits: u64,
    /// How many periods hold `idle_us`, where the samples can tell.
    pub in_periods: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostSlice {
    /// On the device's clock.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub activity: Activity,
    pub source: Option<String>,
    /// Its ends are then known only to a few milliseconds.
    pub is_sampled: bool,
}

/// One of the job's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compile {
    pub module: String,
    /// With tracing and lowering.
    pub time_us: f64,
    pub source: Option<String>,
    /// What had changed since its function's last compile. `None` for the first.
    pub cause: Option<String>,
    pub process: Option<u32>,
}
