//! What stamps cost, and the state of the GPU, on the simulated device.

#[allow(dead_code)]
mod simulation;

use hloprof_instrument::{Options, stamp};
use hloprof_model::{EmptyIntervals, Ticks};
use hloprof_profile::{Calibration, Diff, Probes, Profile, THROTTLED, WarmUp, WarningKind};
use simulation::{Gpu, module, note, row};

const KERNEL: &str = "ENTRY e { x = f32[4] parameter(0)  ROOT k = f32[4] abs(x) }";
const AROUND_A_CONVOLUTION: &str = r#"ENTRY e { x = f32[4] parameter(0)  before = f32[4] abs(x)
    conv = f32[4] custom-call(before), custom_call_target="__cudnn$convForward"  ROOT after = f32[4] abs(conv) }"#;

fn gpu(text: &str) -> Gpu {
    Gpu::new(stamp(&module(text), &Options::default()).unwrap().map)
}

fn profile(gpu: &Gpu) -> Profile {
    gpu.profile_with(WarmUp::Done, Probes::Unwanted)
}

/// The host is late by 50 µs: before the host-wait stamp if that holds, and else just before the convolution.
fn convolution_step(gpu: &mut Gpu, wait_holds: bool, stall_at_the_next_graph: u64) {
    (gpu.in_graph, gpu.gap) = (true, 100);
    gpu.run(&[(0, 0), (0, 1), (2_000, 2)]);
    (gpu.in_graph, gpu.host_is_ahead, gpu.gap) = (false, wait_holds, 1_400);
    gpu.now += if wait_holds { 50_000 } else { 0 };
    gpu.run(&[(0, 3), (0, 4)]);
    gpu.now += if wait_holds { 0 } else { 50_000 };
    gpu.run(&[(30_000, 5)]);
    gpu.samples.last_mut().unwrap().reading.host_was_ahead = false;
    (gpu.in_graph, gpu.host_is_ahead, gpu.gap) = (true, false, 100);
    gpu.run(&[(0, 6)]);
    gpu.now += stall_at_the_next_graph;
    gpu.run(&[(0, 7), (3_000, 8), (0, 9), (0, 10)]);
}

#[test]
fn an_op_after_a_host_wait_stamp_has_its_own_time_and_any_other_a_note() {
    for (wait_holds, time_us) in [(true, 30.0), (false, 80.0)] {
        let mut gpu = gpu(AROUND_A_CONVOLUTION);
        (0..3).for_each(|_| convolution_step(&mut gpu, wait_holds, 0));
        let profile = profile(&gpu);
        let times = ["before", "conv", "after"].map(|name| row(&profile, name).time_us.unwrap());
        assert_eq!(times, [2.0, time_us, 3.0]);
        assert_eq!(note(&profile, "conv").contains("wait for the host"), !wait_holds);
    }
}

#[test]
fn a_graph_that_starts_slowly_takes_its_baseline_from_its_end() {
    let mut gpu = gpu(AROUND_A_CONVOLUTION);
    (0..3).for_each(|_| convolution_step(&mut gpu, true, 500));
    assert_eq!(row(&profile(&gpu), "after").time_us, Some(3.0));
}

#[test]
fn a_step_of_one_graph_that_starts_slowly_takes_its_baseline_from_its_last_two_stamps() {
    for (stall_at_the_start, work_at_the_end) in [(240, 0), (0, 40), (0, 900)] {
        let mut gpu = gpu(KERNEL);
        for _ in 0..3 {
            gpu.run(&[(0, 0)]);
            gpu.now += stall_at_the_start;
            gpu.run(&[(0, 1), (3_000, 2), (work_at_the_end, 3)]);
        }
        assert_eq!(row(&profile(&gpu), "k").time_us, Some(3.0));
    }
}

#[test]
fn two_baselines_that_nearly_agree_both_count() {
    let mut gpu = gpu(AROUND_A_CONVOLUTION);
    (0..3).for_each(|_| convolution_step(&mut gpu, true, 60));
    assert_eq!(row(&profile(&gpu), "after").time_us, Some(3.0 - 2.0 * 0.03));
}

#[test]
fn an_async_start_loses_a_launch_gap_only_if_it_launched() {
    for (work, wait, time_us) in [(2_000, 0, 2.0), (0, 400, 0.4)] {
        let mut gpu = gpu("ENTRY e { x = f32[] parameter(0)  start = (f32[], f32[], u32[]) copy-start(x)
                                     ROOT done = f32[] copy-done(start) }");
        gpu.gap = 350;
        gpu.run(&[(0, 0), (0, 1)]);
        gpu.now += wait;
        gpu.run(&[(work, 2), (0, 3), (0, 4)]);
        let profile = profile(&gpu);
        let (start, done) = (row(&profile, "start"), row(&profile, "done"));
        assert_eq!((start.time_us, done.time_us), (Some(time_us), Some(0.0)));
    }
}

