//! Replays dumps on the fake host, with no child process between the plan and its tasks.

use hlo_parser::Module;
use hloprof_instrument::Mode;
use hloprof_instrument::replay::{Dump, Input};
use hloprof_profile::Profile;
use hloprof_session::replay::{Fault, FaultKind, ReplayHost, Settings, Task, Worker, perform, plan};
use hloprof_session::{ErrorKind, Result, Window};

use crate::fake::gpu::{KERNEL_US, SINE_US};
use crate::fake::{Event, Fake, Kind, options};

const DUMP: &str = "HloModule two, is_scheduled=true

with_sine {
  p = f32[64]{0} parameter(0)
  sine = f32[64]{0} sine(p)
  ROOT sum = f32[64]{0} add(sine, p)
}

with_tan {
  q = f32[64]{0} parameter(0)
  ROOT tan = f32[64]{0} tan(q)
}

ENTRY main {
  x.1 = f32[64]{0} parameter(0)
  y.2 = f32[64]{0} parameter(1)
  first = f32[64]{0} fusion(x.1), kind=kLoop, calls=with_sine
  second = f32[64]{0} fusion(y.2), kind=kLoop, calls=with_tan
  ROOT both = (f32[64]{0}, f32[64]{0}) tuple(first, second)
}
";

impl ReplayHost for Fake {
    fn start(&self) -> Result<(String, u32)> {
        Ok(("cuda".to_owned(), 1))
    }

    fn reprint(&self, _: &str) -> Result<String> {
        unreachable!("the dump has its shapes")
    }

    fn optimize(&self, _: &str, _: &[Input], _: (u32, u32), _: bool) -> Result<String> {
        unreachable!("the dump is scheduled")
    }

    fn encode(&self, _: &str) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// The name of a file lists its arrays.
    fn array_keys(&self, file: &str) -> Result<Vec<String>> {
        Ok(file.split('+').map(str::to_owned).collect())
    }

    fn check_array(&self, _: &str, _: &str, _: &Input) -> Result<()> {
        Ok(())
    }

    fn are_finite(&self, _: &Self::Results) -> Result<bool> {
        Ok(true)
    }

    fn save(&self, _: &Self::Executable, _: &Self::Results, _: &str) -> Result<()> {
        unreachable!("no results are asked for")
    }
}

impl Worker for &Fake {
    fn perform(&mut self, _: &str, task: &Task) -> Result<serde_json::Value, Fault> {
        perform((*self).clone(), self.devices, task.clone())
    }
}

fn replay(host: &Fake, mode: Mode, change: impl FnOnce(&mut Settings)) -> Result<Profile, Fault> {
    let mut settings = Settings {
        options: options(mode, Window::default()),
        in_place: false,
        seed: 0,
        iterations: 5,
        allow_elided_constants: false,
        inputs: String::new(),
        results: String::new(),
    };
    change(&mut settings);
    plan(Dump::new(&Module::parse(DUMP).unwrap()).unwrap(), &settings, host)
}

fn times(profile: &Profile) -> [Option<f64>; 2] {
    ["first", "second"].map(|name| profile.row(name)?.time_us)
}

#[test]
fn a_dump_runs_whole_with_probes() {
    let profile = replay(&Fake::new(), Mode::Probe, |_| ()).unwrap();
    assert_eq!(times(&profile), [Some(KERNEL_US + SINE_US), Some(KERNEL_US)]);
    assert_eq!(profile.row("sine").unwrap().self_us.map(f64::round), Some(SINE_US));
    assert_eq!(profile.modules[0].runs[0].timed_steps, 5);
}

#[test]
fn a_chosen_op_runs_in_its_kernel_alone() {
    let host = Fake::new();
    *host.poison.lock() = Some(" sine(");
    let profile = replay(&host, Mode::Stamp, |it| it.options.ops.push("tan".to_owned())).unwrap();
    assert_eq!(times(&profile), [None, Some(KERNEL_US)]);
}

#[test]
fn a_kernel_that_xla_rejects_is_listed_and_the_others_run() {
    let host = Fake::new();
    *host.poison.lock() = Some(" tan(");
    let profile = replay(&host, Mode::Stamp, |_| ()).unwrap();
    assert_eq!(times(&profile), [Some(KERNEL_US + SINE_US), None]);
    assert_eq!(profile.row("second").unwrap().note.as_deref(), Some("not replayed: XLA rejects it"));
}

#[test]
fn a_crash_in_one_mode_is_followed_by_a_simpler_one() {
    let host = Fake::new();
    host.fail_each(Event::Launch(Kind::Split), ErrorKind::Other);
    let profile = replay(&host, Mode::Split, |_| ()).unwrap();
    assert_eq!(profile.modules[0].mode, Mode::Stamp);
    assert!(profile.warnings[0].contains("as split mode failed"), "{:?}", profile.warnings);
}

#[test]
fn a_file_must_have_each_input_and_no_more() {
    let with = |file: &str| replay(&Fake::new(), Mode::Stamp, |it| it.inputs = file.to_owned());
    for file in ["x+y", "y.2+x.1", "arr_0+arr_1"] {
        assert_eq!(with(file).unwrap().warnings, [""; 0]);
    }
    for (file, cause) in [("x", "no array for input 1, `y.2`"), ("x+y+z", "no input of the module: z")] {
        let fault = with(file).unwrap_err();
        assert!(fault.kind == FaultKind::Fatal && fault.cause.contains(cause), "{fault:?}");
    }
}
