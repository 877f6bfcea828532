//! Real site maps, with samples from a simulated device whose true costs are known.

mod simulation;

use hloprof_instrument::{Options, Selection, split, stamp};
use hloprof_model::{Mark, Reading, Sample};
use hloprof_profile::{Bound, Log, Probes, Profile, WarmUp};
use simulation::{Gpu, module, note, row};

const TWO_KERNELS: &str = "
    f { p = f32[4] parameter(0)  exp = f32[4] exponential(p)  ROOT neg = f32[4] negate(exp) }
    ENTRY e { x = f32[4] parameter(0)  cheap = f32[4] abs(x)  ROOT expensive = f32[4] fusion(cheap), kind=kLoop, calls=f }";
const LOOP: &str = "
    body { s = s32[] parameter(0)  ROOT inner = s32[] negate(s) }
    condition { t = s32[] parameter(0)  ROOT test = pred[] convert(t) }
    ENTRY e { x = s32[] parameter(0)  ROOT loop = s32[] while(x), condition=condition, body=body }";

impl Gpu {
    fn stamped(body: &str) -> Self {
        Self::new(stamp(&module(body), &Options::default()).unwrap().map)
    }

    fn two_kernels(&mut self, cheap: u64, expensive: u64) {
        self.run(&[(0, 0), (0, 1), (cheap, 2), (expensive, 3), (0, 4)]);
    }

    fn drop_samples(&mut self, dropped: u64) {
        self.samples.push(Sample { mark: Mark::Gap { dropped }, reading: Reading::default() });
    }

    fn profile(&self, warm_up: WarmUp) -> Profile {
        self.profile_with(warm_up, Probes::Unwanted)
    }
}

fn step_us(profile: &Profile) -> f64 {
    profile.modules[0].runs[0].step.unwrap().median_us
}

#[test]
fn the_overhead_comes_off_whatever_the_graphs_launch_gap() {
    for gap in [0, 300] {
        let mut gpu = Gpu { gap, ..Gpu::stamped(TWO_KERNELS) };
        (0..8).for_each(|_| gpu.two_kernels(2_000, 8_000));
        let profile = gpu.profile(WarmUp::Done);
        assert_eq!(
            profile.rows().map(|row| &*row.name).collect::<Vec<_>>(),
            ["expensive", "exp", "neg", "cheap"]
        );
        assert_eq!(
            (row(&profile, "cheap").time_us, row(&profile, "expensive").time_us),
            (Some(2.0), Some(8.0))
        );
        assert_eq!(step_us(&profile), 10.0 + 2.0 * gap as f64 / 1e3);
        assert_eq!(row(&profile, "expensive").share, Some(8.0 / step_us(&profile)));
        // Steady samples do not make the figure exact.
        assert!(row(&profile, "expensive").error_us.unwrap() > 0.1);
        let fused = row(&profile, "exp");
        assert_eq!((fused.time_us, fused.alone_us, fused.count), (None, None, Some(8)));
    }
}

#[test]
fn a_time_from_outside_a_graph_has_a_note() {
    let mut gpu = Gpu { in_graph: false, ..Gpu::stamped(TWO_KERNELS) };
    gpu.two_kernels(2_000, 8_000);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!(row(&profile, "expensive").time_us, Some(8.0));
    assert!(note(&profile, "expensive").contains("wait for the host"));
}

#[test]
fn a_stray_step_outside_the_graphs_only_counts() {
    let mut gpu = Gpu { in_graph: false, ..Gpu::stamped(TWO_KERNELS) };
    gpu.two_kernels(2_000, 50_000);
    gpu.in_graph = true;
    (0..2).for_each(|_| gpu.two_kernels(2_000, 8_000));
    let profile = gpu.profile(WarmUp::Done);
    let expensive = row(&profile, "expensive");
    assert_eq!((expensive.time_us, expensive.count, expensive.note.as_deref()), (Some(8.0), Some(3), None));
    assert!(expensive.error_us.unwrap() < 0.5);
}

