//! Divides a trace by module and device, and gives each HLO its part.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::{Either, Itertools};

use crate::sources::trace::events::{Event, Labels, Summary, TraceData};
use crate::sources::trace::passes::claimed;
use crate::{Profile, Schedule};

/// For what the trace does not put into a module.
pub(super) const NO_MODULE: &str = "(no program)";

/// A module's name and id in the trace.
pub(super) type Key = (String, Option<u64>);

/// By module and device.
pub(super) type Parts<'r> = BTreeMap<Key, BTreeMap<&'r str, Part<'r>>>;

/// All of one module on one device.
#[derive(Default)]
pub(super) struct Part<'r> {
    pub events: Vec<&'r Event>,
    pub summaries: Vec<&'r Summary>,
}

impl Part<'_> {
    fn labels_and_kernels(&self) -> impl Iterator<Item = (&Labels, &str)> {
        let of_events = self
            .events
            .iter()
            .unique_by(|it| Arc::as_ptr(&it.launch))
            .map(|event| (&event.labels, event.work.name()));
        of_events.chain(self.summaries.iter().map(|summary| (&summary.labels, summary.kernel.as_str())))
    }

    /// How many of its distinct launches bear the name of one of the program's ops.
    fn likeness(&self, schedule: &Schedule) -> usize {
        let is_known = |(labels, kernel): &(&Labels, &str)| {
            schedule.op_of(labels).or_else(|| schedule.namesake(kernel)).is_some()
        };
        self.labels_and_kernels().filter(is_known).collect::<BTreeSet<_>>().len()
    }
}

pub(super) fn parts(data: &TraceData) -> Parts<'_> {
    let mut all = Parts::new();
    let key =
        |labels: &Labels| (labels.module.clone().unwrap_or_else(|| NO_MODULE.to_owned()), labels.program_id);
    for event in &data.events {
        all.entry(key(&event.labels)).or_default().entry(&event.device).or_default().events.push(event);
    }
    for summary in &data.summaries {
        let devices = all.entry(key(&summary.labels)).or_default();
        devices.entry(&summary.device).or_default().summaries.push(summary);
    }
    all
}

/// Takes what `schedule` ran out of what is in no module. `None` if it never ran through.
fn split_off<'r>(schedule: &Schedule, parts: &mut Parts<'r>) -> Option<BTreeMap<&'r str, Part<'r>>> {
    let (key, mut own) = ((NO_MODULE.to_owned(), None), BTreeMap::new());
    let rest = parts.get_mut(&key)?;
    for (&device, part) in rest.iter_mut() {
        let all = part.events.iter().zip(claimed(schedule, &part.events));
        let (events, others): (Vec<_>, _) =
            all.partition_map(|(&it, is_own)| if is_own { Either::Left(it) } else { Either::Right(it) });
        part.events = others;
        own.extend((!events.is_empty()).then(|| (device, Part { events, summaries: Vec::new() })));
    }
    rest.retain(|_, part| !(part.events.is_empty() && part.summaries.is_empty()));
    parts.retain(|_, devices| !devices.is_empty());
    (!own.is_empty()).then_some(own)
}

/// Gives each program the module of the trace that has its name and most of its ops. Where the trace names no module, ops alone decide.
pub(super) fn assign<'p>(
    schedules: &'p [Schedule],
    parts: &mut Parts,
    profile: &mut Profile,
) -> Result<BTreeMap<Key, &'p Schedule>, String> {
    let (mut assigned, has_one_part) = (BTreeMap::new(), parts.len() == 1);
    for (schedule, number) in schedules.iter().zip(0..) {
        let name = &schedule.name;
        let likeness =
            |devices: &BTreeMap<_, Part>| devices.values().map(|part| part.likeness(schedule)).sum::<usize>();
        let may_fit = |key: &Key| key.0 == *name || key.0 == NO_MODULE || has_one_part;
        let free = parts.iter().filter(|(key, _)| !assigned.contains_key(*key) && may_fit(key));
        let scored = free.map(|(key, devices)| (key.0 == *name, likeness(devices), key.clone()));
        let mut fitting: Vec<_> =
            scored.filter(|&(is_named, likeness, _)| is_named || likeness > 0).collect();
        // Of equals the lowest id comes first, so the order of --hlo decides.
        fitting.sort_by_key(|&(is_named, likeness, _)| Reverse((is_named, likeness)));
        let Some((is_named, likeness, mut key)) = fitting.first().cloned() else {
            if assigned.values().any(|other: &&Schedule| other.name == *name) {
                return Err(format!("--hlo gives {name} more often than it has compiles of that name"));
            }
            let names = parts.keys().take(12).map(|key| &key.0).dedup().join(", ");
            return Err(format!("nothing in it is from {name}, the module of --hlo. It has {names}"));
        };
        if fitting.get(1).is_some_and(|next| (next.0, next.1) == (is_named, likeness)) {
            profile.warn(format!("several compiles of {} fit one --hlo equally, so shapes and verdicts may be another's. Give one --hlo for each, in the order of their compiles", key.0));
        }
        if !is_named && key.0 != NO_MODULE {
            profile.warn(format!("the trace calls its module {}, and the HLO calls it {name}", key.0));
        }
        if key.0 == NO_MODULE
            && let Some(own) = split_off(schedule, parts)
        {
            // No trace has such an id.
            key = (name.clone(), Some(u64::MAX - number));
            parts.insert(key.clone(), own);
        }
        assigned.insert(key, schedule);
    }
    Ok(assigned)
}
