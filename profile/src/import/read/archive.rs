//! The zip of `nsys-jax`, or of `nsys-jax-combine`. That makes a folder of each file which differs between processes.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use itertools::Itertools;
use zip::ZipArchive;

use super::parquet::{self, each_row};
use super::projected::Thread;
use crate::import::programs;
use crate::sources::trace::events::TraceData;
use crate::{HloProto, LARGEST_UNPACKED, ProtoFile, unpacked};

const RANGES: &str = "nvtx_gpu_proj_trace/trace.parquet";
const THREADS: &str = "thread-metadata.parquet";
const DEVICES: &str = "device-metadata.parquet";
const MOST_FILES: usize = 1_000_000;

struct Archive<R> {
    zip: ZipArchive<R>,
    names: Vec<String>,
    /// How much more may be unpacked.
    room: u64,
}

impl<R: Read + Seek> Archive<R> {
    fn bytes_of(&mut self, name: &str) -> Result<Vec<u8>, String> {
        let too_large =
            || format!("with {name}, what is needed of it unpacks to more than the limit of 1 GiB");
        let damaged = |error: &dyn std::error::Error| format!("its {name} cannot be unpacked: {error}");
        let (file, mut bytes) = (self.zip.by_name(name).map_err(|it| damaged(&it))?, Vec::new());
        if file.size() > self.room {
            return Err(too_large());
        }
        file.take(self.room + 1).read_to_end(&mut bytes).map_err(|it| damaged(&it))?;
        let bytes = unpacked(&bytes).map_err(|it| damaged(&it))?.unwrap_or(bytes);
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        Ok(bytes)
    }

    /// Of the process whose ranges are in `ranges`. A file that is missing has no rows.
    fn rows_beside(
        &mut self,
        ranges: &str,
        table: &str,
        mut take: impl FnMut(parquet::Row),
    ) -> Result<(), String> {
        let (own, shared) = (
            ranges.replacen(RANGES, table, 1),
            ranges.split(RANGES).next().unwrap_or_default().to_owned() + table,
        );
        let Some(name) = [own, shared].into_iter().find(|name| self.names.contains(name)) else {
            return Ok(());
        };
        let each = |row| {
            take(row);
            Ok(())
        };
        each_row(self.bytes_of(&name)?, each).map_err(|cause| format!("its {name}: {cause}"))
    }

    /// XLA names each thread that drives a device, as `XlaLauncher:#global=3,local=0,…`.
    fn launchers(&mut self, ranges: &str) -> Result<BTreeMap<Thread, u64>, String> {
        let mut all = BTreeMap::new();
        self.rows_beside(ranges, THREADS, |row| {
            let name = row.text(&["Name"]).and_then(|name| name.strip_prefix("XlaLauncher:#global="));
            let device = name.and_then(|rest| rest.split([',', '#']).next()?.parse::<u64>().ok());
            all.extend(row.whole(&["PID"]).zip(row.whole(&["TID"])).zip(device));
        })?;
        Ok(all)
    }
}

pub(in crate::import) fn read(zip: impl Read + Seek) -> Result<TraceData, String> {
    let zip = ZipArchive::new(zip)
        .map_err(|error| format!("it is a zip archive that is damaged or cut short: {error}"))?;
    if zip.len() > MOST_FILES {
        return Err(format!("it holds more than the limit of {MOST_FILES} files"));
    }
    let names =
        zip.file_names().flatten().map(String::from).filter(|it| !it.ends_with('/')).sorted().collect_vec();
    let of_ranges = names.iter().filter(|name| name.contains(RANGES)).cloned().collect_vec();
    if of_ranges.is_empty() {
        return Err(match names.iter().find(|name| name.ends_with(".nsys-rep")) {
            Some(report) => format!(
                "it has no {RANGES}, as when nsys-jax fails after the run. Unpack {report}, and import its export by `nsys export -t sqlite`"
            ),
            None => {
                "it is a zip archive, but none of nsys-jax. Unpack it, and import the trace or the folder"
                    .to_owned()
            }
        });
    }
    let (mut archive, mut data) = (Archive { zip, names, room: LARGEST_UNPACKED }, TraceData::default());
    for (name, number) in of_ranges.iter().zip(0..) {
        let launchers = archive.launchers(name)?;
        let device = |thread: Thread| {
            // A program for one device is launched by the thread that calls it.
            let of_process = launchers.range((thread.0, 0)..=(thread.0, u64::MAX)).map(|it| it.1);
            match launchers.get(&thread).or_else(|| of_process.exactly_one().ok()) {
                Some(device) => format!("cuda:{device}"),
                None if of_ranges.len() > 1 => format!("cuda:process{number}.thread{}", thread.1),
                None => format!("cuda:thread{}", thread.1),
            }
        };
        let (ranges, known) = (parquet::ranges(archive.bytes_of(name)?), data.devices.clone());
        ranges.and_then(|it| it.add_to(&mut data, device)).map_err(|cause| format!("its {name}: {cause}"))?;
        let mut models = Vec::new();
        archive.rows_beside(name, DEVICES, |row| {
            models.extend(row.text(&["('TARGET_INFO_GPU', 'name')"]).map(str::to_owned))
        })?;
        if let Ok(model) = models.iter().all_equal_value() {
            data.devices
                .values_mut()
                .filter(|it| !known.contains_key(&it.device))
                .for_each(|it| it.model.clone_from(model));
        }
    }
    for program in programs(&data) {
        let is_its = |path: &&String| {
            path.split('/').any(|part| program.is_dumped_as(part) && part.contains(".hlo.pb"))
        };
        let Some((id, name)) = program.id.zip(archive.names.iter().find(is_its).cloned()) else { continue };
        let bytes = archive.bytes_of(&name)?;
        match ProtoFile::read(&bytes).and_then(|file| HloProto::new(file.module)) {
            Some(proto) => drop(data.protos.insert(id, proto)),
            None => data.warnings.push(format!("its {name} is no HLO proto, or a damaged one")),
        }
    }
    Ok(data)
}
