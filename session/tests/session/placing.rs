//! A job's stamps get cheaper, and its times stay true, on a GPU with bad habits.

use hloprof_instrument::Mode;
use hloprof_profile::{Placement, Profile, Row};
use hloprof_session::{ErrorKind, Purpose, Session, Window};

use crate::fake::gpu::{Habits, KERNEL_US};
use crate::fake::{Event, Executable, Job, Kind, executable, options};

const SIZES: [u32; 6] = [16, 24, 32, 200, 48, 20];
const CALLS: usize = 100;

fn true_us(kernel: usize) -> f64 {
    KERNEL_US * f64::from(SIZES[kernel]) / 64.0
}

fn kernels() -> Executable {
    repeated_kernels(1)
}

fn repeated_kernels(times: usize) -> Executable {
    let (mut fused, mut entry) = (String::new(), String::new());
    for (number, size) in SIZES.repeat(times).iter().enumerate() {
        fused += &format!("f{number} {{\n  p{number} = f32[] parameter(0)\n");
        fused += &format!("  ROOT b{number} = f32[{size}]{{0}} broadcast(p{number}), dimensions={{}}\n}}\n");
        entry += &format!("  k{number} = f32[{size}]{{0}} fusion(x), kind=kLoop, calls=f{number}\n");
    }
    let text = format!(
        "HloModule jit_step, is_scheduled=true\n{fused}ENTRY main {{\n  x = f32[] parameter(0)\n{entry}}}\n"
    );
    Executable { text, ..executable("jit_step", 1) }
}

fn job(habits: Habits) -> Job {
    let job = Job::of(Mode::Stamp, kernels());
    *job.host.gpu.habits.lock() = Some(habits);
    job
}

fn with_nodes() -> Habits {
    Habits { has_nodes: true, ..Habits::default() }
}

fn row(profile: &Profile, kernel: usize) -> &Row {
    profile.rows().find(|row| row.name == format!("k{kernel}")).unwrap()
}

/// Gives each kernel's stamps.
fn assert_true_times(profile: &Profile, calls: usize, within_us: f64) -> Vec<Placement> {
    let check = |kernel| {
        let row = row(profile, kernel);
        let off_us = (row.time_us.unwrap() - true_us(kernel)).abs();
        assert!(off_us <= within_us && off_us <= row.error_us.unwrap(), "{row:?}");
        assert_eq!(row.count, Some(calls as u64));
        row.stamps.unwrap()
    };
    (0..SIZES.len()).map(check).collect()
}

fn run(habits: Habits) -> (Vec<Placement>, f64) {
    let job = job(habits);
    job.calls(CALLS);
    let profile = job.end().unwrap();
    assert_eq!(profile.warnings, [""; 0]);
    let step_us = *job.host.gpu.last_step_nanos.lock() as f64 / 1e3;
    (assert_true_times(&profile, CALLS, 0.01), step_us - (0..SIZES.len()).map(true_us).sum::<f64>())
}

#[test]
fn without_nodes_stamps_stay_in_line() {
    let (stamps, added_us) = run(Habits::default());
    assert_eq!(stamps, [Placement::InLine; 6]);
    assert!((added_us - 9.0 * 0.7).abs() < 1e-6, "{added_us}");
}

#[test]
fn only_the_steps_ends_and_a_long_kernel_keep_stamps_on_the_critical_path() {
    let (stamps, added_us) = run(with_nodes());
    assert_eq!(stamps, [Placement::Side; 6]);
    assert!((added_us - 3.0 * 0.5).abs() < 1e-6, "{added_us}");
}

#[test]
fn a_stamp_that_loses_its_race_goes_back_in_line() {
    let (stamps, _) = run(Habits { greedy_nanos: Some(7500), ..with_nodes() });
    assert_eq!(stamps[0], Placement::Side);
    assert_eq!(stamps[3], Placement::Overlapped);
}

