//! The CSV of rocprofv3.

use crate::{common, folder, import, import_text, outside, times};

/// Two identical fusions share a kernel. The rows are out of order, and the GPU runs long after the host.
const KERNELS: &str = "\
Kind,Agent_Id,Thread_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z
KERNEL_DISPATCH,Agent 2,7,loop_add_fusion.kd,3,95000,98000,256,1,1,1024,1,1
KERNEL_DISPATCH,Agent 2,7,loop_add_fusion.kd,2,90000,92000,256,1,1,1024,1,1
";
const MARKERS: &str = "\
Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp
MARKER_CORE_API,Thunk:#hlo_op=loop_add_fusion#,7,7,2,110,120
MARKER_CORE_API,Thunk:#hlo_op=loop_add_fusion.1#,7,7,3,130,140
MARKER_CORE_API,\"XlaModule:#hlo_module=jit_f,program_id=1#\",7,7,1,100,150
";

#[test]
fn markers_name_kernels_by_their_correlation() {
    let files = [("9_kernel_trace.csv", KERNELS.as_bytes()), ("9_marker_api_trace.csv", MARKERS.as_bytes())];
    let profile = import(&files, "9_kernel_trace.csv").unwrap();
    assert_eq!(times(&profile), [("loop_add_fusion", 1, 2.0), ("loop_add_fusion.1", 1, 3.0)]);
    let row = profile.rows().next().unwrap();
    assert_eq!(
        (&*row.module, &*row.device, row.main_launch().unwrap().grid),
        ("jit_f", "rocm:agent2", Some([4, 1, 1]))
    );
    assert!(import_text(MARKERS, "").unwrap_err().contains("no GPU events"));
}

#[test]
fn timestamps_that_a_spreadsheet_rounded_are_refused() {
    let error = import_text(&KERNELS.replace("95000", "1.55015E+15"), "").unwrap_err();
    assert!(error.contains("line 2: `1.55015E+15` under Start_Timestamp has lost digits"), "{error}");
    let whole = KERNELS.replace("95000,98000", "1.550151853029637E+15,1550151853031637");
    assert_eq!(times(&import_text(&whole, "").unwrap()), [("loop_add_fusion", 2, 2.0)]);
}

#[test]
#[ignore = "needs HLOPROF_SHARED"]
fn amds_own_sample_imports() {
    let [kernels, markers] =
        ["kernel", "marker_api"].map(|kind| outside(&format!("rocprofv3.{kind}_trace.csv")));
    let profile = import(&[("k", kernels.as_bytes()), ("m", markers.as_bytes())], "k --markers m").unwrap();
    let figures: Vec<_> = times(&profile).into_iter().map(|(_, count, us)| (count, us)).collect();
    assert_eq!(figures, [(2, 11.82), (2, 10.54), (2, 8.7), (3, 11.4)]);
    assert!(profile.warnings[0].contains("--hlo"));
}

#[test]
fn shared_memory_shows() {
    let text = "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp,LDS_Block_Size\n2,add,1000,3000,512\n";
    let table = common::hloprof(&folder(&[("k", text.as_bytes())]), "import k --all").stdout;
    assert!(table.contains("512 B"), "{table}");
}

#[test]
fn a_kernel_after_the_last_range_is_not_that_ops() {
    let with = |kernel: &str, times: &str| {
        let kernels = format!("{KERNELS}KERNEL_DISPATCH,Agent 2,7,{kernel},4,{times},1,1,1,1,1,1\n");
        import(&[("k", kernels.as_bytes()), ("m", MARKERS.as_bytes())], "k --markers m").unwrap()
    };
    let profile = with("torch", "100000,1000000");
    assert_eq!(
        times(&profile),
        [("loop_add_fusion", 1, 2.0), ("loop_add_fusion.1", 1, 3.0), ("torch", 1, 900.0)]
    );
    assert!(profile.warnings[0].starts_with("loop_add_fusion.1 is the last op"));
    // It has the op's name, or it began before the range ended.
    for profile in [with("loop_add_fusion_1_1", "100000,101000"), with("library", "135,1135")] {
        assert_eq!((times(&profile)[1], &profile.warnings), (("loop_add_fusion.1", 1, 4.0), &vec![]));
    }
}

#[test]
fn the_regions_of_rocm_7_are_found_beside_the_kernels() {
    let kernels = KERNELS.replace("Agent 2", "GPU 3");
    let profile = import(
        &[("a_kernel_trace.csv", kernels.as_bytes()), ("a_regions_trace.csv", MARKERS.as_bytes())],
        "a_kernel_trace.csv",
    )
    .unwrap();
    assert_eq!((times(&profile)[1], &*profile.devices[0].device), (("loop_add_fusion.1", 1, 3.0), "rocm:3"));
    let of_another_run = MARKERS.replace(",7,7,", ",8,8,");
    let profile =
        import(&[("k", KERNELS.as_bytes()), ("m", of_another_run.as_bytes())], "k --markers m").unwrap();
    assert!(profile.warnings[0].contains("from one run?"));
}
