//! What is recorded of the host's own small functions.

use hloprof_instrument::Mode;
use hloprof_session::{Purpose, Window};

use crate::fake::Kind::Stamps;
use crate::fake::{Executable, Job, executable, options, step};

/// The sizes of kernels that take 10 and 40 µs.
const TINY: u32 = 16;
const SMALL: u32 = 64;

fn eager(name: &str, size: u32) -> Executable {
    executable(name, size).with(|it| it.is_library_function = true)
}

fn job_of(programs: impl IntoIterator<Item = Executable>) -> Job {
    Job::new(options(Mode::Stamp, Window::default()), Purpose::Job, programs)
}

#[test]
fn few_are_recorded_unless_one_is_called_often() {
    let job = job_of((0..20).map(|number| eager(&format!("jit_{number}"), SMALL)));
    assert_eq!((0..20).filter(|&number| job.call(number).unwrap() == Stamps).count(), 8);
    assert_eq!((0..100).position(|_| job.call(19).unwrap() == Stamps), Some(63));
}

#[test]
fn one_is_only_named_if_it_took_under_a_millisecond_or_a_hundredth_of_the_job() {
    for (calls, steps, has_rows) in [(24, 1, false), (26, 1, true), (26, 3000, false)] {
        let job = job_of([eager("jit_ones", SMALL), step()]);
        job.calls(calls);
        (0..steps).for_each(|_| assert_eq!(job.call(1).unwrap(), Stamps));
        let profile = job.end().unwrap();
        let is_named = profile.notes.iter().flatten().any(|it| it.ends_with("set-up programs: jit_ones."));
        let found = (profile.modules.iter().any(|it| it.name == "jit_ones"), is_named);
        assert_eq!(found, (has_rows, !has_rows), "{calls} calls beside {steps} steps");
    }
}

#[test]
fn a_tiny_one_beside_a_step_runs_plain_after_its_trial_even_if_a_call_stalled() {
    for (size, steps, recorded) in [(TINY, 1, 64), (SMALL, 1, 100), (TINY, 0, 100)] {
        let job = job_of([eager("jit_negative", size), step()]);
        (0..steps).for_each(|_| assert_eq!(job.call(1).unwrap(), Stamps));
        let mut kinds = job.calls(10);
        *job.host.gpu.stall_nanos.lock() = 5_000_000;
        kinds.extend(job.calls(90));
        assert_eq!(kinds.iter().filter(|&&it| it == Stamps).count(), recorded, "{size} beside {steps}");
    }
}
