//! rocprofv3's database. Its tables change between versions, and its views hardly do.

use rustc_hash::FxHashMap;

use super::super::rocprof::Dispatch;
use super::{Database, Row};
use crate::sources::trace::events::{Labels, Launch, TraceData, When, Work};

/// `side` is `src_` or `dst_` for a copy. GPUs are numbered among themselves.
fn gpu(row: &Row, side: &str) -> Option<u64> {
    let is_gpu = row.text(&format!("{side}agent_type"))? == "GPU";
    row.number(&format!("{side}agent_type_index")).filter(|_| is_gpu)
}

pub(super) fn read(database: &Database) -> Result<TraceData, String> {
    let (mut data, mut models) = (TraceData::default(), FxHashMap::default());
    database.each_row("rocpd_info_agent", |row| {
        let is_gpu = row.text("type").is_some_and(|kind| kind == "GPU");
        let model =
            ["product_name", "name"].into_iter().filter_map(|it| row.text(it)).find(|it| !it.is_empty());
        models.extend(row.number("type_index").zip(model).filter(|_| is_gpu));
        Ok(())
    })?;
    let mut devices = super::Devices::new("rocm");
    let mut add = |row: &Row, gpu: u64, work: Work, labels: Labels| {
        let ((start_ns, nanos), device) =
            (row.times()?, devices.name(gpu, [row.number("nid"), row.number("pid")]));
        models.get(&gpu).inspect(|model| data.device(device).model.clone_from(model));
        let launch =
            Launch { stream: row.number("stream_id").unwrap_or(0), ..Launch::new(device, work, labels) };
        data.add(launch, When { start_ns, nanos, ..When::default() });
        Ok(())
    };
    database.each_row("kernels", |row| {
        let dispatch = Dispatch {
            name: &row.text("name").ok_or_else(|| row.missing("name"))?,
            threads: row.sizes(["grid_x", "grid_y", "grid_z"]),
            block: row.sizes(["workgroup_x", "workgroup_y", "workgroup_z"]),
            registers: [row.small("vgpr_count"), row.small("accum_vgpr_count")],
            shared_bytes: row.number("lds_size"),
        };
        let labels = Labels::of_range(&row.text("region").unwrap_or_default());
        add(row, gpu(row, "").ok_or_else(|| row.missing("GPU"))?, dispatch.work(), labels)
    })?;
    database.each_row("memory_copies", |row| {
        let (from, to) = (gpu(row, "src_"), gpu(row, "dst_"));
        let [source, target] = [from, to].map(|gpu| if gpu.is_some() { 'D' } else { 'H' });
        let work = Work::copy(format!("Memcpy{source}2{target}"), row.number("size"));
        from.or(to).map_or(Ok(()), |gpu| add(row, gpu, work, Labels::default()))
    })?;
    Ok(data)
}
