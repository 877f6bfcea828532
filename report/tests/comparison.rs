mod common;

use common::fixture;
use hloprof_profile::{Diff, Profile, Row};
use hloprof_report::{Comparison, Fate, ProgramComparison, Screen, comparison_table, diff_table};
use unicode_width::UnicodeWidthStr;

const SOFTMAX: &str = "workloads.py:70";

fn compared(before: &Profile, after: &Profile) -> ProgramComparison {
    Comparison::of(before, after, false).programs.remove(0)
}

fn rows(profile: &mut Profile) -> impl Iterator<Item = &mut Row> {
    profile.modules[0].runs[0].rows.iter_mut()
}

/// As if two lines were put at the top of each file.
fn shift(profile: &mut Profile) {
    for place in rows(profile).filter_map(|row| row.source.as_mut()) {
        let (file, number) = place.rsplit_once(':').unwrap();
        *place = format!("{file}:{}", number.parse::<u32>().unwrap() + 2);
    }
    for lines in profile.modules[0].sources.iter_mut().flat_map(|sources| sources.0.values_mut()) {
        *lines = lines.iter().map(|(number, code)| (number + 2, code.clone())).collect();
    }
}

#[test]
fn two_runs_of_one_program_mark_no_line_and_no_scope() {
    for (one, other) in [("v4", "gpt2.again"), ("gpt2_train", "gpt2_train.again"), ("v4", "gpt2.split")] {
        let program = compared(&fixture(one), &fixture(other));
        let marked: Vec<_> = program.lines.iter().chain(&program.scopes).filter(|it| it.is_marked).collect();
        assert!(
            marked.is_empty() && program.lines.len() > 5 && program.different_work.is_none(),
            "{marked:?}"
        );
    }
}

#[test]
fn a_shifted_line_is_found_by_its_code_and_holds_all_its_kernels() {
    let (before, mut after) = (fixture("gpt2_train"), fixture("gpt2_train"));
    // Too little for any one kernel to be marked.
    let slowed =
        rows(&mut after).filter(|row| row.time_us.is_some() && row.source.as_deref() == Some(SOFTMAX));
    let mut added_us = 0.0;
    for row in slowed {
        let us = f64::min(70.0, 0.4 * row.time_us.unwrap());
        (row.time_us, row.base_us) = (row.time_us.map(|it| it + us), row.base_us.map(|it| it + us));
        added_us += us;
    }
    // Another op on that line, so that only its text can match it.
    rows(&mut after).find(|row| row.source.as_deref() == Some(SOFTMAX)).unwrap().shape = "f32[3]".to_owned();
    shift(&mut after);
    let program = compared(&before, &after);
    let (line, scope) = (&program.lines[0], &program.scopes[0]);
    assert!(program.diff.changes.is_empty() && program.lines.iter().all(|line| line.note.is_none()));
    assert_eq!((line.name.as_deref(), line.name_before.as_deref()), (Some("workloads.py:72"), Some(SOFTMAX)));
    assert!(line.is_marked && (line.change_us - added_us).abs() < 0.1, "{line:?}");
    assert!(scope.is_marked && scope.name.as_ref().unwrap().starts_with("h*/attn"), "{scope:?}");
    let mut names = program.scopes.iter().filter_map(|scope| scope.name.as_deref());
    assert!(names.all(|name| !name.contains("jit(") && !name.contains("->")));
}

#[test]
fn a_line_is_matched_without_its_text_and_after_an_edit() {
    let (before, mut after) = (fixture("v4"), fixture("v4"));
    shift(&mut after);
    let lines = after.modules[0].sources.as_mut().unwrap().0.get_mut("workloads.py").unwrap();
    lines.insert(72, "edited \u{1b}[2J".to_owned());
    let of_softmax = rows(&mut after).filter(|row| row.source.as_deref() == Some("workloads.py:72"));
    of_softmax.for_each(|row| (row.shape, row.base_us) = ("f32[3]".to_owned(), row.time_us.map(|_| 50.0)));
    let comparison = Comparison::of(&before, &after, false);
    let line = &comparison.programs[0].lines[0];
    assert_eq!((line.name_before.as_deref(), line.note), (Some(SOFTMAX), Some("edited")));
    assert!(comparison_table(&comparison, None, Screen::default()).contains(r"edited \u{1b}[2J"));

    let mut bare = fixture("v4");
    shift(&mut bare);
    bare.modules[0].sources = None;
    assert!(compared(&before, &bare).lines.iter().all(|line| line.change_us == 0.0));
}

