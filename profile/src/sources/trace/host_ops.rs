//! Executions on XLA:CPU, whose trace names every op, and runs them in no fixed order.

use std::iter::successors;

use hloprof_model::Timing;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::events::Event;
use super::executions::{Launches, span_of};
use super::owners::Owner;
use super::schedule::{Schedule, Shows};
use super::{Takes, TracedRun};

/// Between the events of one execution.
const LONGEST_GAP_NS: u64 = 5000;

/// Each op with its events. A sort first copies its operands, in events of their own.
fn executions<'e>(events: &[&'e Event], schedule: &Schedule) -> Vec<(Option<usize>, Vec<&'e Event>)> {
    let (mut all, mut last_sort) = (Vec::<(_, Vec<&Event>)>::new(), None);
    for &event in events {
        let op = schedule.op_of(&event.labels);
        let is_sort = op.is_some_and(|op| schedule.ops[op].opcode == "sort");
        let goes_on = |&(at, end): &(usize, u64)| all[at].0 == op && event.start_ns < end + LONGEST_GAP_NS;
        let at = last_sort.filter(goes_on).map_or(all.len(), |it| it.0);
        if at == all.len() {
            all.push((op, Vec::new()));
        }
        all[at].1.push(event);
        last_sort = is_sort.then(|| (at, event.span().end));
    }
    all
}

impl<'s> TracedRun<'s> {
    /// `events` are in the order of their starts.
    pub fn of_host_ops<'e>(events: &[&'e Event], schedule: &'s Schedule, takes: Takes) -> Self {
        let outer = |&op: &usize| Some(schedule.ops[op].parent?.index());
        let runs_once =
            |op: &usize| successors(outer(op), outer).all(|it| schedule.ops[it].opcode != "while");
        let (mut step, mut seen) = (0, FxHashSet::default());
        // An older XLA numbers no runs. There a step ends where an op outside every loop runs again.
        let steps = executions(events, schedule).into_iter().into_group_map_by(|(op, events)| {
            if let Some(op) = op.filter(runs_once).filter(|&op| !seen.insert(op)) {
                (step, seen) = (step + 1, FxHashSet::from_iter([op]));
            }
            events[0].call.unwrap_or(step)
        });
        // A small loop may be one kernel, with no events inside.
        let timed = schedule.ops.iter().filter(|op| op.timing != Timing::Untimed);
        let parents: FxHashSet<_> = timed.filter_map(|op| Some(op.parent?.index())).collect();
        let launches = |(op, events): (Option<usize>, Vec<&'e Event>)| {
            let op = op.filter(|op| schedule.shows[*op] != Shows::Control || !parents.contains(op))?;
            Some(Launches { owner: Owner::Op(op), events, places: &[], is_in_entry: false })
        };
        let of_step = |all: Vec<(_, Vec<_>)>| {
            let span = span_of(all.iter().flat_map(|it| it.1.iter().copied()));
            (span, all.into_iter().filter_map(launches).collect_vec())
        };
        let steps = steps.into_values().map(of_step).sorted_by_key(|it| it.0.start).collect_vec();
        let mut run = Self::empty(Some(schedule), true);
        run.add_steps(steps.iter().map(|(span, step)| (span.clone(), &step[..])), true, takes);
        run
    }
}
