//! What do all the fused ops cost together?

use super::{Weights, difference};
use crate::rewrites::probe::alterations::Alteration;

/// The memory-only copy, less the work left in it, is what the kernel would take with no op at all.
pub(super) fn cost() -> Weights {
    vec![(Alteration::NONE, 1.0), (Alteration::MEMORY_ONLY, -2.0), (Alteration::DoubledMemoryOnly, 1.0)]
}

/// With one copy fewer. The work that is left in the memory-only copy then passes for traffic.
pub(super) fn least_cost() -> Weights {
    difference(Alteration::NONE, Alteration::MEMORY_ONLY, 1)
}
