mod common;

use common::{fixture, records};
use hloprof_profile::{Diff, ModuleProfile, Profile};
use hloprof_report::{By, Screen, View, diff_table, findings};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

fn table(profile: &Profile, all: bool) -> String {
    hloprof_report::table(profile, &View { all, ..View::default() })
}

fn on_screen(width: usize) -> View {
    View { screen: Screen { width: Some(width), ..Screen::default() }, ..View::default() }
}

#[test]
fn the_table_of_a_recorded_profile() {
    insta::assert_snapshot!(table(&fixture("v1"), false));
}

#[test]
fn the_table_of_a_probed_profile() {
    insta::assert_snapshot!(table(&fixture("v2"), false));
}

#[test]
fn the_table_of_async_ops_and_of_several_processes() {
    let mut profile = fixture("v3");
    profile.modules[1].runs[0].step.as_mut().unwrap().median_us *= 10.0; // Or it would only be named.
    insta::assert_snapshot!(table(&profile, false));
}

#[test]
fn an_expensive_op_is_a_finding_only_above_its_error_and_stays_text() {
    let mut run = fixture("v2").modules.remove(0).runs.remove(0);
    let at = run.rows.iter().position(|row| row.opcode == "tanh").unwrap();
    let kernel = run.rows[..at].iter().rposition(|row| row.fusion.is_none()).unwrap();
    let row = &mut run.rows[kernel];
    (row.name, row.time_us, row.share) = ("k".into(), Some(275.0), Some(0.5));
    for (error_us, is_found) in [(61.0, false), (2.0, true)] {
        let row = &mut run.rows[at];
        (row.name, row.source) = ("op\x1b".into(), Some("src/model.py:71".into()));
        (row.self_us, row.error_us) = (Some(60.2), Some(error_us));
        let expected =
            r"`tanh` at model.py:71 (op\u{1b}) is 60 ± 2.0 µs of the 275 µs kernel k: 10.9% of the step.";
        assert_eq!(findings(&run)[0] == expected, is_found, "{:?}", findings(&run));
    }
}

#[test]
fn json_has_every_documented_field_and_null_for_what_was_not_measured() {
    let rows = records(&fixture("v1"), &View::default());
    let fused = rows.iter().find(|row| row["name"] == "tanh.5.3").unwrap().as_object().unwrap();
    let manual = include_str!("../../docs/profile-format.md");
    assert!(fused.keys().all(|key| manual.contains(&format!("`{key}`"))));
    let line = records(&fixture("v1"), &View { by: Some(By::Source), ..View::default() }).remove(0);
    let manual = include_str!("../../docs/reports.md");
    assert!(line.as_object().unwrap().keys().all(|key| manual.contains(&format!("`{key}`"))));
    for unmeasured in ["time_us", "self_us", "inclusive_us", "base_us", "share"] {
        assert_eq!(fused[unmeasured], Value::Null);
    }
    assert_eq!(fused["fusion"], "loop_select_fusion");
    assert!(fused["alone_us"].as_f64().unwrap() > 0.0);
}

#[test]
fn cheap_modules_are_only_named_until_together_they_matter() {
    let mut profile = fixture("v1");
    let mut small = profile.modules[0].clone();
    small.name = "jit_init".into();
    small.runs[0].rows.iter_mut().for_each(|row| row.time_us = None);
    small.runs[0].step.as_mut().unwrap().median_us *= 0.004;
    profile.modules.extend((100..105).map(|id| ModuleProfile { id, ..small.clone() }));
    let (usual, all) = (table(&profile, false), table(&profile, true));
    assert!(usual.contains("shows them): jit_init."));
    assert_eq!([&usual, &all].map(|shown| shown.matches("jit_init (module").count()), [3, 5]);
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let (mut profile, text) = (fixture("v1"), "a\x1b[2J\n\u{202e}b".to_owned());
    let lines = table(&profile, true).lines().count();
    (profile.devices[0].model, profile.modules[0].name) = (text.clone(), text.clone());
    let row = &mut profile.modules[0].runs[0].rows[0];
    (row.name, row.shape, row.source, row.note) =
        (text.clone(), text.clone(), Some(text.clone()), Some(text.clone()));
    profile.warnings.push(text);
    let shown = table(&profile, true);
    assert_eq!(shown.matches(r"a\u{1b}[2J\n\u{202e}b").count(), 7);
    assert_eq!(shown.lines().count(), lines + 2);
}

#[test]
fn the_tables_on_a_narrow_screen() {
    let (profile, view) = (fixture("v4"), View { top: Some(6), ..on_screen(100) });
    let diff = diff_table(&Diff::of(&profile, &fixture("gpt2.tan"), false), None, view.screen);
    let by_source = hloprof_report::table(&profile, &View { by: Some(By::Source), ..view.clone() });
    insta::assert_snapshot!([hloprof_report::table(&profile, &view), by_source, diff].join("\n"));
}

#[test]
fn no_line_is_wider_than_the_screen() {
    let mut wide = fixture("v4");
    wide.modules[0].runs[0].rows.iter_mut().for_each(|row| row.source = Some("模型".repeat(40) + ".py:7"));
    let diff = Diff::of(&fixture("v4"), &fixture("gpt2.tan"), false);
    for profile in [fixture("v1"), fixture("v3"), wide] {
        for view in [40, 57, 80, 120, 200].map(on_screen) {
            let rolled_up = View { by: Some(By::Source), ..view.clone() };
            let tables = [&view, &rolled_up].map(|view| hloprof_report::table(&profile, view));
            let shown = tables.concat() + &diff_table(&diff, None, view.screen);
            assert!(shown.lines().all(|line| Some(line.width()) <= view.screen.width), "{shown}");
            assert!(tables.iter().all(|table| table.contains("time µs")));
        }
    }
}

#[test]
fn files_of_one_name_keep_their_folders() {
    let mut profile = fixture("v1");
    let sources = ["a/model.py:1", "b/model.py:2", "c/other.py:3"];
    let kernels = profile.modules[0].runs[0].rows.iter_mut().filter(|row| row.fusion.is_none());
    kernels.zip(sources).for_each(|(row, place)| row.source = Some(place.to_owned()));
    let shown = table(&profile, false);
    assert!([" a/model.py:1", " b/model.py:2", " other.py:3"].iter().all(|place| shown.contains(place)));
}

#[test]
fn a_change_in_every_layer_is_added_up_by_line() {
    let (before, mut after) = (fixture("gpt2_train"), fixture("gpt2_train"));
    let rows = after.modules[0].runs[0].rows.iter_mut();
    let softmax =
        rows.filter(|row| row.time_us > Some(300.0) && row.source.as_deref() == Some("workloads.py:70"));
    assert_eq!(softmax.map(|row| row.time_us = row.time_us.map(|us| us + 200.0)).count(), 12);
    let shown = diff_table(&Diff::of(&before, &after, false), Some(3), Screen::default());
    let line =
        shown.lines().find(|line| line.starts_with("workloads.py:70")).unwrap_or_else(|| panic!("{shown}"));
    let cells: Vec<_> = line.split_whitespace().collect();
    assert_eq!((cells[1], cells[3]), ("+2400.00", "12"));
}

#[test]
fn the_table_says_what_profiling_cost_and_how_fast_the_gpu_ran() {
    let shown = hloprof_report::table(&fixture("v5"), &View::default());
    assert!(shown.contains(
        "Profiling's own work and waits took 18.27 µs (24.9%) more on the device. The SMs ran at 1904 MHz."
    ));
    assert!(shown.contains("Its clock steps by 32 ns."));
}
