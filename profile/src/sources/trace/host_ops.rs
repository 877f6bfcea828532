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

/// Between the events of one execution, where nothing else tells it from the next step's.
const LONGEST_GAP_NS: u64 = 5000;

fn is_in_a_loop(op: usize, schedule: &Schedule) -> bool {
    let outer = |&op: &usize| Some(schedule.ops[op].parent?.index());
    successors(outer(&op), outer).any(|it| schedule.ops[it].opcode == "while")
}

/// Each op with its events. A sort first copies its operands, in events of their own.
fn executions<'e>(events: &[&'e Event], schedule: &Schedule) -> Vec<(Option<usize>, Vec<&'e Event>)> {
    let (mut all, mut last_sort) = (Vec::<(_, Vec<&'e Event>)>::new(), None);
    for &event in events {
        let op = schedule.op_of(&event.labels);
        let is_sort = op.is_some_and(|op| schedule.ops[op].opcode == "sort");
        // A loop's counter would come between two executions.
        let goes_on = |&(at, end): &(usize, u64)| {
            let is_same_step = all[at].1[0].when.call.zip(event.when.call).map(|(one, other)| one == other);
            let is_near = || {
                event.when.start_ns < end + LONGEST_GAP_NS || op.is_some_and(|op| is_in_a_loop(op, schedule))
            };
            all[at].0 == op && is_same_step.unwrap_or_else(is_near)
        };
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
        let runs_once = |&op: &usize| !is_in_a_loop(op, schedule);
        let (mut step, mut seen) = (0, FxHashSet::default());
        // An older XLA numbers no runs. There a step ends where an op outside every loop runs again.
        let steps = executions(events, schedule).into_iter().into_group_map_by(|(op, events)| {
            if let Some(op) = op.filter(runs_once).filter(|&op| !seen.insert(op)) {
                (step, seen) = (step + 1, FxHashSet::from_iter([op]));
            }
            events[0].when.call.unwrap_or(step)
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

#[cfg(test)]
mod tests {
    use hlo_parser::Module;

    use super::super::events::{Labels, Launch, When, Work};
    use super::*;

    const SORTS: &str = "HloModule m, is_scheduled=true
        less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
        again { v = f32[4] parameter(0)  ROOT yes = pred[] constant(true) }
        body { w = f32[4] parameter(0)  ROOT inner = f32[4] sort(w), dimensions={0}, to_apply=less }
        ENTRY e { x = f32[4] parameter(0)  outer = f32[4] sort(x), dimensions={0}, to_apply=less
                  ROOT loop = f32[4] while(outer), condition=again, body=body }";

    #[test]
    fn a_stall_between_a_sorts_copy_and_its_work_does_not_make_two_sorts() {
        let schedule = Schedule::new(&Module::parse(SORTS).unwrap()).unwrap();
        for (op, calls, expected) in [
            ("inner", [None, None], 1),
            ("outer", [Some(1), Some(1)], 1),
            ("outer", [Some(1), Some(2)], 2),
            ("outer", [None, None], 2),
        ] {
            let labels = Labels { op: Some(op.to_owned()), ..Labels::default() };
            let [copy, work] = [0, 1].map(|at| Event {
                launch: Launch::new("cpu:0", Work::kernel(op), labels.clone()).into(),
                when: When { start_ns: 20_000 * at as u64, nanos: 100.0, call: calls[at], step: None },
            });
            assert_eq!(executions(&[&copy, &work], &schedule).len(), expected, "{op} {calls:?}");
        }
    }
}
