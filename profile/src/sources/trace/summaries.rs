//! From statistics of kernels to figures of ops. They have no order, so only names can tell whose they are.

use indexmap::IndexMap;

use super::TracedRun;
use super::counts::{self, Counted};
use super::events::{Summary, Work};
use super::owners::{Owner, listed};
use super::schedule::{Schedule, Shows, is_collective_kernel};
use crate::{Estimate, KernelLaunch, rounded};

/// Half the 95% interval on the median of a bell curve, in standard errors of its mean.
const MEDIAN_ERRORS: f64 = 1.96 * 1.253;
const MEAN_NOTE: &str = "the time is a mean, as its kernel may have run at several sizes";

/// A kernel's part in an op that ran `count` times, and launched it `launches` times in each.
struct Part<'s> {
    owner: Owner,
    summary: &'s Summary,
    count: u64,
    launches: f64,
    note: Option<String>,
}

fn parts<'s>(summaries: &[&'s Summary], schedule: Option<&Schedule>) -> Vec<Part<'s>> {
    let kernels = summaries.iter().map(|summary| summary.kernel.as_str());
    let mut sharers = schedule.map(|schedule| schedule.sharers(kernels)).unwrap_or_default();
    let op_named = |summary: &Summary| schedule?.op_of(&summary.labels);
    let named: Vec<_> = summaries.iter().filter_map(|summary| op_named(summary)).collect();
    sharers.values_mut().for_each(|ops| ops.retain(|op| !named.contains(op)));

    let mut parts = Vec::new();
    for &summary in summaries {
        let (spelling, count) =
            (summary.labels.op.as_deref(), summary.op_count.unwrap_or(summary.count).max(1));
        let ops = match (op_named(summary), schedule) {
            (Some(op), _) => vec![op],
            (None, Some(schedule)) if is_collective_kernel(&summary.kernel) => {
                schedule.collectives_like(spelling).into_iter().filter(|op| !named.contains(op)).collect()
            }
            (None, Some(schedule)) if spelling.is_none() => schedule
                .namesake(&summary.kernel)
                .and_then(|op| sharers.get(&op).cloned())
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        // Identical ops in one computation run equally often.
        let run_alike = |schedule: &&Schedule| {
            let is_generated = |&op: &usize| {
                matches!(schedule.shows[op], Shows::Generated { has_several: false, .. })
                    && schedule.ops[op].parent == schedule.ops[ops[0]].parent
            };
            ops.len() > 1 && ops.iter().all(is_generated) && summary.count % ops.len() as u64 == 0
        };
        let whole =
            |owner| Part { owner, summary, count, launches: summary.count as f64 / count as f64, note: None };
        match (&ops[..], spelling, schedule.filter(run_alike)) {
            (&[op], ..) => parts.push(whole(Owner::Op(op))),
            (_, Some(name), _) => parts.push(whole(Owner::Named(name.to_owned()))),
            (_, _, Some(schedule)) => {
                let (names, count) = (listed(schedule, &ops), summary.count / ops.len() as u64);
                let note =
                    Some(format!("ambiguous: {names} share one kernel, and this is the median of them all"));
                let part = |op| Part { count, launches: 1.0, note: note.clone(), ..whole(Owner::Op(op)) };
                parts.extend(ops.into_iter().map(part));
            }
            _ => parts.push(whole(Owner::Kernel(summary.kernel.clone(), ops))),
        }
    }
    parts.sort_by(|a, b| a.owner.cmp(&b.owner));
    // An op may launch a kernel in only some of its executions, such as the first.
    for of_op in parts.chunk_by_mut(|one, next| one.owner == next.owner) {
        let most = of_op.iter().map(|part| part.count).max().unwrap_or(1);
        of_op.iter_mut().for_each(|part| {
            (part.launches, part.count) = (part.launches * part.count as f64 / most as f64, most)
        });
    }
    parts
}

/// One for each kernel and op. A kernel's launches in several places are no parts of one execution.
fn pooled(summaries: &[&Summary]) -> Vec<Summary> {
    let mut all = IndexMap::<_, Summary>::new();
    for &more in summaries {
        let pool = |one: &mut Summary| {
            (one.count, one.total_ns) = (one.count.saturating_add(more.count), one.total_ns + more.total_ns);
            one.op_count = one.op_count.zip(more.op_count).map(|(one, more)| one.saturating_add(more));
            (one.median_ns, one.deviation_ns) = (one.total_ns / one.count.max(1) as f64, None);
            (one.steps, one.note) = (one.steps.max(more.steps), Some(MEAN_NOTE));
        };
        all.entry((&more.kernel, &more.labels.op)).and_modify(pool).or_insert_with(|| more.clone());
    }
    all.into_values().collect()
}

impl TracedRun<'_> {
    pub(super) fn add_summaries(&mut self, summaries: &[&Summary]) {
        summaries.iter().for_each(|it| self.kept.add(it.count, it.total_ns));
        let pooled = pooled(summaries);
        let (summaries, mut labels) = (&pooled.iter().collect::<Vec<_>>(), IndexMap::new());
        for Part { owner, summary, count, launches, note } in parts(summaries, self.owners.schedule) {
            let is_shared = owner.is_kernel() && summary.steps.is_some_and(|steps| summary.count > steps);
            // A kernel that runs several times for one op, or for several ops, may do so at several sizes.
            let is_mean = launches != 1.0 || is_shared;
            let nanos =
                if is_mean { summary.total_ns / summary.count.max(1) as f64 } else { summary.median_ns };
            let deviation_ns = summary.deviation_ns.filter(|_| summary.count > 1);
            let error_us =
                deviation_ns.map(|nanos| MEDIAN_ERRORS * nanos / (summary.count as f64).sqrt() / 1e3);
            let details = self.owners.entry(&owner);
            labels.insert(details.op, &summary.labels);
            let median_us = nanos / 1e3;
            self.tally.add_summary(details.op, count, launches, Estimate { median_us, error_us });
            details.launches.push(Work::Kernel(KernelLaunch::parse(&summary.kernel, rounded(median_us), "")));
            (details.spelling, details.scope) = (summary.labels.op.clone(), summary.labels.scope.clone());
            let of_time = summary.note.or(is_mean.then_some(MEAN_NOTE));
            details.notes.extend(note.into_iter().chain(of_time.map(str::to_owned)));
        }
        let count = |op: &hloprof_model::OpId| self.tally.ops[op].count();
        let of_ops = self.owners.iter().filter(|(owner, _)| !owner.is_kernel());
        let most = self.tally.counts().map(|it| it.1).max().unwrap_or(0);
        let counted = of_ops.map(|(_, it)| {
            let count = count(&it.op);
            Counted { count, ends: None, is_regular: count > 1 && most % count == 0, labels: labels[&it.op] }
        });
        let told = summaries.iter().filter_map(|summary| summary.steps).max();
        (self.steps, self.are_steps_guessed) =
            (told.or_else(|| counts::steps(counted.collect())), told.is_none());

        let half = self.steps.unwrap_or(0) / 2;
        let unknown = self.owners.iter().filter(|(owner, _)| owner.is_unknown());
        let rare: Vec<_> = unknown.map(|(_, it)| it.op).filter(|op| count(op) <= half).collect();
        if rare.iter().map(count).fold(0, u64::saturating_add) <= half {
            self.strays = rare;
        }
    }
}