#[test]
fn a_verdict_follows_from_the_time_the_bytes_and_the_flops() {
    let kernel =
        |op: &str| format!("ENTRY e {{ x = f32[1000,1000] parameter(0)  ROOT k = f32[1000,1000] {op} }}");
    let product = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    for (text, nanos, bound, is_guess) in [
        (kernel("abs(x)").replace("1000", "10"), 2_000, Bound::Launch, false),
        (kernel("abs(x)"), 4_000, Bound::Memory, false),
        (kernel("tan(x)"), 10_000, Bound::Memory, false),
        (kernel(product), 100_000, Bound::Compute, false),
        (kernel("tan(x)"), 100_000, Bound::Compute, true),
        (kernel("transpose(x), dimensions={1,0}"), 100_000, Bound::Memory, true),
    ] {
        let mut gpu = Gpu::stamped(&text);
        gpu.run(&[(0, 0), (0, 1), (nanos, 2), (0, 3)]);
        let profile = gpu.profile(WarmUp::Done);
        assert_eq!(
            (row(&profile, "k").bound, row(&profile, "k").bound_is_guess),
            (Some(bound), Some(is_guess)),
            "{text}"
        );
    }
}

#[test]
fn the_warm_up_is_counted_but_not_timed_unless_it_is_all_there_is() {
    let mut gpu = Gpu::stamped(TWO_KERNELS);
    gpu.two_kernels(2_000, 900_000);
    let once = gpu.profile(WarmUp::FirstStep);
    assert_eq!((row(&once, "expensive").time_us, row(&once, "expensive").error_us), (Some(900.0), None));
    assert!(note(&once, "expensive").contains("warm-up"));

    gpu.two_kernels(2_000, 8_000);
    let twice = gpu.profile(WarmUp::FirstStep);
    assert_eq!((row(&twice, "expensive").time_us, row(&twice, "expensive").count), (Some(8.0), Some(2)));
}

/// Sites 0 to 3 are the body's, 4 to 7 the condition's, and 8 to 11 the entry's.
fn three_trips(gpu: &mut Gpu, entry: usize) {
    gpu.run(&[(0, entry), (0, entry + 1)]);
    (0..3).for_each(|_| gpu.run(&[(1_000, 0), (0, 1), (5_000, 2), (0, 3)]));
    gpu.run(&[(0, entry + 2), (0, entry + 3)]);
}

#[test]
fn a_loops_time_is_not_counted_twice_with_its_bodys() {
    let mut gpu = Gpu::stamped(LOOP);
    three_trips(&mut gpu, 8);
    let profile = gpu.profile(WarmUp::Done);
    let (outer, inner, test) = (row(&profile, "loop"), row(&profile, "inner"), row(&profile, "test"));
    assert_eq!((outer.time_us, outer.span_us, step_us(&profile)), (Some(3.0), Some(18.0), 18.0));
    assert_eq!((inner.time_us, inner.count, inner.parent.as_deref()), (Some(5.0), Some(3), Some("loop")));
    assert!((profile.rows().filter_map(|row| row.share).sum::<f64>() - 1.0).abs() < 1e-9);
    assert_eq!((test.time_us, test.count, test.note.as_deref()), (None, Some(0), Some("never ran")));
}

#[test]
fn a_step_outside_the_graphs_is_in_no_mean_of_a_loops_trips() {
    let mut gpu = Gpu::stamped(LOOP);
    let listing = gpu.map.to_string();
    let site = |words: &str| listing.lines().position(|line| line.ends_with(words)).unwrap();
    for (in_graph, nanos) in [(false, 60_000), (true, 5_000)] {
        gpu.in_graph = in_graph;
        gpu.run(&[(0, site("begins the step")), (0, site("opens loop"))]);
        (0..3).for_each(|_| gpu.run(&[(0, site("opens inner")), (nanos, site("closes inner"))]));
        gpu.run(&[(0, site("closes loop")), (0, site("ends the step"))]);
    }
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!((row(&profile, "inner").time_us, row(&profile, "inner").mean_us), (Some(5.0), Some(5.0)));
}

