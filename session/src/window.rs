//! Which calls of a program are recorded.

use std::fmt;
use std::time::{Duration, Instant};

use hloprof_profile::Span;
use serde::{Deserialize, Serialize};

/// Each program counts its own calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub skip: u64,
    pub steps: Option<u64>,
    pub seconds: Option<f64>,
    pub every: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { skip: 0, steps: None, seconds: None, every: 1 }
    }
}

impl Window {
    /// The part of `whole` that it covers, given when its `steps` ran.
    pub(crate) fn within(&self, whole: Span, steps: Option<Span>) -> Span {
        let Some(steps) = steps.filter(|_| !self.is_everything()) else { return whole };
        whole.start.max(steps.start)..if self.ends() { whole.end.min(steps.end) } else { whole.end }
    }

    pub(crate) fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn ends(&self) -> bool {
        self.steps.is_some() || self.seconds.is_some()
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.every {
            1 => write!(f, "every call"),
            every => write!(f, "one call in {every}"),
        }?;
        write!(f, ", from call {}", self.skip.saturating_add(1))?;
        self.steps.map_or(Ok(()), |steps| write!(f, ", up to {steps} of them"))?;
        self.seconds.map_or(Ok(()), |seconds| write!(f, ", for up to {seconds} s"))
    }
}

/// The time that a session has spent in its loop, which leaves out tracing and compiling.
pub(crate) struct Timer {
    spent: Duration,
    last: Instant,
}

impl Timer {
    pub fn new(now: Instant) -> Self {
        Self { spent: Duration::ZERO, last: now }
    }

    /// `counts`: the time since the last reading does.
    pub fn read(&mut self, now: Instant, counts: bool) -> Duration {
        self.spent += now.saturating_duration_since(self.last) * u32::from(counts);
        self.last = now;
        self.spent
    }
}

/// One program's way through a window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    window: Window,
    pub plain_calls_left: u64,
    steps_left: u64,
}

impl Cursor {
    pub fn new(window: Window) -> Self {
        Self { window, plain_calls_left: window.skip, steps_left: window.steps.unwrap_or(u64::MAX) }
    }

    pub fn is_over(&self) -> bool {
        self.steps_left == 0
    }

    /// The next call is to be recorded, unless time has run out.
    pub fn is_due(&self) -> bool {
        self.plain_calls_left == 0 && !self.is_over()
    }

    pub fn takes_all_the_rest(&self) -> bool {
        self.is_due() && self.window.every == 1 && !self.window.ends()
    }

    pub fn end(&mut self) {
        self.steps_left = 0;
    }

    pub fn pass_call(&mut self) {
        self.plain_calls_left = self.plain_calls_left.saturating_sub(1);
    }

    /// Says whether this call is recorded. `spent` reads the [`Timer`].
    pub fn take_call(&mut self, spent: impl FnOnce() -> Duration) -> bool {
        if self.is_due() && self.window.seconds.is_some_and(|seconds| spent().as_secs_f64() > seconds) {
            self.end();
        }
        if !self.is_due() {
            self.pass_call();
            return false;
        }
        (self.steps_left, self.plain_calls_left) = (self.steps_left - 1, self.window.every - 1);
        true
    }
}
