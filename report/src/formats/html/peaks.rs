//! The arithmetic ceilings of a roofline. No driver reports them.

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

/// In FLOP/s. Empty for a device that is not listed, or for a slice of one.
pub(super) fn of(model: &str) -> Vec<(&'static str, f64)> {
    let words: Vec<_> = model.split([' ', '-']).collect();
    let fits =
        |(name, _): &&(&str, _)| name.split(' ').all(|word| words.contains(&word)) && !words.contains(&"MIG");
    let Some((_, peaks)) = PUBLISHED.iter().find(fits) else { return Vec::new() };
    KINDS.into_iter().zip(peaks.map(|tera| tera * 1e12)).collect()
}
