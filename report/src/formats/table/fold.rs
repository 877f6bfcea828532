//! Folds the lines of a kernel's tree that say little into one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use hloprof_profile::Row;
use itertools::Itertools;

use super::tree::Line;
use crate::view::descending;

/// Of its kernel's time, or of its bytes where it has no time, for a load or a store to be small.
const SMALL: f64 = 0.02;

fn folded<'a>(lines: &[Line], what: &str) -> Line<'a> {
    let timed = || lines.iter().map(|line| &line.row).filter(|row| row.self_us.is_some());
    let self_us = timed().filter_map(|row| row.self_us).reduce(|a, b| a + b);
    // Loads divide what was measured for several at once, so their errors do not add up in squares.
    let power = if lines[0].part.is_some() { 1.0 } else { 2.0 };
    let errors: Option<f64> = timed().map(|row| Some(row.error_us?.powf(power))).sum();
    let row = Row {
        name: format!("{} {what}", lines.len()),
        self_us,
        error_us: self_us.and(errors).map(|sum| sum.powf(1.0 / power)),
        bytes: lines.iter().filter_map(|line| line.row.bytes).reduce(u64::saturating_add),
        ..Row::default()
    };
    let (part, is_estimate) = (lines[0].part, lines.iter().any(|line| line.is_estimate));
    Line { row: Cow::Owned(row), part, is_estimate, is_fold: true, ..Line::default() }
}

pub(super) fn cost(row: &Row) -> Option<f64> {
    row.self_us.or(row.alone_us)
}

/// The names of all but the `most` expensive lines.
fn minor(lines: &[Line], most: usize) -> HashSet<String> {
    let clear = |row: &Row| cost(row).filter(|&us| Some(us) >= row.error_us);
    let ranked = lines.iter().map(|line| &line.row).sorted_by(|a, b| descending(clear(a), clear(b)));
    ranked.skip(most).map(|row| row.name.clone()).collect()
}

/// An op that stays hangs from the nearest one above it that does.
pub(super) fn ops(lines: Vec<Line>, most: usize) -> Vec<Line> {
    let minor = minor(&lines, most);
    let says_little = |Line { row, is_chosen, .. }: &Line| {
        let is_below_error = match cost(row) {
            Some(us) => Some(us) < row.error_us,
            None => row.inclusive_us.is_none() || row.inclusive_us < row.inclusive_error_us,
        };
        (is_below_error || minor.contains(&row.name)) && !is_chosen && row.unhidden_us.is_none()
    };
    if lines.iter().filter(|line| says_little(line)).count() < 2 {
        return lines;
    }
    let (mut kept, mut small, mut stand_ins) = (Vec::new(), Vec::new(), HashMap::<_, Option<String>>::new());
    for mut line in lines {
        if let Some(above) = line.row.dominator.as_ref().and_then(|above| stand_ins.get(above)) {
            line.row.to_mut().dominator.clone_from(above);
        }
        if says_little(&line) {
            stand_ins.insert(line.row.name.clone(), line.row.dominator.clone());
            small.push(line);
        } else {
            kept.push(line);
        }
    }
    kept.push(folded(&small, "more ops"));
    kept
}

/// `lines` has the loads together, and the stores.
pub(super) fn traffic<'a>(lines: Vec<Line<'a>>, kernel: &Row, most: usize) -> Vec<Line<'a>> {
    let is_little = |row: &Row| match row.self_us.zip(kernel.time_us) {
        Some((us, whole_us)) => us < SMALL * whole_us || Some(us) < row.error_us,
        None => row.bytes.zip(kernel.bytes).is_some_and(|(own, all)| (own as f64) < SMALL * all as f64),
    };
    let mut shown = Vec::new();
    for (kind, of_kind) in &lines.into_iter().chunk_by(|line| line.part) {
        let of_kind = of_kind.collect_vec();
        let minor = minor(&of_kind, most);
        let is_small =
            |line: &Line| (is_little(&line.row) || minor.contains(&line.row.name)) && !line.is_chosen;
        match kind.filter(|_| of_kind.iter().filter(|line| is_small(line)).count() > 1) {
            Some(kind) => {
                let (small, large): (Vec<_>, Vec<_>) = of_kind.into_iter().partition(is_small);
                let size = if small.iter().all(|line| is_little(&line.row)) { "small" } else { "more" };
                shown.extend(large.into_iter().chain([folded(&small, &format!("{size} {kind}s"))]));
            }
            None => shown.extend(of_kind),
        }
    }
    shown
}
