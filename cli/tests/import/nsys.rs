//! The CSV of `nsys stats`.

use crate::{common, folder, import_text, outside, row, times};

const HEADER: &str = "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Kernel Name\n";
const MODULE: &str = "TSL:XlaModule:#hlo_module=jit_exchange,program_id=3#";
const NCCL: &str = "ncclDevKernel_Ring(ncclDevComm *, unsigned long)";
const HLO: &str = "--hlo repo/samples/dumps/collectives.4gpu.hlo";

fn thunk(op: &str) -> String {
    format!("TSL:Thunk:#name=,hlo_op={op}#")
}

/// From each kernel's name, the ranges around it, and its median in ns. Each ran twice.
fn summary(kernels: &[(&str, &[&str], f64)]) -> String {
    let lines = kernels.iter().flat_map(|&(kernel, ranges, ns)| {
        let total = 2.0 * ns;
        ranges.iter().map(move |range| {
            format!("\"{range}\",PushPop,10,11,2,2,{total},{ns:.1},{ns:.1},1,9999999,1.5,\"{kernel}\"\n")
        })
    });
    HEADER.to_owned() + &lines.collect::<String>()
}

/// The same table as people pass it on.
fn saved_again(text: &str) -> [String; 5] {
    let with = |delimiter: char, mark: char| {
        let (mut is_quoted, mut before) = (false, ' ');
        let retyped = text.chars().map(|c| {
            is_quoted ^= c == '"';
            let after_digit = std::mem::replace(&mut before, c).is_ascii_digit();
            match c {
                ',' if !is_quoted => delimiter,
                '.' if !is_quoted && after_digit => mark,
                _ => c,
            }
        });
        retyped.collect::<String>()
    };
    let log = "Generating SQLite file a.sqlite from a.nsys-rep\nProcessing [a.sqlite] with [\"nvtx_kern_sum.py]...\n\n";
    [
        with(';', '.'),
        with('\t', ','),
        format!("\u{feff}{text}"),
        format!("{log}{text}"),
        format!("\u{feff}{log}{}", with(';', ',').replace('\n', "\r\n")),
    ]
}

fn assert_same_when_saved_again(text: &str) {
    let expected = import_text(text, "").unwrap();
    for variant in saved_again(text) {
        assert_eq!(import_text(&variant, "").unwrap(), expected, "{variant}");
    }
}

#[test]
fn nested_ranges_count_once() {
    let (op, around) = (thunk("psum.1"), thunk("while.4"));
    let text = summary(&[(NCCL, &[MODULE, &around, &op, "NCCL:ncclGroupEnd", "my epoch"], 1500.5)]);
    assert_eq!(times(&import_text(&text, "").unwrap()), [("psum.1", 2, 1.5005)]);
    assert_same_when_saved_again(&text);
    let in_micros = import_text(&text.replace("(ns)", "(us)"), "").unwrap();
    assert_eq!(times(&in_micros), [("psum.1", 2, 1500.5)]);
}

#[test]
fn async_ops_resolve_under_both_spellings() {
    for (spelling, op) in [
        ("all-gather-start", "all-gather-start"),
        ("all-gather.3.1", "all-gather-start"),
        ("reduce-scatter.7", "reduce-scatter-start"),
        ("all-to-all-start", "all_to_all.2.2"),
        ("all_to_all.2.2", "all_to_all.2.2"),
    ] {
        let profile = import_text(&summary(&[(NCCL, &[MODULE, &thunk(spelling)], 7e3)]), HLO).unwrap();
        assert_eq!((times(&profile), &profile.warnings), (vec![(op, 2, 7.0)], &vec![]), "{spelling}");
    }
}

#[test]
fn in_a_graph_names_decide_and_the_rest_is_flagged() {
    let ranges = [MODULE, &thunk("command_buffer_1")];
    let profile =
        import_text(&summary(&[("gemm_fusion_dot", &ranges, 9e3), (NCCL, &ranges, 7e3)]), HLO).unwrap();
    assert_eq!(times(&profile), [("gemm_fusion_dot", 2, 9.0), (NCCL, 2, 7.0)]);
    for name in [NCCL, "all-gather-start"] {
        assert!(row(&profile, name).note.as_ref().unwrap().contains("ambiguous"));
    }
}

