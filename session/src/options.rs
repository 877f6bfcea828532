//! What a user asks of a session, and what follows from that for its probes.

use hloprof_instrument::Mode;
use serde::{Deserialize, Serialize};

use crate::Window;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub mode: Mode,
    pub ops: Vec<String>,
    /// Altered copies of fusions, for each module.
    pub budget: usize,
    #[serde(default)]
    pub modules: Vec<String>,
    #[serde(default)]
    pub window: Window,
    pub kernel_details: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A whole process, as under `hloprof run`.
    Job,
    /// One thread's calls for a while, as in `hloprof.trace`.
    Block,
    /// hloprof makes the calls itself, in [`crate::Session::benchmark`].
    Benchmark { warm_ups: u64, iterations: u64 },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    /// The recorded calls of a program that come before its probes.
    pub calls_before: u64,
    pub probe_steps: u64,
}

impl Purpose {
    /// Whether the job makes the calls, so that those with probes count as its steps.
    pub(crate) fn follows_a_job(self) -> bool {
        !matches!(self, Self::Benchmark { .. })
    }

    pub(crate) fn schedule(self, window: &Window) -> Schedule {
        let (calls_before, probe_steps) = match (self, window.steps) {
            // One more warm-up follows the second compile. A step runs each copy several times.
            (Self::Benchmark { warm_ups, iterations }, _) => {
                (warm_ups.saturating_add(iterations).saturating_add(1), (1 + iterations.div_ceil(3)).max(3))
            }
            // A short window is shared out, so that kernel times do not rest on one step.
            (_, Some(steps @ 3..)) => {
                let before = steps.div_ceil(2).min(6);
                (before, (steps - before).min(4))
            }
            // A warm-up, and a step that ranks the fusions. Most set-up programs never get further.
            _ => (2, 4),
        };
        Schedule { calls_before, probe_steps }
    }

    /// Why there is no sample, if nothing else tells.
    pub fn idle_reason(self) -> &'static str {
        match self {
            Self::Job => {
                "no JAX program ran in this process. Call a jitted function in it, not in a child process"
            }
            Self::Block => {
                "no JAX program ran in the block. A trace records the calls of its own thread, and none \
                 that are only traced, as inside `jit`"
            }
            Self::Benchmark { .. } => "the function ran no JAX program",
        }
    }
}
