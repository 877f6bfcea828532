//! The compiled kernels: a clang offload bundle with one code object for each kind of GPU.
//!
//! It is read by hand, as `object` reads the ELF files in a bundle, but not the bundle.

use crate::Error;

const BUNDLE: &[u8] = include_bytes!("kernels.hipfb");
const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const GPU_ENTRY: &str = "hipv4-amdgcn-amd-amdhsa--";

fn number(rest: &mut &[u8]) -> Option<usize> {
    Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?) as usize)
}

/// Each target, such as `gfx942`, with its code object.
fn entries() -> Option<Vec<(&'static str, &'static [u8])>> {
    let (mut rest, mut entries) = (BUNDLE.strip_prefix(MAGIC)?, Vec::new());
    for _ in 0..number(&mut rest)? {
        let (offset, size, id_length) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        if let Some(target) = str::from_utf8(rest.split_off(..id_length)?).ok()?.strip_prefix(GPU_ENTRY) {
            entries.push((target, BUNDLE.get(offset..offset + size)?));
        }
    }
    Some(entries)
}

/// HIP could choose from the bundle too, but some versions abort the process if nothing in it fits.
pub fn code_object(target: &str) -> Result<&'static [u8], Error> {
    let entries = entries().unwrap_or_default();
    entries.iter().find(|entry| entry.0 == target).map(|entry| entry.1).ok_or_else(|| Error::UnknownGpu {
        target: target.to_owned(),
        known: entries.iter().map(|entry| entry.0).collect::<Vec<_>>().join(", "),
    })
}