#[test]
fn a_number_that_is_not_clear_names_its_place() {
    let text = summary(&[("add", &[MODULE], 1250.0)]);
    let unclear = text.replace(',', ";").replace("1250.0", "1,250").replace("1.5", "0");
    for (text, cause) in [
        (unclear, "line 2: `1,250` under Med may have a decimal mark or a thousands separator"),
        (text.replace("1250.0", "1250,0"), "line 2 has 15 cells where the header has 13"),
        (text.replace(",2,2,", ",2,two,"), "line 2: `two` under Kern Inst is no whole number"),
    ] {
        let error = import_text(&text, "").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_list_of_launches_has_details() {
    let text = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,Device,Name\n\
                100,2500,1,64,2,1,128,1,1,40,NVIDIA A100 (1),loop_reduce_fusion\n";
    let profile = import_text(text, HLO).unwrap();
    let op = row(&profile, "loop_reduce_fusion");
    let launch = op.main_launch().unwrap();
    assert_eq!(
        (&*op.device, op.time_us, launch.grid, launch.registers),
        ("cuda:1", Some(2.5), Some([64, 2, 1]), Some(40))
    );
}

#[test]
#[ignore = "needs HLOPROF_SHARED"]
fn real_files_count_each_op_once_on_each_of_eight_threads() {
    for (file, collective) in [("wrapped", "all-to-all.3.1"), ("sugared", "all-to-all-start")] {
        let text = outside(&format!("nsys.{file}-names.csv"));
        let profile = import_text(&text, "").unwrap();
        assert_eq!(profile.modules[0].runs.len(), 8);
        for run in &profile.modules[0].runs {
            let counts: Vec<_> = run.rows.iter().map(|row| (&*row.name, row.count)).collect();
            assert_eq!(counts, [(collective, Some(1)), ("wrapped_transpose", Some(1))]);
        }
        assert_same_when_saved_again(&text);
    }
}

/// From each line's range, the count of that and of its kernel, and their total in µs. Every median is 10 µs.
fn of_gemm(lines: &[(&str, u64, u64, u64)]) -> String {
    let line = |&(range, ranges, count, us): &(&str, u64, u64, u64)| {
        format!("\"{range}\",PushPop,1,2,{ranges},{count},{us}000,1,10000,1,1,0,gemm\n")
    };
    HEADER.to_owned() + &lines.iter().map(line).collect::<String>()
}

#[test]
fn a_kernel_of_several_sizes_adds_up_to_its_total() {
    let (module, op) = ((MODULE, 10, 30, 10200), (&*thunk("dot.1"), 10, 30, 10200));
    assert_eq!(times(&import_text(&of_gemm(&[module, op]), "").unwrap()), [("dot.1", 10, 1020.0)]);
    assert_eq!(times(&import_text(&of_gemm(&[module]), "").unwrap()), [("gemm", 30, 340.0)]);
}

#[test]
fn a_kernel_of_two_modules_stays_in_both() {
    let [a, b, c] = ["a", "b", "c"].map(thunk);
    let modules = [(MODULE, 10, 20, 200), ("XlaModule:#hlo_module=jit_g,program_id=4#", 10, 10, 100)];
    for (ops, names) in [
        (&[(&*a, 20, 20, 200), (&b, 10, 10, 100)][..], ["a", "b"]),
        (&[(&a, 10, 10, 100), (&b, 10, 10, 100), (&c, 10, 10, 100)], ["gemm", "gemm"]),
    ] {
        let profile = import_text(&of_gemm(&[&modules, ops].concat()), "").unwrap();
        let steps =
            profile.modules.iter().map(|it| (&*it.runs[0].rows[0].name, it.runs[0].step.unwrap().median_us));
        assert_eq!(steps.collect::<Vec<_>>(), [(names[0], 20.0), (names[1], 10.0)]);
        assert_eq!(
            profile.warnings.iter().any(|it| it.contains("several modules share")),
            names[0] == "gemm"
        );
    }
}

#[test]
fn no_cut_within_a_line_passes_in_silence() {
    let text = summary(&[("add", &[&thunk("add"), MODULE], 1250.0)]).replace("\"add\"", "add");
    for end in (text.find(MODULE).unwrap()..text.len()).step_by(3).chain([text.len() - 2]) {
        let said = import_text(&text[..end], "").map_or_else(|error| error, |it| it.warnings.concat());
        assert!(said.contains("cut short") && said.contains("line 3"), "{}: {said}", &text[..end]);
    }
    let text = summary(&[(NCCL, &[MODULE], 1250.0)]);
    assert!(import_text(&text[..text.len() - 9], "").unwrap_err().contains("cut short within line 2"));
}

#[test]
fn what_is_nearly_a_summary_names_its_cause() {
    let text = summary(&[("add", &[MODULE], 1250.0)]);
    let quoted = text.lines().map(|line| format!("\"{}\"\n", line.replace('"', "\"\""))).collect();
    for (text, cause) in [
        (text.replace("1250.0", "1.25E+03"), "line 2: `1.25E+03` under Med has lost digits"),
        (
            text.replace("Kern Inst", "Other"),
            "line 1 is like the header of nsys's nvtx_kern_sum, but lacks the column Kern Inst",
        ),
        (HEADER.to_owned(), "no row follows"),
        (text.replace("add", "a\0d"), "line 2 has a NUL"),
        (
            text.replace("NVTX Range", "Range").replace("Kern Inst", "Total GPU Ops"),
            "report that lists no kernels",
        ),
        (quoted, "line 1 is quoted as one cell"),
    ] {
        let error = import_text(&text, "").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let folder = folder(&[("t", text.as_bytes())]);
    common::hloprof(&folder, "import t -o p");
    assert!(common::hloprof(&folder, "report p --format perfetto -o out").stderr.contains("from a summary"));
}

#[test]
fn ranges_that_are_not_xlas_count_once_each() {
    let profile = crate::import(&[], "repo/cli/tests/cases/user_ranges.nvtx_kern_sum.csv").unwrap();
    assert_eq!(times(&profile), [("scale_rows", 12, 175.0)]);
    // Each range with its count, and its kernel's shortest, mean and longest time in µs.
    let (train, eval, epoch) =
        (("train", 8, [9, 10, 11]), ("eval", 2, [9, 10, 11]), ("epoch", 10, [9, 10, 11]));
    for (lines, count, total_us, doubt) in [
        (&[epoch, train, eval][..], 10, 100.0, None),
        (&[train, eval], 8, 80.0, Some("left out: 20 µs in 2 launches")),
        (&[train, ("", 2, [50, 50, 50])], 10, 180.0, None),
        (&[epoch, (MODULE, 8, [9, 10, 11])], 10, 100.0, None),
        (&[("torch", 2, [50, 50, 50]), (MODULE, 8, [9, 10, 11])], 10, 180.0, None),
        (
            &[("torch", 2, [10, 50, 90]), (MODULE, 8, [9, 10, 11])],
            8,
            80.0,
            Some("left out: 100 µs in 2 launches"),
        ),
        (&[("step 9", 1, [10; 3]), ("step 10", 1, [10; 3]), ("step 11", 1, [10; 3])], 3, 30.0, None),
        (&[("forward", 1, [10; 3]), ("backward", 1, [10; 3])], 1, 10.0, Some("left out: 10 µs in 1 launch")),
        (&[train, ("all", 8, [9, 10, 11])], 8, 80.0, None),
    ] {
        let line = |(range, count, [least, mean, most]): &(&str, u64, [u64; 3])| {
            format!(
                "\"{range}\",PushPop,1,2,{count},{count},{}000,0,{mean}000,{least}000,{most}000,0,k\n",
                count * mean
            )
        };
        let profile =
            import_text(&(HEADER.to_owned() + &lines.iter().map(line).collect::<String>()), "").unwrap();
        let sum = times(&profile).iter().fold((0, 0.0), |sum, it| (sum.0 + it.1, sum.1 + it.1 as f64 * it.2));
        let said = profile.warnings.iter().find(|it| it.contains("may lie within"));
        assert_eq!((sum, said.is_some()), ((count, total_us), doubt.is_some()), "{lines:?}");
        assert!(said.zip(doubt).is_none_or(|(said, doubt)| said.contains(doubt)), "{said:?}");
    }
}
