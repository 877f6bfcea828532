//! Decides what of a dump to run: all of it, the selected kernels, or those that still compile.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use hlo_parser::{Module, OpClass};
use hloprof_instrument::replay::{Dump, Kernel};
use hloprof_instrument::{Selection, require_matches};
use hloprof_model::Platform;
use hloprof_profile::Profile;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;

use super::FaultKind::{Fatal, Refused};
use super::{Fault, Job, Settings, Task, Worker, listed};
use crate::build::target_of;

const CUT_OUT: &str = "the kernels were cut out and run on their own, once each, so they may find more of \
                       their operands in the cache, and the step is theirs alone";

const TILES: &str = "the module has a TPU's tiled layouts. They were dropped with its memory spaces, and its \
                     fusions ran as plain loops, so the times say nothing of a TPU";

type Result<T> = std::result::Result<T, Fault>;

struct Plan<'a, W> {
    dump: Dump,
    settings: &'a Settings,
    selection: Selection,
    /// The selected fusions are cut out, and nothing else runs.
    only_fusions: bool,
    worker: W,
    warnings: Vec<String>,
    keys: BTreeMap<String, String>,
}

pub fn plan(dump: Dump, settings: &Settings, worker: impl Worker) -> Result<Profile> {
    plan_of(dump, settings, worker, false)
}

pub(super) fn plan_of(
    dump: Dump,
    settings: &Settings,
    worker: impl Worker,
    only_fusions: bool,
) -> Result<Profile> {
    let selection = Selection::new(&settings.options.ops)?;
    Plan { dump, settings, selection, only_fusions, worker, warnings: Vec::new(), keys: BTreeMap::new() }
        .run()
}

pub(super) fn read(text: String) -> Result<Dump> {
    Ok(Dump::new(&Module::parse(text)?)?)
}

fn text_of(dump: &Dump) -> String {
    dump.module().text_for_xla()
}

impl Fault {
    /// The cause, if another module might fare better.
    fn of_this_module(self) -> Result<String> {
        if self.kind == Fatal { Err(self) } else { Ok(self.cause) }
    }
}

