//! A job that calls its programs as JAX does: by the fast path, where that has an entry.

pub mod gpu;
mod host;

use std::sync::Arc;

use hloprof_instrument::{Budget, Mode};
use hloprof_profile::Profile;
use hloprof_session::{
    Call, Host, Options, Program, ProgramInfo, Purpose, Result, Session, Shortcut, Window,
};

pub use host::{Argument, Event, Executable, Fake, Kind};

pub const DONATION: &str = ", input_output_alias={ {}: (0, {}, may-alias) }";

/// One kernel, whose time is in proportion to `size`.
pub fn executable(name: &str, size: u32) -> Executable {
    let text = format!(
        "HloModule {name}, is_scheduled=true

fused {{
  p = f32[{size}]{{0}} parameter(0)
  exp = f32[{size}]{{0}} exponential(p)
  sine = f32[{size}]{{0}} sine(exp)
  ROOT sum = f32[{size}]{{0}} add(sine, p)
}}

ENTRY main {{
  x = f32[{size}]{{0}} parameter(0)
  ROOT kernel = f32[{size}]{{0}} fusion(x), kind=kLoop, calls=fused
}}
"
    );
    let info = ProgramInfo {
        name: name.to_owned(),
        platform: "cuda".to_owned(),
        devices: 1,
        has_source: true,
        can_wait_on_fast_path: true,
        ..ProgramInfo::default()
    };
    Executable { info, text }
}

pub fn step() -> Executable {
    executable("jit_step", 64)
}

impl Executable {
    pub fn donating(mut self) -> Self {
        self.info.donates = true;
        self.text = self.text.replacen('\n', &format!("{DONATION}\n"), 1);
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut ProgramInfo)) -> Self {
        change(&mut self.info);
        self
    }
}

pub fn options(mode: Mode, window: Window) -> Options {
    let (ops, modules) = (Vec::new(), Vec::new());
    Options { mode, ops, budget: Budget::DEFAULT_COPIES, modules, window, kernel_details: false }
}

pub struct Job {
    pub host: Fake,
    pub session: Session<Fake>,
    pub programs: Vec<(Program<Fake>, Arc<Executable>)>,
}

impl Job {
    pub fn new(options: Options, purpose: Purpose, programs: impl IntoIterator<Item = Executable>) -> Self {
        let host = Fake::new();
        let session = Session::new(host.clone(), host.devices, options, purpose).unwrap();
        let programs = programs.into_iter().map(|it| (Program::default(), Arc::new(it))).collect();
        Self { host, session, programs }
    }

    /// Of one program, with every call recorded.
    pub fn of(mode: Mode, program: Executable) -> Self {
        Self::new(options(mode, Window::default()), Purpose::Job, [program])
    }

    pub fn call_on(&self, number: usize, argument: &Arc<Argument>) -> Result<(u64, Kind)> {
        let (program, executable) = &self.programs[number];
        let call = Call { executable: executable.clone(), arguments: argument.clone() };
        let place = (number, *self.host.key.lock());
        let entry = self.host.fast_path.lock().get(&place).cloned();
        if let Some((build, is_counted)) = entry {
            let results = self.host.launch(&call, build.as_ref())?;
            if is_counted && !self.session.try_count_plain_call(program) {
                self.session.count_plain_call(program)?;
            }
            return Ok(results);
        }
        let (results, shortcut) = self.session.call(program, &call)?;
        self.host.fast_path.lock().extend(shortcut.map(|shortcut| match shortcut {
            Shortcut::Plain => (place, (None, false)),
            Shortcut::Counted => (place, (None, true)),
            Shortcut::Build(build) => (place, (Some(build), false)),
        }));
        Ok(results)
    }

    /// Gives the build whose results the job got.
    pub fn call(&self, number: usize) -> Result<Kind> {
        Ok(self.call_on(number, &Argument::new(0))?.1)
    }

    pub fn calls(&self, count: usize) -> Vec<Kind> {
        (0..count).map(|_| self.call(0).unwrap()).collect()
    }

    pub fn end(&self) -> Result<Profile> {
        self.session.settle(true)?;
        self.session.profile(true)
    }

    pub fn warning(&self) -> String {
        self.host.warnings.lock().join("\n")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.session.close().unwrap();
    }
}
