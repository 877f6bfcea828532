//! What do all the fused ops cost together?

use super::Weights;
use crate::rewrites::probe::alterations::Alteration;

/// The memory-only copy, less the work left in it, is what the kernel would take with no op at all.
pub(super) fn cost() -> Weights {
    vec![(Alteration::NONE, 1.0), (Alteration::MEMORY_ONLY, -2.0), (Alteration::DoubledMemoryOnly, 1.0)]
}
