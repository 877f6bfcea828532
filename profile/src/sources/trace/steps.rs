//! Where a trace's steps begin, and which of them it holds whole.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::counts::{self, Counted};
use super::executions::Launches;
use super::owners::Owner;
use super::schedule::{Schedule, Shows};

/// Collectives run beside the rest, so their place says nothing of their time.
fn place_in_line(execution: &Launches, schedule: &Schedule) -> Option<usize> {
    let is_in_line =
        matches!(execution.owner, Owner::Op(op) if !matches!(schedule.shows[op], Shows::Collective(_)));
    execution.places.first().copied().filter(|_| is_in_line)
}

/// The owners that run throughout, each time after as many executions of the `busiest`.
fn regular<'a>(all: &'a [Launches], busiest: &Owner) -> FxHashSet<&'a Owner> {
    let (mut passed, mut seen) = (0, FxHashMap::<_, (usize, Option<usize>, usize, bool)>::default());
    for Launches { owner, .. } in all {
        passed += usize::from(owner == busiest);
        let again = |(last, period, count, is_even): &mut (usize, Option<usize>, usize, bool)| {
            *is_even &= *period.get_or_insert(passed - *last) == passed - *last;
            (*last, *count) = (passed, *count + 1);
        };
        seen.entry(owner).and_modify(again).or_insert((passed, None, 1, true));
    }
    seen.retain(|_, &mut (_, period, count, is_even)| is_even && passed <= (count + 1) * period.unwrap_or(0));
    seen.into_keys().collect()
}

/// An execution of the op with which steps begin: the entry's first, or with no HLO one that seems to run once in each.
fn anchor(all: &[Launches], schedule: Option<&Schedule>) -> Option<usize> {
    let found = if let Some(schedule) = schedule {
        let in_entry = all.iter().enumerate().filter(|(_, it)| it.is_in_entry);
        in_entry.min_by_key(|(_, it)| place_in_line(it, schedule).unwrap_or(usize::MAX))
    } else {
        let counts = all.iter().counts_by(|it| &it.owner);
        let is_xlas =
            |it: &Launches| it.events[0].labels.module.is_some() || matches!(it.owner, Owner::Named(_));
        let firsts = all.iter().enumerate().filter(|(_, it)| is_xlas(it)).unique_by(|(_, it)| &it.owner);
        let firsts = firsts.collect_vec();
        let regular = regular(all, firsts.iter().map(|it| &it.1.owner).max_by_key(|it| counts[it])?);
        let owners = firsts.iter().map(|(_, it)| Counted {
            is_regular: regular.contains(&it.owner),
            count: counts[&it.owner] as u64,
            ends: Some([all.first(), all.last()].map(|end| end.is_some_and(|end| end.owner == it.owner))),
            labels: &it.events[0].labels,
        });
        let steps = counts::steps(owners.collect())?;
        firsts.into_iter().find(|(_, it)| counts[&it.owner] as u64 == steps)
    };
    found.map(|(at, _)| at)
}

/// Whether they reach from the first to the last of the entry's ops that must launch a kernel.
fn spans_entry(executions: &[Launches], schedule: &Schedule) -> bool {
    let mut needed = schedule.needed_places();
    let seen = || executions.iter().flat_map(|it| it.places);
    needed.next().is_none_or(|first| seen().any(|&at| at <= first))
        && needed.next_back().is_none_or(|last| seen().any(|&at| at >= last))
}

