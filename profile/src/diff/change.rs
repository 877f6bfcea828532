//! Whether some kernels' time has changed, and which op did it. `docs/diff.md` lists these rules.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::matching::{Group, Matches, launched, structure};
use crate::{Calibration, Kernel, Row, Run, rounded};

/// Of a thousand unchanged ops, some would pass a plain 95% interval.
const ERRORS: f64 = 2.0;
/// Of its kernel's change, for a fused op to be named.
const EXPLAINS: f64 = 1.0 / 3.0;
const MUCH_OF_KERNEL: f64 = 0.5;

/// By what fractions two processes of one program may differ, which no run's own error shows.
#[derive(Clone, Copy)]
pub(super) struct Drift {
    pub step: f64,
    kernel: f64,
    /// A kernel's change, against the step; and the same where it is much of the kernel.
    kernel_in_step: f64,
    much_in_step: f64,
}

impl Drift {
    /// The autotuner picks other kernels, and leaves other data in the cache for their neighbours.
    pub const GPU: Self = Self { step: 0.01, kernel: 0.05, kernel_in_step: 0.0025, much_in_step: 0.0001 };
    /// A short op takes several times as long on another core.
    pub const CPU: Self = Self { step: 0.25, kernel: 0.5, kernel_in_step: 0.05, much_in_step: 0.05 };

    pub fn marks(self, before_us: f64, after_us: f64, error_us: f64, step_us: f64) -> bool {
        let exceeds = |fraction: f64, of: f64| (after_us - before_us).abs() > fraction * of;
        let smaller_us = before_us.min(after_us);
        let matters = exceeds(self.kernel_in_step, step_us)
            || (exceeds(MUCH_OF_KERNEL, smaller_us) && exceeds(self.much_in_step, step_us));
        exceeds(ERRORS, error_us) && exceeds(self.kernel, smaller_us) && matters
    }

    /// The same for a line or a scope. Lines trade small amounts when XLA fuses otherwise, so it must matter in the step.
    /// Its error is a plain sum of its kernels', which is wide enough once.
    pub fn marks_total(self, before_us: f64, after_us: f64, error_us: f64, step_us: f64) -> bool {
        Self { much_in_step: self.kernel_in_step, ..self }.marks(
            before_us,
            after_us,
            error_us / ERRORS,
            step_us,
        )
    }
}

/// One op whose time differs. Times are for one step, unless the program's `is_per_execution`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The fused op that explains it, or else the kernel. As the second profile has it, unless it is gone.
    pub name: String,
    pub opcode: String,
    pub scope: Option<String>,
    pub source: Option<String>,
    /// Several where XLA has divided the work differently, and none where it is new or gone.
    pub kernels_before: Vec<String>,
    pub kernels_after: Vec<String>,
    /// Of the kernels.
    pub before_us: f64,
    pub after_us: f64,
    pub change_us: f64,
    pub error_us: f64,
    /// The change in the named fused op's own cost.
    pub op_change_us: Option<f64>,
    pub note: Option<String>,
}

pub(super) enum Outcome {
    Marked(Box<Change>),
    /// With its change in microseconds.
    Unmarked(f64),
    /// A time has no error, as it rests on one execution.
    Unknown,
}

/// One of the two runs that are compared.
#[derive(Clone, Copy)]
pub(super) struct Side<'p> {
    pub run: &'p Run,
    pub calibration: Option<&'p Calibration>,
}

#[derive(Clone, Copy)]
pub(super) struct Sides<'p> {
    pub before: Side<'p>,
    pub after: Side<'p>,
    pub step_us: f64,
    pub drift: Drift,
    pub is_per_execution: bool,
}

/// Without what stamps and a library call's launch add to it, which is the same in every run.
fn error_between_runs(row: &Row, calibration: Option<&Calibration>) -> Option<f64> {
    let (time_us, error_us) = row.time_us.zip(row.error_us)?;
    let systematic_us =
        calibration.map_or(0.0, |it| it.library_error_us(&row.opcode, time_us).hypot(it.disturbance_us(row)));
    Some(if error_us > systematic_us { (error_us.powi(2) - systematic_us.powi(2)).sqrt() } else { error_us })
}

/// For one step, or one execution: the time and its error.
fn total(kernels: &[Kernel], Side { run, calibration }: Side, sides: Sides) -> Option<(f64, f64)> {
    kernels.iter().try_fold((0.0, 0.0), |(us, error), &kernel| {
        let mut runs = run.weight(kernel.row);
        if sides.is_per_execution {
            // Ops that share a kernel make one execution of it between them.
            let alike = kernels.iter().filter(|&&other| launched(other) == launched(kernel));
            runs /= alike.map(|other| run.per_step(other.row)).sum::<f64>().max(f64::MIN_POSITIVE);
        }
        Some((us + kernel.row.time_us? * runs, error + error_between_runs(kernel.row, calibration)? * runs))
    })
}

