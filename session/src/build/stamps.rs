//! Compiles a program with stamps, and gives way to a simpler mode where that fails.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hlo_parser::Module;
use hloprof_instrument::{Error as RewriteError, Mode, Options, Selection, changes, round_trip, site_layout};
use hloprof_model::{ModuleId, Plan, SiteMap};
use hloprof_profile::MeasuredModule;

use super::{FirstBuild, Origin, compile, parse, require_room, target_of};
use crate::choice::MOST_PROGRAMS;
use crate::recording::LiveModule;
use crate::turns::Turns;
use crate::{Carrier, Error, ErrorKind, Host, Program, ProgramInfo, Result, Session};

const NO_SOURCE: &str = "it was compiled before hloprof was first used, or loaded from bytes, and JAX has not \
                         kept what it came from. Call the jitted function, or `.compile()` it after the first \
                         `trace`";

/// A program's last build with stamps, which a later session need not compile again.
pub(crate) struct Spare<H: Host> {
    plain: H::Final,
    first: Arc<FirstBuild<H>>,
    ops: Vec<String>,
    is_free: Arc<AtomicBool>,
}

/// Each mode that failed, with the cause.
pub(crate) type Failures = Vec<(Mode, Error)>;

impl<H: Host> Session<H> {
    /// `None` if the program has nothing to time, or is left alone with a warning.
    pub(crate) fn build_beside_plain(
        &self,
        program: &Program<H>,
        executable: &H::Executable,
        info: &ProgramInfo,
    ) -> Result<Option<Arc<FirstBuild<H>>>> {
        let _own = self.store.watch().own_work();
        if self.store.recording().modules.len() >= MOST_PROGRAMS {
            self.warn(format!("only the first {MOST_PROGRAMS} programs were recorded"));
        } else if !info.has_source {
            self.warn(format!("{} was left alone: {NO_SOURCE}", info.name));
        } else if let Err(error) = self.host.open_devices(executable) {
            self.leave_alone(&format!("programs on {} were", info.platform), error)?;
        } else {
            match self.build_live(program, executable, info) {
                Ok(first) => return Ok(first),
                Err(error) => self.leave_alone(&format!("{} was", info.name), error)?,
            }
        }
        Ok(None)
    }

    fn build_live(
        &self,
        program: &Program<H>,
        executable: &H::Executable,
        info: &ProgramInfo,
    ) -> Result<Option<Arc<FirstBuild<H>>>> {
        let spare = program.spare.lock().take_if(|spare| spare.is_free.load(Ordering::SeqCst));
        let (mut plain, mut origin) = match &spare {
            Some(spare) => (spare.plain.clone(), spare.first.origin.clone()),
            None => {
                let plain = self.host.final_module(executable)?;
                (plain.clone(), Arc::new(Origin::of_live(&self.host, info, &plain)?))
            }
        };
        let donates = self.adapt_to_lost_donation(&mut plain, &mut origin)?;
        let spare = spare.filter(|spare| spare.ops == self.options.ops).map(|spare| spare.first);

        let compile_by = |carrier, module: &Module| {
            let request = self.host.request(&plain, carrier, donates)?;
            let build = compile(&self.host, &request, module, &origin)?;
            self.check_as_compiled(&origin, module, &build).map(|()| (request, build))
        };
        let (first, failures) = self.build_first(&origin, spare, |module| {
            // XLA compiles cuDNN's graphs before the hook, from the module that it was asked for.
            if module.has_cudnn_graphs() {
                return compile_by(Carrier::Program, module);
            }
            compile_by(Carrier::Signature, module).or_else(|error| {
                let cause = error.for_warning()?;
                let built = compile_by(Carrier::Program, module)?;
                let note = format!("{} was optimized twice, as a stub for it failed: {cause}", info.name);
                self.store.recording().notes.push(note);
                Ok(built)
            })
        })?;
        self.warn_of(failures, &info.name, first.as_deref());
        *program.spare.lock() = first.clone().map(|first| Spare {
            plain,
            first,
            ops: self.options.ops.clone(),
            is_free: self.frees_its_builds.clone(),
        });
        Ok(first)
    }

    /// Says whether the request may still ask for donation.
    fn adapt_to_lost_donation(&self, plain: &mut H::Final, origin: &mut Arc<Origin>) -> Result<bool> {
        let info = origin.info.clone();
        if self.host.keeps_donation()? || !info.donates {
            return Ok(true);
        }
        self.warn(format!(
            "{} runs without donation, which JAX 0.10 loses in a rewrite. It copies those arguments and \
             uses more memory: upgrade JAX to avoid that",
            info.name
        ));
        // XLA:CPU copies what it writes into. A GPU would write into an array that is still the caller's.
        if !origin.platform.is_gpu() {
            return Ok(true);
        }
        if origin.module.donates() {
            if info.spans_processes {
                return Err(Error::new("without donation, its collectives might come in another order"));
            }
            *plain = self.host.without_donation(plain)?;
            let without = Origin::of_live(&self.host, &info, plain)?;
            if let Some(changed) = changes_in_one_layout(origin, &origin.module, &without.module)? {
                self.warn(format!("without donation, {} has other ops: XLA {changed}", info.name));
            }
            *origin = Arc::new(without);
        }
        Ok(false)
    }

