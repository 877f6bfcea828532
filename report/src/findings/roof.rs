//! The least that work needs on a device.

use hloprof_profile::{DeviceProfile, Row, Run};
use rustc_hash::FxHashMap;

/// Of the published peaks: what the best kernels reach.
const OF_BANDWIDTH: f64 = 0.88;
const OF_MATMULS: f64 = 0.8;
/// The peak outside matmuls counts a fused multiply-add as two.
const OF_ARITHMETIC: f64 = 0.5;
/// About the shortest kernel that reads and writes anything.
pub(super) const SHORTEST_US: f64 = 1.5;
/// A kernel that moves less may find it all in the cache.
const UNCACHED_BYTES: u64 = 32 << 20;

pub(super) struct Roof<'a> {
    device: Option<&'a DeviceProfile>,
    /// `None` if neither the device nor a large kernel tells.
    pub bytes_per_us: Option<f64>,
    /// By element type, the best of this run. It stands in for the peak of a card that is not listed.
    reached_flops_per_us: FxHashMap<&'a str, f64>,
}

impl<'a> Roof<'a> {
    pub fn new(run: &'a Run, device: Option<&'a DeviceProfile>) -> Self {
        let timed = || run.rows.iter().filter_map(|row| Some((row, row.time_us.filter(|&us| us > 0.0)?)));
        let stated =
            device.and_then(|it| it.measured_bytes_per_us.or(Some(OF_BANDWIDTH * it.peak_bytes_per_us?)));
        let reached =
            timed().filter_map(|(row, us)| Some(row.bytes.filter(|&it| it > UNCACHED_BYTES)? as f64 / us));
        let mut reached_flops_per_us = FxHashMap::default();
        for (matmul, us) in timed().filter_map(|(row, us)| Some((row.matmul.as_ref()?, us))) {
            let best: &mut f64 = reached_flops_per_us.entry(matmul.input.as_str()).or_default();
            *best = best.max(matmul.flops() / us);
        }
        Self { device, bytes_per_us: stated.or_else(|| reached.reduce(f64::max)), reached_flops_per_us }
    }

    /// In FLOPs a microsecond, as its maker states it. With `None`, for arithmetic outside matmuls.
    pub fn peak(&self, input: Option<&str>) -> Option<f64> {
        Some(self.device?.peak_flops_for(input)? / 1e6)
    }

    /// Like the two below, it gives 0 where the rate is not known.
    pub fn moving_us(&self, bytes: f64) -> f64 {
        self.bytes_per_us.map_or(0.0, |rate| bytes / rate)
    }

    pub fn multiplying_us(&self, flops: f64, input: &str) -> f64 {
        let reached = || self.reached_flops_per_us.get(input).copied();
        self.peak(Some(input)).map(|peak| OF_MATMULS * peak).or_else(reached).map_or(0.0, |rate| flops / rate)
    }

    pub fn computing_us(&self, kernel: &Row) -> f64 {
        match &kernel.matmul {
            Some(matmul) => self.multiplying_us(matmul.flops(), &matmul.input),
            None => {
                self.peak(None).map_or(0.0, |peak| kernel.flops.unwrap_or(0) as f64 / (OF_ARITHMETIC * peak))
            }
        }
    }

    /// For one execution, without its launch.
    pub fn working_us(&self, kernel: &Row) -> f64 {
        self.moving_us(kernel.bytes.unwrap_or(0) as f64).max(self.computing_us(kernel))
    }
}
