//! What has changed between two profiles.

mod change;
mod lines;
mod matching;
mod work;

use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;

pub use self::change::Change;
use self::change::{Drift, Outcome, Side, Sides, judge};
use self::matching::Matches;
use crate::{Estimate, Kernel, Mode, ModuleProfile, Profile, Run, rounded};

/// A smaller change in the GPU's clock rate marks no kernel.
const CLOCK_DRIFT: f64 = 0.03;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    pub programs: Vec<ProgramDiff>,
    pub warnings: Vec<String>,
}

/// One program, on the device on which its step took longest.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProgramDiff {
    pub module: String,
    pub device: String,
    pub step_before: Option<Estimate>,
    pub step_after: Option<Estimate>,
    /// Whether the two steps differ by more than their errors and `step_drift`. `None` if either has none.
    pub is_step_marked: Option<bool>,
    /// By what fraction they must also differ, as two processes do by more than their errors show.
    pub step_drift: f64,
    /// An imported trace does not tell its steps, so changes are those of one execution.
    pub is_per_execution: bool,
    /// The largest first.
    pub changes: Vec<Change>,
    /// How many other kernels were compared, and their changes together.
    pub unmarked: usize,
    pub unmarked_us: f64,
    /// How many have no error in one of the profiles, and so were not compared.
    pub unknown: usize,
}

/// What one side of a [`ProgramDiff`] was taken from.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Compared<'p> {
    pub profile: &'p Profile,
    pub module: &'p ModuleProfile,
    pub run: &'p Run,
}

/// The two runs behind a [`ProgramDiff`].
#[derive(Clone, Copy)]
pub struct Pair<'p> {
    pub before: Compared<'p>,
    pub after: Compared<'p>,
    drift: Drift,
    has_whole_steps: bool,
}

impl Pair<'_> {
    /// Whether the rows of both add up to a step: every op was timed, and the steps are known.
    pub fn has_whole_steps(&self) -> bool {
        self.has_whole_steps
    }

    /// Why a step of one may not do the work of a step of the other.
    pub fn different_work(&self) -> Option<String> {
        work::doubt(self.before, self.after, self.has_whole_steps)
    }

    /// Whether a sum over kernels has changed by more than two processes differ.
    pub fn marks(&self, before_us: f64, after_us: f64, error_us: f64) -> bool {
        let step_us = self.before.run.step.map_or(0.0, |step| step.median_us);
        self.drift.marks_total(before_us, after_us, error_us, step_us)
    }
}

impl ProgramDiff {
    /// By what fraction of the step it is surely slower: by the step's own time if that is marked, or else by
    /// its marked ops, less what the others have saved. `None` if nothing in it could be compared.
    pub fn slowdown(&self) -> Option<f64> {
        let (before, after) = (self.step_before?.median_us, self.step_after?.median_us);
        let of_ops: f64 = self.changes.iter().map(|change| change.change_us).sum();
        let us = if self.is_step_marked? {
            after - before
        } else {
            of_ops.min((of_ops + self.unmarked_us).max(0.0))
        };
        Some(us / before).filter(|fraction| fraction.is_finite())
    }
}

impl Diff {
    /// Set-up programs are left out, unless `all` are wanted.
    pub fn of(before: &Profile, after: &Profile, all: bool) -> Self {
        Self::with_pairs(before, after, all).0
    }

    /// Also gives what each of its programs was taken from.
    pub fn with_pairs<'p>(before: &'p Profile, after: &'p Profile, all: bool) -> (Self, Vec<Pair<'p>>) {
        let [old_set_up, new_set_up] = [before, after].map(Profile::set_up);
        let is_shown = |set_up: &HashSet<u32>, module: &ModuleProfile| all || !set_up.contains(&module.id);
        let mut matches = Matches::new(&before.modules, &after.modules)
            .by(|module| Some((&module.name, signature(module))))
            .by(|module| Some(&module.name));
        matches.pairs.retain(|(old, new)| is_shown(&old_set_up, old) || is_shown(&new_set_up, new));
        matches.removed.retain(|old| is_shown(&old_set_up, old));
        matches.added.retain(|new| is_shown(&new_set_up, new));

        let (mut programs, mut warnings) = (Vec::new(), Vec::new());
        let mut warn = |warning| warnings.push(warning);
        if let ([old], [new]) = (&matches.removed[..], &matches.added[..]) {
            warn(format!("{} is compared with {}, as each is in one profile only", old.name, new.name));
            matches = matches.by(|_| Some(()));
        }
        for (modules, which) in [(&matches.removed, "first"), (&matches.added, "second")] {
            for module in modules {
                let (name, id, us) = (&module.name, module.id, module.total_us());
                warn(format!(
                    "{name} (module {id}, {us:.0} µs in all) is not compared: only the {which} profile has it"
                ));
            }
        }
        matches.pairs.sort_by(|a, b| b.1.total_us().total_cmp(&a.1.total_us()));
        for (old, new) in matches.pairs {
            programs.extend(compare((before, old), (after, new), &mut warn));
        }
        let (programs, pairs) = programs.into_iter().unzip();
        (Self { programs, warnings: warnings.into_iter().unique().collect() }, pairs)
    }
}

