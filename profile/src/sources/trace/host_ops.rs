//! Executions on XLA:CPU, whose trace names every op, and runs them in no fixed order.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::events::Event;
use super::executions::{Launches, span_of};
use super::owners::Owner;
use super::schedule::{Schedule, Shows};
use super::{Takes, TracedRun};

impl<'s> TracedRun<'s> {
    /// `events` are in the order of their starts.
    pub fn of_host_ops<'e>(events: &[&'e Event], schedule: &'s Schedule, takes: Takes) -> Self {
        let (mut step, mut seen) = (0, FxHashSet::default());
        // An older XLA numbers no runs. There a step ends where an op of the entry runs again.
        let steps = events.iter().copied().into_group_map_by(|event| {
            let in_entry = schedule.op_of(&event.labels).filter(|&op| schedule.ops[op].parent.is_none());
            if in_entry.is_some_and(|op| !seen.insert(op)) {
                (step, seen) = (step + 1, in_entry.into_iter().collect());
            }
            event.call.unwrap_or(step)
        });
        let launches = |event: &'e Event| {
            let op = schedule.op_of(&event.labels).filter(|&op| schedule.shows[op] != Shows::Control)?;
            Some(Launches { owner: Owner::Op(op), events: vec![event], places: &[], is_in_entry: false })
        };
        let of_step =
            |all: Vec<_>| (span_of(all.iter().copied()), all.into_iter().filter_map(launches).collect_vec());
        let steps = steps.into_values().map(of_step).sorted_by_key(|it| it.0.start).collect_vec();
        let mut run = Self::empty(Some(schedule), true);
        run.add_steps(steps.iter().map(|(span, step)| (span.clone(), &step[..])), true, takes);
        run
    }
}
