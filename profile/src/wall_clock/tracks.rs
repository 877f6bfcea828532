//! What the host did beside the steps of a timeline.

use itertools::{Itertools, chain};

use super::spans::{Span, Spans, length};
use super::{ClockPairs, HostLog, Moments};
use crate::{Activity, HostSlice};

/// Of each kind, the last so many.
const MOST: usize = 2000;
const SHORTEST_GAP_NS: u64 = 20_000;

/// The slices and the gaps that reach into `span`.
pub(super) fn of(
    span: &Span,
    moments: &Moments,
    host: &HostLog,
    clock: &ClockPairs,
) -> (Vec<HostSlice>, Vec<[u64; 2]>) {
    let source = |site: u32| host.sites[site as usize].source.as_ref();
    let exact = chain!(
        host.compiles.iter().map(|(at, it)| (at.clone(), Activity::Compile, it.source.as_ref())),
        host.tracing.iter().map(|(at, site)| (at.clone(), Activity::Trace, source(*site))),
        moments.own.iter().map(|at| (at, Activity::Own, None)),
    );
    let exact = exact.sorted_by_key(|it| it.0.start).collect_vec();
    let known: Spans = exact.iter().map(|it| it.0.clone()).collect();
    let samples = host.samples.iter().filter(|it| !known.holds(it.held.start));
    let samples = samples.map(|it| {
        (it.held.start.saturating_sub(it.slept_ns.into())..it.held.end, it.activity, source(it.site))
    });
    let runs =
        samples.coalesce(|one, next| match (one.1, one.2) == (next.1, next.2) && next.0.start <= one.0.end {
            true => Ok((one.0.start..next.0.end, one.1, one.2)),
            false => Err((one, next)),
        });
    let on_device = |at: &Span| {
        let at = clock.on_device(&(at.start.max(span.start)..at.end.min(span.end)));
        [at.start, length(&at)]
    };
    let last = |all: Vec<(Span, Activity, Option<&String>)>, is_sampled| {
        let slice = |(at, activity, source): (Span, _, Option<&String>)| {
            let [start_ns, duration_ns] = on_device(&at);
            (duration_ns > 0).then(|| HostSlice {
                start_ns,
                duration_ns,
                activity,
                source: source.cloned(),
                is_sampled,
            })
        };
        all.into_iter().filter_map(slice).tail(MOST).collect_vec()
    };
    let gaps = Spans::from_iter([span.clone()]).without(&moments.busy);
    let gaps = gaps.iter().filter(|gap| length(gap) >= SHORTEST_GAP_NS).tail(MOST);
    ([last(exact, false), last(runs.collect(), true)].concat(), gaps.map(|gap| on_device(&gap)).collect())
}