impl<W: Worker> Plan<'_, W> {
    fn run(mut self) -> Result<Profile> {
        if self.dump.had_tiles() {
            self.warn(TILES);
        }
        if self.dump.module().instructions().any(|op| op.shape().is_none()) {
            self.accept_constants(&self.dump.clone())?;
            self.dump = read(self.ask("reading", Task::Reprint(text_of(&self.dump)))?)?;
        }
        if !self.dump.module().is_scheduled() {
            self.schedule()?;
        }
        let (module, settings) = (self.dump.module(), self.settings);
        require_matches(module, &self.selection)?;
        let mut kernels = self.dump.kernels(&self.selection)?;
        if self.only_fusions {
            let fusions = module.instructions().filter(|op| op.opcode() == "fusion");
            let fusions: FxHashSet<_> = fusions.map(|op| op.name()).collect();
            kernels.retain(|it| it.obstacle.is_none() && fusions.contains(it.name.as_str()));
            if kernels.is_empty() {
                return Err(Refused.because("it has no fusion that can run alone"));
            }
        }
        let must_run_whole = self.selection.is_everything()
            || settings.in_place
            || (!settings.results.is_empty() && kernels.len() > 1)
            || kernels.iter().any(|kernel| kernel.obstacle.is_some())
            || module
                .instructions()
                .any(|op| op.class() == OpClass::ControlFlow && self.selection.contains(op.name()));
        let must_run_whole = must_run_whole && !self.only_fusions;
        let mut names = (!must_run_whole).then(|| kernels.iter().map(|it| it.name.clone()).collect());
        if !settings.inputs.is_empty() && self.keys.is_empty() {
            names = self.match_inputs(names)?;
        }

        self.profile(names.clone(), BTreeMap::new()).or_else(|fault| {
            let cause = fault.of_this_module()?;
            let subject = match names.as_deref() {
                Some([name]) => return Err(Refused.because(format!("{name} does not run here: {cause}"))),
                Some(_) => "the selected kernels do",
                None => "the module does",
            };
            self.profile_what_runs(&kernels, format!("{subject} not run whole: {cause}"))
        })
    }

    fn ask<T: DeserializeOwned>(&mut self, stage: &str, task: Task) -> Result<T> {
        Ok(serde_json::from_value(self.worker.perform(stage, &task)?)?)
    }

    fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn accept_constants(&mut self, dump: &Dump) -> Result<()> {
        let names = listed(dump.module().elided_constants().map(|constant| constant.name()), 3);
        if names.is_empty() {
            return Ok(());
        }
        if !self.settings.allow_elided_constants {
            return Err(Fatal.because(format!(
                "constants are elided as `{{...}}` ({names}), and XLA would make up their values. Dump again \
                 with --xla_dump_large_constants, or pass --allow-elided-constants to run it all the same"
            )));
        }
        self.warn(format!(
            "the elided constants ({names}) hold made-up values, which can change results, indices and trip \
             counts. Dump with --xla_dump_large_constants to keep them"
        ));
        Ok(())
    }

    fn require_devices(&mut self, dump: &Dump) -> Result<()> {
        let (name, count): (String, u64) = self.ask("starting JAX", Task::Machine)?;
        let (platform, needed): (Platform, _) = (name.parse()?, dump.device_count());
        if needed > count {
            return Err(Refused.because(format!("it runs on {needed} devices, and JAX has {count} here")));
        }
        if let Some(reason) = dump.waits_for_outside() {
            return Err(Refused.because(reason));
        }
        if dump.made_for().is_some_and(|target| target != target_of(platform)) {
            let made_for = if platform.is_gpu() { "the CPU" } else { "a GPU" };
            self.warn(format!(
                "the dump was optimized for {made_for}, but JAX runs on {platform} here. Its fusions ran as \
                 plain loops, and the times say nothing of {made_for}"
            ));
        }
        Ok(())
    }

    /// Text that has fusions was optimized by an XLA that did not yet mark schedules.
    fn schedule(&mut self) -> Result<()> {
        let given = self.dump.clone();
        let has_fusions = given.module().instructions().any(|op| op.fused_computation().is_some());
        if has_fusions
            && !self.selection.is_everything()
            && require_matches(given.module(), &self.selection).is_ok()
        {
            self.dump = given.as_scheduled()?;
            return Ok(());
        }
        self.accept_constants(&given)?;
        let keys = if self.settings.inputs.is_empty() { Vec::new() } else { self.keys_of(&given)? };
        let optimized = self.require_devices(&given);
        match optimized.and_then(|()| self.ask("optimizing and autotuning", Task::Optimize(text_of(&given))))
        {
            Ok(text) => self.dump = read(text)?,
            Err(fault) => {
                let cause = fault.of_this_module()?;
                if !has_fusions {
                    let cure = "Replay the file that ends in `after_optimizations.txt`";
                    return Err(Refused.because(format!("XLA cannot optimize it here: {cause}. {cure}")));
                }
                self.dump = given.as_scheduled()?;
                return Ok(());
            }
        }
        self.warn(
            "the module was not optimized, so XLA optimized it here. Names are those of the result, which a \
             saved profile holds",
        );
        if given.device_count() == 1 && given.is_sharded() {
            self.warn("it has shardings but no `num_partitions`, so it ran whole on one device");
        }
        if !keys.is_empty() {
            self.keys = self.dump.inputs()?.into_iter().map(|input| input.name).zip(keys).collect();
        }
        Ok(())
    }

    fn keys_of(&mut self, dump: &Dump) -> Result<Vec<String>> {
        let file = self.settings.inputs.clone();
        self.ask("reading the inputs", Task::MatchInputs { text: text_of(dump), file })
    }

    fn part(&self, kernels: Option<&Vec<String>>) -> Result<Dump> {
        Ok(kernels.map_or_else(|| Ok(self.dump.clone()), |names| self.dump.cut_out(names))?)
    }

    /// The file has the inputs of the module, which then runs whole, or of these kernels.
    fn match_inputs(&mut self, names: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
        let mut causes = Vec::new();
        for choice in [None].into_iter().chain(names.map(Some)) {
            let matched =
                self.part(choice.as_ref()).and_then(|dump| Ok((dump.inputs()?, self.keys_of(&dump)?)));
            match matched {
                Ok((inputs, keys)) => {
                    self.keys = inputs.into_iter().map(|input| input.name).zip(keys).collect();
                    return Ok(choice);
                }
                Err(fault) => causes.push(fault.cause),
            }
        }
        causes.dedup();
        if self.dump.device_count() > 1 {
            causes[0] += ". A sharded module takes one device's part, and every device gets it";
        }
        Err(Fatal.because(causes.join(". As the operands of the selected kernels: ")))
    }

    fn profile(
        &mut self,
        kernels: Option<Vec<String>>,
        left_out: BTreeMap<String, String>,
    ) -> Result<Profile> {
        let dump = self.part(kernels.as_ref())?;
        self.accept_constants(&dump)?;
        self.require_devices(&dump)?;
        let warnings =
            self.warnings.iter().cloned().chain(kernels.is_some().then(|| CUT_OUT.into())).collect();
        let (settings, keys) = (self.settings.clone(), self.keys.clone());
        let mut job =
            Box::new(Job { settings, text: text_of(&self.dump), kernels, left_out, keys, warnings });
        // The session gives way to a simpler mode itself, unless the process crashes.
        let mut mode = self.settings.options.mode;
        loop {
            let asked = self.ask(&format!("compiling for {mode} mode"), Task::Profile(job.clone(), mode));
            let simpler = mode.fallback().or(Some(mode.first_build()).filter(|&first| first != mode));
            match (asked, simpler) {
                (Err(fault), Some(simpler)) => {
                    let cause = fault.of_this_module()?;
                    job.warnings
                        .push(format!("it was profiled in {simpler} mode, as {mode} mode failed: {cause}"));
                    mode = simpler;
                }
                (asked, _) => return asked,
            }
        }
    }

    fn profile_what_runs(&mut self, kernels: &[Kernel], cause: String) -> Result<Profile> {
        if !self.settings.results.is_empty() {
            return Err(
                Fatal.because(format!("{cause}. So it has no results: without --results, its kernels run"))
            );
        }
        let (mut tried, mut names, mut left_out) = (FxHashMap::default(), Vec::new(), Vec::new());
        for (number, kernel) in (1..).zip(kernels) {
            let stage = format!("trying kernel {number} of {}", kernels.len());
            let obstacle = match tried.entry(kernel.code) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.obstacle_to(kernel, &stage)?),
            };
            match obstacle.clone() {
                Some(reason) => left_out.push((kernel.name.clone(), reason)),
                None => names.push(kernel.name.clone()),
            }
        }
        if names.is_empty() {
            let (name, reason) = left_out.first().map_or(("it", "it has none"), |(name, why)| (name, why));
            let also = if cause.ends_with(reason) { String::new() } else { format!(" ({name}: {reason})") };
            return Err(Refused.because(format!("{cause}. Nor does any kernel run alone{also}")));
        }
        self.warn(&cause);
        if !left_out.is_empty() {
            let listed = listed(left_out.iter().map(|(name, _)| name), 20);
            self.warn(format!("{} of {} kernels were not replayed: {listed}", left_out.len(), kernels.len()));
        }
        self.profile(Some(names), left_out.into_iter().collect()).or_else(|fault| {
            let together = fault.of_this_module()?;
            Err(Refused.because(format!("{cause}. Its kernels run only one by one, with --op: {together}")))
        })
    }

    fn obstacle_to(&mut self, kernel: &Kernel, stage: &str) -> Result<Option<String>> {
        let alone = match (kernel.obstacle, self.dump.cut_out(&[&kernel.name])) {
            (Some(obstacle), _) => return Ok(Some(obstacle.to_owned())),
            (None, Err(error)) => return Ok(Some(error.to_string())),
            (None, Ok(alone)) => alone,
        };
        self.ask(stage, Task::Try(text_of(&alone))).map(|()| None).or_else(|it| it.of_this_module().map(Some))
    }
}
