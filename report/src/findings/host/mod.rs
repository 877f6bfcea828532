//! What keeps the device idle between steps. Each finding may save only what those before it have left.

mod causes;

use hloprof_profile::{Compile, HostTime, ModuleProfile, Steady, WallClock, rounded};
use itertools::Itertools;

use super::ranking::{LEAST_SHARE, promise};
use super::{Finding, gain};
use crate::cells;

/// One period may hold anything.
const LEAST_PERIODS: u64 = 2;
/// Of the saving: a fix leaves some work, and may make the rest faster or slower.
const RANGE: [f64; 2] = [0.7, 1.15];
/// Of a cause's time: a line with less is not named.
const LEAST_OF_A_LINE: f64 = 0.05;
const MUCH_MORE: f64 = 1.25;

struct Period<'a> {
    steady: &'a Steady,
    compiles: &'a [Compile],
}

struct Proposal<'a> {
    kind: &'static str,
    title: &'static str,
    observed: String,
    advice: String,
    /// Those to edit first.
    lines: Vec<&'a HostTime>,
    /// Of the idle time.
    idle_us: f64,
    /// What it saves on the device besides, most likely. That may be nothing, or twice as much.
    busy_us: f64,
    /// It hides the others' idle time, and has none of its own.
    overlaps: bool,
}

fn total_us(time: &HostTime) -> f64 {
    time.idle_us + time.overlapped_us
}

/// The largest first.
fn sources<'a>(times: &[&'a HostTime], us: fn(&HostTime) -> f64) -> Vec<&'a str> {
    let least_us = LEAST_OF_A_LINE * times.iter().map(|it| us(it)).sum::<f64>();
    let sums = times.iter().filter_map(|it| Some((it.source.as_deref()?, us(it)))).into_grouping_map().sum();
    let sums = sums.into_iter().filter(|it| it.1 >= least_us);
    sums.sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0))).map(|it| it.0).collect()
}

/// Such as ` at train.py:70 and 71`.
fn at(times: &[&HostTime], us: fn(&HostTime) -> f64) -> String {
    gain::at_lines(sources(times, us))
}

/// What the programs may lose once the device no longer rests. One below its full clock is short of power.
fn slowing_us(steady: &Steady, clock_share: Option<f64>) -> f64 {
    let most_us = (1.0 - clock_share.unwrap_or(1.0)).max(0.0) * steady.mean.programs_us;
    most_us.min(steady.mean.idle_us()) / 2.0
}

/// `clock_share` is the rate at which the device ran, over its full rate.
pub(super) fn of(
    clock: &WallClock,
    compiles: &[Compile],
    module: &ModuleProfile,
    clock_share: Option<f64>,
) -> Vec<Finding> {
    let Some(steady) = clock.steady.as_ref().filter(|it| it.periods >= LEAST_PERIODS) else {
        return Vec::new();
    };
    let (period_us, slowing_us) = (steady.mean.job_us(), slowing_us(steady, clock_share));
    let (mut left_us, mut findings) = (steady.mean.idle_us() - slowing_us, Vec::new());
    let saving = |it: &Proposal, left_us: f64| it.idle_us.min(left_us) + it.busy_us;
    // Each with what it would save alone.
    let mut proposals = causes::all(&Period { steady, compiles })
        .into_iter()
        .map(|it| (saving(&it, left_us), it))
        .collect_vec();
    while let Some(best) = proposals.iter().map(|(_, it)| saving(it, left_us)).position_max_by(f64::total_cmp)
    {
        let (alone_us, it) = proposals.remove(best);
        let (idle_us, likely) = (it.idle_us.min(left_us), saving(&it, left_us));
        if likely <= 0.0 || likely < LEAST_SHARE * period_us {
            break;
        }
        for (_, other) in proposals.iter_mut().filter(|_| it.overlaps && left_us > 0.0) {
            other.idle_us *= 1.0 - idle_us / left_us;
        }
        let sampling_us =
            it.lines.iter().filter(|_| !it.overlaps).map(|it| it.error_us.powi(2)).sum::<f64>().sqrt();
        let error_us = sampling_us.hypot(steady.error_us.unwrap_or(0.0));
        let low = (RANGE[0] * idle_us - error_us).max(0.0);
        let high = ((RANGE[1] * idle_us + error_us).min(RANGE[1] * left_us + slowing_us) + 2.0 * it.busy_us)
            .min(period_us)
            .max(likely);
        left_us -= idle_us;
        let alone = (alone_us > MUCH_MORE * likely).then(|| {
            format!(" That is after the changes above. Alone, it would save {}.", cells::time(alone_us))
        });
        let sentences = [
            it.observed,
            it.advice,
            promise([low, likely, high], period_us, "of the wall clock") + &alone.unwrap_or_default(),
        ];
        let named = it.lines.iter().filter_map(|it| it.source.clone()).unique();
        findings.push(Finding {
            module: module.name.clone(),
            module_id: module.id,
            device: clock.device.clone(),
            kind: it.kind,
            title: it.title,
            text: sentences.join(" "),
            sentences,
            sources: named.collect(),
            time_us: rounded(it.lines.iter().map(|it| it.idle_us).sum()),
            saving_us: rounded(likely),
            saving_low_us: rounded(low),
            saving_high_us: rounded(high),
            share: rounded(likely / period_us),
            calls: Some(steady.calls),
            ..Finding::default()
        });
    }
    findings
}

fn size(times: &[&HostTime]) -> String {
    let bytes = times.iter().filter_map(|it| it.bytes).max();
    bytes.map(|bytes| format!(" (up to {} at a time)", cells::count(bytes, "B"))).unwrap_or_default()
}
