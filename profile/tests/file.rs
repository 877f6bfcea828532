use std::fs;

use hloprof_profile::{FORMAT_VERSION, Profile, Row, gzip};
use serde_json::Value;

/// `scan_rnn` in split mode on an H200. A fixture never changes: a new version gets a new one.
const V1: &str = include_str!("fixtures/v1.hloprof");
/// `gpt2_forward` in probe mode on an H100.
const V2: &str = include_str!("fixtures/v2.hloprof");
/// A merge of a scan, measured on an H100, and a window of a job of two CPU processes.
const V3: &str = include_str!("fixtures/v3.hloprof");
/// `gpt2_forward` in probe mode on an H100, with kernel details.
const V4: &str = include_str!("fixtures/v4.hloprof");
/// The same, with the stamps' own cost and the SM clock.
const V5: &str = include_str!("fixtures/v5.hloprof");
/// Two dense layers on the CPU, with their traffic, their launches and an op's unhidden cost.
const V6: &str = include_str!("fixtures/v6.hloprof");

fn error(text: &str) -> String {
    Profile::from_bytes(text.as_bytes()).unwrap_err().to_string()
}

/// Whether `saved` has all that `original` has, and beyond that only nulls.
fn keeps(saved: &Value, original: &Value) -> bool {
    match (saved, original) {
        (Value::Object(saved), Value::Object(original)) => {
            original.keys().all(|key| saved.contains_key(key))
                && saved.iter().all(|(key, value)| keeps(value, original.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(saved), Value::Array(original)) => {
            saved.len() == original.len() && saved.iter().zip(original).all(|(a, b)| keeps(a, b))
        }
        _ => saved == original,
    }
}

#[test]
fn each_version_opens_whole() {
    let profiles = [V1, V2, V3, V4, V5, V6].map(|text| Profile::from_bytes(text.as_bytes()).unwrap());
    for (profile, text) in profiles.iter().zip([V1, V2, V3, V4, V5, V6]) {
        let [saved, original] =
            [&profile.to_bytes(), text.as_bytes()].map(|b| serde_json::from_slice::<Value>(b).unwrap());
        assert!(
            ["warnings", "notes", "devices", "modules"]
                .iter()
                .all(|part| keeps(&saved[part], &original[part]))
        );
    }
    assert_eq!(profiles[0].rows().find(|row| row.name == "tanh.5.3").unwrap().count, Some(64 * 20));
    assert!(profiles[1].rows().any(|row| row.self_us > row.error_us && row.dominator.is_some()));
    let start = profiles[2].row("loop_dynamic_slice_fusion.1").unwrap();
    assert_eq!((&*start.name, start.iterations_us.as_ref().unwrap().len()), ("fusion-start", 4));
    assert_eq!(profiles[2].devices[0].pci_bus_id.as_deref(), Some("0000:00:06.0"));
    let module = &profiles[3].modules[0];
    assert!(module.runs[0].timeline.is_some() && module.runs[0].rows[0].main_launch().is_some());
    assert_eq!(module.code("workloads.py:58"), Some(r#"return x @ p["w"] + p["b"]"#));
    assert!(module.hlo_proto.as_ref().unwrap().serialized().unwrap().starts_with(b"\n\x09jit__gpt2"));
    let run = &profiles[4].modules[0].runs[0];
    assert_eq!((run.added_us, run.sm_clock_mhz), (Some(18.272), Some(1904.0)));
    assert!(profiles[..5].iter().flat_map(Profile::rows).all(|row| row.traffic.is_none()));
    let bytes = |row: &Row| Some(row.traffic.as_ref()?.iter().map(|it| it.bytes).sum());
    assert!(profiles[5].rows().all(|row| row.bytes.is_none() || bytes(row) == row.bytes));
    assert!(profiles[5].rows().flat_map(|row| row.traffic.iter().flatten()).any(|it| it.is_argument));
    assert!(profiles[5].rows().any(|row| row.unexplained_us.is_some()));
    assert!(profiles[5].rows().any(|row| row.unhidden_us.is_some()));
}

#[test]
fn the_current_version_has_a_fixture() {
    assert!(
        fs::exists(format!("{}/tests/fixtures/v{FORMAT_VERSION}.hloprof", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    );
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    assert!(error(&V1.replace("\"version\":1", "\"version\":99")).contains("version 99"));
    assert!(error(&V1[..5000]).contains("damaged: EOF while parsing"));
    assert!(error(&V1.replacen("\"count\":1280", "\"count\":-1", 1)).contains("at line 1 column"));
    assert!(
        error(&V4.replacen("\"slices\":[[0,", "\"slices\":[[99,", 1))
            .contains("step 1 of its timeline names an op")
    );
    let packed = gzip(V1.as_bytes());
    assert!(Profile::from_bytes(&packed).is_ok());
    assert!(Profile::from_bytes(&packed[..900]).unwrap_err().to_string().contains("damaged"));
    for other in ["", "[]", "HloModule m", "{\"format\":\"other\",\"version\":1}"] {
        assert!(error(other).contains("not an hloprof profile"), "{other}");
    }
}

#[test]
fn a_byte_order_mark_is_honoured_and_a_bad_byte_is_refused() {
    let (plain, marked) = (Profile::from_bytes(V1.as_bytes()).unwrap(), format!("\u{feff}{V1}"));
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!([marked.as_bytes(), &utf16].iter().all(|bytes| Profile::from_bytes(bytes).unwrap() == plain));
    let (mut bytes, at) = (V1.as_bytes().to_vec(), V1.find("tanh").unwrap());
    bytes[at] = 0xb5;
    let refusal = Profile::from_bytes(&bytes).unwrap_err().to_string();
    assert!(refusal.ends_with(&format!("not valid UTF-8 near byte {at}")), "{refusal}");
}
