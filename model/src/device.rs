//! A device, and what its clock says of itself.

use std::fmt;

use strum::{Display, EnumProperty, EnumString, FromRepr, IntoStaticStr, VariantArray, VariantNames};

use crate::{Nanos, Ticks};

/// How many samples a device holds between two drains. Later ones are counted and dropped.
pub const CAPACITY: usize = 1 << 21;

/// A kind of device that has a clock. It prints and parses as JAX names it, and its position is its
/// number in `hloprof.h`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumProperty,
    EnumString,
    FromRepr,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[strum(serialize_all = "lowercase", parse_err_ty = UnknownPlatform, parse_err_fn = UnknownPlatform::new)]
pub enum Platform {
    #[strum(serialize = "cpu")]
    Host,
    #[strum(props(xla_name = "CUDA"))]
    Cuda,
    #[strum(props(xla_name = "ROCM"))]
    Rocm,
}

impl Platform {
    pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The name under which XLA registers its FFI handlers.
    pub fn xla_name(self) -> &'static str {
        self.get_str("xla_name").unwrap_or(self.name())
    }

    pub fn is_gpu(self) -> bool {
        self != Self::Host
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("hloprof has no clock for the platform `{0}`. Run on one of {known}", known = <Platform as VariantNames>::VARIANTS.join(", "))]
pub struct UnknownPlatform(String);

impl UnknownPlatform {
    fn new(name: &str) -> Self {
        Self(name.to_owned())
    }
}

/// It prints as `cuda:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub platform: Platform,
    /// XLA's number for the device within this process.
    pub ordinal: u32,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.ordinal)
    }
}

/// What sets an NVIDIA GPU's peak of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cores {
    pub multiprocessors: u32,
    pub clock_khz: u32,
    pub compute_capability: [u32; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub device: Device,
    pub model: String,
    /// Such as `0000:3b:00.0`.
    pub pci_bus_id: Option<String>,
    pub tick: Nanos,
    /// Of its memory, where the driver tells.
    pub peak_bytes_per_us: Option<f64>,
    /// Of the last cache before that memory.
    pub cache_bytes: Option<u64>,
    pub cores: Option<Cores>,
}

impl DeviceInfo {
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        Nanos(ticks.0 as f64 * self.tick.0)
    }

    /// For a reading, not a difference: a clock that counts from 1970 is beyond a float's precision.
    pub fn instant_ns(&self, ticks: Ticks) -> u64 {
        ((u128::from(ticks.0) * (self.tick.0 * 2_f64.powi(32)) as u128) >> 32) as u64
    }
}

/// Readings of pairs of stamps with nothing between them.
#[derive(Clone, Debug, Default)]
pub struct EmptyIntervals {
    /// The least amount by which the clock was seen to advance.
    pub timer_step: Ticks,
    /// With the launch gap at its shortest. Empty where stamps stay out of graphs.
    pub in_graph: Vec<Ticks>,
    /// With the host ahead of the device.
    pub outside_graph: Vec<Ticks>,
}

#[cfg(test)]
mod tests {
    use super::Platform;

    #[test]
    fn a_name_gives_its_platform() {
        for (name, xla_name, is_gpu) in
            [("cpu", "cpu", false), ("cuda", "CUDA", true), ("rocm", "ROCM", true)]
        {
            let platform: Platform = name.parse().unwrap();
            assert_eq!((platform.name(), platform.xla_name(), platform.is_gpu()), (name, xla_name, is_gpu));
        }
        let refusal = "tpu".parse::<Platform>().unwrap_err().to_string();
        assert!(refusal.contains("`tpu`. Run on one of cpu, cuda, rocm"), "{refusal}");
    }
}
