//! Divides the time in which a device ran nothing among the host's lines.
//!
//! That time is known exactly, and so are compiles. Samples of the stack divide the rest.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::spans::{Span, Spans};
use super::{HostLog, Moments, Scope, StackSample, Upload};
use crate::tally::statistics::Z_95;
use crate::{Activity, HostTime, rounded};

/// Of the time at a site that makes a NumPy array. With more beside a step, it waits for that step.
const MOSTLY: f64 = 0.8;
/// With so many samples in each period that has any, few such periods were missed.
const SURE: f64 = 3.0;
const NEARLY_ALL: f64 = 0.95;

#[derive(Clone, Default)]
struct Sums {
    visits: u64,
    /// For each sample with idle time: its period's number, and that time.
    samples: Vec<(usize, f64)>,
    idle_ns: f64,
    overlapped_ns: f64,
    bytes: Option<u64>,
}

/// Its share of the time in `set`. The sleep before it counts whole or not at all, which has no bias.
fn weight(sample: &StackSample, set: &Spans) -> f64 {
    (set.within(&sample.held) + if set.holds(sample.held.start) { u64::from(sample.slept_ns) } else { 0 })
        as f64
}

/// The fewest periods that hold nearly all of the time of these samples. `None` if the samples are too few to tell.
fn main_periods(samples: &[(usize, f64)]) -> Option<u64> {
    let mut left_ns = NEARLY_ALL * samples.iter().map(|it| it.1).sum::<f64>();
    let sums =
        samples.iter().copied().into_grouping_map().sum().into_values().sorted_by(|a, b| b.total_cmp(a));
    let count = sums
        .take_while(|ns| {
            left_ns -= ns;
            left_ns + ns > 0.0
        })
        .count();
    (count > 0 && samples.len() as f64 >= SURE * count as f64).then_some(count as u64)
}

fn moves_much(sample: &StackSample, host: &HostLog) -> bool {
    host.sites[sample.site as usize].bytes.is_some_and(|bytes| bytes >= Upload::LEAST_BYTES)
}

/// The upload that a call or a wait stands behind.
fn awaited<'u>(sample: &StackSample, host: &HostLog, uploads: &'u [Upload]) -> Option<&'u Upload> {
    let may_wait = matches!(sample.activity, Activity::Call | Activity::Wait | Activity::Upload)
        || (sample.activity == Activity::Read && !moves_much(sample, host));
    let begun = &uploads[..uploads.partition_point(|it| it.span.start <= sample.held.end)];
    begun.last().filter(|it| may_wait && it.span.end > sample.held.start)
}

