//! Steps, executions and details that a trace leaves to be worked out.

use hloprof_profile::Profile;
use prost::Message;

use crate::files::{Launch, ROCPD, Tool, database, space};
use crate::{common, folder, import, row, times};

const CASES: &str = "repo/cli/tests/cases";

type Scope = fn(char) -> Option<&'static str>;

fn step(profile: &Profile) -> (u64, f64) {
    let run = &profile.modules[0].runs[0];
    (run.steps, run.step.unwrap().median_us)
}

/// Each letter is an op of 10 µs. `scope` gives its scope.
fn spelled(ops: &str, device: u64, scope: Scope) -> Vec<Launch> {
    let launch = |(op, number): (char, u64)| Launch {
        device,
        start: 20_000 * number,
        nanos: 10_000,
        kernel: format!("kernel_{op}"),
        module: Some("jit_f".to_owned()),
        op: Some(op.to_string()),
        scope: scope(op).map(str::to_owned),
        call: number,
        step: 0,
    };
    ops.chars().zip(0..).map(launch).collect()
}

fn imported(bytes: &[u8]) -> Profile {
    import(&[("t", bytes)], "t").unwrap()
}

#[test]
fn an_op_of_several_kernels_is_their_sum_in_an_older_trace() {
    let profile = import(&[], &format!("{CASES}/op_of_three_kernels.trace.json")).unwrap();
    assert_eq!((times(&profile)[0], step(&profile)), (("fft.2", 3, 300.0), (3, 350.0)));
    let of = |ops| imported(&Tool::OlderJson.write(&spelled(ops, 0, |_| None)));
    assert_eq!(times(&of("abbbbbabbbbb")), [("a", 2, 10.0), ("b", 2, 50.0)]);
    // With nothing between them, they are steps.
    assert_eq!(times(&of("bbbbb")), [("b", 5, 10.0)]);
}

#[test]
fn a_stray_kernel_is_outside_the_steps() {
    let profile = import(&[], &format!("{CASES}/one_stray_kernel.trace.json")).unwrap();
    let (stray, add) = (row(&profile, "fill_once"), row(&profile, "loop_add_fusion"));
    assert_eq!(
        (step(&profile), stray.count, stray.time_us, stray.share),
        ((4, 150.0), Some(1), Some(200.0), None)
    );
    assert!(
        stray.note.as_ref().unwrap().contains("outside the steps")
            && (add.share.unwrap() - 2.0 / 3.0).abs() < 1e-9
    );
}

#[test]
fn strays_are_told_from_loops_and_branches() {
    let (none, scoped): (Scope, Scope) = (
        |_| None,
        |op| match op {
            'x' | 'y' => Some("jit(f)/while/body"),
            'p' | 'q' => Some("jit(f)/cond/branch_1_fun"),
            _ => Some("jit(f)"),
        },
    );
    for (ops, scope, expected) in [
        ("ababsabab", none, (4, 20.0)),
        ("sabababab", scoped, (4, 20.0)),
        ("ababababs", scoped, (4, 20.0)),
        ("absababsabababab", scoped, (7, 20.0)),
        ("acdcdbacdcdbacdcdbs", scoped, (3, 60.0)),
        ("dcdbacdcdcdbacdcdcdbacdcdcdb", scoped, (3, 80.0)),
        ("acdcdacdcdacdcd", scoped, (3, 50.0)),
        ("axyxybaxyxybsaxyxyb", scoped, (3, 60.0)),
        ("axyxyxyxy", scoped, (1, 90.0)),
        ("sababababt", scoped, (1, 100.0)),
        ("abcpabcqabcpabcq", scoped, (4, 40.0)),
    ] {
        assert_eq!(step(&imported(&Tool::Json.write(&spelled(ops, 0, scope)))), expected, "{ops}");
    }
}

#[test]
fn a_stray_does_not_make_its_device_the_slowest() {
    let mut slow = spelled("abababab", 1, |_| None);
    slow[1..].iter_mut().step_by(2).for_each(|it| it.nanos += 1000);
    let profile = imported(&Tool::Json.write(&[spelled("ababsabab", 0, |_| None), slow].concat()));
    assert_eq!(profile.modules[0].slowest_run().unwrap().device, "gpu:1");
}

#[test]
fn with_no_steps_devices_are_compared_by_all_that_they_ran() {
    let trace =
        Tool::NsysLaunches.write(&[spelled("abab", 0, |_| None), spelled("ab", 1, |_| None)].concat());
    let table = common::hloprof(&folder(&[("t", &trace)]), "import t").stdout;
    assert!(
        table.contains("on cuda:0,") && table.contains("cuda:0 40.00 µs in all, cuda:1 20.00 µs in all"),
        "{table}"
    );
}

#[test]
fn time_that_medians_leave_out_is_named() {
    let mut launches = spelled("ababab", 0, |_| None);
    launches[5].nanos = 510_000;
    let notes = imported(&Tool::Json.write(&launches)).notes.unwrap();
    assert!(notes[0].contains("took 560.000 µs in all. Its rows come to 60.000 µs"), "{notes:?}");
}

