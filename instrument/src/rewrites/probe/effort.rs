//! How long XLA takes to compile a copy, in units of the time for a kernel of one op.

use super::alterations::Alteration;
use crate::body::{Body, Emitter, Flow};

/// Many kernels have the same fill, and XLA compiles it once.
const OF_A_FILL: f64 = 0.3;
const TRITON_TIMES: f64 = 2.5;
/// The instructions that take as long as the kernel around them, and from which LLVM's time grows faster.
const AS_A_KERNEL: f64 = 40.0;
const SUPERLINEAR_FROM: f64 = 100.0;

/// The instructions in a kernel, and in its memory-only copy.
#[derive(Clone, Copy)]
pub(super) struct Size {
    exact: usize,
    memory_only: usize,
    emitter: Emitter,
}

impl Size {
    pub fn of(flow: &Flow, memory_only: &Body) -> Self {
        Self { exact: flow.body.nodes.len(), memory_only: memory_only.nodes.len(), emitter: flow.emitter }
    }

    /// Roughly.
    pub fn instructions(self, alteration: &Alteration) -> usize {
        match alteration {
            Alteration::Fill(_) => 2,
            Alteration::Reader { .. } => 16,
            Alteration::MemoryOnly { .. } => self.memory_only,
            Alteration::DoubledMemoryOnly => 2 * self.memory_only,
            Alteration::Repeating { ops, rounds, .. } => self.exact + ops.len() * rounds,
            Alteration::Chaining { rounds, .. } => self.exact + 3 * rounds,
            _ => self.exact,
        }
    }

    pub fn effort(self, alteration: &Alteration) -> f64 {
        let count = self.instructions(alteration) as f64;
        let effort = 1.0 + count / AS_A_KERNEL + (count / SUPERLINEAR_FROM).powi(2);
        match (alteration, self.emitter) {
            (Alteration::Fill(_), _) => OF_A_FILL,
            (Alteration::Reader { .. }, _) => effort,
            (_, Emitter::Triton) => TRITON_TIMES * effort,
            _ => effort,
        }
    }
}
