//! When probes are compiled and run.

use std::time::Duration;

use hloprof_instrument::Mode;
use hloprof_profile::Profile;
use hloprof_session::{Options, Purpose, Window};

use crate::fake::Kind::{Probes, Stamps};
use crate::fake::gpu::SINE_US;
use crate::fake::{Event, Job, executable, options, step};

fn sine_us(profile: &Profile) -> Option<f64> {
    profile.row("sine").unwrap().self_us.map(f64::round)
}

#[test]
fn a_job_probes_for_four_steps_and_goes_back_to_stamps() {
    let job = Job::of(Mode::Probe, step());
    assert_eq!(job.calls(8), [Stamps, Stamps, Probes, Probes, Probes, Probes, Stamps, Stamps]);
    let profile = job.end().unwrap();
    assert_eq!((sine_us(&profile), profile.row("kernel").unwrap().count), (Some(SINE_US), Some(8)));
}

#[test]
fn a_benchmark_times_its_steps_after_both_compiles_and_before_any_probe() {
    let purpose = Purpose::Benchmark { warm_ups: 2, iterations: 6 };
    let job = Job::new(options(Mode::Probe, Window::default()), purpose, [step()]);
    let mut last = Vec::new();
    job.session.benchmark(|is_last| job.call(0).map(|_| last.push(is_last))).unwrap();
    assert_eq!(job.host.launches(), [vec![Stamps; 2 + 1 + 6], vec![Probes; 3]].concat());
    assert_eq!(last.iter().position(|&is_last| is_last), Some(11));
    let log = job.host.log.lock().clone();
    let before = log.split(|&event| event == Event::Compile(Probes)).next().unwrap();
    assert_eq!(before.iter().filter(|&&event| event == Event::Launch(Stamps)).count(), 2);
    let profile = job.session.profile(true).unwrap();
    assert_eq!((sine_us(&profile), profile.modules[0].runs[0].timed_steps), (Some(SINE_US), 6));
}

#[test]
fn a_program_that_was_called_once_is_probed_at_the_end_if_nothing_could_notice() {
    let with_effects = step().with(|info| info.has_effects = true);
    for (program, expected) in [(step(), Some(SINE_US)), (with_effects, None), (step().donating(), None)] {
        let job = Job::of(Mode::Probe, program);
        job.calls(1);
        let profile = job.end().unwrap();
        assert_eq!((sine_us(&profile), profile.row("kernel").unwrap().count), (expected, Some(1)));
        assert_eq!(job.host.launches().len() > 1, expected.is_some());
    }
}

#[test]
fn a_cheap_program_gets_no_second_compile_unless_its_ops_are_chosen() {
    for (ops, compiles) in [(vec![], 1), (vec!["sine".to_owned()], 2)] {
        let options = Options { ops, ..options(Mode::Probe, Window::default()) };
        let job = Job::new(options, Purpose::Job, [executable("jit_large", 64_000), step()]);
        (0..200).try_for_each(|call| job.call(call % 2).map(|_| ())).unwrap();
        let profile = job.end().unwrap();
        assert_eq!(job.host.count(Event::Compile(Probes)), compiles);
        let is_excused =
            profile.rows().any(|row| row.note.as_ref().is_some_and(|it| it.contains("too little")));
        assert_eq!(is_excused, compiles == 1);
    }
}

#[test]
fn a_slow_first_step_does_not_earn_a_cheap_program_probes() {
    let programs = [executable("jit_large", 64_000), step()];
    let job = Job::new(options(Mode::Probe, Window::default()), Purpose::Job, programs);
    job.call(0).unwrap();
    *job.host.gpu.stall_nanos.lock() = 25_000_000;
    (1..10).try_for_each(|call| job.call(call % 2).map(|_| ())).unwrap();
    job.end().unwrap();
    assert_eq!(job.host.count(Event::Compile(Probes)), 1);
}

#[test]
fn a_fusion_that_takes_minutes_to_compile_gets_no_copies() {
    let job = Job::of(Mode::Probe, step());
    *job.host.compile_time.lock() = Duration::from_secs(200);
    assert_eq!(job.calls(4), [Stamps; 4]);
    let profile = job.end().unwrap();
    assert!(profile.row("sine").unwrap().note.as_ref().unwrap().contains("budget"), "{profile:?}");
}

#[test]
fn a_program_that_spans_processes_is_probed_apart_from_its_steps() {
    let job = Job::of(Mode::Probe, step().with(|info| info.spans_processes = true));
    assert_eq!(job.calls(6), [Stamps; 6]);
    assert_eq!(job.host.count(Event::Launch(Probes)), 4);
    assert_eq!(sine_us(&job.end().unwrap()), Some(SINE_US));
}

#[test]
fn copies_that_xla_rejects_are_left_out() {
    let job = Job::of(Mode::Probe, step());
    // The copies that repeat the add take their constants as further operands.
    *job.host.poison.lock() = Some("f32[] parameter(1)");
    assert!(job.calls(4).contains(&Probes));
    let profile = job.end().unwrap();
    let notes: Vec<_> = profile.rows().filter_map(|row| row.note.as_ref()).collect();
    assert!(notes.iter().any(|note| note.contains("XLA")), "{notes:?}");
    assert_eq!(profile.warnings, [""; 0]);
}
