//! Which fusions get probes.

use hlo_parser::Module;
use hloprof_instrument::{
    Budget, CompileTime, Mode, Observed, Options, Probe, Selection, SiteMap, Speeds, probe, probe_apart,
    trial_module, verify,
};

/// `a`, `b` and `c` are identical. `d` differs from them in its opcode.
fn module() -> Module {
    let (mut bodies, mut calls) = (String::new(), String::new());
    for (name, opcode) in [("a", "sine"), ("b", "sine"), ("c", "sine"), ("d", "tanh")] {
        bodies += &format!(
            "f{name} {{ p{name} = f32[64] parameter(0)  ROOT op.{name} = f32[64] {opcode}(p{name}) }}\n"
        );
        calls += &format!("{name} = f32[64] fusion(x), kind=kLoop, calls=f{name}\n");
    }
    Module::parse(format!(
        "HloModule m, is_scheduled=true\n{bodies}ENTRY e {{ x = f32[64] parameter(0)\n{calls} }}"
    ))
    .unwrap()
}

fn timed(times: &[(&str, f64)]) -> Budget {
    let observed =
        times.iter().map(|&(name, time_us)| (name.to_owned(), Observed { time_us, runs_in_a_step: 1.0 }));
    Budget { observed: Some(observed.collect()), ..Budget::default() }
}

fn usual() -> Budget {
    timed(&[("a", 10.0), ("b", 10.2), ("c", 10.4), ("d", 20.0)])
}

fn plan(budget: Budget, ops: &[&str]) -> SiteMap {
    probe(&module(), &Options { budget, ops: Selection::new(ops).unwrap(), ..Options::default() })
        .unwrap()
        .map
}

/// The fusions of each probe, run together.
fn probed(map: &SiteMap) -> Vec<String> {
    map.probes
        .iter()
        .map(|probe| probe.fusions.iter().map(|&id| map.op(id).name.as_str()).collect())
        .collect()
}

fn note<'a>(map: &'a SiteMap, name: &str) -> &'a str {
    map.ops.iter().find(|op| op.name == name).unwrap().note.as_deref().unwrap_or_default()
}

#[test]
fn identical_fusions_share_the_probe_of_the_most_typical_and_rank_by_their_sum() {
    assert_eq!(probed(&plan(usual(), &[])), ["bac", "d"]);
}

#[test]
fn identical_code_that_takes_another_time_gets_a_probe_of_its_own_while_the_budget_lasts() {
    let budget = timed(&[("a", 10.0), ("b", 10.2), ("c", 90.0), ("d", 30.0)]);
    assert_eq!(probed(&plan(budget.clone(), &[])), ["c", "d", "ab"]);
    assert_eq!(probed(&plan(Budget { copies: 12, ..budget }, &[])), ["cab", "d"]);
}

#[test]
fn the_budget_goes_to_the_most_expensive_and_a_selection_lifts_it() {
    let small = plan(Budget { copies: 6, ..usual() }, &[]);
    assert_eq!(probed(&small), ["bac"]);
    assert!(note(&small, "d").contains("outside the budget") && note(&small, "op.d").contains("--op"));
    assert_eq!(probed(&plan(Budget { copies: 0, ..usual() }, &["op.d"])), ["d"]);
}

#[test]
fn each_limit_leaves_a_note() {
    let looping = |runs_in_a_step| {
        let observed = [("d".to_owned(), Observed { time_us: 1e3, runs_in_a_step })];
        Budget { observed: Some(observed.into_iter().collect()), ..Budget::default() }
    };
    for (budget, reason) in [
        (timed(&[("a", 10.0)]), "had not run"),
        (Budget { room: Some(255), ..usual() }, "too little free memory"),
        (looping(2e4), "make a step too long"),
        (looping(1e6), "runs too often"),
    ] {
        let map = plan(budget, &[]);
        assert!(note(&map, "op.d").contains(reason), "{}", note(&map, "op.d"));
        assert!(!probed(&map).contains(&"d".to_owned()));
    }
}

#[test]
fn a_rejected_copy_costs_only_the_figures_that_need_it() {
    let copies = plan(usual(), &[]).probes[1].copies.clone();
    let without =
        |copy: usize| plan(Budget { rejected: [copies[copy].key].into_iter().collect(), ..usual() }, &[]);

    let no_exact_copy = without(0);
    assert_eq!(probed(&no_exact_copy), ["bac"]);
    assert!(note(&no_exact_copy, "d").contains("XLA would not compile"));

    let no_substitute = without(1);
    let op = &no_substitute.probes[1].ops[0];
    assert!(op.own.is_none() && note(&no_substitute, "op.d").contains("XLA would not compile"));
    assert_eq!(no_substitute.probes[1].copies.len(), copies.len() - 1);
}