#[test]
fn a_loop_that_is_partly_selected_has_only_a_span() {
    let options = Options { ops: Selection::new(&["inner"]).unwrap(), ..Options::default() };
    let mut gpu = Gpu::new(stamp(&module(LOOP), &options).unwrap().map);
    three_trips(&mut gpu, 4);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!((row(&profile, "loop").time_us, row(&profile, "loop").span_us), (None, Some(18.0)));
}

#[test]
fn ops_run_alone_are_no_part_of_the_step_or_of_their_fusions_time() {
    let options = Options { also_run_whole: true, ..Options::default() };
    let mut gpu = Gpu::new(split(&module(TWO_KERNELS), &options).unwrap().map);
    gpu.run(&[(0, 0), (0, 1), (2_000, 2), (8_000, 3), (7_000, 4), (6_000, 5), (0, 6)]);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!((row(&profile, "expensive").time_us, step_us(&profile)), (Some(8.0), 10.0));
    let exp = row(&profile, "exp");
    assert_eq!((exp.alone_us, exp.time_us, exp.share), (Some(7.0), None, None));
}

#[test]
fn an_async_op_spans_from_start_to_done() {
    let mut gpu = Gpu::stamped(
        "ENTRY e { x = f32[] parameter(0)  start = (f32[], f32[], u32[]) copy-start(x)
                   beside = f32[] abs(x)  ROOT done = f32[] copy-done(start) }",
    );
    gpu.run(&[(0, 0), (0, 1), (1_000, 2), (20_000, 3), (4_000, 4), (0, 5)]);
    let profile = gpu.profile(WarmUp::Done);
    // The two stamps between them pass while the copy runs.
    assert_eq!(row(&profile, "start").span_us, Some(25.0 + 3.0 * 0.7 + 2.0 * 0.25));
    assert_eq!((row(&profile, "start").time_us, row(&profile, "done").time_us), (Some(1.0), Some(4.0)));
    assert_eq!((row(&profile, "start").wait_us, row(&profile, "beside").wait_us), (Some(4.0), None));
}

#[test]
fn overlapping_runs_do_not_mix() {
    let mut gpus = [8_000, 6_000].map(|expensive| {
        let mut gpu = Gpu { in_graph: false, ..Gpu::stamped(TWO_KERNELS) };
        gpu.two_kernels(2_000, expensive);
        gpu.samples.iter_mut().for_each(|sample| sample.reading.run = expensive);
        gpu
    });
    let other = gpus[1].samples.clone();
    gpus[0].samples.extend(other);
    gpus[0].samples.sort_by_key(|sample| sample.reading.enter);
    assert_eq!(row(&gpus[0].profile(WarmUp::Done), "expensive").time_us, Some(7.0));
}

#[test]
fn calls_that_mix_on_one_stream_are_told_from_other_faults() {
    let are_mixed = |parts: &[&[usize]]| {
        let mut gpu = Gpu::stamped(TWO_KERNELS);
        for (number, sites) in parts.iter().enumerate() {
            (0..number).for_each(|_| gpu.drop_samples(9));
            gpu.run(&sites.iter().map(|&site| (1_000, site)).collect::<Vec<_>>());
        }
        gpu.profile(WarmUp::Done).warnings.iter().any(|it| it.contains("from several threads"))
    };
    assert!(are_mixed(&[&[0, 0, 1, 2, 3, 4, 1, 2, 3, 4]]));
    let after_a_failure = [0, 0, 1, 2, 3, 4];
    assert!(!are_mixed(&[&after_a_failure]));
    assert!(!are_mixed(&[&after_a_failure, &[3, 4]]));
    assert!(!are_mixed(&[&[&after_a_failure[..], &[0, 1, 3, 4]].concat()]));
}

