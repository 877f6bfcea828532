//! Finds each event's op by following the schedule.
//!
//! The schedule is an automaton whose states are the places where something may launch. An event's op is
//! known if every path that explains the trace passes through that op there.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{Event, Work};
use super::schedule::{Order, Schedule, Shows, is_collective_kernel};

/// What a state takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Takes {
    Kernel,
    /// Before a library's kernel, or in place of a generated one.
    Copy,
    Predicate,
}

#[derive(Clone, Copy)]
struct State {
    place: usize,
    takes: Takes,
}

/// The states in which a part of the schedule may begin and end, and whether it may launch nothing.
#[derive(Default)]
struct Ends {
    first: Vec<usize>,
    last: Vec<usize>,
    is_needed: bool,
}

/// The places that an event may belong to. With none, it is not this program's.
pub(super) type Candidates = Vec<usize>;

struct Automaton<'p> {
    schedule: &'p Schedule,
    /// Collectives run beside the rest, so they follow a schedule of their own.
    is_for_collectives: bool,
    sharers: FxHashMap<usize, Vec<usize>>,
    with_kernel: FxHashSet<usize>,
    has_copies: bool,
    states: Vec<State>,
    next: Vec<Vec<usize>>,
}

impl Automaton<'_> {
    fn state(&mut self, place: usize, takes: Takes) -> usize {
        self.states.push(State { place, takes });
        self.next.push(Vec::new());
        self.states.len() - 1
    }

    fn link(&mut self, from: &[usize], to: &[usize]) {
        from.iter().for_each(|&state| self.next[state].extend(to));
    }

    fn of_place(&mut self, place: usize) -> Ends {
        let op = self.schedule.places[place].op;
        let (takes, repeats, is_needed) = match self.schedule.shows[op] {
            Shows::Collective(_) if self.is_for_collectives => (Takes::Kernel, false, true),
            _ if self.is_for_collectives => return Ends::default(),
            Shows::Nothing | Shows::Collective(_) => return Ends::default(),
            Shows::Control => (Takes::Predicate, false, false),
            Shows::Generated { has_several, .. } if self.with_kernel.contains(&op) => {
                (Takes::Kernel, has_several, true)
            }
            Shows::Generated { may_be_copy: true, .. } => {
                (Takes::Copy, false, self.has_copies && self.schedule.ops[op].opcode == "copy")
            }
            // Its kernel has a name that we cannot foresee, and must not go to the library call beside it.
            Shows::Generated { .. } => (Takes::Kernel, true, true),
            Shows::Library { always } => (Takes::Kernel, true, always),
        };
        let main = self.state(place, takes);
        let mut first = vec![main];
        if repeats {
            first.push(self.state(place, Takes::Copy));
            self.link(&first.clone(), &first);
        }
        Ends { first, last: vec![main], is_needed }
    }

    fn add(&mut self, order: &Order) -> Ends {
        match order {
            &Order::At(place) => self.of_place(place),
            Order::InTurn(parts) => parts.iter().fold(Ends::default(), |mut whole, part| {
                let part = self.add(part);
                self.link(&whole.last, &part.first);
                if !whole.is_needed {
                    whole.first.extend(part.first);
                }
                if part.is_needed {
                    whole.last.clear();
                }
                whole.last.extend(part.last);
                Ends { is_needed: whole.is_needed || part.is_needed, ..whole }
            }),
            Order::OneOf(parts) => {
                let parts = parts.iter().map(|part| self.add(part)).collect_vec();
                Ends {
                    first: parts.iter().flat_map(|part| &part.first).copied().collect(),
                    last: parts.iter().flat_map(|part| &part.last).copied().collect(),
                    is_needed: !parts.is_empty() && parts.iter().all(|part| part.is_needed),
                }
            }
            Order::Repeated(part) => {
                let part = self.add(part);
                self.link(&part.last, &part.first);
                Ends { is_needed: false, ..part }
            }
        }
    }

    /// The states that could take the event, wherever it stood. Also whether its names say so.
    fn fitting(&self, event: &Event, named: Option<usize>) -> (FxHashSet<usize>, bool) {
        let (schedule, name) = (self.schedule, event.work.name());
        let sharers = schedule.namesake(name).and_then(|op| self.sharers.get(&op));
        let collectives =
            self.is_for_collectives.then(|| schedule.collectives_like(event.labels.op.as_deref()));
        let is_predicate =
            name.ends_with("D2H") || (name.starts_with("set_") && name.ends_with("_condition"));
        let fits = |&State { place, takes }: &State| {
            let op = schedule.places[place].op;
            match (named, &event.work, sharers, &collectives) {
                (Some(named), ..) if schedule.shows[named] != Shows::Control => op == named,
                (.., Some(collectives)) => collectives.contains(&op),
                (Some(named), Work::Copy(_), ..) if is_predicate => op == named,
                (_, Work::Copy(_), ..) => takes == Takes::Copy || (takes == Takes::Predicate && is_predicate),
                _ if is_predicate => takes == Takes::Predicate,
                (_, _, Some(sharers), _) => takes == Takes::Kernel && sharers.contains(&op),
                _ => takes == Takes::Kernel && !self.with_kernel.contains(&op),
            }
        };
        let states = self.states.iter().enumerate().filter(|(_, state)| fits(state)).map(|(at, _)| at);
        (states.collect(), sharers.is_some() || named.is_some() || self.is_for_collectives)
    }

    /// Also gives the events that left the schedule.
    fn follow(&self, events: &[&Event]) -> (Vec<Candidates>, Vec<usize>) {
        let mut known = FxHashMap::default();
        let (mut states, mut stretch, mut stretches) =
            (vec![Vec::new(); events.len()], Vec::<usize>::new(), Vec::new());
        let mut is_anchored = false;
        for (at, &event) in events.iter().enumerate() {
            let named = self.schedule.op_of(&event.labels);
            let key =
                (event.work.name(), named, event.labels.op.as_deref().filter(|_| self.is_for_collectives));
            let (fitting, is_named) = &*known.entry(key).or_insert_with(|| self.fitting(event, named));
            if fitting.is_empty() || event.is_whole_graph {
                continue;
            }
            let before: &[usize] = stretch.last().map_or(&[], |&last| &states[last]);
            // An op that the trace names may launch any number of times.
            let stays = before.iter().filter(|_| named.is_some());
            let next = before.iter().flat_map(|&state| &self.next[state]).chain(stays);
            let mut reached = next.copied().filter(|state| fitting.contains(state)).collect_vec();
            if reached.is_empty() {
                stretches.push((std::mem::take(&mut stretch), std::mem::take(&mut is_anchored)));
                reached.extend(fitting);
            }
            reached.sort_unstable();
            reached.dedup();
            (states[at], is_anchored) = (reached, is_anchored || *is_named);
            stretch.push(at);
        }
        stretches.push((stretch, is_anchored));
        stretches.retain(|(stretch, _)| !stretch.is_empty());
        for (stretch, is_anchored) in &stretches {
            for pair in stretch.windows(2).rev() {
                let later = states[pair[1]].clone();
                let may_stay = self.schedule.op_of(&events[pair[1]].labels).is_some();
                let leads_on = |state: &usize| {
                    let mut next = self.next[*state].iter().chain(may_stay.then_some(state));
                    next.any(|next| later.binary_search(next).is_ok())
                };
                states[pair[0]].retain(leads_on);
            }
            // Kernels of unknown names, out of order, may be any program's.
            if !is_anchored && stretches.len() > 1 {
                stretch.iter().for_each(|&at| states[at].clear());
            }
        }
        let places = |states: Vec<usize>| states.into_iter().map(|state| self.states[state].place).collect();
        (states.into_iter().map(places).collect(), stretches.iter().skip(1).map(|it| it.0[0]).collect())
    }
}

