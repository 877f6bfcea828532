//! Where a trace's steps begin, and which of them it holds whole.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::executions::Launches;
use super::owners::Owner;
use super::schedule::{Schedule, Shows};

/// Collectives run beside the rest, so their place says nothing of their time.
fn place_in_line(execution: &Launches, schedule: &Schedule) -> Option<usize> {
    let is_in_line =
        matches!(execution.owner, Owner::Op(op) if !matches!(schedule.shows[op], Shows::Collective(_)));
    execution.places.first().copied().filter(|_| is_in_line)
}

/// An execution of the op with which steps begin: the entry's first, or with no HLO one that ran least often.
pub(super) fn anchor(all: &[Launches], schedule: Option<&Schedule>) -> Option<usize> {
    let found = if let Some(schedule) = schedule {
        let in_entry = all.iter().enumerate().filter(|(_, it)| it.is_in_entry);
        in_entry.min_by_key(|(_, it)| place_in_line(it, schedule).unwrap_or(usize::MAX))
    } else {
        let counts = all.iter().counts_by(|it| &it.owner);
        let is_xlas =
            |it: &Launches| it.events[0].labels.module.is_some() || matches!(it.owner, Owner::Named(_));
        all.iter().enumerate().filter(|(_, it)| is_xlas(it)).min_by_key(|(_, it)| counts[&it.owner])
    };
    found.map(|(at, _)| at)
}

/// Whether they reach from the first to the last of the entry's ops that must launch a kernel.
fn spans_entry(executions: &[Launches], schedule: &Schedule) -> bool {
    let mut needed = schedule.places.iter().positions(|place| {
        let shows = &schedule.shows[place.op];
        place.is_in_entry
            && matches!(shows, Shows::Generated { may_be_copy: false, .. } | Shows::Library { always: true })
    });
    let seen = || executions.iter().flat_map(|it| it.places);
    needed.next().is_none_or(|first| seen().any(|&at| at <= first))
        && needed.next_back().is_none_or(|last| seen().any(|&at| at >= last))
}

/// All but a step at either end that the trace has only a part of. `None` if that leaves none.
pub(super) fn whole(all: &[Launches], anchor: usize, schedule: Option<&Schedule>) -> Option<Range<usize>> {
    let starts: Vec<_> = (0..all.len()).filter(|&at| all[at].owner == all[anchor].owner).collect();
    let (first, last) = (*starts.first()?, *starts.last()?);
    // The entry's ops alone are the same in every step, whatever its loops and branches do.
    let size = |part: &[Launches]| match schedule {
        Some(_) => part.iter().filter(|it| it.is_in_entry).map(|it| &it.owner).collect::<BTreeSet<_>>().len(),
        None => part.len(),
    };
    let sizes: BTreeSet<_> = starts.windows(2).map(|pair| size(&all[pair[0]..pair[1]])).collect();
    let (head, tail, usual) = (size(&all[..first]), size(&all[last..]), sizes.first().copied());
    let begins_late = match schedule {
        Some(schedule) => {
            all[..first].iter().any(|it| place_in_line(it, schedule) > place_in_line(&all[anchor], schedule))
        }
        None => sizes.len() == 1 && Some(head + tail) != usual,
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