    fn check_as_compiled(&self, origin: &Origin, given: &Module, build: &H::Build) -> Result<()> {
        if let Some(changed) = changes_in_one_layout(origin, given, &parse(self.host.compiled_text(build)?)?)?
        {
            self.warn(format!(
                "the profile of {} may be off, as XLA changed the build with stamps: it {changed}. The time \
                 of an op with no row is in the next one's",
                origin.info.name
            ));
        }
        Ok(())
    }

    /// Tries the session's mode, and then each simpler one. No build and no failure: nothing to time.
    pub(crate) fn build_first(
        &self,
        origin: &Arc<Origin>,
        spare: Option<Arc<FirstBuild<H>>>,
        compile: impl Fn(&Module) -> Result<(H::Request, H::Build)>,
    ) -> Result<(Option<Arc<FirstBuild<H>>>, Failures)> {
        self.store.start_threads()?;
        self.store.recording().note_seen(&origin.module, origin.wrapped_ops.values());
        let (progress, mut failures) = (self.host.progress(&origin.info.name, "rewriting"), Failures::new());
        for mode in iter::successors(Some(self.options.mode), |mode| mode.first_build().fallback()) {
            let spare = spare.clone().filter(|spare| spare.mode == mode);
            let id = spare.as_ref().map_or_else(|| self.devices.recorder.new_module_id(), |spare| spare.id);
            let attempt = || {
                let Some((module, live)) = self.rewrite(origin, mode, id)? else { return Ok(None) };
                let first = match spare {
                    Some(spare) => spare,
                    None => {
                        progress("generating code");
                        let began = self.host.now();
                        let (request, build) = compile(&module)?;
                        if mode.changes_schedule() {
                            require_room(&self.host, &build)?;
                        }
                        let (origin, compile_time) = (origin.clone(), self.host.now() - began);
                        let plan = self.plan(&origin, mode, id, &module, &live.measured.map);
                        let (graphs, turns) = (self.first_graphs().into(), Turns::of(&origin));
                        Arc::new(FirstBuild {
                            id,
                            mode,
                            origin,
                            build,
                            request,
                            compile_time,
                            plan,
                            graphs,
                            turns,
                        })
                    }
                };
                self.follow_first_plan(&first)?;
                self.store.recording().modules.push(live);
                Result::<_>::Ok(Some(first))
            };
            match attempt() {
                Ok(first) => return Ok((first, failures)),
                Err(error) if error.kind == ErrorKind::Unsupported && !self.has_modules() => {
                    return Err(error);
                }
                Err(error) => failures.push((mode, Error::new(error.for_warning()?))),
            }
            progress(&format!("{mode} mode failed, trying again without it"));
        }
        Ok((None, failures))
    }

    /// Nodes have not been tried beside collectives, or between split ops.
    fn plan(
        &self,
        origin: &Origin,
        mode: Mode,
        id: ModuleId,
        module: &Module,
        map: &SiteMap,
    ) -> Option<Plan> {
        let is_alone = origin.info.devices == 1 && !origin.info.spans_processes;
        let can_place = origin.platform.is_gpu() && self.devices.recorder.can_place(id);
        (is_alone && can_place && !mode.changes_schedule()).then(|| Plan::new(site_layout(module, map)))
    }

    pub(crate) fn warn_of(&self, failures: Failures, name: &str, first: Option<&FirstBuild<H>>) {
        let outcome =
            first.map_or("left alone".to_owned(), |first| format!("profiled in {} mode", first.mode));
        for (mode, cause) in failures {
            self.warn(format!("{name} was {outcome}, as {mode} mode failed: {cause}"));
        }
    }

    pub(super) fn rewrite_options(&self, origin: &Origin, id: ModuleId) -> Result<Options> {
        let mut ops = self.selection.clone();
        if !ops.is_everything() {
            let starts = origin.wrapped_ops.iter().filter(|(_, inner)| ops.contains(inner)).map(|it| it.0);
            ops = Selection::new(&ops.patterns().iter().chain(starts).collect::<Vec<_>>())?;
        }
        let target = target_of(origin.platform);
        Ok(Options { target, ops, module_id: id.0, also_run_whole: true, ..Options::default() })
    }

    fn rewrite(&self, origin: &Origin, mode: Mode, id: ModuleId) -> Result<Option<(Module, LiveModule)>> {
        let mut rewrite = match mode.first_build().rewrite(&origin.module, &self.rewrite_options(origin, id)?)
        {
            Err(RewriteError::NothingToTime) => return Ok(None),
            other => other?,
        };
        let module = rewrite.module()?;
        for op in rewrite.map.ops.iter_mut().filter(|op| op.alias.is_none()) {
            op.alias = origin.wrapped_ops.get(&op.name).cloned();
        }
        let measured = MeasuredModule {
            id: id.0,
            name: origin.module.name().to_owned(),
            mode,
            hlo: origin.hlo.clone(),
            hlo_proto: origin.proto.clone(),
            sources: origin.sources.clone(),
            map: rewrite.map,
        };
        Ok(Some((module, LiveModule::new(self.devices, measured))))
    }
}

/// How XLA has changed the ops of `given`, if it has.
fn changes_in_one_layout(origin: &Origin, given: &Module, compiled: &Module) -> Result<Option<String>> {
    if !round_trip::have_one_layout(given, compiled, target_of(origin.platform)) {
        return Err(Error::new("XLA gave an argument or a result another layout, or another memory"));
    }
    Ok(changes(given, compiled))
}
