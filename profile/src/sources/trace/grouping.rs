//! Which of a trace's kernels and copies make up one execution of an op.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Candidates;
use super::events::{Event, Work};
use super::executions::Launches;
use super::owners::Owner;
use super::schedule::{Schedule, Shows, is_collective_kernel, kernel_name};

/// The trace's own word holds over the schedule's.
fn owner(event: &Event, places: &[usize], schedule: Option<&Schedule>) -> Owner {
    let named = event.labels.leaf_op();
    let kernel = |ops| Owner::Kernel(event.work.name().to_owned(), ops);
    let Some(schedule) = schedule else {
        return named.map_or_else(|| kernel(Vec::new()), |name| Owner::Named(name.to_owned()));
    };
    let ops = places.iter().map(|&place| schedule.places[place].op).sorted_unstable().dedup().collect_vec();
    match (named.map(|name| schedule.by_name.get(name).ok_or(name)), &ops[..]) {
        (Some(Ok(&op)), _) if schedule.shows[op] != Shows::Control => Owner::Op(op),
        (Some(Err(_)), &[op]) if schedule.hides_a_name(op) => Owner::Op(op),
        (Some(Err(name)), _) => Owner::Named(name.to_owned()),
        (_, &[op]) => Owner::Op(op),
        _ => kernel(ops),
    }
}

/// Whether the op's first kernel, when it comes again, must be that of another execution. A library may launch one many times.
fn launches_once(first: &Event) -> bool {
    let (kernel, op) = (first.work.name(), first.labels.op.as_deref().unwrap_or_default());
    kernel == kernel_name(op) || op.contains("fusion") || is_collective_kernel(kernel)
}

/// The ops that upload in at most half of their calls, as cuFFT does its plan in the first.
fn with_rare_uploads<'e>(events: &[&'e Event]) -> FxHashSet<&'e str> {
    let call = |event: &&'e Event| event.labels.leaf_op().zip(event.when.call);
    let uploads =
        events.iter().filter(|it| it.work.is_upload()).filter_map(call).unique().counts_by(|it| it.0);
    let calls =
        events.iter().filter_map(call).filter(|it| uploads.contains_key(it.0)).unique().counts_by(|it| it.0);
    uploads.into_iter().filter(|(op, count)| 2 * count <= calls[op]).map(|it| it.0).collect()
}

pub(super) fn grouped<'e>(
    events: &[&'e Event],
    candidates: &'e [Candidates],
    schedule: Option<&Schedule>,
) -> Vec<Launches<'e>> {
    let (mut all, mut latest) = (Vec::<Launches>::new(), BTreeMap::<Owner, usize>::new());
    // The last execution apart from collectives, whose kernels run beside the others, and the last of each stream.
    let (mut in_line, mut on_stream) = (None, FxHashMap::default());
    let has_one_op = events.iter().filter_map(|event| event.labels.op.as_ref()).all_equal();
    let set_up = with_rare_uploads(events);
    for (&event, places) in events.iter().zip(candidates) {
        let is_set_up =
            event.work.is_upload() && event.labels.leaf_op().is_some_and(|op| set_up.contains(op));
        let owner = if is_set_up {
            Owner::Kernel(event.work.name().to_owned(), Vec::new())
        } else {
            owner(event, places, schedule)
        };
        let places = if is_set_up { &[] } else { &places[..] };
        let place = schedule.zip(places.first()).map(|(schedule, &at)| &schedule.places[at]);
        let shows =
            if let Owner::Op(op) = owner { schedule.map(|schedule| &schedule.shows[op]) } else { None };
        let goes_on = |&at: &usize| {
            let (first, call) = (all[at].events[0], event.when.call);
            let is_named = event.labels.leaf_op().is_some() && !owner.is_kernel();
            let has_several =
                matches!(shows, Some(Shows::Library { .. } | Shows::Generated { has_several: true, .. }));
            let is_repeat = first.work.name() == event.work.name();
            let starts_again = is_repeat && place.is_some_and(|place| place.is_alone);
            let (follows, is_one_call) = (in_line == Some(at), first.when.call == call);
            // XLA runs some ops as a copy and then a kernel, each in a call of its own.
            let is_next_part = follows
                && matches!(first.work, Work::Copy(_))
                && all[at].events.len() == 1
                && matches!(event.work, Work::Kernel(_));
            let is_same_run = match (is_named, call) {
                (false, _) => has_several && follows && is_one_call && !starts_again,
                (true, Some(_)) => is_one_call || is_next_part,
                // Nothing numbers the calls. Between two executions another op runs, if only a loop's counter.
                (true, None) if is_repeat => {
                    let may_repeat = shows.map_or_else(|| !launches_once(first), |_| has_several);
                    follows && may_repeat && !has_one_op && !starts_again
                }
                (true, None) => follows || on_stream.get(&event.stream) == Some(&at),
            };
            is_same_run && first.when.step == event.when.step
        };
        let at = latest.get(&owner).copied().filter(goes_on).unwrap_or_else(|| {
            latest.insert(owner.clone(), all.len());
            let is_in_entry = place.is_some_and(|place| place.is_in_entry)
                && shows.is_some_and(|shows| *shows != Shows::Control);
            all.push(Launches { owner, events: Vec::with_capacity(1), places, is_in_entry });
            all.len() - 1
        });
        all[at].events.push(event);
        on_stream.insert(event.stream, at);
        let is_collective =
            matches!(shows, Some(Shows::Collective(_))) || is_collective_kernel(event.work.name());
        in_line = if is_collective { in_line } else { Some(at) };
    }
    all
}
