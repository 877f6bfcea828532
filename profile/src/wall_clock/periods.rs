//! Which periods of a program show the job in its steady state.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::spans::{Span, Spans, length};
use super::{HostLog, Moments};

/// So many times the median period. If only one is longer, it is a pause, as between two loops.
const PAUSE: u64 = 2;
/// So is one that takes so many times as long as any other.
const ONE_OFF: u64 = 5;
/// Of the job's time: compiles that recur and take more are part of its steady state.
const MUCH_COMPILING: f64 = 0.05;
const LEAST_RECURRENCES: usize = 3;

pub(super) struct Periods {
    pub spans: Vec<Span>,
    pub pause: Option<Span>,
    /// Programs that may have run unseen in them.
    pub unrecorded: Vec<String>,
}

/// The compiles that warm a job up, and those that still recur at their line in the last third of `span`.
fn compiles(host: &HostLog, span: &Span) -> [Spans; 2] {
    let is_late = |at: &Span| at.end > span.end - length(span) / 3;
    let within = host.compiles.iter().filter(|(at, _)| at.end > span.start && at.start < span.end);
    let by_line = within.into_group_map_by(|(_, it)| (&it.module, &it.source)).into_values();
    let kinds: (Vec<_>, _) =
        by_line.partition(|all| all.len() < LEAST_RECURRENCES || !all.iter().any(|it| is_late(&it.0)));
    <[_; 2]>::from(kinds).map(|lines| lines.into_iter().flatten().map(|it| it.0.clone()).collect())
}

/// `starts` are sorted. `None` if no period is free of probes.
pub(super) fn steady(starts: &[u64], moments: &Moments, host: &HostLog) -> Option<Periods> {
    let all = starts.iter().tuple_windows().map(|(&start, &end)| start..end).collect_vec();
    let span = *starts.first()?..*starts.last()?;
    let touches = |set: &Spans, at: usize| set.within(&all[at]) > 0;
    let jobs_ns = |span: &Span| length(span) - moments.own.within(span);
    let [warming, recurring] = compiles(host, &span);
    // hloprof builds each new program too, so leaving out its work would leave out those compiles.
    let keeps_own = recurring.total() as f64 > MUCH_COMPILING * jobs_ns(&span) as f64;
    let mut kept = (0..all.len()).filter(|&at| keeps_own || !touches(&moments.probes, at)).collect_vec();
    // Each rule gives way where it would leave nothing.
    let prefer = |kept: &mut Vec<usize>, is_better: &dyn Fn(usize) -> bool| {
        let is_possible = kept.iter().any(|&at| is_better(at));
        kept.retain(|&at| !is_possible || is_better(at));
        is_possible
    };

    // One whose end is not known was seen to run for the last time as it began.
    let unseen = || host.unrecorded.iter().filter(|(_, at)| at.start > span.start);
    let blind = unseen().map(|it| it.1.clone()).collect();
    let is_all_seen = prefer(&mut kept, &|at| !touches(&blind, at));
    prefer(&mut kept, &|at| at > 0);
    prefer(&mut kept, &|at| keeps_own || !touches(&moments.own, at));
    // After a wait, the host is no longer ahead of the device.
    prefer(&mut kept, &|at| keeps_own || at == 0 || !touches(&moments.own, at - 1));
    prefer(&mut kept, &|at| !touches(&warming, at));
    let median =
        kept.iter().map(|&at| jobs_ns(&all[at])).sorted_unstable().nth(kept.len().checked_sub(1)? / 2)?;
    let long = kept.iter().map(|&at| (jobs_ns(&all[at]), at)).filter(|it| it.0 > PAUSE * median);
    let pause = match long.k_largest(2).collect_vec()[..] {
        [(_, at)] => Some(at),
        [(longest, at), (next, _)] if longest > ONE_OFF * next => Some(at),
        _ => None,
    };
    kept.retain(|&at| Some(at) != pause);
    let unrecorded: BTreeSet<_> = unseen().filter(|_| !is_all_seen).map(|it| it.0.clone()).collect();
    Some(Periods {
        spans: kept.into_iter().map(|at| all[at].clone()).collect(),
        pause: pause.map(|at| all[at].clone()),
        unrecorded: unrecorded.into_iter().collect(),
    })
}