/// `events` are those of one device, by their start. Also gives those that left the schedule.
pub(super) fn align(schedule: &Schedule, events: &[&Event]) -> (Vec<Candidates>, Vec<usize>) {
    let is_collective = |event: &Event| {
        let named = schedule.op_of(&event.labels).map(|op| &schedule.shows[op]);
        matches!(named, Some(Shows::Collective(_))) || is_collective_kernel(event.work.name())
    };
    let sharers = schedule.sharers(events.iter().map(|event| event.work.name()));
    let (mut candidates, mut detours) = (vec![Vec::new(); events.len()], Vec::new());
    for is_for_collectives in [false, true] {
        let mut automaton = Automaton {
            schedule,
            is_for_collectives,
            with_kernel: sharers.values().flatten().copied().collect(),
            sharers: sharers.clone(),
            has_copies: events.iter().any(|event| matches!(event.work, Work::Copy(_))),
            states: Vec::new(),
            next: Vec::new(),
        };
        let step = automaton.add(&schedule.order);
        automaton.link(&step.last, &step.first);
        let positions =
            events.iter().positions(|event| is_collective(event) == is_for_collectives).collect_vec();
        let (found, more) = automaton.follow(&positions.iter().map(|&at| events[at]).collect_vec());
        detours.extend(more.into_iter().map(|at| positions[at]));
        positions.into_iter().zip(found).for_each(|(at, found)| candidates[at] = found);
    }
    (candidates, detours)
}
