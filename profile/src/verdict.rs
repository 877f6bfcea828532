//! What limits a kernel. `docs/method.md` lists these rules.

use hlo_parser::OpClass;
use hloprof_instrument::Work;

use crate::{Bound, Row};

/// Of the peak bandwidth. Real kernels seldom pass 90%.
const NEAR_PEAK: f64 = 0.6;
/// Of the kernel's time.
const MUCH_ARITHMETIC: f64 = 0.2;
/// A kernel this short cannot fill a device.
const SHORT_US: f64 = 5.0;
/// FLOPs for each byte, above which a matmul that is far from the peak bandwidth waits for arithmetic.
const DENSE: f64 = 10.0;

/// `group` is a kernel's row and then those of its fused ops.
pub(crate) fn fill(group: &mut [Row], work: Work, peak_bytes_per_us: Option<f64>) {
    let [kernel, ops @ ..] = group else { return };
    (kernel.bytes, kernel.flops) = (Some(work.bytes), work.flops);
    let Some(time_us) = kernel.time_us else { return };
    let is_resolved = time_us > kernel.error_us.unwrap_or_default();
    let share = peak_bytes_per_us.filter(|_| is_resolved).map(|peak| work.bytes as f64 / time_us / peak);
    kernel.bandwidth_share = share.map(crate::statistics::rounded);

    let is_arithmetic =
        |op: &&Row| matches!(OpClass::of(&op.opcode), OpClass::Elementwise | OpClass::Reduction);
    let is_probed = kernel.base_us.is_some() && !work.has_matmul;
    let arithmetic_us: f64 = ops
        .iter()
        .filter(is_arithmetic)
        .filter_map(|op| op.self_us.filter(|&us| op.error_us.is_none_or(|error| us > error)))
        .sum();
    let arithmetic = if is_resolved { arithmetic_us / time_us } else { 0.0 };
    let is_near_peak = share.is_some_and(|share| share >= NEAR_PEAK);
    let is_dense =
        work.has_matmul && work.flops.is_some_and(|flops| flops as f64 >= DENSE * work.bytes as f64);
    let (bound, is_guess) = match () {
        () if time_us < SHORT_US && !is_near_peak && arithmetic < 0.5 => (Bound::Launch, false),
        () if arithmetic >= MUCH_ARITHMETIC => (Bound::Compute, false),
        () if is_near_peak || is_probed => (Bound::Memory, false),
        () if is_dense => (Bound::Compute, false),
        () if work.has_routines || work.flops.is_none() => (Bound::Compute, true),
        () => (Bound::Memory, true),
    };
    (kernel.bound, kernel.bound_is_guess) = (Some(bound), Some(is_guess));
}