#[test]
fn a_slow_join_ends_the_side_branch() {
    assert_eq!(run(Habits { join_nanos: 2000, ..with_nodes() }).0, [Placement::Overlapped; 6]);
}

#[test]
fn a_slow_start_is_not_in_the_first_ops_time() {
    run(Habits { start_nanos: 3000, ..with_nodes() });
}

#[test]
fn a_stamp_that_turns_late_after_the_trials_gives_no_time_and_says_so() {
    let job = job(with_nodes());
    job.calls(40);
    *job.host.gpu.habits.lock() = Some(Habits { greedy_nanos: Some(7500), ..with_nodes() });
    job.calls(CALLS);
    let profile = job.end().unwrap();
    assert_true_times(&profile, 40 + CALLS, 0.01);
    let is_noted = |kernel| row(&profile, kernel).note.as_ref().is_some_and(|it| it.contains("ran late"));
    assert_eq!((0..6).filter(|&it| is_noted(it)).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn a_failed_compile_leaves_the_first_stamps_and_the_job_alone() {
    let job = job(with_nodes());
    job.calls(3);
    job.host.fail_each(Event::Compile(Kind::Plain), ErrorKind::Other);
    assert_eq!(job.calls(CALLS), [Kind::Stamps; CALLS]);
    let profile = job.end().unwrap();
    assert_eq!(assert_true_times(&profile, 3 + CALLS, 0.01), [Placement::Overlapped; 6]);
    assert!(
        profile.notes.iter().flatten().any(|it| it.contains("could not be made cheaper")),
        "{:?}",
        profile.notes
    );
}

#[test]
fn a_later_session_does_not_inherit_side_stamps() {
    let mut job = job(with_nodes());
    job.calls(CALLS);
    job.end().unwrap();
    job.session.close().unwrap();
    let options = options(Mode::Stamp, Window::default());
    job.session = Session::new(job.host.clone(), job.host.devices, options, Purpose::Block).unwrap();
    job.calls(8);
    assert_eq!(job.host.count(Event::Compile(Kind::Stamps)), 1);
    assert_eq!(assert_true_times(&job.end().unwrap(), 8, 0.01), [Placement::Overlapped; 6]);
}

#[test]
fn a_coarse_timer_gives_means_and_asks_for_steps() {
    for (calls, within_us, is_enough) in [(10, 1.0, false), (201, 0.2, true)] {
        let job = job(Habits { coarse_bits: 10, ..Habits::default() });
        job.calls(calls);
        let profile = job.end().unwrap();
        assert_true_times(&profile, calls, within_us);
        assert_eq!(row(&profile, 0).error_us < Some(0.5), is_enough);
        assert_eq!(profile.warnings.iter().any(|it| it.contains("Record 100 steps")), !is_enough);
    }
}

#[test]
fn a_long_initialization_does_not_keep_a_short_step_from_cheaper_stamps() {
    let programs = [kernels(), executable("jit_initialize", 1 << 20)];
    let job = Job::new(options(Mode::Stamp, Window::default()), Purpose::Job, programs);
    *job.host.gpu.habits.lock() = Some(with_nodes());
    job.call(1).unwrap();
    job.calls(CALLS);
    assert_eq!(assert_true_times(&job.end().unwrap(), CALLS, 0.01), [Placement::Side; 6]);
}

#[test]
fn a_launch_gap_that_grows_during_the_job_is_taken_off() {
    let job = Job::of(Mode::Stamp, repeated_kernels(3));
    // The join ends the side branch, so each op has the gap.
    let habits = Habits { join_nanos: 2000, ..with_nodes() };
    *job.host.gpu.habits.lock() = Some(habits);
    job.calls(40);
    *job.host.gpu.habits.lock() = Some(Habits { gap_nanos: 400, ..habits });
    job.calls(3 * CALLS);
    assert_eq!(assert_true_times(&job.end().unwrap(), 40 + 3 * CALLS, 0.01), [Placement::Overlapped; 6]);
}