pub(super) fn judge(group: &Group, sides: Sides) -> Outcome {
    let totals = total(&group.before, sides.before, sides).zip(total(&group.after, sides.after, sides));
    let Some(((before_us, one), (after_us, other))) = totals else {
        return Outcome::Unknown;
    };
    let (change_us, error_us) = (after_us - before_us, one.hypot(other));
    if !sides.drift.marks(before_us, after_us, error_us, sides.step_us) {
        return Outcome::Unmarked(change_us);
    }
    let cause = cause(group, sides, change_us);
    let kernel = group.after.first().or(group.before.first()).expect("a group is never empty").row;
    let named = cause.map_or(kernel, |(op, _)| op);
    let names = |side: &[Kernel]| side.iter().map(|kernel| kernel.row.name.clone()).collect();
    Outcome::Marked(Box::new(Change {
        name: named.name.clone(),
        opcode: named.opcode.clone(),
        scope: named.scope.clone(),
        source: named.source.clone(),
        kernels_before: names(&group.before),
        kernels_after: names(&group.after),
        before_us: rounded(before_us),
        after_us: rounded(after_us),
        change_us: rounded(change_us),
        error_us: rounded(error_us),
        op_change_us: cause.map(|(_, us)| rounded(us)),
        note: note(group, sides),
    }))
}

/// The fused op whose own cost moved most in the kernel's direction, and by how much.
fn cause<'p>(group: &Group<'p>, sides: Sides, change_us: f64) -> Option<(&'p Row, f64)> {
    let ops = |side: &[Kernel<'p>]| {
        let all = side.iter().flat_map(|kernel| kernel.ops);
        all.sorted_by(|a, b| b.self_us.unwrap_or_default().total_cmp(&a.self_us.unwrap_or_default()))
    };
    let matches = Matches::new(ops(&group.before), ops(&group.after))
        .by(|op| Some((&op.opcode, &op.scope, &op.source)))
        .by(|op| Some((&op.opcode, &op.scope)))
        .by(|op| Some(&op.opcode));
    let cost = |op: Option<&Row>, Side { run, .. }| match op {
        Some(op) => Some((op.self_us? * run.per_step(op), op.error_us? * run.per_step(op))),
        None => Some((0.0, 0.0)),
    };
    let moved = matches.into_sides().filter_map(|(old, new)| {
        let ((before, one), (after, other)) = (cost(old, sides.before)?, cost(new, sides.after)?);
        let is_clear = (after - before).abs() > one.hypot(other) && (after - before) / change_us >= EXPLAINS;
        Some((new.or(old)?, after - before)).filter(|_| is_clear)
    });
    moved.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))
}

fn note(group: &Group, sides: Sides) -> Option<String> {
    let (&old, &new) = match (group.before.first(), group.after.first()) {
        (Some(old), Some(new)) => (old, new),
        (None, _) => return Some("new".to_owned()),
        (_, None) => return Some("gone".to_owned()),
    };
    if old.row.shape.is_empty() || new.row.shape.is_empty() {
        return None;
    }
    let [before, after] = [&group.before, &group.after].map(|side| {
        side.iter().flat_map(|kernel| kernel.ops).map(|op| op.opcode.as_str()).collect::<BTreeSet<_>>()
    });
    let listed = |word, one: &BTreeSet<&str>, other| {
        (!one.is_subset(other)).then(|| format!("{word} {}", one.difference(other).join(", ")))
    };
    let mut notes = Vec::new();
    if old.row.opcode != new.row.opcode {
        notes.push(format!("was a {}, is a {}", old.row.opcode, new.row.opcode));
    } else {
        notes.extend(listed("gained", &after, &before).into_iter().chain(listed("lost", &before, &after)));
    }
    if notes.is_empty() && (structure(old) != structure(new) || group.before.len() != group.after.len()) {
        notes.push("its ops or shapes differ".to_owned());
    }
    let [then, now] = [sides.before.run.per_step(old.row), sides.after.run.per_step(new.row)].map(rounded);
    notes.extend(
        (then != now && !sides.is_per_execution).then(|| format!("runs {now} times a step, not {then}")),
    );
    (!notes.is_empty()).then(|| notes.join(Row::NOTE_SEPARATOR))
}