#[test]
fn details_that_no_kernel_can_have_are_left_out() {
    let of = |details: &str| {
        let trace = String::from_utf8(Tool::Json.write(&spelled("a", 0, |_| None))).unwrap();
        let profile = imported(trace.replace("regs:32 grid:8,1,1 block:128,1,1", details).as_bytes());
        row(&profile, "a").main_launch().unwrap().details()
    };
    assert_eq!(of("regs:65535 static_shared:4294967295 grid:0,1,1 block:2048,1,1"), "");
    assert_eq!(of("regs:0 grid:2,1,1"), "grid:2,1,1");
    assert_eq!(of("regs:255 block:32,32,1"), "regs:255 block:32,32,1");
    assert_eq!(of(" grid:4,1,1 private_mem:16 group_mem:2048 occ_pct:0"), "static_shared:2048 grid:4,1,1");
}

#[test]
fn what_the_tracer_says_or_leaves_unsaid_is_passed_on() {
    let with_error = |mut bytes: Vec<u8>| {
        prost::encoding::string::encode(2, &"CUPTI_ERROR_OUT_OF_MEMORY".to_owned(), &mut bytes);
        import(&[("t", &bytes)], "t")
    };
    let mut trace = space(&spelled("abab", 0, |_| None));
    assert!(
        with_error(trace.encode_to_vec()).unwrap().warnings[0]
            .ends_with("may be missing: CUPTI_ERROR_OUT_OF_MEMORY")
    );
    trace.planes[0].lines[0].events[3].stats.clear();
    assert!(imported(&trace.encode_to_vec()).warnings[0].ends_with("left out: 10 µs in 1 launch"));
    trace.planes[0].lines.clear();
    assert!(with_error(trace.encode_to_vec()).unwrap_err().contains("CUPTI_ERROR_OUT_OF_MEMORY"));
}

#[test]
fn rocprofv3s_database_has_kernels_copies_and_cards() {
    let rows = "INSERT INTO rocpd_info_agent VALUES ('CPU', 3, 'EPYC', ''), ('GPU', 3, 'gfx942', 'AMD Instinct MI300X');
        INSERT INTO dispatches VALUES ('loop_add_fusion.kd', 3, 9000, 11500);
        INSERT INTO memory_copies VALUES (1, 9, 1000, 5000, 4096, 'CPU', 0, 'GPU', 3);";
    let bytes = database(ROCPD, |database| database.execute_batch(rows));
    let profile = import(&[("7_results.db", &bytes)], "7_results.db").unwrap();
    assert_eq!(times(&profile), [("MemcpyH2D", 1, 4.0), ("loop_add_fusion", 1, 2.5)]);
    assert_eq!((&*profile.devices[0].device, &*profile.devices[0].model), ("rocm:3", "AMD Instinct MI300X"));
    let details = row(&profile, "loop_add_fusion").main_launch().unwrap().details();
    assert_eq!(details, "regs:300 static_shared:512 grid:4,1,1 block:256,1,1");
    let error = import(&[("t", &bytes[..bytes.len() - 5000])], "t").unwrap_err();
    assert!(error.contains("damaged or cut short"), "{error}");
}

#[test]
fn a_table_past_the_limit_is_refused_unread() {
    let schema = "CREATE TABLE StringIds (id, value); CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (rowid) VALUES (1), (60000000);";
    let error = import(&[("t", &database(schema, |_| Ok(())))], "t").unwrap_err();
    assert!(error.contains("more than the limit of 50000000 rows"), "{error}");
}

#[test]
fn with_no_names_the_schedule_keeps_swapped_kernels_and_leaves_out_a_namesake() {
    let fusion = |(name, size)| {
        format!(
            "{name} = f32[{size}] fusion(), kind=kLoop, calls={{ ROOT n = f32[{size}] negate(f32[{size}] iota()) }}\n"
        )
    };
    let ops: String = [("kernel_a", 1), ("kernel_b", 2), ("kernel_c", 3)].map(fusion).concat();
    let hlo =
        format!("HloModule jit_f, is_scheduled=true ENTRY e {{ {} }}", ops.replace("iota()", "constant(0)"));
    for ops in ["abcacbabcacb", "abcaabcaabcaabc", "aaabbbsabcabcabcabc"] {
        let trace = Tool::RocprofCsv.write(&spelled(ops, 0, |_| None));
        assert_eq!(
            step(&import(&[("t", &trace), ("m", hlo.as_bytes())], "t --hlo m").unwrap()),
            (4, 30.0),
            "{ops}"
        );
    }
}

#[test]
fn a_graph_that_holds_an_overlapping_collective_keeps_its_time() {
    let text = "Name,Projected Start (ns),Projected Duration (ns),RangeId,ParentId
        XlaModule:#hlo_module=jit_f#,0,1000000,1,
        Thunk:#hlo_op=command_buffer_1#,0,1000000,2,1
        Thunk:#hlo_op=all-reduce-start.1#,5000,50000,3,2\n";
    assert_eq!(step(&imported(text.as_bytes())), (1, 1050.0));
}
