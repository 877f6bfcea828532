//! A module that has a [`Plan`]: the graph node of each site, and the samples of the sites that ran no stamp.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Mark, PlacedSample, Placement, Plan, ReadBy, Reading, Sample};

/// A node's sample says how it was placed in the bits of its site from this one up.
const PLACEMENT_BIT: u32 = 30;

/// A stamp that hloprof puts into a graph itself.
///
/// All of a row's stamps but the last stage their samples, and the last flushes them. Side stamps form a
/// chain, which the stamp after the last op joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub placement: Placement,
    /// What its sample has for a site.
    pub marked_site: u32,
    /// How many samples its row has staged before it.
    pub place: u32,
    pub flushes: bool,
    /// The site of the side stamp that it also waits for.
    pub after: Option<u32>,
}

/// Where a device's nodes write.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeMemory {
    pub buffer: u64,
    pub capacity: u64,
    /// It has [`Plan::LONGEST_ROW`] slots.
    pub staging: u64,
}

/// By site. `None` where the next site's node stands in, or the stamp is on a stream.
fn nodes(plan: &Plan) -> Vec<Option<Node>> {
    let (mut staged, mut last_side) = (0, None);
    let node = |site: usize| {
        if plan.layout[site].is_on_stream || plan.is_merged(site) {
            return None;
        }
        let (flushes, is_side) = (!plan.continues_row(site), plan.side[site] && plan.can_branch(site));
        let placement = if is_side { Placement::Side } else { Placement::Overlapped };
        let marked_site = site as u32 | (placement as u32) << PLACEMENT_BIT;
        let place = staged;
        staged = if flushes { 0 } else { staged + 1 };
        let after = match is_side {
            true => last_side.replace(site as u32),
            false => last_side.take_if(|_| plan.ends_ops(site)),
        };
        Some(Node { placement, marked_site, place, flushes, after })
    };
    (0..plan.layout.len()).map(node).collect()
}

pub(crate) fn site_and_placement(marked_site: u32) -> (usize, Placement) {
    match Placement::ALL.get((marked_site >> PLACEMENT_BIT) as usize) {
        Some(&placement) => ((marked_site & ((1 << PLACEMENT_BIT) - 1)) as usize, placement),
        None => (marked_site as usize, Placement::InLine),
    }
}

/// What the handlers need.
pub(crate) struct Placed {
    pub plan: Plan,
    pub nodes: Vec<Option<Node>>,
    /// By site: the first of its series of stamps on a stream, which all run or are all skipped.
    leaders: Vec<usize>,
    /// By leader.
    passes: Vec<AtomicU64>,
}

impl Placed {
    pub fn new(plan: Plan) -> Self {
        let mut leaders: Vec<usize> = Vec::new();
        for site in 0..plan.layout.len() {
            let follows = site.checked_sub(1).filter(|&before| plan.leads_on_stream(before));
            leaders.push(follows.map_or(site, |before| leaders[before]));
        }
        let passes = leaders.iter().map(|_| AtomicU64::new(0)).collect();
        Self { nodes: nodes(&plan), leaders, passes, plan }
    }

    /// Call it each time that a site on a stream is passed. Says whether its series is left out this time.
    pub fn rests(&self, site: usize) -> bool {
        if !self.plan.is_lean || !self.plan.layout.get(site).is_some_and(|it| it.is_on_stream) {
            return false;
        }
        let (leader, passes) = (self.leaders[site], &self.passes[self.leaders[site]]);
        let is_leader = u64::from(leader == site);
        (passes.fetch_add(is_leader, Ordering::Relaxed) + is_leader) % Plan::STREAM_PERIOD != 1
    }
}