fn compare<'p>(
    (first, old): (&'p Profile, &'p ModuleProfile),
    (second, new): (&'p Profile, &'p ModuleProfile),
    mut warn: impl FnMut(String),
) -> Option<(ProgramDiff, Pair<'p>)> {
    let (before, after) = old.slowest_run().zip(new.slowest_run())?;
    let name = &new.name;
    let devices = [first.device(&before.device), second.device(&after.device)];
    if let [Some(one), Some(other)] = devices
        && one.model != other.model
    {
        warn(format!("the profiles are from different devices: {} and {}", one.model, other.model));
    }
    let clocks = before.sm_clock_mhz.zip(after.sm_clock_mhz);
    let clock_change = clocks.map_or(0.0, |(one, other)| (one - other).abs() / one);
    if let Some((one, other)) = clocks.filter(|_| clock_change > CLOCK_DRIFT) {
        warn(format!("{name} ran at {one:.0} MHz and then at {other:.0} MHz, which alone changes its times"));
    }
    if old.mode != new.mode {
        warn(format!("{name} was profiled in {} mode and then in {} mode", old.mode, new.mode));
    }
    let [is_old_partial, is_new_partial] =
        [(old, before), (new, after)].map(|(module, run)| !module.unselected(run).is_empty());
    if is_old_partial || is_new_partial {
        warn(format!("only some ops of {name} were timed, so new or removed ones may be missed"));
    }

    let is_per_execution = [(old, before), (new, after)]
        .iter()
        .any(|(module, run)| module.mode == Mode::Import && run.step.is_none());
    if is_per_execution {
        warn(format!(
            "a trace of {name} does not tell its steps, so one execution of each kernel is compared, however often it ran"
        ));
    }

    let mut drift = if before.is_on_cpu() || after.is_on_cpu() { Drift::CPU } else { Drift::GPU };
    // A warmer GPU runs slower. In whole percent, as the table says it.
    drift.step = ((drift.step + clock_change.min(CLOCK_DRIFT)) * 100.0).round() / 100.0;
    let step_us = before.step.map_or(0.0, |step| step.median_us);
    let is_marked = |(one, other): (Estimate, Estimate)| {
        let least_us =
            one.error_us?.hypot(other.error_us?).max(drift.step * one.median_us.min(other.median_us));
        Some((other.median_us - one.median_us).abs() > least_us)
    };
    let mut program = ProgramDiff {
        module: new.name.clone(),
        device: after.device.clone(),
        step_before: before.step,
        step_after: after.step,
        is_step_marked: before.step.zip(after.step).and_then(is_marked),
        step_drift: drift.step,
        is_per_execution,
        changes: Vec::new(),
        unmarked: 0,
        unmarked_us: 0.0,
        unknown: 0,
    };
    let pair = Pair {
        before: Compared { profile: first, module: old, run: before },
        after: Compared { profile: second, module: new, run: after },
        drift,
        has_whole_steps: !(is_per_execution || is_old_partial || is_new_partial),
    };
    let [one, other] = devices.map(|device| device?.calibration.as_ref());
    let (old, new) = (Side { run: before, calibration: one }, Side { run: after, calibration: other });
    for group in matching::kernels(timed(before), timed(after)) {
        if (group.before.is_empty() && is_old_partial) || (group.after.is_empty() && is_new_partial) {
            continue;
        }
        match judge(&group, Sides { before: old, after: new, step_us, drift, is_per_execution }) {
            Outcome::Marked(change) => program.changes.push(*change),
            Outcome::Unmarked(us) => {
                program.unmarked += 1;
                program.unmarked_us = rounded(program.unmarked_us + us);
            }
            Outcome::Unknown => program.unknown += 1,
        }
    }
    program.changes.sort_by(|a, b| b.change_us.abs().total_cmp(&a.change_us.abs()));
    Some((program, pair))
}

fn timed(run: &Run) -> Vec<Kernel<'_>> {
    run.kernels().filter(|kernel| kernel.row.time_us.is_some()).collect()
}

/// Its arguments and results, which tell apart two compiles of one function.
fn signature(module: &ModuleProfile) -> Option<String> {
    Some(module.parsed()?.attribute("entry_computation_layout")?.to_owned())
}
