//! Compiles the second build of a module, the one with probes, without the copies that XLA rejects.

use hlo_parser::Module;
use hloprof_instrument::replay::{Array, Dump};
use hloprof_instrument::{Budget, CompileTime, CopyKey, FusionCopy, Timing, probe_apart_at, trial_module};
use rustc_hash::FxHashSet;

use super::{FirstBuild, Origin, compile, parse, require_room, spare_bytes, target_of};
use crate::error::unless_failed;
use crate::{Host, Result, Session, Signature};

/// Of plain compiles: what both builds may take. With the plain one and the steps, a profile stays under three.
const PLAIN_COMPILES: f64 = 1.5;
/// However quick the plain compile was, the build with probes may take this long.
const ALWAYS_ON_A_GPU_S: f64 = 4.0;
const ALWAYS_ON_THE_CPU_S: f64 = 1.7;
const LONGEST_S: f64 = 300.0;
/// For a program that came from a cache, or was compiled before hloprof looked: its plain compile in builds
/// with stamps, if XLA tuned its matmuls or convolutions, and if not.
const TUNED_PLAIN_COMPILE: f64 = 6.0;
const OTHER_PLAIN_COMPILE: f64 = 1.5;

/// Each build generates code for the program's own kernels. The copies get at least as long as that took.
fn compile_time(stamps_s: f64, origin: &Origin) -> CompileTime {
    let usual = if origin.was_tuned { TUNED_PLAIN_COMPILE } else { OTHER_PLAIN_COMPILE };
    let plain_s = origin.info.compile_s.filter(|&it| it > stamps_s / 2.0).unwrap_or(usual * stamps_s);
    let always_s = if origin.platform.is_gpu() { ALWAYS_ON_A_GPU_S } else { ALWAYS_ON_THE_CPU_S };
    let for_copies = (PLAIN_COMPILES * plain_s - 2.0 * stamps_s).max(always_s - stamps_s).max(stamps_s);
    CompileTime { of_kernels: stamps_s, for_copies: for_copies.min(LONGEST_S) }
}

pub(crate) struct ProbeBuild<H: Host> {
    pub build: H::Build,
    /// Where it has only the fusions, for each device to run alone.
    pub standalone: Option<H::Executable>,
}

impl<H: Host> Session<H> {
    /// Chooses probes by what the module has recorded so far. `None` if nothing in it can be probed.
    pub(crate) fn build_probes(&self, first: &FirstBuild<H>) -> Result<Option<ProbeBuild<H>>> {
        let origin = &first.origin;
        let progress = self.host.progress(&origin.info.name, "adding probes");
        self.collect()?;
        let Some(seen) = self.with_module(first.id, |module| module.observe()) else { return Ok(None) };
        let id = self.devices.recorder.new_module_id();
        let mut options = self.rewrite_options(origin, id)?;
        let (budget, mut speeds) = seen?;
        options.budget =
            Budget { copies: self.options.budget, room: spare_bytes(&self.host, &first.build)?, ..budget };
        speeds.compile_time = Some(compile_time(first.compile_time.as_secs_f64(), origin));
        loop {
            let rewrite = match origin.info.spans_processes {
                true => probe_apart_at(speeds, &origin.module, &options),
                false => first.mode.rewrite_at(speeds, &origin.module, &options),
            }?;
            let has_copies =
                !rewrite.text.is_empty() && rewrite.map.ops.iter().any(|op| op.timing == Timing::Copy);
            let built = has_copies.then(|| self.compile_probes(first, &rewrite.module()?));
            match built.transpose() {
                Ok(built) => {
                    built.iter().try_for_each(|built| require_room(&self.host, &built.build))?;
                    self.with_module(first.id, |module| module.start_probes(id, rewrite.map));
                    return Ok(built);
                }
                Err(error) => {
                    let cause = error.for_warning()?;
                    progress("finding the copies that XLA rejects");
                    let mut keys = FxHashSet::default();
                    let copies = rewrite.map.probes.iter().flat_map(|probe| &probe.copies);
                    let copies: Vec<_> = copies.filter(|copy| keys.insert(copy.key)).collect();
                    let found =
                        if self.compiles(first, &[])? { self.rejected(first, &copies)? } else { vec![] };
                    if found.is_empty() {
                        return Err(crate::Error::new(cause));
                    }
                    options.budget.rejected.extend(found);
                }
            }
        }
    }

    fn compile_probes(&self, first: &FirstBuild<H>, module: &Module) -> Result<ProbeBuild<H>> {
        let (host, origin) = (&self.host, &first.origin);
        if !origin.info.spans_processes {
            return Ok(ProbeBuild {
                build: compile(host, &first.request, module, origin)?,
                standalone: None,
            });
        }
        let runnable = Dump::new(module)?.runnable(target_of(origin.platform), host.keeps_donation()?)?;
        let (inputs, outputs) = (runnable.inputs, runnable.outputs);
        let signature = Signature { inputs, outputs, replicas_and_partitions: (origin.info.devices, 1) };
        let (request, executable) = host.standalone(&signature, Some(&first.request))?;
        Ok(ProbeBuild {
            build: compile(host, &request, &runnable.module, origin)?,
            standalone: Some(executable),
        })
    }

    /// By halving.
    fn rejected(&self, first: &FirstBuild<H>, copies: &[&FusionCopy]) -> Result<Vec<CopyKey>> {
        Ok(match copies {
            _ if copies.is_empty() || self.compiles(first, copies)? => Vec::new(),
            [copy] => vec![copy.key],
            _ => {
                let (left, right) = copies.split_at(copies.len() / 2);
                [self.rejected(first, left)?, self.rejected(first, right)?].concat()
            }
        })
    }

    /// In a module of their own, which takes nothing and returns a float.
    fn compiles(&self, first: &FirstBuild<H>, copies: &[&FusionCopy]) -> Result<bool> {
        let float = Array { element_type: "f32".to_owned(), sizes: Vec::new(), major_to_minor: Vec::new() };
        let signature =
            Signature { inputs: Vec::new(), outputs: vec![float], replicas_and_partitions: (1, 1) };
        let trial = || {
            let (request, _) = self.host.standalone(&signature, Some(&first.request))?;
            compile(&self.host, &request, &parse(trial_module("hloprof_trial", copies))?, &first.origin)
        };
        Ok(unless_failed(trial())?.is_some())
    }
}
