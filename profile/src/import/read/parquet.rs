//! The tables that nsys's recipes and nsys-jax write.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::MOST_EVENTS;
use super::projected::Ranges;
use super::sheet::key;
use crate::LARGEST_UNPACKED;

pub(super) struct Row(Vec<(String, Field)>);

impl Row {
    fn cell(&self, titles: &[&str]) -> Option<&Field> {
        self.0.iter().find(|(title, _)| titles.contains(&title.as_str())).map(|(_, cell)| cell)
    }

    pub fn text(&self, titles: &[&str]) -> Option<&str> {
        if let Field::Str(text) = self.cell(titles)? { Some(text) } else { None }
    }

    /// pandas makes floats of a column with gaps.
    pub fn whole(&self, titles: &[&str]) -> Option<u64> {
        match *self.cell(titles)? {
            Field::Long(number) => number.try_into().ok(),
            Field::ULong(number) => Some(number),
            Field::Int(number) => number.try_into().ok(),
            Field::UInt(number) => Some(number.into()),
            Field::Double(number) => (number >= 0.0).then_some(number as u64),
            _ => None,
        }
    }
}

pub(super) fn each_row(
    bytes: Vec<u8>,
    mut take: impl FnMut(Row) -> Result<(), String>,
) -> Result<(), String> {
    let damaged = |error: parquet::errors::ParquetError| {
        format!("it is damaged, or packed by other means than Snappy: {error}")
    };
    let read = || {
        let file = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
        let groups = file.metadata().row_groups();
        let rows = groups.iter().fold(0_u64, |sum, it| sum.saturating_add(it.num_rows() as u64));
        if rows > MOST_EVENTS as u64 || groups.iter().any(|it| it.total_byte_size() as u64 > LARGEST_UNPACKED)
        {
            return Err(format!("it has over {MOST_EVENTS} rows, or unpacks to more than 1 GiB"));
        }
        // Lists are slow to read, and say nothing new.
        let schema = file.metadata().file_metadata().schema();
        let plain =
            schema.get_fields().iter().filter(|it| it.is_primitive() && key(it.name()) != "rangestack");
        let plain = Type::group_type_builder(schema.name()).with_fields(plain.cloned().collect()).build();
        let mut rows = file.get_row_iter(Some(plain.map_err(damaged)?)).map_err(damaged)?;
        rows.try_for_each(|row| take(Row(row.map_err(damaged)?.into_columns())))
    };
    // The library panics on some damaged files, which the hook would report as a fault of ours.
    let hook = take_hook();
    set_hook(Box::new(|_| {}));
    let read = catch_unwind(AssertUnwindSafe(read));
    set_hook(hook);
    read.unwrap_or_else(|_| Err("it is damaged".to_owned()))
}

/// The `trace.parquet` of the recipe `nvtx_gpu_proj_trace`, whose titles changed in nsys 2024.5.
pub(super) fn ranges(bytes: Vec<u8>) -> Result<Ranges, String> {
    let mut ranges = Ranges::default();
    each_row(bytes, |row| {
        let span = || {
            let start = row.whole(&["Start", "Projected Start"])?;
            Some(
                start
                    ..row
                        .whole(&["End"])
                        .or_else(|| start.checked_add(row.whole(&["Projected Duration"])?))?,
            )
        };
        let (span, thread) = span().zip(row.whole(&["PID"]).zip(row.whole(&["TID"]))).ok_or(
            "it is not the trace.parquet of nsys's recipe nvtx_gpu_proj_trace, or a row has no time or no thread",
        )?;
        let [id, parent] =
            [["Range ID", "RangeId"], ["Parent ID", "ParentId"]].map(|titles| row.whole(&titles));
        ranges.add(row.text(&["Text", "Name"]).unwrap_or_default(), thread, span, id, parent);
        Ok(())
    })?;
    Ok(ranges)
}