/// Totals over a scope.
pub(super) fn of(Scope { periods, all, gaps }: &Scope, moments: &Moments, host: &HostLog) -> Vec<HostTime> {
    let mut by_line = BTreeMap::<(Activity, Option<&String>), Sums>::new();
    let (mut gaps, mut busy) = (gaps.clone(), all.without(gaps).without(&moments.own));
    let source = |site: u32| host.sites[site as usize].source.as_ref();
    let compiles = host.compiles.iter().map(|(span, it)| (it.source.as_ref(), span.clone())).collect_vec();
    let tracing = host.tracing.iter().map(|(span, site)| (source(*site), span.clone())).collect_vec();
    let in_jax: Spans = compiles.iter().chain(&tracing).map(|it| it.1.clone()).collect();
    for (activity, mut spans) in [(Activity::Compile, compiles), (Activity::Trace, tracing)] {
        spans.sort_by_key(|it| it.1.start);
        // Threads may compile side by side.
        let mut counted_until = 0;
        for (source, Span { start, end }) in spans.iter().cloned() {
            let (span, sums) =
                (start.max(counted_until)..end, by_line.entry((activity, source)).or_default());
            sums.idle_ns += gaps.within(&span) as f64;
            sums.overlapped_ns += busy.within(&span) as f64;
            counted_until = counted_until.max(end);
        }
        let spans = spans.into_iter().map(|it| it.1).collect();
        (gaps, busy) = (gaps.without(&spans), busy.without(&spans));
    }

    // A tracer does not say which line began a copy.
    let senders = host.samples.iter().filter(|it| it.activity == Activity::Upload).counts_by(|it| it.site);
    let sender = senders.into_iter().max_by_key(|&(site, count)| (count, site)).map(|it| it.0);
    let mut by_site = BTreeMap::<(Activity, u32), Sums>::new();
    let mut last_key = None;
    // One that waited into a compile shows a function that is being traced.
    for sample in host.samples.iter().filter(|it| !in_jax.holds(it.held.end)) {
        let (idle_ns, overlapped_ns) = (weight(sample, &gaps), weight(sample, &busy));
        let upload = awaited(sample, host, &moments.uploads).filter(|_| idle_ns > 0.0);
        let sender = sender.filter(|_| !moves_much(sample, host)).unwrap_or(sample.site);
        let key =
            upload.map_or((sample.activity, sample.site), |it| (Activity::Upload, it.site.unwrap_or(sender)));
        let sums = by_site.entry(key).or_default();
        let is_new = last_key.replace(key) != Some(key);
        sums.visits += u64::from(is_new && idle_ns + overlapped_ns > 0.0);
        sums.samples.extend(
            (idle_ns > 0.0).then(|| (periods.partition_point(|it| it.start <= sample.held.start), idle_ns)),
        );
        sums.idle_ns += idle_ns;
        sums.overlapped_ns += overlapped_ns;
        sums.bytes = sums.bytes.max(upload.map(|it| it.bytes));
    }
    let seen: Spans =
        host.samples.iter().map(|it| it.held.start.saturating_sub(it.slept_ns.into())..it.held.end).collect();
    let sum = |of: fn(&Sums) -> f64| by_site.values().map(of).sum::<f64>();
    let (weights, count) = (sum(|it| it.idle_ns), sum(|it| it.samples.len() as f64));
    let sampled_ns = if count > 0.0 { (gaps.total() - gaps.without(&seen).total()) as f64 } else { 0.0 };
    by_line.entry((Activity::Unknown, None)).or_default().idle_ns = gaps.total() as f64 - sampled_ns;
    for ((activity, site), own) in by_site {
        let site = &host.sites[site as usize];
        let waits =
            site.may_read && moments.is_cpu && own.overlapped_ns > MOSTLY * (own.idle_ns + own.overlapped_ns);
        let activity = if waits && activity == Activity::Host { Activity::Read } else { activity };
        let sums = by_line.entry((activity, site.source.as_ref())).or_default();
        sums.idle_ns += own.idle_ns * sampled_ns / weights.max(1.0);
        sums.overlapped_ns += own.overlapped_ns;
        sums.visits += own.visits;
        sums.samples.extend(own.samples);
        let moves = matches!(activity, Activity::Read | Activity::Upload);
        sums.bytes = sums.bytes.max(own.bytes).max(site.bytes).filter(|_| moves);
    }

    let time = |((activity, source), sums): ((Activity, Option<&String>), Sums)| {
        // Agresti and Coull's interval, which a few samples that all agree do not shrink to nothing.
        let share = (sums.samples.len() as f64 + 2.0) / (count + 4.0);
        let error_ns = Z_95 * sampled_ns * (share * (1.0 - share) / (count + 4.0)).sqrt();
        HostTime {
            activity,
            source: source.cloned(),
            idle_us: sums.idle_ns / 1e3,
            overlapped_us: sums.overlapped_ns / 1e3,
            error_us: if sums.samples.is_empty() { 0.0 } else { rounded(error_ns / 1e3) },
            bytes: sums.bytes,
            visits: sums.visits,
            in_periods: main_periods(&sums.samples),
        }
    };
    let all = by_line.into_iter().map(time).filter(|it| it.idle_us + it.overlapped_us > 0.0);
    all.sorted_by(|a, b| b.idle_us.total_cmp(&a.idle_us)).collect()
}
