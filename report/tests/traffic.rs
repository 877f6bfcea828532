//! Loads, stores and launches in each view.

mod common;

use common::{divided, fixture, number, records, text};
use hloprof_instrument::Selection;
use hloprof_profile::xspace::Space;
use hloprof_profile::{Diff, Profile, Row, Traffic};
use hloprof_report::{By, Format, Screen, Sort, View, table};
use itertools::Itertools;
use prost::Message;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

fn by(by: By) -> View {
    View { by: Some(by), ..View::default() }
}

fn filtered(words: &str, view: View) -> View {
    View { filter: Some(words.to_owned()), ..view }
}

fn total(records: &[Value], key: &str) -> f64 {
    records.iter().map(|record| number(record, key)).sum()
}

fn in_a_step(profile: &Profile, figure: impl Fn(&Row) -> Option<f64>) -> f64 {
    let run = &profile.modules[0].runs[0];
    run.rows.iter().filter_map(|row| Some(figure(row)? * run.per_step(row))).sum()
}

fn traffic(figure: fn(&Traffic) -> Option<f64>) -> impl Fn(&Row) -> Option<f64> {
    move |row| Some(row.traffic.as_ref()?.iter().filter_map(figure).sum())
}

#[track_caller]
fn assert_near(one: f64, other: f64) {
    assert!((one - other).abs() <= 1e-3 * other.abs(), "{one} is not {other}");
}

fn row_mut<'p>(profile: &'p mut Profile, name: &str) -> &'p mut Row {
    profile.modules[0].runs[0].rows.iter_mut().find(|row| row.name == name).unwrap()
}

#[test]
fn the_tables_of_a_divided_profile() {
    let mut profile = divided("v4");
    let chosen = row_mut(&mut profile, "add.83.1");
    (chosen.unhidden_us, chosen.unhidden_error_us) = (Some(0.0123), Some(0.0011));
    let screen = Screen { width: Some(120), ..Screen::default() };
    let of = |by| table(&profile, &View { by, top: Some(8), screen, ..View::default() });
    insta::assert_snapshot!([None, Some(By::Source), Some(By::Array)].map(of).join("\n"));
}

#[test]
fn arrays_hold_each_load_and_store_once_and_estimates_stay_apart() {
    for profile in ["gpt2_train", "scan_rnn"].map(divided) {
        let arrays = records(&profile, &by(By::Array));
        assert_near(total(&arrays, "time_us"), in_a_step(&profile, traffic(Traffic::measured_us)));
        assert_near(total(&arrays, "estimated_us"), in_a_step(&profile, traffic(Traffic::estimated_us)));
        assert_near(total(&arrays, "bytes"), in_a_step(&profile, traffic(|it| Some(it.bytes as f64))));
        let untimed = traffic(|it| it.time_us.is_none().then_some(it.bytes as f64));
        assert_near(total(&arrays, "untimed_bytes"), in_a_step(&profile, untimed));
        let uses = total(&arrays, "loads") + total(&arrays, "stores");
        assert_near(uses, in_a_step(&profile, traffic(|_| Some(1.0))));
        let manual = include_str!("../../docs/reports.md");
        assert!(arrays[0].as_object().unwrap().keys().all(|key| manual.contains(&format!("`{key}`"))));
    }
}

#[test]
fn like_layers_share_a_line_and_a_filter_finds_one_of_them() {
    let profile = divided("gpt2_train");
    let found = |words| {
        let lines = records(&profile, &filtered(words, by(By::Array)));
        lines.iter().map(|line| format!("{} {}", line["name"].as_str().unwrap(), line["count"])).collect_vec()
    };
    assert_eq!(found("params ['qkv']['w']"), ["params['blocks'][*]['qkv']['w'] 12"]);
    assert_eq!(found("params [*]['qkv']['w']"), found("params ['qkv']['w']"));
    assert_eq!(found("params [3]['qkv']['w']"), ["params['blocks'][3]['qkv']['w'] 1"]);
    let softmax = &records(&profile, &filtered("workloads.py:70", by(By::Array)))[0];
    assert_eq!(
        (&softmax["count"], &softmax["scope"]),
        (&12.into(), &"h*/attn/jit(_where)/(backward)".into())
    );
    let Err(refusal) = Format::Json.render(&profile, &filtered("absent", by(By::Array))) else { panic!() };
    assert_eq!(refusal.to_string(), "no array matches `absent`");
}

#[test]
fn an_older_profile_has_arrays_with_no_times() {
    let profile = fixture("v2");
    let arrays = records(&profile, &by(By::Array));
    assert!(
        arrays.iter().all(|line| ["time_us", "estimated_us", "share"].iter().all(|key| line[key].is_null()))
    );
    assert!(arrays.iter().map(|line| number(line, "bytes")).is_sorted_by(|a, b| a >= b));
    assert_eq!(arrays, records(&profile, &View { sort: Sort::Bytes, ..by(By::Array) }));
    assert_near(total(&arrays, "bytes"), in_a_step(&profile, |row| Some(row.bytes? as f64)));
    assert!(table(&profile, &by(By::Array)).contains("No load or store has a time"));
}

