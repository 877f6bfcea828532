//! What a vendor's tracer says of a kernel or a copy, and the `key:value` text in which XLA holds it.

use serde::{Deserialize, Serialize};

fn value<'t>(details: &'t str, key: &str) -> Option<&'t str> {
    details.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix(':'))
}

fn number<N: std::str::FromStr>(details: &str, key: &str) -> Option<N> {
    value(details, key)?.parse().ok()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelLaunch {
    pub name: String,
    /// In the traced call, which is a warm-up.
    pub time_us: f64,
    /// For each thread.
    pub registers: Option<u32>,
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub static_shared_bytes: Option<u64>,
    pub dynamic_shared_bytes: Option<u64>,
    /// The fraction of a multiprocessor's threads that its resources allow.
    pub occupancy: Option<f64>,
}

impl KernelLaunch {
    pub(crate) fn parse(name: &str, time_us: f64, details: &str) -> Self {
        let sizes = |key| {
            let sizes: Option<Vec<u32>> =
                value(details, key)?.split(',').map(|size| size.parse().ok()).collect();
            sizes?.try_into().ok()
        };
        Self {
            name: name.to_owned(),
            time_us,
            registers: number(details, "regs"),
            grid: sizes("grid"),
            block: sizes("block"),
            static_shared_bytes: number(details, "static_shared"),
            dynamic_shared_bytes: number(details, "dynamic_shared"),
            // A kernel that ran had some, so XLA's zero means that it could not tell.
            occupancy: number(details, "occ_pct")
                .filter(|&pct: &f64| pct > 0.0 && pct <= 100.0)
                .map(|pct| pct / 100.0),
        }
    }

    /// As XLA writes `kernel_details`, with only the values that were read.
    pub fn details(&self) -> String {
        let sizes = |sizes: Option<[u32; 3]>| sizes.map(|[x, y, z]| format!("{x},{y},{z}"));
        let values = [
            ("regs", self.registers.map(|count| count.to_string())),
            ("static_shared", self.static_shared_bytes.map(|bytes| bytes.to_string())),
            ("dynamic_shared", self.dynamic_shared_bytes.map(|bytes| bytes.to_string())),
            ("grid", sizes(self.grid)),
            ("block", sizes(self.block)),
            ("occ_pct", self.occupancy.map(|fraction| ((fraction * 1e6).round() / 1e4).to_string())),
        ];
        let pairs: Vec<_> =
            values.into_iter().filter_map(|(key, value)| Some(format!("{key}:{}", value?))).collect();
        pairs.join(" ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryCopy {
    /// The tracer's name for it, such as `MemcpyD2D` or `Memset`.
    pub kind: String,
    pub time_us: f64,
    pub bytes: Option<u64>,
}

impl MemoryCopy {
    pub(crate) fn parse(name: &str, time_us: f64, details: &str) -> Self {
        let kind = name.split_whitespace().next().unwrap_or(name).to_owned();
        Self { kind, time_us, bytes: number(details, "size").or_else(|| number(details, "num_bytes")) }
    }
}
