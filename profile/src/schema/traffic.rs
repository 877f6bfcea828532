//! A kernel's loads and stores.

use serde::{Deserialize, Serialize};

pub use hloprof_model::Access;

/// One array that a kernel reads or writes. A figure that was not measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The op that made it. An argument of the program has the name that JAX gives it.
    pub array: String,
    /// Which of that op's results it is, if the op has several.
    pub result: Option<u32>,
    pub kind: Access,
    /// Among the kernel's operands for a load, and among its results for a store.
    pub position: u32,
    /// The least that the kernel must move of it.
    pub bytes: u64,
    /// Its part of the kernel's time.
    pub time_us: Option<f64>,
    pub error_us: Option<f64>,
    /// What the kernel saves without it alone. These overlap, unlike `time_us`.
    pub marginal_us: Option<f64>,
    pub marginal_error_us: Option<f64>,
    /// Probes gave `time_us`. Otherwise that is null, or an estimate from `bytes`.
    pub is_measured: bool,
}
