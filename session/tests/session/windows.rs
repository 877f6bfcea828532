//! Which calls are recorded, and how they reach the device.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hloprof_instrument::Mode;
use hloprof_session::{Options, Program, Purpose, Session, Window};

use crate::fake::Kind::{Plain, Stamps};
use crate::fake::gpu::{KERNEL_US, SINE_US};
use crate::fake::{Event, Job, executable, options, step};

fn job_with(window: Window) -> Job {
    Job::new(options(Mode::Stamp, window), Purpose::Job, [step()])
}

#[test]
fn a_job_is_compiled_once_and_its_kernel_has_its_time() {
    let job = job_with(Window::default());
    assert_eq!(job.calls(5), [Stamps; 5]);
    let profile = job.end().unwrap();
    let kernel = profile.row("kernel").unwrap();
    assert_eq!((kernel.count, kernel.time_us), (Some(5), Some(KERNEL_US + SINE_US)));
    assert_eq!((job.host.count(Event::Compile(Stamps)), profile.warnings.len()), (1, 0));
    assert!(job.host.fast_path.lock().values().any(|(build, _)| build.is_some()));
}

#[test]
fn nothing_is_compiled_before_the_window() {
    let job = job_with(Window { skip: 100, ..Window::default() });
    job.calls(100);
    assert_eq!(job.host.count(Event::Compile(Stamps)), 0);
    assert!(job.end().unwrap_err().cause.contains("none of their calls fell in the window: jit_step"));
}

#[test]
fn a_window_in_seconds_leaves_out_compiles() {
    let job = job_with(Window { seconds: Some(3.5), ..Window::default() });
    *job.host.compile_time.lock() = Duration::from_secs(100);
    let call = |_| {
        let kind = job.call(0).unwrap();
        *job.host.now.lock() += Duration::from_secs(1);
        kind
    };
    assert_eq!([(); 6].map(call), [Stamps, Stamps, Stamps, Stamps, Plain, Plain]);
}

#[test]
fn a_stale_entry_of_the_fast_path_costs_one_call() {
    let job = job_with(Window { steps: Some(3), ..Window::default() });
    job.calls(1);
    // As another thread leaves it, whose call began before the window did.
    job.host.fast_path.lock().insert((0, *job.host.key.lock()), (None, true));
    assert_eq!(job.calls(4), [Plain, Stamps, Stamps, Plain]);
}

#[test]
fn a_program_that_was_dropped_and_compiled_again_goes_on_in_its_window() {
    let mut job = job_with(Window { skip: 2, steps: Some(1), ..Window::default() });
    assert_eq!(job.calls(2), [Plain, Plain]);
    job.programs[0].0 = Program::default();
    job.host.fast_path.lock().clear();
    assert_eq!(job.calls(2), [Stamps, Plain]);
}

#[test]
fn module_patterns_choose_programs_and_the_rest_are_named() {
    let options = Options { modules: vec!["ste*".to_owned()], ..options(Mode::Stamp, Window::default()) };
    let job = Job::new(options, Purpose::Job, [step(), executable("jit_other", 64)]);
    assert_eq!([0, 1].map(|number| job.call(number).unwrap()), [Stamps, Plain]);
    assert_eq!(
        job.end().unwrap().notes.unwrap(),
        ["Not recorded, as no module pattern matches them: jit_other."]
    );
}

#[test]
fn a_later_block_takes_over_the_build() {
    let mut job = Job::new(options(Mode::Stamp, Window::default()), Purpose::Block, [step()]);
    job.calls(3);
    job.session.close().unwrap();
    let options = options(Mode::Stamp, Window::default());
    job.session = Session::new(job.host.clone(), job.host.devices, options, Purpose::Block).unwrap();
    job.calls(2);
    assert_eq!(job.end().unwrap().row("kernel").unwrap().count, Some(2));
    assert_eq!(job.host.count(Event::Compile(Stamps)), 1);
}

#[test]
fn a_call_from_a_signal_handler_during_a_compile_runs_plain() {
    let job = Arc::new(job_with(Window::default()));
    let inner = Arc::downgrade(&job);
    job.host.follow(move |event| {
        if event == Event::Compile(Stamps) {
            assert_eq!(inner.upgrade()?.call(0).unwrap(), Plain);
        }
        None
    });
    job.calls(2);
    assert_eq!(job.host.launches(), [Plain, Stamps, Stamps]);
}

#[test]
fn the_device_is_drained_while_a_launch_blocks() {
    let job = job_with(Window::default());
    let gpu = job.host.gpu.clone();
    job.host.follow(move |event| {
        if event == Event::Launch(Stamps) {
            gpu.buffer.lock().dropped = 1;
            let deadline = Instant::now() + Duration::from_secs(60);
            while gpu.buffer.lock().dropped > 0 {
                assert!(Instant::now() < deadline, "nothing drained the device");
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        None
    });
    assert_eq!(job.calls(1), [Stamps]);
}

#[test]
fn threads_that_share_a_program_share_its_window() {
    let job = job_with(Window { steps: Some(100), ..Window::default() });
    std::thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(|| job.calls(200)))));
    assert_eq!([Event::Compile(Stamps), Event::Launch(Stamps)].map(|it| job.host.count(it)), [1, 100]);
}

#[test]
fn threads_launch_a_program_in_turns_unless_it_has_effects() {
    for has_effects in [false, true] {
        let job = Job::of(Mode::Stamp, step().with(|it| it.has_effects = has_effects));
        job.calls(1);
        std::thread::scope(|threads| drop(threads.spawn(|| job.calls(1))));
        let (inside, most) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
        let seen = most.clone();
        // A launch waits for company: briefly where none should come, or else until it does.
        let patience = Duration::from_millis(if has_effects { 60_000 } else { 5 });
        job.host.follow(move |event| {
            if event == Event::Launch(Stamps) {
                let began = Instant::now();
                seen.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                while seen.load(SeqCst) < 2 && began.elapsed() < patience {
                    std::thread::yield_now();
                }
                inside.fetch_sub(1, SeqCst);
            }
            None
        });
        std::thread::scope(|threads| (0..2).for_each(|_| drop(threads.spawn(|| job.calls(20)))));
        assert_eq!(most.load(SeqCst), if has_effects { 2 } else { 1 });
    }
}
