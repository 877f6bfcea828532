//! The first screen, and what a terminal or a pipe leaves out of the table.

mod common;

use common::{divided, fixture};
use hloprof_profile::{ModuleProfile, Profile};
use hloprof_report::{By, Screen, View, brief, table};
use unicode_width::UnicodeWidthStr;

fn terminal(width: usize) -> View {
    View { screen: Screen { width: Some(width), has_color: false, usual_top: Some(20) }, ..View::default() }
}

fn first_screen(profile: &Profile) -> String {
    brief(profile, &terminal(100), "hloprof report p").unwrap()
}

#[test]
fn the_first_screens_of_a_job_and_of_a_loop() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/profiles");
    let screen = |name| {
        first_screen(
            &Profile::from_bytes(&std::fs::read(format!("{folder}/{name}.hloprof.xz")).unwrap()).unwrap(),
        )
    };
    let [job, rnn] = ["gpt2_train", "scan_rnn"].map(screen);
    assert!(include_str!("../../README.md").contains(&job.replace("report p", "report train.hloprof")));
    insta::assert_snapshot!(rnn);
}

#[test]
fn the_first_screen_fits_however_much_there_is_to_say() {
    let mut crowded = fixture("undonated_cache");
    crowded.warnings = (0..40).map(|n| format!("\x1b[2J{n} {}", "long ".repeat(200))).collect();
    let main = crowded.modules[0].clone();
    crowded.modules.extend((100..130).map(|id| ModuleProfile { id, ..main.clone() }));
    let said = first_screen(&crowded);
    assert!(said.contains(r"Warning: \u{1b}[2J0 long") && said.contains(" more warnings"), "{said}");

    for profile in
        ["v1", "v2", "v3", "v4", "v5", "v6", "float_exponent"].map(fixture).into_iter().chain([crowded])
    {
        for width in [80, 100] {
            let shown = brief(&profile, &terminal(width), "hloprof report p").unwrap();
            assert!(
                shown.lines().count() <= 48 && shown.lines().all(|line| line.width() <= width),
                "{shown}"
            );
            assert!(
                shown.contains(&profile.modules[0].runs[0].rows[0].name) && !shown.contains('\x1b'),
                "{shown}"
            );
        }
    }
}

#[test]
fn names_and_shapes_outlast_registers_and_grids() {
    let (mut profile, name) = (fixture("v4"), "input_convert_reduce_select_fusion.198.10");
    profile.modules[0].runs[0].rows[0].name = name.to_owned();
    let shown = table(&profile, &terminal(100));
    let line = shown.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{shown}"));
    assert!(line.contains("f32[8,256,768]"), "{line}");
    assert!(!shown.lines().find(|line| line.starts_with("op ")).unwrap().contains("occupancy"));
}

#[test]
fn a_terminal_keeps_a_kernels_most_expensive_ops_and_their_sum() {
    let mut profile = divided("v4");
    let rows = &mut profile.modules[0].runs[0].rows;
    let ops = rows.iter_mut().filter(|row| row.fusion.as_deref() == Some("fusion.46"));
    let count =
        ops.zip(1..).map(|(op, n)| (op.self_us, op.error_us) = (Some(f64::from(n)), Some(0.01))).count();
    let shown = table(&profile, &terminal(100));
    let tree: Vec<_> = shown.lines().skip_while(|line| !line.starts_with("fusion.46")).take(8).collect();
    let (folded, line) = (count - 6, tree[7]);
    assert!(line.contains(&format!("{folded} more ops")), "{shown}");
    assert!(line.contains(&format!(" {}.00 ", folded * (folded + 1) / 2)), "{line}");
}

#[test]
fn a_pipe_cuts_long_cells_unless_it_is_asked_not_to() {
    let (mut profile, name) = (fixture("v1"), "void_cutlass_kernel_".repeat(50));
    profile.modules[0].runs[0].rows[0].name.clone_from(&name);
    let piped = table(&profile, &View::default());
    let header = piped.lines().find(|line| line.starts_with("op ")).unwrap();
    assert!(header.width() < 250 && !piped.contains(&name) && piped.contains("`--wide`"), "{piped}");
    let screen = Screen { width: Some(Screen::UNLIMITED), ..Screen::default() };
    let whole = table(&profile, &View { screen, ..View::default() });
    assert!(whole.contains(&name) && !whole.contains('…'));
}

#[test]
fn a_legend_is_given_once() {
    let mut profile = divided("v4");
    profile.modules.push(ModuleProfile { id: 100, ..profile.modules[0].clone() });
    let shown = table(&profile, &View::default());
    assert_eq!([shown.matches("self µs").count(), shown.matches("\nself: ").count()], [2, 1]);
}

#[test]
fn a_terminal_keeps_six_of_many_equal_loads_and_adds_the_others_errors_plainly() {
    let mut profile = divided("v4");
    let kernel = &mut profile.modules[0].runs[0].rows[0];
    let mut load = kernel.traffic.as_ref().unwrap()[0].clone();
    (load.time_us, load.error_us, load.is_measured) = (Some(1.0), Some(0.25), true);
    let numbered = |n| {
        let mut load = load.clone();
        load.array = format!("w{n}");
        load
    };
    kernel.traffic = Some((0..10).map(numbered).collect());
    let shown = table(&profile, &terminal(100));
    assert_eq!(shown.matches("├ load w").count(), 6, "{shown}");
    let folded = shown.lines().find(|line| line.contains("4 more loads")).unwrap();
    assert_eq!(folded.split_whitespace().skip(4).take(2).collect::<Vec<_>>(), ["4.00", "1.00"]);
}

#[test]
fn the_parts_of_a_step_are_shares_of_it_when_few_ops_were_timed() {
    let mut profile = fixture("v4");
    profile.modules[0].runs[0].rows.retain(|row| row.name == "cublas-lt-matmul.0");
    let shown = first_screen(&profile);
    assert!(shown.contains("In it: no timed op 85%, library calls 15%."), "{shown}");
}

#[test]
fn the_roll_up_by_scope_opens_with_totals_over_all_layers() {
    let mut profile = fixture("v4");
    let kernels = profile.modules[0].runs[0].rows.iter_mut().filter(|row| row.name.starts_with("cublas"));
    let mut sum_us = 0.0;
    for (row, scope) in kernels.zip(["jit(f)/block0/dot", "jit(f)/block1/inner/dot"]) {
        (row.scope, sum_us) = (Some(scope.to_owned()), sum_us + row.time_us.unwrap());
    }
    let shown = table(&profile, &View { by: Some(By::Scope), ..terminal(100) });
    let line = shown.lines().find(|line| line.starts_with("block* ")).unwrap_or_else(|| panic!("{shown}"));
    assert_eq!(line.split_whitespace().nth(1).unwrap(), format!("{sum_us:.2}"));
}