#[test]
fn lost_samples_are_reported_and_give_no_figure() {
    let mut gpu = Gpu::stamped(TWO_KERNELS);
    gpu.two_kernels(2_000, 8_000);
    gpu.run(&[(0, 0), (0, 1), (50_000, 3), (0, 4)]);
    gpu.run(&[(0, 0), (0, 1), (50_000, 2)]);
    gpu.drop_samples(9);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!((row(&profile, "cheap").time_us, row(&profile, "cheap").count), (Some(2.0), Some(1)));
    assert!(profile.warnings[0].contains("dropped 9") && profile.warnings[2].contains("out of order"));
}

#[test]
fn a_step_too_long_for_the_buffer_still_gives_what_ran() {
    let mut gpu = Gpu::stamped(LOOP);
    three_trips(&mut gpu, 8);
    gpu.samples.truncate(9);
    assert!(gpu.samples.iter().all(|sample| sample.mark != Mark::StepEnd));
    let profile = gpu.profile(WarmUp::FirstStep);
    assert_eq!((row(&profile, "inner").time_us, row(&profile, "inner").share), (Some(5.0), None));
    assert!(note(&profile, "inner").contains("no step was recorded to its end"));
    assert!(!note(&profile, "loop").contains("never ran"));
    assert_eq!((row(&profile, "loop").count, profile.modules[0].total_us()), (None, 10.0));
}

#[test]
fn a_module_whose_samples_were_all_dropped_is_named() {
    let mut gpu = Gpu::stamped(LOOP);
    gpu.drop_samples(9);
    assert!(gpu.profile(WarmUp::Done).warnings[1].starts_with("m has no figures"));
}

#[test]
fn shares_add_up_when_few_steps_run_the_expensive_op() {
    let mut gpu = Gpu::stamped(LOOP);
    three_trips(&mut gpu, 8);
    (0..4).for_each(|_| gpu.run(&[(0, 8), (0, 9), (3_000, 10), (0, 11)]));
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!(step_us(&profile), 3.0);
    assert_eq!((row(&profile, "inner").share, row(&profile, "loop").share), (Some(0.5), Some(0.5)));
}

#[test]
fn a_replays_copy_has_no_row_and_is_no_part_of_the_step() {
    let text =
        "e { x = f32[4] parameter(0)  hloprof.x.copy = f32[4] copy(x)  y = f32[4] abs(hloprof.x.copy) }";
    let mut gpu = Gpu::new(stamp(&module(text), &Options::default()).unwrap().map);
    gpu.run(&[(0, 0), (0, 1), (9000, 2), (3000, 3), (0, 4)]);
    let profile = gpu.profile_with(WarmUp::Done, Probes::Unwanted);
    assert!(profile.rows().map(|row| (row.name.as_str(), row.share)).eq([("y", Some(1.0))]));
    assert_eq!(profile.modules[0].runs[0].step.unwrap().median_us, 3.0);
}

#[test]
fn an_async_op_is_found_under_its_start_and_under_the_op_in_it() {
    let text = "inner { p = f32[4] parameter(0)  ROOT all-to-all.3.1 = f32[4] all-to-all(p), dimensions={0} }
        ENTRY e { x = f32[4] parameter(0)  all-to-all-start = ((f32[4]), f32[4]) async-start(x), calls=inner
                  ROOT done = f32[4] async-done(all-to-all-start) }";
    for pattern in ["all-to-all-start", "all-to-all.3.1"] {
        let options = Options { ops: Selection::new(&[pattern]).unwrap(), ..Options::default() };
        let mut gpu = Gpu::new(stamp(&module(text), &options).unwrap().map);
        gpu.run(&[(0, 0), (0, 1), (1_000, 2), (4_000, 3), (0, 4)]);
        let profile = gpu.profile(WarmUp::Done);
        for name in ["all-to-all-start", "all-to-all.3.1"] {
            let found = profile.row(name).unwrap();
            assert_eq!(
                (found.span_us, found.wait_us, found.count),
                (Some(6.65), Some(4.0), Some(1)),
                "{name}"
            );
        }
        assert_eq!(profile.rows().filter_map(|row| row.time_us).sum::<f64>(), 5.0);
    }
}

