#![allow(dead_code, reason = "each test file uses some of it")]

use hloprof_profile::{Profile, Row, rounded};
use hloprof_report::{Format, View};
use serde_json::Value;

/// `v1` to `v6`, or one from the folder `h100`.
pub fn fixture(name: &str) -> Profile {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/fixtures");
    let file =
        if name.starts_with('v') { format!("{name}.hloprof") } else { format!("h100/{name}.hloprof.gz") };
    Profile::from_bytes(&std::fs::read(format!("{folder}/{file}")).unwrap()).unwrap()
}

/// A fixture from before format 6, with made-up figures where probes would divide a base: each launch takes
/// 1.5 µs or 90% of the base, and traffic 95% of the rest, by its bytes. Library calls get estimates.
pub fn divided(name: &str) -> Profile {
    let mut profile = fixture(name);
    profile.modules.truncate(1);
    let module = &mut profile.modules[0];
    module.runs = vec![module.with_traffic(&module.runs[0]).into_owned()];
    module.runs[0].rows.iter_mut().for_each(divide);
    profile
}

fn divide(row: &mut Row) {
    let Some(traffic) = &mut row.traffic else { return };
    if let Some(base_us) = row.base_us {
        let launch_us = rounded(f64::min(1.5, 0.9 * base_us));
        let us_per_byte = 0.95 * (base_us - launch_us) / row.bytes.unwrap() as f64;
        for it in &mut *traffic {
            (it.time_us, it.error_us, it.is_measured) =
                (Some(rounded(it.bytes as f64 * us_per_byte)), Some(0.05), true);
        }
        let left_us = base_us - launch_us - traffic.iter().filter_map(|it| it.time_us).sum::<f64>();
        (row.launch_us, row.launch_error_us, row.unexplained_us) =
            (Some(launch_us), Some(0.05), Some(rounded(left_us)));
    } else if row.opcode == "custom-call" {
        traffic.iter_mut().for_each(|it| it.time_us = Some(rounded(it.bytes as f64 / 3e6)));
    }
}

/// Unpacked, where the format is packed.
pub fn text(profile: &Profile, format: Format, view: &View) -> String {
    let content = format.render(profile, view).unwrap().content;
    match format {
        Format::Perfetto => std::io::read_to_string(flate2::read::GzDecoder::new(&content[..])).unwrap(),
        _ => String::from_utf8_lossy(&content).into_owned(),
    }
}

pub fn records(profile: &Profile, view: &View) -> Vec<Value> {
    serde_json::from_str(&text(profile, Format::Json, view)).unwrap()
}

pub fn number(record: &Value, key: &str) -> f64 {
    record[key].as_f64().unwrap_or_default()
}
