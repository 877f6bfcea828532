//! What holds for any calls, window and failures.

use std::sync::atomic::{AtomicUsize, Ordering};

use hloprof_instrument::Mode;
use hloprof_session::ErrorKind::{self, Interrupt, Other, OutOfMemory, Runtime};
use hloprof_session::{Purpose, Window};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::fake::gpu::{KERNEL_US, SINE_US};
use crate::fake::{Argument, Event, Executable, Job, Kind, executable, options};

const PROGRAMS: usize = 4;

#[derive(Clone, Debug)]
struct Case {
    mode: Mode,
    purpose: Purpose,
    window: Window,
    calls: Vec<usize>,
}

fn programs() -> [Executable; PROGRAMS] {
    [
        executable("jit_0", 64),
        executable("jit_1", 64).donating(),
        executable("jit_2", 64).with(|info| (info.has_effects, info.can_wait_on_fast_path) = (true, false)),
        executable("jit_3", 64).with(|info| info.spans_processes = true),
    ]
}

prop_compose! {
    fn cases()(
        mode in select(Mode::ALL.to_vec()),
        purpose in select(vec![Purpose::Job, Purpose::Block]),
        skip in prop_oneof![Just(0), 0..6_u64],
        steps in prop::option::of(1..12_u64),
        every in prop_oneof![Just(1), 1..5_u64],
        calls in vec(0..PROGRAMS, 0..80),
    ) -> Case {
        Case { mode, purpose, window: Window { skip, steps, every, seconds: None }, calls }
    }
}

impl Case {
    fn job(&self) -> Job {
        Job::new(options(self.mode, self.window), self.purpose, programs())
    }

    /// For a program's call of that number, from 0.
    fn is_in_window(&self, call: u64) -> bool {
        let Window { skip, steps, every, .. } = self.window;
        call.checked_sub(skip)
            .is_some_and(|it| it % every == 0 && steps.is_none_or(|steps| it / every < steps))
    }
}

/// Fails some of the events that `is_chosen`, by their place among those.
fn fail_some(
    job: &Job,
    failures: impl IntoIterator<Item = (usize, ErrorKind)>,
    is_chosen: fn(Event) -> bool,
) {
    let (failures, seen): (Vec<_>, _) = (failures.into_iter().collect(), AtomicUsize::new(0));
    job.host.follow(move |event| {
        let place = is_chosen(event).then(|| seen.fetch_add(1, Ordering::SeqCst))?;
        failures.iter().find(|(at, _)| *at == place).map(|(_, kind)| *kind)
    });
}

fn is_step(event: Event) -> bool {
    matches!(event, Event::Launch(_) | Event::Wait(_))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::with_cases(100) })]

    #[test]
    fn just_the_calls_in_the_window_are_recorded_and_counted(case in cases()) {
        let (job, mut calls, mut recorded) = (case.job(), [0; PROGRAMS], [0; PROGRAMS]);
        for &number in &case.calls {
            let is_recorded = job.call(number).unwrap() != Kind::Plain;
            prop_assert_eq!(is_recorded, case.is_in_window(calls[number]));
            calls[number] += 1;
            recorded[number] += u64::from(is_recorded);
        }
        let mut counted = [0; PROGRAMS];
        for row in job.end().iter().flat_map(|profile| profile.rows()).filter(|row| row.name == "kernel") {
            counted[row.module["jit_".len()..].parse::<usize>().unwrap()] += row.count.unwrap();
            prop_assert_eq!(row.time_us, Some(KERNEL_US + SINE_US));
        }
        prop_assert_eq!((counted, job.warning()), (recorded, String::new()));
        let built = recorded.iter().filter(|&&calls| calls > 0).count();
        let compiles = |kind| job.host.count(Event::Compile(kind));
        prop_assert_eq!(compiles(Kind::Stamps) + compiles(Kind::Split), built);
        prop_assert!(compiles(Kind::Probes) <= built);
    }

    #[test]
    fn no_failure_in_preparing_a_build_reaches_the_job_or_goes_unsaid(
        case in cases(),
        failures in btree_map(0..40_usize, select(vec![OutOfMemory, Runtime, Other]), 1..8),
    ) {
        let (job, mut calls) = (case.job(), [0; PROGRAMS]);
        fail_some(&job, failures, |event| !is_step(event));
        for (value, &number) in (0..).zip(&case.calls) {
            let argument = Argument::new(value);
            let (result, kind) = job.call_on(number, &argument).unwrap();
            prop_assert_eq!((result, *argument.uses.lock()), (value, 1));
            let is_missed = kind == Kind::Plain && case.is_in_window(calls[number]);
            prop_assert!(!is_missed || job.warning().contains("left alone"));
            calls[number] += 1;
        }
        prop_assert!(job.session.settle(true).is_ok());
    }

    #[test]
    fn a_build_that_has_no_room_never_stops_a_job_that_can_see_it(
        case in cases(),
        places in vec(0..30_usize, 1..5),
    ) {
        // A job's later steps take the fast path, where no session stands between.
        let job = Case { purpose: Purpose::Block, ..case.clone() }.job();
        let is_ours = |event| matches!(event, Event::Launch(kind) if kind != Kind::Plain);
        fail_some(&job, places.into_iter().map(|at| (at, OutOfMemory)), is_ours);
        for &number in &case.calls {
            let argument = Argument::new(7);
            prop_assert_eq!(job.call_on(number, &argument).unwrap().0, 7);
            prop_assert_eq!(*argument.uses.lock(), 1);
        }
    }

    #[test]
    fn a_step_that_others_could_notice_never_begins_twice(
        case in cases(),
        failures in btree_map(0..60_usize, select(vec![OutOfMemory, Runtime, Other]), 1..10),
    ) {
        let job = case.job();
        fail_some(&job, failures, is_step);
        for &number in case.calls.iter().filter(|&&number| number > 0) {
            let argument = Argument::new(0);
            let has_results = job.call_on(number, &argument).is_ok();
            prop_assert!((u32::from(has_results)..=1).contains(&argument.uses.lock()));
        }
    }

    #[test]
    fn each_interrupt_reaches_the_job_and_blames_nothing(case in cases(), places in vec(0..80_usize, 1..6)) {
        let job = case.job();
        fail_some(&job, places.iter().map(|&at| (at, Interrupt)), |_| true);
        for &number in &case.calls {
            let before = job.host.log.lock().len();
            let failure = job.call(number).err().map(|error| error.kind);
            let during = before..job.host.log.lock().len();
            prop_assert_eq!(failure, places.iter().any(|at| during.contains(at)).then_some(Interrupt));
        }
        prop_assert_eq!(job.warning(), "");
    }
}
