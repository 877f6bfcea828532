//! Finds a program among the launches of a trace that names none, as rocprofv3's.
//!
//! Beside it are other programs, and the autotuner's trials, whose kernels bear the program's names.

use std::ops::RangeInclusive;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::align::{Candidates, align};
use super::events::{Event, Work};
use super::schedule::{Place, Schedule};

#[derive(Default)]
struct Passes {
    /// From the first to the last event of each run through all needed places. Streams may swap some.
    whole: Vec<RangeInclusive<usize>>,
    /// The first events of those that broke off.
    broken: Vec<usize>,
}

/// `stretches` numbers each event's run of events that keep to the schedule. `needed` is sorted.
fn passes(needed: &[usize], candidates: &[Candidates], stretches: &[usize]) -> Passes {
    let (mut found, mut seen, mut first, mut last) = (Passes::default(), FxHashSet::default(), 0, 0);
    for (at, places) in candidates.iter().enumerate() {
        let mut new = places.iter().filter(|it| needed.binary_search(it).is_ok() && !seen.contains(it)).min();
        let is_detour = stretches[last] != stretches[at];
        let begins = needed.first().filter(|place| places.contains(place));
        if begins.is_some() && (seen.is_empty() || is_detour || (new.is_none() && seen.len() > 1)) {
            found.broken.extend((is_detour && !seen.is_empty()).then_some(first));
            seen.clear();
            (first, new) = (at, begins);
        }
        if let Some(place) = new.filter(|_| begins.is_some() || !seen.is_empty()) {
            seen.insert(place);
            last = at;
            if seen.len() == needed.len() {
                found.whole.push(first..=at);
                seen.clear();
            }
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
    let Passes { whole, broken } = passes(&needed, &candidates, &stretches);
    for at in whole.into_iter().flatten() {
        is_claimed[positions[at]] = true;
        with_a_pass.insert(stretches[at]);
    }
    for (at, _) in candidates.iter().enumerate().filter(|(_, places)| !places.is_empty()) {
        is_claimed[positions[at]] |= with_a_pass.contains(&stretches[at]);
    }
    // Another program's kernel may bear the name of this one's first.
    for first in broken {
        let rest = (first..stretches.len()).take_while(|&at| stretches[at] == stretches[first]);
        rest.for_each(|at| is_claimed[positions[at]] = false);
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
