//! A module that runs apart from any job: a dump, or fusions that were cut out.

use std::collections::BTreeMap;

use hloprof_instrument::replay::{Array, Input};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Signature {
    pub inputs: Vec<Input>,
    pub outputs: Vec<Array>,
    /// Each takes a device, and gets all of every input.
    pub replicas_and_partitions: (u32, u32),
}

/// Where the inputs come from.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Values {
    /// An `.npz` file.
    pub file: String,
    /// For each input that is in the file, its key there.
    pub keys: BTreeMap<String, String>,
    /// For the others. With none they are zeros.
    pub seed: Option<u64>,
    /// Each step gets a new copy of a donated input. The device may have no room for the original.
    pub keeps_donated_on_host: bool,
}

impl Values {
    pub fn generated(seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::default() }
    }
}
