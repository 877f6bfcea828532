//! Where times come from. Each source gives the [`Execution`]s of a list of ops to a
//! [`Tally`](crate::tally::Tally) and to a [`TimelineStep`](crate::TimelineStep).

pub(crate) mod stamps;
pub(crate) mod trace;

use hloprof_model::{OpId, Placement};

/// One run of one op. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Execution {
    pub op: OpId,
    /// It ran between these two, which count from the start of its step.
    pub start: u64,
    pub end: u64,
    /// Its own time, with neither the ops that it ran nor `overhead`.
    pub duration: f64,
    /// What was taken off for measuring it.
    pub overhead: f64,
    /// How many executions of its step started before it.
    pub position: usize,
    /// Numbers the op's sets of kernels and grids from 0. Only executions of one size share a median.
    pub size: usize,
    /// It may hold a wait for the host.
    pub is_delayed: bool,
    pub kind: Kind,
    /// The less exact of its two stamps. `None` in a trace.
    pub stamps: Option<Placement>,
}

impl Execution {
    /// One that has taken no time yet.
    fn new(op: OpId, start: u64, position: usize) -> Self {
        let (duration, overhead, size, is_delayed, stamps) = Default::default();
        Self {
            op,
            start,
            end: start,
            duration,
            overhead,
            position,
            size,
            is_delayed,
            kind: Kind::InLine,
            stamps,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// It ran after the op before it.
    InLine,
    /// It began while another op ran.
    Overlapping,
    /// A loop, branch or call. `span` holds all that it ran, less `overhead`.
    ControlFlow { span: f64, overhead: f64 },
    /// The wait for an async op, which ends `span` after its start began.
    AsyncDone { began: AsyncStart, span: f64 },
    /// Work that a rewrite added.
    Added,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AsyncStart {
    pub op: OpId,
    pub start: u64,
    pub is_delayed: bool,
}