#[test]
fn a_roll_up_divides_its_base() {
    let profile = divided("gpt2_train");
    for kind in [By::Kernel, By::Opcode, By::Scope, By::Source] {
        let lines = records(&profile, &by(kind));
        assert_near(total(&lines, "launch_us"), in_a_step(&profile, |row| row.launch_us));
        let parts = ["launch_us", "traffic_us", "unexplained_us"].map(|key| total(&lines, key));
        assert_near(parts.iter().sum(), total(&lines, "base_us"));
        assert!(records(&fixture("v2"), &by(kind)).iter().all(|line| line["traffic_us"].is_null()));
    }
}

#[test]
fn ops_are_folded_unless_they_were_asked_for() {
    let profile = divided("v4");
    let lists = |view: View| table(&profile, &view).contains(" mul.22 ");
    let chosen = |names: &[&str]| View { ops: Selection::new(names).unwrap(), ..View::default() };
    assert!(!lists(View::default()) && !lists(chosen(&["fusion.46"])));
    assert!(lists(View { all: true, ..View::default() }) && lists(chosen(&["fusion.46", "mul.22"])));
}

#[test]
fn an_excess_counts_against_the_owned_time() {
    let mut profile = divided("planted");
    let kernel = &mut profile.modules[0].runs[0].rows[0];
    kernel.unexplained_us = kernel.time_us.map(|us| -0.25 * us);
    assert!(table(&profile, &View::default()).contains("75.0% has an owner, 25.0% is unexplained"));
}

#[test]
fn an_arrays_name_stays_text_and_fits_the_screen() {
    let mut profile = divided("v4");
    for it in profile.modules[0].runs[0].rows.iter_mut().flat_map(|row| row.traffic.iter_mut().flatten()) {
        it.array = format!("=\x1b[2J</script>{}['{}']", it.array, "模".repeat(30));
    }
    for (width, by) in [40, 80, 120].into_iter().cartesian_product([None, Some(By::Array), Some(By::Scope)]) {
        let screen = Screen { width: Some(width), ..Screen::default() };
        let shown = table(&profile, &View { by, screen, ..View::default() });
        assert!(shown.lines().all(|line| line.width() <= width) && !shown.contains('\x1b'), "{shown}");
    }
    let csv = text(&profile, Format::Csv, &by(By::Array));
    assert!(csv.contains(r",'=\u{1b}[2J") && !csv.contains('\x1b'));
    let page = text(&profile, Format::Html, &View::default());
    assert_eq!(page.matches("</script>").count(), page.matches("<script").count());
}

#[test]
fn timelines_show_the_parts_of_a_base_and_count_no_time_twice() {
    let mut profile = divided("v4");
    row_mut(&mut profile, "fusion.46").unexplained_us = Some(-1.0);
    let trace: Value = serde_json::from_str(&text(&profile, Format::Perfetto, &View::default())).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let us = |key, value| total(&events.iter().filter(|it| it[key] == value).cloned().collect_vec(), "dur");
    assert_near(us("cat", "base"), us("name", "(base)"));
    assert!(us("name", "(launch)") > 0.0 && us("name", "load gemm_fusion_dot.10") > 0.0);
    assert!(events.iter().any(|it| it["args"]["estimated_traffic_us"].is_number()));

    let plane = |profile| {
        let bytes = Format::Xplane.render(profile, &View::default()).unwrap().content;
        Space::decode(&bytes[..]).unwrap().planes.remove(1)
    };
    let older = fixture("v4");
    let planes = [&profile, &older].map(plane);
    assert!(planes[0].stat_metadata.values().any(|it| it.name.ends_with("(launch): 1.5, (unexplained): -1")));
    let [ours, theirs] = planes.map(|it| it.lines[0].events.iter().map(|it| it.duration_ps).collect_vec());
    assert_eq!(ours, theirs);
}

#[test]
fn merge_and_diff_take_divided_and_older_profiles_together() {
    let (new, old) = (divided("v4"), fixture("v4"));
    assert!(Diff::of(&old, &new, false).programs[0].changes.is_empty());
    let merged = Profile::from_bytes(&Profile::merged(vec![new.clone(), old]).to_bytes()).unwrap();
    let arrays = |profile| records(profile, &by(By::Array));
    let (both, one) = (arrays(&merged), arrays(&new));
    assert_near(total(&both, "time_us"), total(&one, "time_us"));
    assert_near(total(&both, "bytes"), 2.0 * total(&one, "bytes"));
}
