//! What the job gets when something of hloprof's fails.

use hloprof_instrument::Mode;
use hloprof_session::ErrorKind::{Interrupt, Other, OutOfMemory, Runtime};
use hloprof_session::{Carrier, Options, Purpose, Window};

use crate::fake::Kind::{Plain, Probes, Split, Stamps};
use crate::fake::{Event, Job, options, step};

#[test]
fn split_gives_way_to_stamps_and_those_to_the_plain_program() {
    let job = Job::of(Mode::Split, step());
    job.host.fail_each(Event::Compile(Split), Runtime);
    assert_eq!(job.calls(2), [Stamps; 2]);
    assert!(job.warning().starts_with("jit_step was profiled in stamp mode, as split mode failed"));

    let job = Job::of(Mode::Split, step());
    job.host.follow(|event| matches!(event, Event::Compile(_)).then_some(Runtime));
    assert_eq!(job.calls(2), [Plain; 2]);
    assert!(job.end().unwrap_err().cause.contains("jit_step was left alone, as stamp mode failed"));
}

#[test]
fn if_the_stub_fails_the_whole_program_is_asked_for_and_a_note_says_so() {
    let job = Job::of(Mode::Stamp, step());
    job.host.fail_each(Event::Request { carrier: Carrier::Signature, donates: true }, Other);
    assert_eq!(job.calls(2), [Stamps; 2]);
    assert!(job.end().unwrap().notes.unwrap()[0].starts_with("jit_step was optimized twice"));
}

#[test]
fn a_step_whose_probes_run_out_of_memory_is_taken_without_them() {
    let job = Job::of(Mode::Probe, step().donating());
    job.host.fail_each(Event::Launch(Probes), OutOfMemory);
    assert_eq!(job.calls(5), [Stamps; 5]);
    assert_eq!(job.host.count(Event::Launch(Probes)), 1);
    assert!(job.warning().starts_with("the probes of jit_step failed"));
    assert_eq!(job.end().unwrap().row("kernel").unwrap().count, Some(5));
}

#[test]
fn a_failed_first_step_is_taken_again_only_if_nothing_could_tell() {
    let with_effects = step().with(|info| info.has_effects = true);
    for (program, is_repeated) in [(step(), true), (with_effects, false), (step().donating(), false)] {
        let job = Job::of(Mode::Stamp, program);
        job.host.fail_each(Event::Launch(Stamps), Runtime);
        assert_eq!(job.call(0).ok(), is_repeated.then_some(Plain));
        assert_eq!(job.calls(1), [Plain]);
        assert_eq!(job.warning().contains("could not be taken again"), !is_repeated);
    }
}

#[test]
fn a_failure_that_the_plain_program_has_too_is_not_hloprofs() {
    let job = Job::of(Mode::Stamp, step());
    job.host.follow(|event| matches!(event, Event::Launch(_)).then_some(Runtime));
    assert_eq!(job.call(0).unwrap_err().cause, "Launch(Plain) went wrong");
    job.host.follow(|_| None);
    assert_eq!((job.calls(1), job.warning()), (vec![Stamps], String::new()));
}

#[test]
fn an_interrupted_compile_reaches_the_job_and_is_begun_again() {
    let job = Job::of(Mode::Stamp, step());
    job.host.fail_each(Event::Compile(Stamps), Interrupt);
    assert_eq!(job.call(0).unwrap_err().kind, Interrupt);
    job.host.follow(|_| None);
    assert_eq!((job.calls(1), job.warning()), (vec![Stamps], String::new()));
}

#[test]
fn where_donation_is_lost_a_gpu_gets_the_program_without_it() {
    let job = Job::of(Mode::Stamp, step().donating());
    *job.host.keeps_donation.lock() = false;
    assert_eq!(job.calls(2), [Stamps; 2]);
    let request = Event::Request { carrier: Carrier::Signature, donates: false };
    assert_eq!([Event::WithoutDonation, request].map(|event| job.host.count(event)), [1, 1]);
    assert!(!job.end().unwrap().modules[0].hlo.contains("alias"));
    assert!(job.warning().starts_with("jit_step runs without donation"));

    let job = Job::of(Mode::Stamp, step().donating().with(|info| info.spans_processes = true));
    *job.host.keeps_donation.lock() = false;
    assert_eq!(job.calls(1), [Plain]);
    assert!(job.warning().contains("collectives might come in another order"));
}

#[test]
fn a_tracer_that_does_not_start_costs_only_the_kernel_details() {
    let options = Options { kernel_details: true, ..options(Mode::Stamp, Window::default()) };
    let job = Job::new(options, Purpose::Block, [step()]);
    assert_eq!(job.calls(2), [Stamps; 2]);
    assert_eq!(job.end().unwrap().warnings, ["jit_step has no kernel details: another trace is running"]);
}
