//! Which periods of a program show the job in its steady state.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::spans::{Span, Spans, length};
use super::{HostLog, Moments};

/// So many times the median period. A few such are pauses, as between two loops.
const PAUSE: u64 = 2;
const MOST_PAUSES: usize = 2;
const PERIODS_FOR_A_PAUSE: usize = 8;
const LEAST_RECURRENCES: usize = 3;

pub(super) struct Periods {
    pub spans: Vec<Span>,
    pub pauses_ns: Vec<u64>,
    /// Programs that may have run unseen in them.
    pub unrecorded: Vec<String>,
}

/// The compiles that warm a job up. The others still recur at their line in the last third of `span`.
fn warming_compiles(host: &HostLog, span: &Span) -> Spans {
    let is_late = |at: &Span| at.end > span.end - length(span) / 3;
    let within = host.compiles.iter().filter(|(at, _)| at.end > span.start && at.start < span.end);
    let by_line = within.into_group_map_by(|(_, it)| (&it.module, &it.source)).into_values();
    let warming = by_line.filter(|all| all.len() < LEAST_RECURRENCES || !all.iter().any(|it| is_late(&it.0)));
    warming.flatten().map(|it| it.0.clone()).collect()
}

/// `starts` are sorted. `None` if no period is free of probes.
pub(super) fn steady(starts: &[u64], moments: &Moments, host: &HostLog) -> Option<Periods> {
    let all = starts.iter().tuple_windows().map(|(&start, &end)| start..end).collect_vec();
    let span = *starts.first()?..*starts.last()?;
    let touches = |set: &Spans, at: usize| set.within(&all[at]) > 0;
    let mut kept = (0..all.len()).filter(|&at| !touches(&moments.probes, at)).collect_vec();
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
    prefer(&mut kept, &|at| !touches(&moments.own, at));
    // After a wait, the host is no longer ahead of the device.
    prefer(&mut kept, &|at| at == 0 || !touches(&moments.own, at - 1));
    let warming = warming_compiles(host, &span);
    prefer(&mut kept, &|at| !touches(&warming, at));
    let median =
        kept.iter().map(|&at| length(&all[at])).sorted_unstable().nth(kept.len().checked_sub(1)? / 2)?;
    let is_pause = |at: usize| length(&all[at]) > PAUSE * median;
    let are_few = kept.iter().filter(|&&at| is_pause(at)).count()
        <= (kept.len() / PERIODS_FOR_A_PAUSE).clamp(1, MOST_PAUSES);
    let pauses_ns = kept.extract_if(.., |at| are_few && is_pause(*at)).map(|at| length(&all[at])).collect();
    let unrecorded: BTreeSet<_> = unseen().filter(|_| !is_all_seen).map(|it| it.0.clone()).collect();
    Some(Periods {
        spans: kept.into_iter().map(|at| all[at].clone()).collect(),
        pauses_ns,
        unrecorded: unrecorded.into_iter().collect(),
    })
}
