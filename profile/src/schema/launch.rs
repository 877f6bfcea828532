//! What a vendor's tracer says of a kernel or a copy, and the `key:value` text in which XLA holds it.

use std::borrow::Cow;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Row;

/// For one thread. AMD's are the vector and the accumulation registers together.
pub(crate) const MOST_CUDA_REGISTERS: u32 = 255;
pub(crate) const MOST_ROCM_REGISTERS: u32 = 512;
/// For one block.
const MOST_THREADS: u32 = 1024;
const MOST_SHARED_BYTES: u64 = 1 << 20;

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
            let (x, y, z) = value(details, key)?.split(',').map(|size| size.parse().ok()).collect_tuple()?;
            Some([x?, y?, z?])
        };
        let launch = Self {
            name: name.to_owned(),
            time_us,
            registers: number(details, "regs"),
            grid: sizes("grid"),
            block: sizes("block"),
            static_shared_bytes: number(details, "static_shared").or_else(|| number(details, "group_mem")),
            dynamic_shared_bytes: number(details, "dynamic_shared"),
            // A kernel that ran had some, so XLA's zero means that it could not tell.
            occupancy: number(details, "occ_pct")
                .filter(|&pct: &f64| pct > 0.0 && pct <= 100.0)
                .map(|pct| pct / 100.0),
        };
        launch.without_unreal(MOST_CUDA_REGISTERS)
    }

    /// Without the figures that no kernel can have. Tracers write such where they could not tell.
    pub(crate) fn without_unreal(self, most_registers: u32) -> Self {
        let threads = |block: &[u32; 3]| block.iter().fold(1_u32, |all, &size| all.saturating_mul(size));
        let real_bytes = |bytes: Option<u64>| bytes.filter(|&bytes| bytes <= MOST_SHARED_BYTES);
        Self {
            registers: self.registers.filter(|count| (1..=most_registers).contains(count)),
            grid: self.grid.filter(|grid| !grid.contains(&0)),
            block: self.block.filter(|block| (1..=MOST_THREADS).contains(&threads(block))),
            static_shared_bytes: real_bytes(self.static_shared_bytes),
            dynamic_shared_bytes: real_bytes(self.dynamic_shared_bytes),
            ..self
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
        values.into_iter().filter_map(|(key, value)| Some(format!("{key}:{}", value?))).join(" ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryCopy {
    /// The tracer's name for it, such as `MemcpyD2D` or `Memset`.
    pub kind: String,
    pub time_us: f64,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Work {
    Kernel(KernelLaunch),
    Copy(MemoryCopy),
}

impl Work {
    /// From an event of `jax.profiler`. `None` for any other, such as one that XProf has derived.
    pub fn parse<'s>(name: &str, time_us: f64, stat: impl Fn(&str) -> Option<Cow<'s, str>>) -> Option<Self> {
        if let Some(details) = stat("kernel_details") {
            return Some(Self::Kernel(KernelLaunch::parse(name, time_us, &details)));
        }
        let details = ["memcpy_details", "memset_details", "Memset_details"].into_iter().find_map(stat)?;
        let kind = name.split_whitespace().next().unwrap_or(name).to_owned();
        let bytes = number(&details, "size").or_else(|| number(&details, "num_bytes"));
        Some(Self::Copy(MemoryCopy { kind, time_us, bytes }))
    }

    pub fn copy(kind: impl Into<String>, bytes: Option<u64>) -> Self {
        Self::Copy(MemoryCopy { kind: kind.into(), time_us: 0.0, bytes })
    }

    /// A kernel of which only the name is known.
    pub fn kernel(name: &str) -> Self {
        Self::Kernel(KernelLaunch::parse(name, 0.0, ""))
    }

    pub fn lasting(mut self, us: f64) -> Self {
        let (Self::Kernel(KernelLaunch { time_us, .. }) | Self::Copy(MemoryCopy { time_us, .. })) = &mut self;
        *time_us = us;
        self
    }

    pub fn is_upload(&self) -> bool {
        matches!(self, Self::Copy(copy) if copy.kind.ends_with("H2D"))
    }

    /// In a GPU graph, and on ROCm, the driver copies and fills with kernels of its own.
    pub fn take_driver_kernel_as_copy(&mut self) {
        let Self::Kernel(KernelLaunch { name, time_us, .. }) = self else { return };
        let is_numbered = |stem| {
            name.strip_prefix(stem).is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        if is_numbered("memcpy") || is_numbered("memset") || name.starts_with("__amd_rocclr_") {
            *self = Self::Copy(MemoryCopy { kind: name.clone(), time_us: *time_us, bytes: None });
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Kernel(launch) => &launch.name,
            Self::Copy(copy) => &copy.kind,
        }
    }
}

impl Row {
    pub(crate) fn set_launches(&mut self, all: &[Work]) {
        let (kernels, copies) =
            (self.kernel_details.insert(Vec::new()), self.memory_copies.insert(Vec::new()));
        all.iter().cloned().for_each(|work| match work {
            Work::Kernel(launch) => kernels.push(launch),
            Work::Copy(copy) => copies.push(copy),
        });
    }
}
