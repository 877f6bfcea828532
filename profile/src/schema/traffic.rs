//! A kernel's loads and stores.

use std::borrow::Cow;

use hloprof_instrument::ArrayUse;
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
    pub is_argument: bool,
    /// As it was made, without its layout.
    pub shape: String,
    /// Those of the op that made it.
    pub scope: Option<String>,
    pub source: Option<String>,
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

impl Traffic {
    pub fn measured_us(&self) -> Option<f64> {
        self.time_us.filter(|_| self.is_measured)
    }

    pub fn estimated_us(&self) -> Option<f64> {
        self.time_us.filter(|_| !self.is_measured)
    }

    /// The array's name, with `#1` for one of several results.
    pub fn name(&self) -> Cow<'_, str> {
        self.result.map_or(Cow::Borrowed(&self.array), |result| format!("{}#{result}", self.array).into())
    }
}

impl From<ArrayUse> for Traffic {
    fn from(ArrayUse { array, kind, position, bytes, .. }: ArrayUse) -> Self {
        Self {
            array: array.name,
            result: array.result,
            is_argument: array.is_argument,
            shape: array.shape,
            scope: array.scope,
            source: array.source,
            kind,
            position,
            bytes,
            ..Self::default()
        }
    }
}
