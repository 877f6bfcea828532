//! Finds a program among the launches of a trace that names none, as rocprofv3's.
//!
//! Beside it are other programs, and the autotuner's trials, whose kernels bear the program's names.

use std::ops::RangeInclusive;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::align::{Candidates, align};
use super::events::{Event, Work};
use super::schedule::{Place, Schedule};

/// From the first to the last event of each run through all of `needed`. `stretches` numbers each event's run of events that keep to the schedule.
fn passes(needed: &[usize], candidates: &[Candidates], stretches: &[usize]) -> Vec<RangeInclusive<usize>> {
    let (mut found, mut next, mut first, mut last) = (Vec::new(), 0, 0, 0);
    for (at, places) in candidates.iter().enumerate() {
        let is_at = |index: usize| needed.get(index).is_some_and(|place| places.contains(place));
        if is_at(0) && (next == 0 || stretches[last] != stretches[at] || !(is_at(next) || is_at(next - 1))) {
            (first, next) = (at, 0);
        }
        if is_at(next) {
            (last, next) = (at, (next + 1) % needed.len());
            found.extend((next == 0).then_some(first..=at));
        }
    }
    found
}

/// For each of one device's events, whether it is the program's. None is, unless the program ran through once.
pub(crate) fn claimed(schedule: &Schedule, all: &[&Event]) -> Vec<bool> {
    // The next step's input may arrive at any time.
    let positions = all.iter().positions(|event| !event.work.is_upload()).collect_vec();
    let (candidates, detours) = align(schedule, &positions.iter().map(|&at| all[at]).collect_vec());
    let (detours, mut stretch) = (FxHashSet::from_iter(detours), 0);
    let number = |at| {
        stretch += usize::from(detours.contains(&at));
        stretch
    };
    let stretches = (0..candidates.len()).map(number).collect_vec();
    let seen: FxHashSet<_> = candidates.iter().flatten().collect();
    let needed = schedule.needed_places().filter(|place| seen.contains(place)).collect_vec();

    let (mut is_claimed, mut with_a_pass) = (vec![false; all.len()], FxHashSet::default());
    for at in passes(&needed, &candidates, &stretches).into_iter().flatten() {
        is_claimed[positions[at]] = true;
        with_a_pass.insert(stretches[at]);
    }
    for (at, _) in candidates.iter().enumerate().filter(|(_, places)| !places.is_empty()) {
        is_claimed[positions[at]] |= with_a_pass.contains(&stretches[at]);
    }
    // After unknown kernels, the copies that begin a step pass for a library call's.
    let is_copy = |place: &&Place| place.is_in_entry && schedule.ops[place.op].opcode == "copy";
    let leading = schedule.places.iter().take_while(is_copy).count();
    for &first in detours.iter().filter(|&&at| is_claimed[positions[at]]).collect_vec() {
        let missing = candidates[first].iter().min().is_some_and(|&place| place >= leading);
        let before = positions[..first].iter().rev().take(if missing { leading } else { 0 });
        before.take_while(|&&at| matches!(all[at].work, Work::Copy(_))).for_each(|&at| is_claimed[at] = true);
    }
    is_claimed
}
