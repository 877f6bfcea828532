//! Real traces of `jax.profiler`. With graphs off XLA names each kernel's op, which is the truth for graphs on.

use std::collections::BTreeMap;

use hloprof_profile::{Profile, unpacked};
use serde_json::{Value, json};

use crate::{ROOT, common, folder, import, row, times};

const GPT2: &str = "repo/samples/traces/gpt2_forward";
const OWN: &str = "repo/profile/tests/fixtures/traces";

/// For each op that launched any: how often it ran, and its kernels with their grids.
fn launches(profile: &Profile) -> BTreeMap<&str, (Option<u64>, Vec<String>)> {
    let kernels = profile.rows().filter_map(|row| Some((row, row.kernel_details.as_ref()?)));
    kernels
        .filter(|(_, kernels)| !kernels.is_empty())
        .map(|(row, kernels)| {
            (&*row.name, (row.count, kernels.iter().map(|it| format!("{} {:?}", it.name, it.grid)).collect()))
        })
        .collect()
}

/// The sample's three steps of 18 kernels, after `edit` has had them in their order.
fn edited(edit: impl Fn(&mut Vec<Value>)) -> Vec<u8> {
    let packed = std::fs::read(format!("{ROOT}/samples/traces/gpt2_forward.nographs.trace.json.gz")).unwrap();
    let trace: Value = serde_json::from_slice(&unpacked(&packed).unwrap().unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().cloned();
    let (mut kernels, rest): (Vec<_>, Vec<_>) =
        events.partition(|it| it["args"]["kernel_details"].is_string());
    kernels.sort_by_key(|it| it["ts"].as_f64().unwrap() as u64);
    edit(&mut kernels);
    json!({ "traceEvents": ([rest, kernels].concat()) }).to_string().into()
}

#[test]
fn all_18_ops_get_their_names_in_a_graph() {
    for ending in ["xplane.pb", "trace.json.gz"] {
        let found = import(&[], &format!("{GPT2}.graphs.{ending} --hlo {GPT2}.hlo")).unwrap();
        let truth = import(&[], &format!("{GPT2}.nographs.{ending}")).unwrap();
        assert_eq!((launches(&found), launches(&found).len()), (launches(&truth), 18));
        assert_eq!((&found.warnings, &truth.warnings), (&vec![], &vec![]));
        let matmul = row(&found, "gemm_fusion_dot.10");
        assert_eq!(matmul.main_launch().unwrap().registers, Some(190));
        assert!((matmul.time_us.unwrap() - 14.27).abs() < 0.01 && matmul.source.is_some());
        let traffic = matmul.traffic.as_ref().unwrap();
        assert_eq!(Some(traffic.iter().map(|it| it.bytes).sum()), matmul.bytes);
        assert!(traffic.iter().any(|it| it.is_argument) && truth.rows().all(|row| row.traffic.is_none()));
    }
}

#[test]
fn loops_libraries_and_shared_kernels_are_followed() {
    for name in ["scan_rnn", "convnet", "sampling"] {
        let with_hlo =
            |kind| import(&[], &format!("{OWN}/{name}.{kind}.xplane.pb.gz --hlo {OWN}/{name}.hlo.gz"));
        let (found, named) = (with_hlo("graphs").unwrap(), with_hlo("nographs").unwrap());
        let truth = import(&[], &format!("{OWN}/{name}.nographs.xplane.pb.gz")).unwrap();
        assert_eq!(launches(&found), launches(&truth), "{name}");
        let [counts, expected] = [&found, &named]
            .map(|it| Vec::from_iter(times(it).into_iter().map(|(op, count, _)| (op, count))));
        assert_eq!((counts, &found.warnings, &named.warnings), (expected, &vec![], &vec![]), "{name}");
    }
}

#[test]
fn without_hlo_a_graphs_kernels_stand_for_themselves() {
    let profile = import(&[], &format!("{GPT2}.graphs.xplane.pb")).unwrap();
    assert!(profile.warnings[0].contains("--hlo") && profile.rows().all(|row| row.note.is_some()));
    assert!(profile.rows().all(|row| !row.name.starts_with("command_buffer")));
}

#[test]
fn the_hlo_of_another_program_is_refused() {
    let error = import(&[], &format!("{GPT2}.graphs.xplane.pb --hlo repo/samples/dumps/planted.hlo"));
    assert!(error.unwrap_err().contains("It has jit__gpt2"));
}

#[test]
fn an_op_is_found_behind_a_scope_with_an_open_parenthesis() {
    let trace = br#"{"traceEvents": [{"name": "process_name", "pid": 1, "args": {"name": "/device:GPU:0"}},
        {"name": "add_7", "pid": 1, "ts": 5, "dur": 2.5, "args": {"kernel_details": "regs:16",
         "hlo_module": "jit_f", "name": "jit(f)/jvp(h0,hlo_op=add.2,unique_hlo_op_id=9"}}]}"#;
    assert_eq!(times(&import(&[("t.json", trace)], "t.json").unwrap()), [("add.2", 1, 2.5)]);
}