/// Adds the sample of `site` after those of the sites that were passed since `last` with no stamp.
pub(crate) fn append(
    samples: &mut Vec<PlacedSample>,
    (plan, marks): (&Plan, &[Mark]),
    last: Option<usize>,
    (site, placement, reading): (usize, Placement, Reading),
) {
    let back_from = |end: usize, may_be_absent: &dyn Fn(usize) -> bool| {
        (0..end).rev().take_while(|&it| Some(it) != last && may_be_absent(it)).last().unwrap_or(end)
    };
    let merged = back_from(site, &|it| placement != Placement::InLine && plan.can_merge(it));
    let skipped = back_from(merged, &|it| plan.can_skip(it));
    samples.extend((skipped..=site).map(|it| {
        let read_by = match it.cmp(&merged) {
            std::cmp::Ordering::Less => ReadBy::Nobody,
            std::cmp::Ordering::Equal => ReadBy::Own(placement),
            std::cmp::Ordering::Greater => ReadBy::Shared,
        };
        let reading = if it == site { reading } else { Reading { leave: reading.enter, ..reading } };
        PlacedSample { sample: Sample { mark: marks[it].clone(), reading }, read_by }
    }));
}

#[cfg(test)]
mod tests {
    use hloprof_model::{Link, SiteLayout};

    use super::*;

    /// A graph with two ops, an op that the host launches, and a graph with one.
    fn lean_plan() -> Plan {
        use Link::{Adjacent, ByHost, InGraph, Unknown};
        let links =
            [Adjacent, InGraph, InGraph, Adjacent, Adjacent, ByHost, Adjacent, Adjacent, InGraph, Unknown];
        let layout = links.into_iter().enumerate().map(|(site, to_next)| SiteLayout {
            is_on_stream: (4..=6).contains(&site),
            bounds_step: site == 0 || site == 9,
            to_next,
        });
        Plan { is_lean: true, ..Plan::new(layout.collect()) }
    }

    #[test]
    fn a_rows_last_node_joins_its_side_stamps_and_flushes_them() {
        let mut plan = lean_plan();
        plan.side.fill(true);
        let found = nodes(&plan).into_iter().flatten();
        let found: Vec<_> =
            found.map(|it| (site_and_placement(it.marked_site), it.place, it.flushes, it.after)).collect();
        let (side, overlapped) = (Placement::Side, Placement::Overlapped);
        let expected = [
            ((1, overlapped), 0, false, None),
            ((2, side), 1, false, None),
            ((3, overlapped), 2, true, Some(2)),
            ((8, side), 0, false, None),
            ((9, overlapped), 1, true, Some(8)),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_baseline_at_a_rows_end_does_not_hold_the_join() {
        let mut plan = lean_plan();
        plan.layout[2].to_next = Link::Adjacent;
        (plan.kept[0], plan.side[1], plan.kept[2]) = (true, true, true);
        let found: Vec<_> = nodes(&plan)[..4].iter().flatten().map(|it| (it.flushes, it.after)).collect();
        assert_eq!(found, [(false, None), (false, None), (false, Some(1)), (true, None)]);
    }

    #[test]
    fn a_series_on_a_stream_runs_whole_or_not_at_all() {
        let placed = Placed::new(lean_plan());
        let ran = |_: &u64| {
            let rested = [4, 5, 6].map(|site| placed.rests(site));
            assert!(rested == [rested[0]; 3] && !placed.rests(1));
            !rested[0]
        };
        assert_eq!((0..40).filter(ran).collect::<Vec<_>>(), [0, 17, 34]);
    }

    #[test]
    fn each_site_gets_one_sample_whichever_stamps_ran() {
        let (plan, marks) = (lean_plan(), vec![Mark::LateBaseline; 10]);
        for (ran, expected) in [
            (&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9][..], "oooooooooo"),
            (&[1, 2, 3, 4, 5, 6, 8, 9], "osooooooso"),
            (&[0, 1, 2, 3, 8, 9], "oooo---oso"),
        ] {
            let (mut samples, mut last) = (Vec::new(), Some(9));
            for &site in ran {
                let placement =
                    if plan.layout[site].is_on_stream { Placement::InLine } else { Placement::Overlapped };
                append(
                    &mut samples,
                    (&plan, &marks),
                    last.replace(site),
                    (site, placement, Reading::default()),
                );
            }
            let letter = |it: &PlacedSample| match it.read_by {
                ReadBy::Own(_) => 'o',
                ReadBy::Shared => 's',
                ReadBy::Nobody | ReadBy::Late => '-',
            };
            assert_eq!(samples.iter().map(letter).collect::<String>(), expected);
        }
    }
}
