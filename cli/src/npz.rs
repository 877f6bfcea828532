//! Saves arrays as `numpy.savez(file, *arrays)` does.

use std::fs::File;
use std::io::{self, Write};

use hloprof_profile::Argument;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub(crate) fn write(file: File, arrays: &[Argument]) -> io::Result<File> {
    let mut zip = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (Argument { dtype, sizes, bytes }, number) in arrays.iter().zip(0..) {
        let sizes: String = sizes.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({sizes})}}\n");
        zip.start_file(format!("arr_{number}.npy"), options)?;
        for part in [b"\x93NUMPY\x02\0", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), bytes] {
            zip.write_all(part)?;
        }
    }
    Ok(zip.finish()?)
}
