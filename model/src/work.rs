//! How much a kernel has to do.

use serde::Serialize;

/// The bytes and FLOPs that a kernel's shapes imply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Work {
    /// The least that it must read and write: each element that it needs, once.
    pub bytes: u64,
    /// Two for each product of a matmul, and one for each element of any other arithmetic op.
    /// `None` for a library call that we cannot see into.
    pub flops: Option<u64>,
    pub has_matmul: bool,
    /// It calls a routine such as `exponential`, which counts as one FLOP but takes many.
    pub has_routines: bool,
}
