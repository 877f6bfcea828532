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

/// `batch` products of an `m` by `k` matrix and a `k` by `n` one. A convolution counts as the product that does its work.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Matmul {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
    /// The element type in which it multiplies: that of its wider operand.
    pub input: String,
    pub output: String,
}

impl Matmul {
    pub fn flops(&self) -> f64 {
        [2, self.batch, self.m, self.n, self.k].into_iter().map(|size| size as f64).product()
    }
}

/// Such as `96×(1024×1024×64) bf16→f32`.
impl std::fmt::Display for Matmul {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { batch, m, n, k, input, output } = self;
        match batch {
            1 => write!(f, "{m}×{n}×{k} {input}"),
            _ => write!(f, "{batch}×({m}×{n}×{k}) {input}"),
        }?;
        if input == output { Ok(()) } else { write!(f, "→{output}") }
    }
}