#[test]
fn a_collective_that_xla_made_synchronous_is_found_under_its_start() {
    let text = r#"ENTRY e { x = f32[4] parameter(0)  other = f32[4] abs(x)
        ROOT all_to_all.2 = f32[4] all-to-all(x), dimensions={0}, metadata={scheduling_name="all-to-all-start"} }"#;
    let options = Options { ops: Selection::new(&["all-to-all-start"]).unwrap(), ..Options::default() };
    let map = stamp(&module(text), &options).unwrap().map;
    let ops: Vec<_> = map.ops.iter().map(|op| (&*op.name, op.alias.as_deref())).collect();
    assert_eq!(ops, [("all_to_all.2", Some("all-to-all-start"))]);
}

#[test]
fn each_iteration_keeps_its_figures() {
    let mut gpu = Gpu::stamped(LOOP);
    gpu.run(&[(0, 8), (0, 9), (2_000, 10), (0, 11)]);
    three_trips(&mut gpu, 8);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!(row(&profile, "loop").iterations_us, Some(vec![Some(2.0), Some(3.0)]));
    assert_eq!(row(&profile, "inner").iterations_us, Some(vec![None, Some(5.0)]));
    assert_eq!(profile.modules[0].runs[0].iterations_us, Some(vec![2.0, 18.0]));
}

#[test]
fn samples_give_the_same_profile_wherever_the_drains_fall() {
    let mut gpu = Gpu::stamped(LOOP);
    (0..4).for_each(|_| three_trips(&mut gpu, 8));
    let (device, calibration) = simulation::device();
    for batch in 1..14 {
        let mut log = Log::step_by_step();
        for samples in gpu.samples.chunks(batch) {
            log.extend(samples.to_vec());
            log.digest(&gpu.map, &device, &calibration);
        }
        assert_eq!(gpu.profile_of(&log, WarmUp::Done, Probes::Unwanted), gpu.profile(WarmUp::Done));
    }
}

#[test]
fn a_gap_inside_a_loop_is_charged_to_no_op_and_all_that_it_costs_is_counted() {
    let mut gpu = Gpu::stamped(LOOP);
    three_trips(&mut gpu, 8);
    gpu.run(&[(0, 8), (0, 9), (1_000, 0), (0, 1)]);
    gpu.drop_samples(3_000);
    gpu.run(&[(9_000_000, 2), (0, 10), (0, 11)]);
    let profile = gpu.profile(WarmUp::Done);
    assert_eq!((step_us(&profile), row(&profile, "inner").count), (18.0, Some(3)));
    assert!(profile.warnings[0].contains("dropped 3000"));
    assert!(profile.warnings[1].contains("cut 1 steps of m on cuda:0 short, and 3 more"));
}

#[test]
fn an_async_collective_has_the_note_on_host_waits_and_an_async_fusion_has_not() {
    let waits_for_host = |work: &str| {
        let mut gpu = Gpu::stamped(&format!(
            "f {{ q = f32[4] parameter(0)  ROOT abs = f32[4] abs(q) }}
             inner {{ p = f32[4] parameter(0)  ROOT work = f32[4] {work} }}
             ENTRY e {{ x = f32[4] parameter(0)  start = ((f32[4]), f32[4]) async-start(x), calls=inner
                        ROOT done = f32[4] async-done(start) }}"
        ));
        gpu.run(&[(0, 0), (0, 1), (1_000, 2), (4_000, 3), (0, 4)]);
        let profile = gpu.profile(WarmUp::Done);
        ["start", "done"].map(|name| note(&profile, name).contains("a wait for the host"))
    };
    assert_eq!(waits_for_host("all-to-all(p), dimensions={0}"), [true, true]);
    assert_eq!(waits_for_host("fusion(p), kind=kLoop, calls=f"), [false, false]);
}
