//! A device's peaks of arithmetic. No driver reports them.

use hlo_parser::bits;

use crate::{DeviceProfile, Row, rounded};

/// Words of a device's model, and its maker's dense TFLOP/s for 32-bit and for 16-bit matmuls, and for f32 alone.
const PUBLISHED: [(&str, [f64; 3]); 8] = [
    ("H100 PCIe", [378.0, 756.0, 51.0]),
    ("H100 NVL", [418.0, 835.0, 60.0]),
    ("H200 NVL", [418.0, 835.0, 60.0]),
    ("H100", [495.0, 989.0, 67.0]),
    ("H200", [495.0, 989.0, 67.0]),
    ("A100", [156.0, 312.0, 19.5]),
    ("MI300X", [654.0, 1307.0, 163.0]),
    ("MI325X", [654.0, 1307.0, 163.0]),
];
const KINDS: [&str; 3] = ["tf32 matmul", "bf16 matmul", "f32"];

impl DeviceProfile {
    /// `None` for a device that is not listed, or for a slice of one.
    fn published(&self) -> Option<[f64; 3]> {
        let words: Vec<_> = self.model.split([' ', '-']).collect();
        let fits = |(name, _): &&(&str, _)| name.split(' ').all(|word| words.contains(&word));
        let (_, peaks) = PUBLISHED.iter().find(fits).filter(|_| !words.contains(&"MIG"))?;
        Some(peaks.map(|tera| tera * 1e12))
    }

    /// In FLOP/s, each with its name.
    pub fn peak_flops(&self) -> Vec<(&'static str, f64)> {
        KINDS.into_iter().zip(self.published().into_iter().flatten()).collect()
    }

    /// In FLOP/s, for matmuls of this element type. With `None`, for arithmetic outside matmuls.
    pub fn peak_flops_for(&self, input: Option<&str>) -> Option<f64> {
        let [tf32, half, plain] = self.published()?;
        match input {
            None | Some("f64") => Some(plain),
            Some("f32") => Some(tf32),
            Some("bf16" | "f16") => Some(half),
            Some(narrow) => (bits(narrow)? <= 8).then_some(2.0 * half),
        }
    }

    pub(crate) fn fill_flops_shares(&self, rows: &mut [Row]) {
        for row in rows.iter_mut().filter(|row| row.time_us > row.error_us.or(Some(0.0))) {
            let share = |matmul: &hloprof_model::Matmul| {
                Some(matmul.flops() * 1e6 / row.time_us? / self.peak_flops_for(Some(&matmul.input))?)
            };
            row.flops_share = row.matmul.as_ref().and_then(share).map(rounded);
        }
    }
}
