//! What nsys 2026.1 made of four calls of `mixed.py` on an H200. Its export names every kernel's op, which is the truth for the rest.

use std::io::{Cursor, Read, Write};

use hloprof_profile::{Profile, unpacked};
use zip::write::SimpleFileOptions;

use crate::{ROOT, common, folder, import, row, times};

const MIXED: &str = "repo/profile/tests/fixtures/traces/mixed";

fn fixture(ending: &str) -> Vec<u8> {
    let bytes = std::fs::read(format!("{ROOT}/profile/tests/fixtures/traces/mixed.{ending}")).unwrap();
    unpacked(&bytes).unwrap().unwrap_or(bytes)
}

/// With only the program itself.
fn mixed(files: &[(&str, &[u8])], arguments: &str) -> Profile {
    let mut profile = import(files, arguments).unwrap();
    profile.modules.retain(|module| module.name == "jit_mixed");
    profile
}

#[test]
fn the_export_names_the_ops_in_graphs_with_no_hlo() {
    let profile = mixed(&[("r.sqlite", &fixture("node.sqlite.xz"))], "r.sqlite");
    assert_eq!(profile, mixed(&[], &format!("{MIXED}.node.sqlite.xz")));
    let all = times(&profile);
    // As nsys's own nvtx_kern_sum has them, and for the two in a graph its nvtx_gpu_proj_trace.
    for expected in [
        ("gemm_fusion_dot", 12, 5.44),
        ("wrapped_convert", 4, 2.24),
        ("triton_softmax.4", 4, 3.296),
        ("triton_softmax.6", 4, 3.04),
    ] {
        assert!(all.contains(&expected), "{expected:?} in {all:?}");
    }
    assert_eq!((all.len(), profile.modules[0].runs[0].steps, &profile.warnings), (13, 4, &vec![]));
    let device = &profile.devices[0];
    assert_eq!(
        (&*device.device, &*device.model, device.clock_khz),
        ("cuda:0", "NVIDIA H200", Some(1_980_000))
    );
    assert_eq!(row(&profile, "fft.0.0").kernel_details.as_ref().unwrap().len(), 2);
    // cuFFT uploads its plan in the first call.
    assert!(row(&profile, "MemcpyH2D").share.is_none() && row(&profile, "fft.0.0").error_us < Some(1.0));
}

#[test]
fn with_no_names_the_schedule_finds_the_program_among_the_autotuners_trials() {
    let truth = import(&[], &format!("{MIXED}.tuning.sqlite.xz")).unwrap();
    assert!(truth.modules.iter().any(|it| it.name == "(autotuning)") && truth.warnings.is_empty());
    let mut truth = mixed(&[], &format!("{MIXED}.tuning.sqlite.xz"));
    truth.modules[0].runs[0].rows.retain(|row| row.name != "MemcpyH2D");
    let found = mixed(&[], &format!("{MIXED}.tuning.cuda_gpu_trace.csv.gz --hlo {MIXED}.hlo.gz"));
    assert_eq!((times(&found), &found.warnings), (times(&truth), &vec![]));
}

#[test]
fn the_folder_of_a_dump_gives_each_program_its_module() {
    let (hlo, other) =
        (fixture("hlo.gz"), b"HloModule jit_mixed, is_scheduled=true ENTRY e { x = s32[] iota() }");
    let files = [
        ("module_1324.jit_mixed.sm_9.0a_gpu_after_optimizations.txt", &hlo[..]),
        ("module_1324.jit_mixed.sm_9.0a_gpu_after_optimizations-buffer-assignment.txt", b"allocation 0: "),
        ("module_0007.jit_mixed.sm_9.0a_gpu_after_optimizations.txt", other),
    ];
    assert_eq!(
        row(&mixed(&files, &format!("{MIXED}.node.sqlite.xz --hlo .")), "wrapped_abs").shape,
        "f32[512,512]{1,0}"
    );
}

