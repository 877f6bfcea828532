//! From a trace's kernels and copies to executions of ops.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::align;
use super::events::{Amount, Event, Work};
use super::grouping::grouped;
use super::owners::Owner;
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
        self.events.iter().map(|event| event.when.nanos).sum()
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

fn events_of<'e>(step: &[Launches<'e>]) -> impl Iterator<Item = &'e Event> {
    step.iter().flat_map(|it| it.events.iter().copied())
}

pub(super) fn span_of<'e>(events: impl Iterator<Item = &'e Event>) -> Span {
    events
        .map(Event::span)
        .reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
        .unwrap_or(0..0)
}

impl TracedRun<'_> {
    /// `events` are in the order of their starts.
    pub(super) fn add_events(&mut self, events: &[&Event], takes: Takes) {
        let (schedule, candidates) = (self.owners.schedule, &mut vec![Vec::new(); events.len()]);
        if let Some(schedule) = schedule {
            let detours;
            (*candidates, detours) = align(schedule, events);
            // What a whole graph hides seems to be skipped.
            self.detours = if events.iter().any(|it| it.is_whole_graph) { 0 } else { detours.len() };
        }
        let mut all = grouped(events, candidates, schedule);
        let are_told = events.iter().all(|event| event.when.step.is_some());
        self.are_steps_guessed = !are_told && schedule.is_none();
        if are_told {
            // Steps of several threads may overlap.
            all.sort_by_key(|it| it.events[0].when.step);
        }
        let found = if are_told { steps::as_told(&all) } else { steps::found(&all, schedule) };
        let steps = found.clone().unwrap_or_else(|| vec![&all[..]]);
        self.kept = Amount::of(steps.iter().flat_map(|step| events_of(step)));
        let Amount { launches, nanos } = Amount::of(events.iter().copied());
        self.partial = Amount { launches: launches - self.kept.launches, nanos: nanos - self.kept.nanos };
        self.add_steps(
            steps.into_iter().map(|step| (span_of(events_of(step)), step)),
            found.is_some(),
            takes,
        );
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
            details.launches.extend(events.iter().map(|event| event.timed_work()));
            details.is_whole_graph = events[0].is_whole_graph;
            if labels.leaf_op().is_some() {
                (details.spelling, details.scope) = (labels.op.clone(), labels.scope.clone());
            }
        }

        let strays =
            steps::strays(&taken.iter().map(|it| it.1).collect_vec(), self.owners.schedule.is_some());
        self.strays = strays.into_iter().map(|owner| self.owners.entry(owner).op).collect();

        let mut sizes = FxHashMap::default();
        for (span, step) in taken {
            let (start_ns, nanos) = (span.start, (span.end - span.start) as f64);
            let (mut timeline, mut free_from) = (TimelineStep { start_ns, ..TimelineStep::default() }, 0);
            for (position, launches) in step.iter().enumerate() {
                let details = self.owners.entry(&launches.owner);
                let size = *sizes.entry((details.op, launches.size())).or_insert(details.sizes);
                details.sizes = details.sizes.max(size + 1);
                let (start, duration) = (launches.events[0].when.start_ns - start_ns, launches.nanos());
                let end = start.saturating_add(duration.round() as u64);
                let kind = if start < free_from { Kind::Overlapping } else { Kind::InLine };
                free_from = if start < free_from { free_from } else { end };
                let execution =
                    Execution { end, duration, size, kind, ..Execution::new(details.op, start, position) };
                self.tally.add(&execution);
                timeline.add(&execution);
            }
            self.tally.end_step();
            let busy = step.iter().map(Launches::nanos).sum::<f64>();
            self.step_nanos.push([nanos, nanos - busy]);
            self.timeline.push(timeline);
        }
    }
}
