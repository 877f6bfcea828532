//! How much a kernel has to do.

use serde::{Deserialize, Serialize};

/// The bytes and FLOPs that a kernel's shapes imply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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

/// What a kernel does with an array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[default]
    Load,
    Store,
}