#[test]
fn graphs_that_were_not_traced_by_node_are_noticed() {
    let profile = mixed(&[], &format!("{MIXED}.graph.sqlite.xz --hlo {MIXED}.hlo.gz"));
    assert!(
        matches!(&profile.warnings[..], [only] if only.ends_with("--cuda-graph-trace=node")),
        "{:?}",
        profile.warnings
    );
    assert!(times(&profile).contains(&("graph command_buffer_5", 12, 8.032)));
    assert_eq!(row(&profile, "fft.0.0").time_us, Some(6.0));

    let table =
        common::hloprof(&folder(&[]), &format!("import {MIXED}.graph.sqlite.xz --hlo {MIXED}.hlo.gz")).stdout;
    assert!(
        table.contains("fft.0.0") && !table.contains("is read, but"),
        "what reads it is in a graph: {table}"
    );

    // A report leaves them out without a word.
    let report = format!("{MIXED}.graph.cuda_gpu_trace.csv.gz");
    assert!(import(&[], &report).unwrap().notes.unwrap().concat().contains("--cuda-graph-trace=node"));
    assert!(
        import(&[], &format!("{report} --hlo {MIXED}.hlo.gz"))
            .unwrap_err()
            .contains("--cuda-graph-trace=node")
    );
    let summary = String::from_utf8(fixture("tuning.nvtx_kern_sum.csv.gz")).unwrap();
    let outside: String = summary.split_inclusive('\n').filter(|line| !line.contains("softmax")).collect();
    let profile = mixed(&[("t", outside.as_bytes())], &format!("t --hlo {MIXED}.hlo.gz"));
    assert!(profile.modules[0].runs[0].note.as_ref().unwrap().contains("no kernel for 2 of the ops"));
}

#[test]
fn an_archive_of_nsys_jax_has_the_exports_times() {
    let (found, truth) =
        (mixed(&[], &format!("{MIXED}.nsys-jax.zip")), mixed(&[], &format!("{MIXED}.node.sqlite.xz")));
    let of_one_kernel = |profile| {
        Vec::from_iter(times(profile).into_iter().filter(|it| !["fft.0.0", "MemcpyH2D"].contains(&it.0)))
    };
    assert_eq!(of_one_kernel(&found), of_one_kernel(&truth));
    assert!(found.modules[0].runs[0].note.as_ref().unwrap().contains("any wait between them"));
    assert!(
        row(&found, "fft.0.0").time_us > row(&truth, "fft.0.0").time_us
            && found.modules[0].hlo_proto.is_some()
    );
    assert_eq!((&*found.devices[0].device, &*found.devices[0].model), ("cuda:0", "NVIDIA H200"));
    let said = common::hloprof(&folder(&[]), &format!("import {MIXED}.nsys-jax.zip")).stderr;
    assert!(said.contains("were not used: reading an HLO proto takes jaxlib"), "{said}");

    let report = mixed(&[], &format!("{MIXED}.node.nvtx_gpu_proj_trace.csv.gz"));
    assert_eq!(row(&report, "fft.0.0").time_us, row(&found, "fft.0.0").time_us);
}

#[test]
fn a_combined_archive_keeps_its_processes_apart() {
    let (mut one, mut ranges) =
        (zip::ZipArchive::new(Cursor::new(fixture("nsys-jax.zip"))).unwrap(), Vec::new());
    one.by_name("nvtx_gpu_proj_trace/trace.parquet").unwrap().read_to_end(&mut ranges).unwrap();
    let combined = |ranges: &[u8]| {
        let mut both = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for process in ["rank0", "rank1"] {
            both.start_file(
                format!("nvtx_gpu_proj_trace/trace.parquet/{process}"),
                SimpleFileOptions::default(),
            )
            .unwrap();
            both.write_all(ranges).unwrap();
        }
        both.finish().unwrap().into_inner()
    };
    let profile = mixed(&[("t", &combined(&ranges))], "t");
    assert_eq!(Vec::from_iter(profile.modules[0].runs.iter().map(|run| run.steps)), [4, 4]);
    let error = import(&[("t", &combined(&ranges[..999]))], "t").unwrap_err();
    assert!(error.contains("trace.parquet/rank0: it is damaged"), "{error}");
}

#[test]
fn a_dump_of_another_run_is_used_with_a_warning() {
    let files = [("module_0007.jit_mixed.gpu_after_optimizations.txt", &fixture("hlo.gz")[..])];
    let outcome = common::hloprof(&folder(&files), &format!("import {MIXED}.node.sqlite.xz --hlo ."));
    assert!(
        outcome.stderr.contains("has another id than jit_mixed") && outcome.stdout.contains("f32[512,512]")
    );
    assert!(outcome.stderr.contains("for jit_broadcast_in_dim"), "{}", outcome.stderr);
}
