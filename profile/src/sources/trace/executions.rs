//! From a trace's kernels and copies to executions of ops.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::{Candidates, align};
use super::events::{Event, Work};
use super::owners::Owner;
use super::schedule::{Schedule, Shows};
use super::{Takes, TracedRun, steps};
use crate::sources::{Execution, Kind};
use crate::{Span, TimelineStep};

/// The events of one execution.
pub(super) struct Launches<'e> {
    pub owner: Owner,
    pub events: Vec<&'e Event>,
    /// Where in the schedule its first event may be.
    pub places: &'e [usize],
    pub is_in_entry: bool,
}

impl Launches<'_> {
    fn nanos(&self) -> f64 {
        self.events.iter().map(|event| event.nanos).sum()
    }

    /// Its kernels and their grids.
    fn size(&self) -> Vec<(&str, Option<[u32; 3]>)> {
        let launches = self.events.iter().filter_map(|event| match &event.work {
            Work::Kernel(launch) => Some((launch.name.as_str(), launch.grid)),
            Work::Copy(_) => None,
        });
        launches.collect()
    }
}

pub(super) fn span_of<'e>(events: impl Iterator<Item = &'e Event>) -> Span {
    events
        .map(Event::span)
        .reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
        .unwrap_or(0..0)
}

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

fn grouped<'e>(
    events: &[&'e Event],
    candidates: &'e [Candidates],
    schedule: Option<&Schedule>,
) -> Vec<Launches<'e>> {
    let (mut all, mut latest) = (Vec::<Launches>::new(), BTreeMap::<Owner, usize>::new());
    // The last execution apart from collectives, whose kernels run beside the others.
    let mut in_line = None;
    for (&event, places) in events.iter().zip(candidates) {
        let owner = owner(event, places, schedule);
        let place = schedule.zip(places.first()).map(|(schedule, &at)| &schedule.places[at]);
        let shows =
            if let Owner::Op(op) = owner { schedule.map(|schedule| &schedule.shows[op]) } else { None };
        let goes_on = |&at: &usize| {
            let first = all[at].events[0];
            let is_named = event.call.is_some() && event.labels.leaf_op().is_some() && !owner.is_kernel();
            let has_several =
                matches!(shows, Some(Shows::Library { .. } | Shows::Generated { has_several: true, .. }));
            let starts_again =
                place.is_some_and(|place| place.is_alone) && first.work.name() == event.work.name();
            let (follows, is_one_call) = (in_line == Some(at), first.call == event.call);
            // XLA runs some ops as a copy and then a kernel, each in a call of its own.
            let is_next_part = follows
                && matches!(first.work, Work::Copy(_))
                && all[at].events.len() == 1
                && matches!(event.work, Work::Kernel(_));
            (is_named && (is_one_call || is_next_part))
                || (has_several && follows && is_one_call && !starts_again)
        };
        let at = latest.get(&owner).copied().filter(goes_on).unwrap_or_else(|| {
            latest.insert(owner.clone(), all.len());
            let is_in_entry = place.is_some_and(|place| place.is_in_entry)
                && shows.is_some_and(|shows| *shows != Shows::Control);
            all.push(Launches { owner, events: Vec::new(), places, is_in_entry });
            all.len() - 1
        });
        all[at].events.push(event);
        in_line = if matches!(shows, Some(Shows::Collective(_))) { in_line } else { Some(at) };
    }
    all
}

impl TracedRun<'_> {
    /// `events` are in the order of their starts.
    pub(super) fn add_events(&mut self, events: &[&Event], takes: Takes) {
        let (schedule, candidates) = (self.owners.schedule, &mut vec![Vec::new(); events.len()]);
        schedule.inspect(|schedule| (*candidates, self.detours) = align(schedule, events));
        let all = grouped(events, candidates, schedule);
        let whole = steps::anchor(&all, schedule)
            .and_then(|at| Some((&all[at].owner, &all[steps::whole(&all, at, schedule)?])));
        let (anchor, kept) = whole.map_or((None, &all[..]), |(anchor, whole)| (Some(anchor), whole));
        (self.are_steps_guessed, self.has_partial_step) = (schedule.is_none(), kept.len() < all.len());
        // What comes before the first anchor is the first step's beginning.
        let mut anchors = 0;
        let steps = kept.chunk_by(|one, next| {
            anchors += usize::from(Some(&one.owner) == anchor);
            Some(&next.owner) != anchor || anchors == 0
        });
        let steps = steps.map(|step| (span_of(step.iter().flat_map(|it| it.events.iter().copied())), step));
        self.add_steps(steps, anchor.is_some(), takes);
    }

    /// `are_steps`: each is known to be one call of the program.
    pub(super) fn add_steps<'l>(
        &mut self,
        steps: impl Iterator<Item = (Span, &'l [Launches<'l>])>,
        are_steps: bool,
        takes: Takes,
    ) {
        let mut taken = Vec::new();
        for (span, step) in steps {
            let is_taken = takes(span.start);
            self.spans.extend(are_steps.then(|| (span.clone(), is_taken)));
            taken.extend(is_taken.then_some((span, step)));
        }
        self.steps = are_steps.then_some(taken.len() as u64);

        let mut last = BTreeMap::new();
        last.extend(taken.iter().flat_map(|it| it.1).map(|launches| (&launches.owner, launches)));
        for (owner, Launches { events, .. }) in last {
            let (details, labels) = (self.owners.entry(owner), &events[0].labels);
            details.launches.extend(events.iter().map(|event| event.work.clone()));
            if labels.leaf_op().is_some() {
                (details.spelling, details.scope) = (labels.op.clone(), labels.scope.clone());
            }
        }

        let mut sizes = FxHashMap::default();
        for (span, step) in taken {
            let (start_ns, nanos) = (span.start, (span.end - span.start) as f64);
            let (mut timeline, mut free_from) = (TimelineStep { start_ns, ..TimelineStep::default() }, 0);
            for (position, launches) in step.iter().enumerate() {
                let details = self.owners.entry(&launches.owner);
                let size = *sizes.entry((details.op, launches.size())).or_insert(details.sizes);
                details.sizes = details.sizes.max(size + 1);
                let (start, duration) = (launches.events[0].start_ns - start_ns, launches.nanos());
                let end = start.saturating_add(duration.round() as u64);
                let kind = if start < free_from { Kind::Overlapping } else { Kind::InLine };
                free_from = if start < free_from { free_from } else { end };
                let execution =
                    Execution { end, duration, size, kind, ..Execution::new(details.op, start, position) };
                self.tally.add(&execution);
                timeline.add(&execution);
            }
            self.tally.end_step();
            self.step_nanos.push([nanos, nanos - step.iter().map(Launches::nanos).sum::<f64>()]);
            self.timeline.push(timeline);
        }
    }
}
