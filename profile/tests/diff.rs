//! On profiles from an H100, each recorded in a process of its own.

use hloprof_profile::{Diff, Profile, ProgramDiff, Row};

fn recorded(name: &str) -> Profile {
    let file = if name == "gpt2" { "v4.hloprof".to_owned() } else { format!("h100/{name}.hloprof.gz") };
    Profile::from_bytes(
        &std::fs::read(format!("{}/tests/fixtures/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap(),
    )
    .unwrap()
}

fn compared(before: &Profile, after: &Profile) -> ProgramDiff {
    Diff::of(before, after, false).programs.remove(0)
}

fn rows(profile: &mut Profile) -> &mut Vec<Row> {
    &mut profile.modules[0].runs[0].rows
}

#[test]
fn two_runs_of_one_program_show_nothing() {
    for name in ["gpt2", "gpt2_train"] {
        let [one, other] = [recorded(name), recorded(&format!("{name}.again"))];
        let diff = compared(&one, &other);
        assert_eq!((&diff.changes, diff.is_step_marked, diff.slowdown()), (&vec![], Some(false), Some(0.0)));
        assert_eq!(diff.unmarked, one.modules[0].runs[0].kernels().count());
    }
}

#[test]
fn an_op_that_was_made_slower_comes_first() {
    // The first edit changes only a constant. The second adds a line, which renames the kernel.
    for (before, after, note) in [("planted.tame", "planted", None), ("gpt2", "gpt2.tan", Some("gained tan"))]
    {
        let (before, after) = (recorded(before), recorded(after));
        let tan = after.rows().find(|row| row.opcode == "tan").unwrap();
        let diff = compared(&before, &after);
        let [change] = &diff.changes[..] else { panic!("{:?}", diff.changes) };
        assert_eq!((&change.name, &change.source, change.note.as_deref()), (&tan.name, &tan.source, note));
        assert!(change.op_change_us.unwrap() > 0.9 * change.change_us && diff.slowdown().unwrap() > 0.05);

        let back = compared(&after, &before);
        assert!(
            back.changes[0].opcode == "tan"
                && back.changes[0].change_us == -change.change_us
                && back.slowdown().unwrap() < 0.0
        );
    }
}

#[test]
fn names_lines_and_scopes_may_all_change() {
    let before = recorded("gpt2_train");
    let mut after = before.clone();
    for row in rows(&mut after) {
        (row.name, row.fusion) =
            (format!("new.{}", row.name), row.fusion.as_ref().map(|name| format!("new.{name}")));
        (row.source, row.scope) = (
            row.source.as_ref().map(|place| format!("{place}0")),
            row.scope.as_ref().map(|scope| scope.replace("attn", "attention")),
        );
    }
    // One layer's matmul, which takes a thousandth of the step.
    let slower = rows(&mut after).iter_mut().rfind(|row| row.opcode == "custom-call").unwrap();
    slower.time_us = slower.time_us.map(|us| us * 1.7);
    let name = slower.name.clone();
    after.modules[0].hlo.clear();
    let diff = compared(&before, &after);
    assert_eq!(diff.changes.iter().map(|change| &change.name).collect::<Vec<_>>(), [&name]);
}

#[test]
fn a_change_within_the_error_is_not_marked() {
    let before = recorded("planted");
    for (error_us, is_marked) in [(Some(20.0), false), (Some(2.0), true), (None, false)] {
        let mut after = before.clone();
        let kernel = &mut rows(&mut after)[0];
        (kernel.time_us, kernel.error_us) = (kernel.time_us.map(|us| us + 30.0), error_us);
        let diff = compared(&before, &after);
        assert_eq!(
            (diff.changes.len(), diff.unknown),
            (usize::from(is_marked), usize::from(error_us.is_none()))
        );
    }
}

#[test]
fn a_matmul_that_gains_a_kernel_is_compared_as_a_whole() {
    let before = recorded("gpt2");
    let mut after = before.clone();
    let matmul = rows(&mut after).iter_mut().find(|row| row.opcode == "custom-call").unwrap();
    (matmul.opcode, matmul.time_us) = ("fusion".to_owned(), matmul.time_us.map(|us| us - 3.0));
    let second =
        Row { name: "sum".to_owned(), shape: "f32[7]".to_owned(), time_us: Some(3.0), ..matmul.clone() };
    rows(&mut after).push(second);
    assert_eq!(compared(&before, &after).changes, []);
}

#[test]
fn ops_that_were_not_selected_are_not_gone() {
    let before = recorded("gpt2");
    let mut after = before.clone();
    rows(&mut after).retain(|row| row.opcode == "custom-call");
    let diff = Diff::of(&before, &after, false);
    assert!(diff.programs[0].changes.is_empty() && diff.warnings[0].starts_with("only some ops"));
}

#[test]
fn a_faster_step_is_no_slowdown_although_an_op_is_slower() {
    let (before, mut after) = (recorded("gpt2"), recorded("gpt2.tan"));
    after.modules[0].runs[0].step.as_mut().unwrap().median_us *= 0.6;
    let diff = compared(&before, &after);
    assert!(diff.changes[0].change_us > 0.0 && diff.slowdown().unwrap() < 0.0);
}
