//! One recording: rewrites the modules that JAX compiles, and makes a profile of their samples.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hlo_parser::Module;
use hloprof_instrument::{Error as RewriteError, Options, Selection, Target};
use hloprof_profile::{Calibration, MeasuredModule, Mode, WarmUp};
use hloprof_runtime_shim::{Device, ModuleId, Platform, Recorder};
use pyo3::prelude::*;

use crate::profile::Profile;
use crate::{failure, wrong_value};

pub fn platform(name: &str) -> PyResult<Platform> {
    match name {
        "cpu" => Ok(Platform::Host),
        "cuda" => Ok(Platform::Cuda),
        _ => {
            Err(failure(format!("hloprof has no clock for the platform `{name}`. Run on CUDA or on the CPU")))
        }
    }
}

#[pyclass(frozen)]
pub struct Session {
    #[pyo3(get)]
    mode: &'static str,
    selection: Selection,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    modules: Vec<MeasuredModule>,
    modules_seen: usize,
    unmatched_patterns: Vec<String>,
    warnings: Vec<String>,
    warmed_up: bool,
}

impl Session {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(mode: &str, ops: Vec<String>) -> PyResult<Self> {
        let mode = mode.parse::<Mode>().map_err(wrong_value)?.name();
        let selection = Selection::new(&ops).map_err(wrong_value)?;
        Ok(Self { mode, selection, state: Mutex::new(State { unmatched_patterns: ops, ..State::default() }) })
    }

    #[staticmethod]
    fn open_device(py: Python<'_>, platform_name: &str, ordinal: u32) -> PyResult<()> {
        let device = Device { platform: platform(platform_name)?, ordinal };
        py.detach(|| Recorder::global().open(device)).map_err(|error| failure(format!("{device}: {error}")))
    }

    /// Gives the module's id and its rewritten text, or `None` if it has nothing to time.
    /// `text` has every constant in full; `short_text` goes into the profile.
    fn rewrite(
        &self,
        py: Python<'_>,
        text: String,
        short_text: String,
        platform_name: &str,
        mode: &str,
    ) -> PyResult<Option<(u32, String)>> {
        let mode: Mode = mode.parse().map_err(wrong_value)?;
        let target = if platform(platform_name)? == Platform::Host { Target::Cpu } else { Target::Gpu };
        py.detach(|| {
            let module =
                Module::parse(text).map_err(|error| failure(format!("its HLO does not parse: {error}")))?;
            self.state().note_seen(&module);
            let id = Recorder::global().new_module_id();
            let options =
                Options { target, ops: self.selection.clone(), module_id: id.0, also_run_whole: true };
            let rewritten = match mode {
                Mode::Stamp => hloprof_instrument::stamp(&module, &options),
                Mode::Split => hloprof_instrument::split(&module, &options),
            };
            let rewrite = match rewritten {
                Err(RewriteError::NothingToTime) => return Ok(None),
                other => other.map_err(failure)?,
            };
            Recorder::global().register(id, hloprof_profile::marks(&rewrite.map));
            let name = module.name().to_owned();
            self.state().modules.push(MeasuredModule {
                id: id.0,
                name,
                mode,
                hlo: short_text,
                map: rewrite.map,
            });
            Ok(Some((id.0, rewrite.module.text_for_xla())))
        })
    }

    #[getter]
    fn has_modules(&self) -> bool {
        !self.state().modules.is_empty()
    }

    /// Drops a rewritten module that will not run.
    fn forget(&self, module_id: u32) {
        Recorder::global().unregister(ModuleId(module_id));
        self.state().modules.retain(|module| module.id != module_id);
    }

    fn warn(&self, warning: String) {
        let warnings = &mut self.state().warnings;
        if !warnings.contains(&warning) {
            hloprof_cli::say("warning", &warning);
            warnings.push(warning);
        }
    }

    /// Waits for all work on the GPUs. Use it only where no result can be waited for.
    #[staticmethod]
    fn wait(py: Python<'_>) -> PyResult<()> {
        py.detach(|| Recorder::global().wait()).map_err(failure)
    }

    /// Throws away what has been recorded so far.
    fn end_warm_up(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| {
            let mut state = self.state();
            state.warmed_up = true;
            Recorder::global().collect().map_err(failure)?;
            state.modules.iter().try_for_each(|module| take(module).map(drop))
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Profile> {
        py.detach(|| self.state().profile().map(Profile))
    }
}

fn take(module: &MeasuredModule) -> PyResult<BTreeMap<Device, hloprof_runtime_shim::Recording>> {
    Recorder::global().take(ModuleId(module.id)).map_err(|error| failure(format!("{}: {error}", module.name)))
}

impl State {
    fn note_seen(&mut self, module: &Module) {
        self.modules_seen += 1;
        self.unmatched_patterns.retain(|pattern| {
            !Selection::new(&[pattern])
                .is_ok_and(|one| module.instructions().any(|op| one.contains(op.name())))
        });
    }

    fn profile(&self) -> PyResult<hloprof_profile::Profile> {
        let recorder = Recorder::global();
        recorder.collect().map_err(failure)?;
        let unmatched = self.unmatched_patterns.iter().map(|pattern| format!("no op matches `{pattern}`"));
        let mut profile =
            hloprof_profile::Profile::new(self.warnings.iter().cloned().chain(unmatched).collect());
        let warm_up = if self.warmed_up { WarmUp::Done } else { WarmUp::FirstStep };
        let mut calibrations = BTreeMap::new();
        for module in &self.modules {
            for (device, recording) in take(module)? {
                let clock = recorder.clock(device).map_err(failure)?;
                let calibration = match calibrations.entry(device) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(
                        Calibration::of(&clock.info(), &clock.calibrate().map_err(failure)?)
                            .ok_or_else(|| failure(format!("the clock of {device} runs backwards")))?,
                    ),
                };
                profile.add(module, &clock.info(), calibration, &recording, warm_up);
            }
        }
        if profile.modules.is_empty() {
            return Err(failure(format!("no sample was collected: {}", self.why_empty(&profile.warnings))));
        }
        Ok(profile)
    }

    fn why_empty(&self, warnings: &[String]) -> String {
        if self.modules_seen > 0 && self.modules.is_empty() && !self.unmatched_patterns.is_empty() {
            format!(
                "no op matches `{}`. Names are those of the optimized HLO: profile with no pattern to list them",
                self.unmatched_patterns.join("` or `")
            )
        } else if warnings.len() > self.unmatched_patterns.len() {
            warnings.join(". ")
        } else if self.modules_seen == 0 {
            "JAX compiled nothing in this process. Call a jitted function in it, not in a child process"
                .to_owned()
        } else if self.modules.is_empty() {
            "the compiled programs have no selected op that does work".to_owned()
        } else {
            let names: Vec<_> = self.modules.iter().map(|module| module.name.as_str()).collect();
            format!("{} was compiled but never ran. Call it before the program ends", names.join(", "))
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.state().modules.iter().for_each(|module| Recorder::global().unregister(ModuleId(module.id)));
    }
}