#[test]
fn a_library_calls_error_covers_the_wait_before_a_fill() {
    let errors_at = |nanos| {
        let mut gpu = gpu(r#"ENTRY e { x = f32[4] parameter(0)  own = f32[4] abs(x)
            ROOT gemm = f32[4] custom-call(own), custom_call_target="__cublas$lt$matmul" }"#);
        (0..9).for_each(|_| gpu.run(&[(0, 0), (0, 1), (nanos, 2), (nanos, 3), (0, 4)]));
        let profile = profile(&gpu);
        ["own", "gemm"].map(|name| row(&profile, name).error_us.unwrap())
    };
    let ([own, gemm], [short_own, short_gemm]) = (errors_at(20_000), errors_at(2_000));
    assert!(own < 0.75 && (gemm - own.hypot(1.7)).abs() < 0.01, "{own} {gemm}");
    assert_eq!(short_gemm, short_own);
}

#[test]
fn diff_sees_a_change_in_a_library_call_that_is_within_that_error() {
    let [before, after] = [11_000, 12_500].map(|nanos| {
        let mut gpu = gpu(r#"ENTRY e { x = f32[4] parameter(0)
            ROOT gemm = f32[4] custom-call(x), custom_call_target="__cublas$lt$matmul" }"#);
        (0..9).for_each(|_| gpu.run(&[(0, 0), (0, 1), (nanos, 2), (0, 3)]));
        profile(&gpu)
    });
    assert!(row(&before, "gemm").error_us > Some(1.5));
    let changes = &Diff::of(&before, &after, true).programs[0].changes;
    assert_eq!(changes.iter().map(|change| change.change_us).collect::<Vec<_>>(), [1.5]);
}

fn at_rates(rates: &[u64]) -> Profile {
    let mut gpu = gpu(KERNEL);
    for &mhz in rates {
        gpu.mhz = mhz;
        gpu.run(&[(0, 0), (0, 1), (50_000, 2), (0, 3)]);
    }
    profile(&gpu)
}

#[test]
fn a_profile_has_its_own_overhead_and_the_rate_of_the_sms() {
    let profile = at_rates(&[2000; 4]);
    let run = &profile.modules[0].runs[0];
    assert_eq!((run.added_us, run.sm_clock_mhz), (Some(3.1), Some(2000.0)));
    assert!(profile.warnings.is_empty());
}

#[test]
fn a_step_may_differ_by_as_much_more_as_the_clock_rate_does_until_that_gets_a_warning() {
    for (mhz, drift) in [(2000, 0.01), (1984, 0.02), (2040, 0.03), (1500, 0.04)] {
        let diff = Diff::of(&at_rates(&[2000; 4]), &at_rates(&[mhz; 4]), true);
        assert_eq!(diff.programs[0].step_drift, drift);
    }
}

#[test]
fn throttling_gives_a_warning_and_diff_names_it() {
    let throttled = at_rates(&[2000, 1500, 1400, 2000]);
    let [warning] = &throttled.warnings[..] else { panic!("{:?}", throttled.warnings) };
    assert!(warning.contains(&format!("{THROTTLED} in 2 of 4 steps of m, down to 1400 of its 2000 MHz")));
    assert_eq!(WarningKind::of(warning), WarningKind::Throttled);
    let diff = Diff::of(&at_rates(&[2000; 4]), &throttled, true);
    assert_eq!(WarningKind::of(&diff.warnings[0]), WarningKind::Other);
    assert!(diff.warnings[0].contains("at 2000 MHz and then at 1725 MHz"), "{:?}", diff.warnings);
}

#[test]
fn a_dip_in_one_kernel_is_no_throttling() {
    let mut gpu = gpu("ENTRY e { x = f32[4] parameter(0)  a = f32[4] abs(x)  ROOT b = f32[4] abs(a) }");
    gpu.run(&[(0, 0), (0, 1), (20_000, 2)]);
    gpu.mhz = 1750;
    gpu.run(&[(500_000, 3), (0, 4)]);
    let profile = profile(&gpu);
    assert!(profile.warnings.is_empty() && profile.modules[0].runs[0].sm_clock_mhz < Some(1800.0));
}

#[test]
fn a_step_that_is_all_dip_is_no_throttling() {
    let mut gpu = gpu(KERNEL);
    gpu.gap = 30;
    gpu.run(&[(0, 0), (0, 1)]);
    gpu.mhz = 1750;
    gpu.run(&[(500_000, 2), (0, 3)]);
    assert_eq!(profile(&gpu).warnings, [""; 0]);
}

#[test]
fn a_coarse_timer_gives_no_shortest_interval() {
    for (step, seen, shortest_us) in [(32, [736, 704, 736], Some(0.704)), (1024, [1024, 0, 1024], None)] {
        let seen = seen.map(Ticks).to_vec();
        let intervals =
            EmptyIntervals { timer_step: Ticks(step), in_graph: seen.clone(), outside_graph: seen };
        assert_eq!(Calibration::of(&simulation::device().0, &intervals).unwrap().shortest_us, shortest_us);
    }
}