/// All but a step at either end that the trace has only a part of. `None` if that leaves none.
fn whole(all: &[Launches], anchor: usize, schedule: Option<&Schedule>) -> Option<Range<usize>> {
    let starts: Vec<_> = (0..all.len()).filter(|&at| all[at].owner == all[anchor].owner).collect();
    let (first, last) = (*starts.first()?, *starts.last()?);
    let counts = all.iter().counts_by(|it| &it.owner);
    // The entry's ops alone are the same in every step, whatever its loops and branches do.
    let size = |part: &[Launches]| match schedule {
        Some(_) => part.iter().filter(|it| it.is_in_entry).map(|it| &it.owner).collect::<BTreeSet<_>>().len(),
        None => part.iter().filter(|it| 2 * counts[&it.owner] > starts.len()).map(|it| it.events.len()).sum(),
    };
    let sizes: BTreeSet<_> = starts.windows(2).map(|pair| size(&all[pair[0]..pair[1]])).collect();
    let (head, tail, usual) = (size(&all[..first]), size(&all[last..]), sizes.first().copied());
    let begins_late = match schedule {
        Some(schedule) => {
            all[..first].iter().any(|it| place_in_line(it, schedule) > place_in_line(&all[anchor], schedule))
        }
        // The two ends may make up a step between them, unless they cut one op in two.
        None => {
            sizes.len() == 1
                && (Some(head + tail) != usual || (head > 0 && all[0].owner == all[all.len() - 1].owner))
        }
    };
    // Otherwise, what comes before the anchor is the first step's own beginning.
    let (from, head) = if begins_late { (first, 0) } else { (0, head) };
    let ends_early = match (usual, schedule) {
        (Some(usual), _) => head + tail < usual,
        (None, Some(schedule)) => !spans_entry(&all[from..], schedule),
        (None, None) => false,
    };
    Some(if ends_early { first..last } else { from..all.len() }).filter(|kept| !kept.is_empty())
}

/// The whole steps of a trace that does not number them.
pub(super) fn found<'a, 'e>(
    all: &'a [Launches<'e>],
    schedule: Option<&Schedule>,
) -> Option<Vec<&'a [Launches<'e>]>> {
    let at = anchor(all, schedule)?;
    // What comes before the first anchor is the first step's beginning.
    let (anchor, mut anchors) = (&all[at].owner, 0);
    let steps = all[whole(all, at, schedule)?].chunk_by(|one, next| {
        anchors += usize::from(one.owner == *anchor);
        next.owner != *anchor || anchors == 0
    });
    Some(steps.collect())
}

/// The whole steps of executions that are sorted by their steps' numbers.
pub(super) fn as_told<'a, 'e>(all: &'a [Launches<'e>]) -> Option<Vec<&'a [Launches<'e>]>> {
    let steps = all.chunk_by(|one, next| one.events[0].when.step == next.events[0].when.step);
    let mut steps = steps.sorted_by_key(|step| step[0].events[0].when.start_ns).collect_vec();
    // The recording may start or stop while the device is at work. That step lacks what the others begin or end with.
    let is_cut = |at: usize, end: fn(&'a [Launches<'e>]) -> Option<&'a Launches<'e>>| {
        let own: FxHashSet<_> = steps[at].iter().map(|it| &it.owner).collect();
        let mut others = steps[..at].iter().chain(&steps[at + 1..]).filter_map(|&step| end(step));
        steps.len() > 1 && !others.any(|it| own.contains(&it.owner))
    };
    let (begins_late, ends_early) = (is_cut(0, <[_]>::first), is_cut(steps.len() - 1, <[_]>::last));
    if ends_early {
        steps.pop();
    }
    if begins_late {
        steps.remove(0);
    }
    Some(steps).filter(|steps| !steps.is_empty())
}

/// What the HLO does not account for, and the median step does not have.
pub(super) fn strays<'a>(steps: &[&'a [Launches]], has_hlo: bool) -> FxHashSet<&'a Owner> {
    let unknown =
        |step: &&'a [Launches]| step.iter().map(|it| &it.owner).filter(|it| it.is_unknown()).unique();
    let seen = steps.iter().flat_map(unknown).counts().into_iter();
    let mut rare: FxHashSet<_> = seen.filter(|(_, count)| 2 * count <= steps.len()).map(|it| it.0).collect();
    // Branches that take turns are each rare, but most steps have one.
    let may_be_branch =
        |it: &&Launches| !has_hlo && it.events[0].labels.op.is_some() && rare.contains(&it.owner);
    if 2 * steps.iter().filter(|step| step.iter().any(|it| may_be_branch(&it))).count() > steps.len() {
        let branches = steps.iter().copied().flatten().filter(may_be_branch).map(|it| &it.owner).collect();
        rare = &rare - &branches;
    }
    rare
}
