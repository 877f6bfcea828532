//! What limits a kernel. `docs/method.md` lists these rules.

use hlo_parser::OpClass;
use hloprof_model::Work;

use super::Figure;
use crate::{Bound, Row};

/// Of the peak bandwidth. Real kernels seldom pass 90%.
const NEAR_PEAK: f64 = 0.6;
/// Of the kernel's time.
const MUCH_ARITHMETIC: f64 = 0.2;
/// A kernel this short cannot fill a device.
const SHORT_US: f64 = 5.0;
/// FLOPs for each byte, above which a matmul that is far from the peak bandwidth waits for arithmetic.
const DENSE: f64 = 10.0;

/// `group` is a kernel's row and then those of its fused ops. `total` is what probes say these cost.
pub(crate) fn fill(group: &mut [Row], work: Work, total: Option<Figure>, peak_bytes_per_us: Option<f64>) {
    let [kernel, ops @ ..] = group else { return };
    (kernel.bytes, kernel.flops) = (Some(work.bytes), work.flops);
    let Some(time_us) = kernel.time_us else { return };
    let is_resolved = time_us > kernel.error_us.unwrap_or_default();
    let share = peak_bytes_per_us.filter(|_| is_resolved).map(|peak| work.bytes as f64 / time_us / peak);
    kernel.bandwidth_share = share.map(crate::rounded);

    let of_class = |class| ops.iter().filter(move |op| OpClass::of(&op.opcode) == class);
    let moving_us: f64 = of_class(OpClass::Movement).filter_map(|op| op.self_us).sum();
    let (arithmetic_us, error_us) = total
        .map_or((0.0, f64::INFINITY), |total| (total.us - moving_us, total.error.unwrap_or(f64::INFINITY)));
    let takes = |fraction: f64| arithmetic_us > error_us && arithmetic_us >= fraction * time_us;
    let is_all_measured = !work.has_matmul && of_class(OpClass::Reduction).all(|op| op.self_us.is_some());
    let has_little_arithmetic = is_all_measured && arithmetic_us + error_us < MUCH_ARITHMETIC * time_us;
    let is_near_peak = share.is_some_and(|share| share >= NEAR_PEAK);
    let is_dense =
        work.has_matmul && work.flops.is_some_and(|flops| flops as f64 >= DENSE * work.bytes as f64);
    let (bound, is_guess) = match () {
        () if time_us < SHORT_US && !is_near_peak && !takes(0.5) => (Bound::Launch, false),
        () if takes(MUCH_ARITHMETIC) => (Bound::Compute, false),
        () if is_near_peak || has_little_arithmetic => (Bound::Memory, false),
        () if is_dense => (Bound::Compute, false),
        () if work.has_routines || work.flops.is_none() => (Bound::Compute, true),
        () => (Bound::Memory, true),
    };
    (kernel.bound, kernel.bound_is_guess) = (Some(bound), Some(is_guess));
}
