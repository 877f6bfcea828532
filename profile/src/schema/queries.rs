//! What the views and `diff` ask of a profile.

use std::collections::HashSet;

use hlo_parser::{Module, OpClass};
use hloprof_model::Platform;
use rustc_hash::FxHashSet;

use crate::{DeviceProfile, KernelLaunch, ModuleProfile, Profile, Row, Run, WallClock};

/// The cheapest modules, up to this much of the whole together, count as set-up.
const SET_UP_SHARE: f64 = 0.01;

/// A top-level op, with the ops fused into it.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'p> {
    pub row: &'p Row,
    pub ops: &'p [Row],
}

impl<'p> Kernel<'p> {
    pub fn rows(self) -> impl Iterator<Item = &'p Row> {
        [self.row].into_iter().chain(self.ops)
    }
}

impl Profile {
    /// The ids of the modules that took under 1% together, or that only copy, as JAX's do to put an
    /// array on a device.
    pub fn set_up(&self) -> HashSet<u32> {
        let only_copies = |module: &ModuleProfile| {
            module.runs.iter().flat_map(|run| &run.rows).all(|row| row.opcode == "copy")
        };
        let computing = self.modules.iter().filter(|module| !only_copies(module));
        let total: f64 = computing.map(ModuleProfile::total_us).sum();
        let mut allowance = SET_UP_SHARE * total;
        let is_set_up = |module: &&ModuleProfile| {
            if !only_copies(module) {
                allowance -= module.total_us();
            }
            total > 0.0 && (only_copies(module) || allowance > 0.0)
        };
        let modules = self.modules.iter().rev().filter(is_set_up);
        let has_clock = |it: &ModuleProfile| it.runs.iter().any(|run| self.wall_clock_of(it, run).is_some());
        modules.filter(|module| !has_clock(module)).map(|module| module.id).collect()
    }

    /// A wall clock goes with the module whose calls are its steps, or else with the most expensive.
    pub fn wall_clock_of(&self, module: &ModuleProfile, run: &Run) -> Option<&WallClock> {
        let clock = self.wall_clocks.iter().flatten().find(|it| it.device == run.device)?;
        let name = &clock.steady.as_ref()?.module;
        let there = self.modules.iter().filter(|it| it.runs.iter().any(|it| it.device == run.device));
        (there.min_by_key(|it| it.name != *name)?.id == module.id).then_some(clock)
    }

    pub fn device(&self, name: &str) -> Option<&DeviceProfile> {
        self.devices.iter().find(|device| device.device == name)
    }
}

impl ModuleProfile {
    pub fn slowest_run(&self) -> Option<&Run> {
        let step_us = |run: &Run| run.step.map_or(0.0, |step| step.median_us);
        // Where a trace shows no steps, all that a device ran decides.
        self.runs.iter().max_by(|a, b| {
            step_us(a).total_cmp(&step_us(b)).then_with(|| a.total_us().total_cmp(&b.total_us()))
        })
    }

    /// The text of a row's `source`, if the profile has it.
    pub fn code(&self, place: &str) -> Option<&str> {
        self.sources.as_ref()?.line(place).map(str::trim)
    }

    /// `None` if the text is damaged.
    pub fn parsed(&self) -> Option<Module> {
        Module::parse(self.hlo.as_str()).ok()
    }

    /// A step's peak of device memory: XLA's own figure, or else what the schedule gives.
    pub fn peak_bytes(&self) -> Option<u64> {
        let from_schedule = || Some(hloprof_instrument::memory_peak(&self.parsed()?).ok()?.bytes);
        self.runs.iter().find_map(|run| run.peak_bytes).or_else(from_schedule)
    }

    /// The ops that do work and have no row, as `--op` left them out.
    pub fn unselected(&self, run: &Run) -> Vec<String> {
        let Some(module) = self.parsed() else { return Vec::new() };
        let listed: FxHashSet<_> = run.rows.iter().map(|row| row.name.as_str()).collect();
        let (mut pending, mut seen, mut missing) = (vec![module.entry()], FxHashSet::default(), Vec::new());
        while let Some(computation) = pending.pop() {
            for op in computation.instructions().filter(|op| op.class() != OpClass::Free && op.is_named()) {
                missing.extend((!listed.contains(op.name())).then(|| op.name().to_owned()));
                if op.class() == OpClass::ControlFlow {
                    pending.extend(op.callees().filter(|body| seen.insert(body.id())));
                }
            }
        }
        missing
    }
}

impl Run {
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'_>> {
        let groups = self.rows.chunk_by(|_, next| next.fusion.is_some());
        groups.filter_map(<[Row]>::split_first).map(|(row, ops)| Kernel { row, ops })
    }

    /// Whether probes divided any of its kernels.
    pub fn was_probed(&self) -> bool {
        self.rows.iter().any(|row| row.base_us.is_some())
    }

    pub fn is_on_cpu(&self) -> bool {
        self.device.starts_with(Platform::Host.name())
    }

    /// How often an op runs in the mean step.
    pub fn per_step(&self, row: &Row) -> f64 {
        row.count.unwrap_or_default() as f64 / self.steps.max(1) as f64
    }

    /// What turns a figure of a kernel's median execution into its total in a step.
    pub fn weight(&self, kernel: &Row) -> f64 {
        let ratio =
            kernel.mean_us.zip(kernel.time_us.filter(|&us| us > 0.0)).map(|(mean, median)| mean / median);
        self.per_step(kernel) * ratio.unwrap_or(1.0)
    }
}

impl Row {
    /// Times `count`, this is its total. A median alone would leave out a loop's slow trips.
    pub fn mean_or_median_us(&self) -> Option<f64> {
        self.mean_us.or(self.time_us)
    }

    /// Of the kernels that it launched, the longest.
    pub fn main_launch(&self) -> Option<&KernelLaunch> {
        self.kernel_details.iter().flatten().max_by(|a, b| a.time_us.total_cmp(&b.time_us))
    }
}