#[test]
fn report_and_diff_take_what_was_imported() {
    let folder = folder(&[]);
    let run = |arguments: &str| {
        let outcome = common::hloprof(&folder, arguments);
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.stderr);
        outcome.stdout
    };
    run(&format!("import {GPT2}.graphs.xplane.pb --hlo {GPT2}.hlo -o a"));
    run(&format!("import {GPT2}.nographs.trace.json.gz -o b"));
    for format in ["table", "json", "csv", "html", "perfetto", "xplane", "pgle"] {
        run(&format!("report a --format {format} -o out.file"));
    }
    let diff: serde_json::Value = serde_json::from_str(&run("diff a b --format json")).unwrap();
    let program = &diff["programs"][0];
    assert_eq!(
        program["unmarked"].as_u64().unwrap() + program["changes"].as_array().unwrap().len() as u64,
        18
    );
}

#[test]
fn the_hlo_within_an_xplane_is_kept() {
    let profile = import(&[], &format!("{GPT2}.nographs.xplane.pb")).unwrap();
    assert!(profile.modules[0].hlo_proto.is_some());
}

#[test]
fn a_duration_that_cannot_be_is_refused() {
    for us in [1e308, -1.0] {
        let error = import(&[("t", &edited(|all| all[0]["dur"] = us.into()))], "t").unwrap_err();
        assert!(error.contains("`loop_add_fusion` at 12802.471 µs on gpu:0 has a duration"), "{error}");
    }
}

#[test]
fn a_step_that_the_trace_has_a_part_of_is_left_out() {
    let hlo = format!("--hlo {GPT2}.hlo");
    let run = |kept: std::ops::Range<usize>, options: &str| {
        let trace = edited(|all| {
            *all = all[kept.clone()].to_vec();
            all.iter_mut().for_each(|it| it["dur"] = 2.into());
        });
        let mut profile = import(&[("t", &trace)], &format!("t {options}")).unwrap();
        let run = profile.modules.remove(0).runs.remove(0);
        let is_warned = profile.warnings.iter().any(|it| it.contains("within a step"));
        (run.step.map(|step| (run.steps, step.median_us)), is_warned)
    };
    for (kept, options, steps) in [
        (0..19, &*hlo, 1),
        (10..50, &hlo, 1),
        (10..54, &hlo, 2),
        (10..36, &hlo, 1),
        (10..46, &hlo, 1),
        (10..50, "", 2),
        (0..40, "", 2),
    ] {
        assert_eq!(run(kept.clone(), options), (Some((steps, 36.0)), true), "{kept:?} {options}");
    }
    assert_eq!(run(0..18, &hlo), (Some((1, 36.0)), false));
    for kept in [0..10, 5..18, 10..25] {
        assert_eq!(run(kept, &hlo), (None, false));
    }
}

/// The sample, and after it a copy whose kernels have this argument.
fn twice(key: &str, value: &str) -> Vec<u8> {
    edited(|all| {
        for mut kernel in all.clone() {
            kernel["ts"] = (kernel["ts"].as_f64().unwrap() + 1e5).into();
            kernel["args"]["scope_range_id"] = Value::Null;
            kernel["args"][key] = value.into();
            all.push(kernel);
        }
    })
}

#[test]
fn compiles_that_cannot_be_told_apart_are_flagged() {
    for (key, value, warning) in [
        ("unique_hlo_op_id", "7", "seems to be several compiles"),
        ("kernel_details", "grid:7,7,7", "seems to be several compiles"),
        ("program_id", "99", "fit one --hlo equally"),
    ] {
        let warnings = import(&[("t", &twice(key, value))], &format!("t --hlo {GPT2}.hlo")).unwrap().warnings;
        assert!(warnings.iter().any(|it| it.contains(warning)), "{key}: {warnings:?}");
    }
    let error =
        import(&[], &format!("{GPT2}.graphs.xplane.pb --hlo {GPT2}.hlo --hlo {GPT2}.hlo")).unwrap_err();
    assert!(error.contains("--hlo gives jit__gpt2 more often"), "{error}");
}

#[test]
fn a_fill_before_a_convolution_is_part_of_it() {
    let profile = import(&[], &format!("{OWN}/convnet.nographs.xplane.pb.gz")).unwrap();
    let fill = &row(&profile, "cudnn-conv.2").memory_copies.as_ref().unwrap()[0];
    assert_eq!((&*fill.kind, fill.bytes), ("Memset", Some(4)));
}
