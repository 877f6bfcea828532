//! Findings in profiles from an H100 and an H200, against what the fixes saved there.

mod common;

use common::{fixture, number, records, text};
use hloprof_profile::Profile;
use hloprof_report::{By, Format, Screen, Sort, View, table};
use serde_json::Value;

fn by_finding() -> View {
    View { by: Some(By::Finding), ..View::default() }
}

fn found(profile: &Profile) -> Vec<Value> {
    records(profile, &by_finding())
}

/// As `stamp` mode would have recorded it.
fn without_probes(mut profile: Profile) -> Profile {
    for row in profile.modules.iter_mut().flat_map(|module| &mut module.runs).flat_map(|run| &mut run.rows) {
        (row.self_us, row.base_us, row.launch_us, row.traffic, row.does) = (None, None, None, None, None);
    }
    profile
}

fn width(finding: &Value) -> f64 {
    number(finding, "saving_high_us") - number(finding, "saving_low_us")
}

#[test]
fn the_first_finding_is_the_mistake_with_its_true_gain() {
    for (name, kind, line, gain_us) in [
        ("gpt2_train", "attention", "workloads.py:70", 11_690.0),
        ("colliding_gradient", "scatter", "colliding_gradient.py:24", 5181.0),
        ("undonated_cache", "donation", "undonated_cache.py:26", 728.0),
        ("dense_update", "fill", "dense_update.py:34", 1421.0),
        ("one_hot_embedding", "one_hot", "one_hot_embedding.py:25", 2158.0),
        ("float_exponent", "arithmetic", "float_exponent.py:20", 1707.0),
    ] {
        let first = found(&fixture(name)).remove(0);
        assert_eq!(first["kind"], kind);
        assert!(first["sources"].as_array().unwrap().contains(&line.into()), "{first:#}");
        assert!((number(&first, "saving_us") / gain_us - 1.0).abs() < 0.2, "{first:#}");
        assert!((number(&first, "saving_low_us")..number(&first, "saving_high_us")).contains(&gain_us));
    }
}

#[test]
fn like_layers_are_one_finding_and_the_largest_opens_the_table() {
    let profile = fixture("gpt2_train");
    let all = found(&profile);
    assert_eq!([&all[0]["kind"], &all[1]["kind"]], ["attention", "fill"]);
    assert!(all[0]["ops"].as_array().unwrap().len() > 12 * 9);
    assert!(all.is_sorted_by(|a, b| number(a, "saving_us") >= number(b, "saving_us")));
    assert!(all.iter().all(|it| number(it, "share") >= 0.01));
    let shown = table(&profile, &View::default());
    assert!(shown.find("Findings:\n- Attention at").unwrap() < shown.find("time µs").unwrap());
}

#[test]
fn without_probes_a_finding_stays_and_its_range_is_wider() {
    let profile = fixture("colliding_gradient");
    let (probed, stamped) = (found(&profile).remove(0), found(&without_probes(profile)).remove(0));
    assert_eq!(probed["kind"], stamped["kind"]);
    assert!(width(&stamped) > 1.5 * width(&probed), "{probed:#} {stamped:#}");
}

#[test]
fn only_a_whole_exponent_has_a_cheap_form() {
    let mut profile = fixture("float_exponent");
    let before = found(&profile).remove(0);
    profile.modules[0].hlo = profile.modules[0].hlo.replace("f32[] constant(6)", "f32[] constant(6.2)");
    let after = found(&profile).remove(0);
    assert!(before["cure"].is_string() && after["cure"].is_null());
    assert!(number(&after, "saving_us") < number(&before, "saving_us") / 2.0);
}

#[test]
fn a_healthy_program_is_told_how_near_it_is_to_the_limit() {
    let profile = fixture("healthy_stencil");
    assert_eq!(found(&profile), Vec::<Value>::new());
    let shown = table(&profile, &by_finding());
    assert!(shown.contains("The program is near the device's limit: its kernels run at 100%"), "{shown}");
    assert!(text(&profile, Format::Csv, &by_finding()).contains("saving_us,saving_low_us,saving_high_us"));
}

#[test]
fn findings_can_be_filtered_and_cut_but_not_sorted() {
    let profile = fixture("gpt2_train");
    let kinds = |view| records(&profile, &view).iter().map(|it| it["kind"].clone()).collect::<Vec<_>>();
    assert_eq!(kinds(View { filter: Some("workloads.py:94 zeros".into()), ..by_finding() }), ["fill"]);
    assert_eq!(kinds(View { top: Some(1), ..by_finding() }), ["attention"]);
    assert!(Format::Json.render(&profile, &View { sort: Sort::Name, ..by_finding() }).is_err());
}

#[test]
fn a_matmul_has_its_sizes_and_its_share_of_the_peak_for_its_type() {
    let profile = fixture("one_hot_embedding");
    let rows = records(&profile, &View::default());
    let row = rows.iter().find(|it| it["matmul"]["k"] == 32768 && it["matmul"]["input"] == "bf16").unwrap();
    assert_eq!(number(&row["matmul"], "m") * number(&row["matmul"], "n"), 8192.0 * 768.0);
    let expected = 2.0 * 8192.0 * 768.0 * 32768.0 / number(row, "time_us") / 989e6;
    assert!((number(row, "flops_share") - expected).abs() < 1e-3);
    assert!(table(&profile, &View::default()).contains("8192×768×32768 bf16"));
    // Also from an older profile, and on a terminal.
    let screen = Screen { width: Some(160), ..Screen::default() };
    let shown = table(&fixture("gpt2_train"), &View { screen, top: Some(3), ..View::default() });
    assert!(
        shown.lines().any(|line| line.contains("8192×50304×768 bf16  ") && line.contains("matmul")),
        "{shown}"
    );
}

#[test]
fn a_fault_between_the_steps_comes_first_with_its_true_gain() {
    for (name, kind, line, gain_us) in [
        ("blocking_read", "blocking_read", "samples/jobs/blocking_read.py:19", 2781.0),
        ("large_transfer", "transfer", "samples/jobs/large_transfer.py:23", 145_959.0),
    ] {
        let first = found(&fixture(&format!("../h200/{name}"))).remove(0);
        assert_eq!((&first["kind"], &first["sources"][0]), (&kind.into(), &line.into()));
        assert!((number(&first, "saving_us") / gain_us - 1.0).abs() < 0.2, "{first:#}");
    }
}

#[test]
fn a_small_read_is_found_where_the_host_is_too_slow_to_wait_for_the_step() {
    for (bytes, in_periods, saving_us) in
        [(Some(4), None, Some(5_000.0)), (None, None, None), (Some(4), Some(3), None)]
    {
        let mut profile = fixture("../h200/blocking_read");
        let steady = profile.wall_clocks.iter_mut().flatten().next().unwrap().steady.as_mut().unwrap();
        let read = steady.host.iter_mut().max_by(|a, b| a.overlapped_us.total_cmp(&b.overlapped_us)).unwrap();
        (read.idle_us, read.overlapped_us, read.bytes, read.in_periods) = (5_000.0, 0.0, bytes, in_periods);
        steady.mean.wall_us += 5_000.0;
        steady.mean.transfer_us += 5_000.0;
        let finding = found(&profile).into_iter().find(|it| it["kind"] == "blocking_read");
        assert_eq!(finding.map(|it| number(&it, "saving_us")), saving_us);
    }
}
