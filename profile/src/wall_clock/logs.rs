//! What a session has seen of the host, and of each device.

use std::collections::{BTreeSet, VecDeque};

use super::{ClockPairs, Span};
use crate::{Activity, Compile};

/// Slower than any host copies an array to a device.
const LEAST_BYTES_PER_NS: u64 = 2;

/// A place in the user's program.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub source: Option<String>,
    pub code: Option<String>,
    /// The most that one read or upload there was seen to move.
    pub bytes: Option<u64>,
    /// It makes a NumPy array, which on the CPU may wait for a result with no frame of JAX's.
    pub may_read: bool,
}

/// A look at the stack of the job's thread.
#[derive(Clone, Debug)]
pub struct StackSample {
    /// From when it was due until the interpreter let it in. The thread stood at the site meanwhile.
    pub held: Span,
    /// How long the sampler had slept, which it also stands for.
    pub slept_ns: u32,
    /// A position in [`HostLog::sites`].
    pub site: u32,
    pub activity: Activity,
}

/// A large copy to a device. Whatever needs the array waits for it.
#[derive(Clone, Debug)]
pub struct Upload {
    /// It has ended by the end of this.
    pub span: Span,
    pub bytes: u64,
    pub site: Option<u32>,
}

impl Upload {
    pub const LEAST_BYTES: u64 = 1 << 20;

    pub fn from(start: u64, bytes: u64, site: u32) -> Self {
        Self { span: start..start + bytes / LEAST_BYTES_PER_NS, bytes, site: Some(site) }
    }

    pub(crate) fn until(end: u64, bytes: u64) -> Self {
        Self { span: end.saturating_sub(bytes / LEAST_BYTES_PER_NS)..end, bytes, site: None }
    }
}

/// Times are on the host's clock.
#[derive(Clone, Debug, Default)]
pub struct HostLog {
    pub sites: Vec<Site>,
    pub samples: VecDeque<StackSample>,
    pub compiles: Vec<(Span, Compile)>,
    /// Tracing that led to no compile, and its site.
    pub tracing: VecDeque<(Span, u32)>,
    pub uploads: VecDeque<Upload>,
    /// hloprof compiled, probed or waited.
    pub own: VecDeque<Span>,
    /// When a program may have run without stamps.
    pub unrecorded: VecDeque<(String, Span)>,
    /// The names of the programs that are JAX's own functions.
    pub eager: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct DeviceStep {
    pub module_id: u32,
    /// On the device's clock.
    pub span: Span,
    pub has_probes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceLog {
    pub name: String,
    pub clock: ClockPairs,
    pub steps: Vec<DeviceStep>,
    /// Those that a tracer saw, on the device's clock.
    pub uploads: Vec<Upload>,
}