#[test]
fn the_step_leads_and_the_ops_come_last_on_any_screen() {
    let comparison = Comparison::of(&fixture("v4"), &fixture("gpt2.tan"), false);
    for width in [40, 80, 200] {
        let shown = comparison_table(&comparison, None, Screen { width: Some(width), ..Screen::default() });
        let places = ["Step:", "By source line:", "By scope:", "By op:"].map(|title| shown.find(title));
        assert!(places[0].is_some() && places.is_sorted(), "{shown}");
        assert!(shown.lines().all(|line| line.width() <= width), "{shown}");
    }
}

#[test]
fn only_over_half_is_most_of_the_change() {
    let mut diff = Diff::of(&fixture("v4"), &fixture("gpt2.tan"), false);
    let program = &mut diff.programs[0];
    program.step_after.as_mut().unwrap().median_us = program.step_before.unwrap().median_us + 100.0;
    for (unmarked_us, is_most) in [(42.0, false), (-60.0, false), (300.0, false), (60.0, true)] {
        diff.programs[0].unmarked_us = unmarked_us;
        assert_eq!(diff_table(&diff, None, Screen::default()).contains("Most of"), is_most, "{unmarked_us}");
    }
}

#[test]
fn findings_remain_where_their_lines_have_only_moved() {
    let (before, mut after) = (fixture("gpt2_train"), fixture("gpt2_train.again"));
    let in_place = compared(&before, &after).findings.len();
    shift(&mut after);
    let program = compared(&before, &after);
    assert!(program.findings.iter().any(|it| it.kind == "attention") && program.findings.len() == in_place);
    assert!(program.findings.iter().all(|it| it.fate == Fate::Remains) && program.saving.is_none());
}

#[test]
fn what_the_findings_that_are_gone_promised_is_set_against_the_step() {
    let (slow, tame) = (fixture("planted"), fixture("planted.tame"));
    let comparison = Comparison::of(&slow, &tame, false);
    let program = &comparison.programs[0];
    let (finding, saving) = (&program.findings[0], program.saving.unwrap());
    let change_us = program.diff.step_before.unwrap().median_us - program.diff.step_after.unwrap().median_us;
    assert_eq!(
        (finding.kind, finding.fate, finding.saving_us),
        ("arithmetic", Fate::Gone, saving.predicted_us)
    );
    assert!((saving.real_us - change_us).abs() < 0.01);
    assert!(
        comparison_table(&comparison, None, Screen::default()).contains("The finding that is gone promised")
    );
    let back = compared(&tame, &slow);
    assert!(back.findings.iter().any(|it| (it.kind, it.fate) == ("arithmetic", Fate::New)));

    // With no time in any kernel, none is left.
    let (before, mut after) = (fixture("gpt2_train"), fixture("gpt2_train"));
    rows(&mut after).for_each(|row| (row.time_us, row.self_us, row.share) = (None, None, None));
    let comparison = Comparison::of(&before, &after, false);
    let program = &comparison.programs[0];
    let gone: Vec<_> =
        program.findings.iter().filter(|it| it.fate == Fate::Gone).map(|it| it.saving_us).collect();
    let saving = program.saving.unwrap();
    assert!(
        gone.len() > 1
            && (gone.iter().sum::<f64>() - saving.predicted_us).abs() < 0.01
            && !saving.is_in_range
    );
    assert!(comparison_table(&comparison, None, Screen::default()).contains("below that range"));
}

#[test]
fn a_finding_that_needs_probes_is_not_gone_from_a_profile_without_them() {
    let (probed, mut stamped) = (fixture("planted"), fixture("planted"));
    rows(&mut stamped).for_each(|row| (row.self_us, row.base_us) = (None, None));
    let fates =
        |after| compared(&probed, after).findings.iter().map(|it| (it.kind, it.fate)).collect::<Vec<_>>();
    assert_eq!(fates(&probed), [("arithmetic", Fate::Remains)]);
    assert!(fates(&stamped).iter().all(|it| it.1 != Fate::Gone));
}