#[test]
fn a_trial_module_holds_just_its_copies() {
    let map = plan(usual(), &[]);
    let copies: Vec<_> = map.probes.iter().map(|probe| &probe.copies[0]).collect();
    let trial = Module::parse(trial_module("trial", &copies)).unwrap();
    verify(&trial).unwrap();
    let fused = trial.instructions().filter_map(|op| Some(op.fused_computation()?.root().opcode()));
    assert!(fused.eq(["sine", "tanh"]));
}

fn plan_at(speeds: Speeds, budget: Budget) -> SiteMap {
    Mode::Probe.rewrite_at(speeds, &module(), &Options { budget, ..Options::default() }).unwrap().map
}

#[test]
fn a_kernel_near_the_peak_bandwidth_is_the_last_to_get_copies_for_its_ops() {
    let mut speeds = Speeds::default();
    // Each moves 512 bytes, which then takes about 100 µs.
    speeds.peak_bytes_per_us = Some(5.0);
    for (a_us, d_us, asked, skipped) in [(130.0, 100.0, "op.a", "op.d"), (100.0, 130.0, "op.d", "op.a")] {
        let map = plan_at(speeds, Budget { copies: 12, ..timed(&[("a", a_us), ("d", d_us)]) });
        assert!(map.probes.len() == 2 && map.probes.iter().all(|probe| probe.parts.is_some()));
        assert!(note(&map, asked).is_empty() && note(&map, skipped).contains("outside the budget"));
    }
}

#[test]
fn the_time_for_compiling_limits_the_copies_unless_the_budget_is_raised() {
    let count = |for_copies, copies| {
        let mut speeds = Speeds::default();
        speeds.compile_time = Some(CompileTime { of_kernels: 60.0, for_copies });
        plan_at(speeds, Budget { copies, ..usual() }).probes.iter().map(|it| it.copies.len()).sum::<usize>()
    };
    let (all, usual) = (count(1e3, Budget::DEFAULT_COPIES), Budget::DEFAULT_COPIES);
    assert!((1..all).contains(&count(60.0, usual)));
    assert_eq!(count(60.0, 10 * usual), all);
}

#[test]
fn a_loop_does_not_copy_a_large_array_in_each_trip_to_update_a_slice_of_it() {
    let text = "HloModule m, is_scheduled=true
        f { p = f32[100000000] parameter(0)  u = f32[4] parameter(1)  i = s32[] constant(0)
            ROOT r = f32[100000000] dynamic-update-slice(p, u, i) }
        ENTRY e { x = f32[100000000] parameter(0)  y = f32[4] parameter(1)
                  ROOT k = f32[100000000] fusion(x, y), kind=kLoop, calls=f }";
    for (runs_in_a_step, probes) in [(1.0, 1), (100.0, 0)] {
        let observed = [("k".to_owned(), Observed { time_us: 1.0, runs_in_a_step })].into_iter().collect();
        let options = Options {
            budget: Budget { observed: Some(observed), ..Budget::default() },
            ..Options::default()
        };
        assert_eq!(probe(&Module::parse(text).unwrap(), &options).unwrap().map.probes.len(), probes);
    }
}

#[test]
fn only_an_op_that_was_singled_out_is_repeated_until_it_shows() {
    let ladders =
        |ops: &[&str]| plan(usual(), ops).probes.iter().map(|probe| probe.ladders.len()).collect::<Vec<_>>();
    assert_eq!([ladders(&[]), ladders(&["*"]), ladders(&["*", "op.c"])], [[0, 0], [0, 0], [1, 0]]);
    assert_eq!(ladders(&["d"]), [0]);
    let repeats = |us| {
        plan(timed(&[("d", us)]), &["op.d"]).probes[0].ladders[0]
            .rungs
            .iter()
            .map(|it| it.repeats)
            .collect::<Vec<_>>()
    };
    assert_eq!((repeats(20.0), repeats(5e4)), (vec![4, 8, 16, 32, 64, 128], vec![1, 2, 4]));
}

#[test]
fn probes_apart_from_their_program_keep_to_the_same_budget() {
    let options = Options { budget: Budget { copies: 4, ..usual() }, ..Options::default() };
    let [apart, in_place] =
        [probe_apart, probe].map(|rewrite| rewrite(&module(), &options).unwrap().map.probes);
    let keys =
        |probes: &[Probe]| probes.iter().flat_map(|it| &it.copies).map(|copy| copy.key).collect::<Vec<_>>();
    assert!(!apart.is_empty() && keys(&apart) == keys(&in_place));
}
