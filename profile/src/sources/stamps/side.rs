//! Chooses the stamps that can stand on a side branch, and finds those that ran late there.
//!
//! A side stamp races the next kernel for the GPU. If it loses, it waits for that kernel's last wave of
//! blocks, and the op then looks shorter than it did between stamps in line. So a side stamp only opens an
//! op whose time is known and steady, and that time tells how late it was.

use std::ops::Range;
use std::sync::Arc;

use hloprof_model::{DeviceInfo, Link, Mark, PlacedSample, Placement, Plan, ReadBy, SiteMap, Ticks, Timing};
use rustc_hash::FxHashMap;

use super::overheads::{Overheads, is_copy};
use crate::tally::Tally;

/// An op under the first has launched nothing. A kernel over the second has several waves, as a rule.
const BRANCHING_NANOS: Range<f64> = 350.0..12e3;
/// How far an op between side stamps may be from its known time: so much, and this fraction of it.
const SLACK_NANOS: f64 = 400.0;
const SLACK: f64 = 0.03;
/// Executions that make a time known.
const FEWEST: u64 = 8;
/// A side stamp goes back in line if more of its samples than this fraction were doubted.
const MOST_DOUBTED: f64 = 0.2;

fn slack(nanos: f64) -> f64 {
    SLACK_NANOS + SLACK * nanos
}

/// An op that a side stamp opens, or the last of its row, whose closing stamp waits for the side branch.
#[derive(Clone, Copy, Debug)]
struct Watched {
    known_nanos: f64,
    slack_nanos: f64,
    is_copy: bool,
    seen: u64,
    doubted: u64,
}

impl Watched {
    /// How late its opening stamp was. `None` if the op was no shorter than it is known to be, as no stamp is early.
    fn judge(&mut self, nanos: f64) -> Option<f64> {
        let late = self.known_nanos - nanos;
        self.seen += 1;
        self.doubted += u64::from(late.abs() > self.slack_nanos);
        (late > self.slack_nanos).then_some(late)
    }

    /// Since the last call.
    fn was_on_time(&mut self) -> bool {
        std::mem::take(&mut self.doubted) as f64 <= MOST_DOUBTED * std::mem::take(&mut self.seen) as f64
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SideStamps(FxHashMap<Arc<str>, Watched>);

/// Whether most ops have run often enough in graphs. Each compile of another program costs them a step.
pub(crate) fn has_known_times(timed: &Tally) -> bool {
    let known = timed.ops.values().filter(|it| it.steady_nanos(Placement::Overlapped, FEWEST).is_some());
    2 * known.count() > timed.ops.len()
}

/// A graph runs an async op's work in line, as a rule. Its done then launches nothing, and needs no interval.
pub(crate) fn join_idle_dones(map: &SiteMap, plan: &mut Plan, timed: &Tally) {
    for (site, layout) in map.sites.iter().zip(&mut plan.layout).filter(|it| it.1.to_next == Link::InGraph) {
        let done = site.opens().filter(|&op| matches!(map.op(op).timing, Timing::AsyncDone { .. }));
        let time = done.and_then(|op| timed.ops.get(&op)?.steady_nanos(Placement::Overlapped, FEWEST));
        if time.is_some_and(|(nanos, _)| nanos < BRANCHING_NANOS.start) {
            layout.to_next = Link::Adjacent;
        }
    }
}

/// The site that opens a row's last op.
fn last_opening(plan: &Plan, row: Range<usize>) -> Option<usize> {
    row.rev().find(|&site| plan.continues_row(site) && plan.layout[site].to_next == Link::InGraph)
}

impl SideStamps {
    /// By site. `timed` has steps with no side stamp.
    pub fn choose(&mut self, map: &SiteMap, plan: &Plan, timed: &Tally) -> Vec<bool> {
        let mut side = vec![false; map.sites.len()];
        let known = |site: usize| {
            let op = map.sites[site].opens()?;
            Some((map.op(op), timed.ops.get(&op)?.steady_nanos(Placement::Overlapped, FEWEST)?))
        };
        for row in plan.rows() {
            let Some(last) = last_opening(plan, row.clone()).filter(|&site| known(site).is_some()) else {
                continue;
            };
            for site in row {
                let Some((op, (known_nanos, width))) = known(site) else { continue };
                let is_steady = width <= slack(known_nanos);
                side[site] = plan.can_branch(site) && BRANCHING_NANOS.contains(&known_nanos) && is_steady;
                if side[site] || site == last {
                    let (slack_nanos, is_copy) = (slack(known_nanos).max(width), is_copy(op));
                    let watched = Watched { known_nanos, slack_nanos, is_copy, seen: 0, doubted: 0 };
                    self.0.insert(op.name.as_str().into(), watched);
                }
            }
        }
        side
    }

    /// By site: those of the plan's that have been on time since the last call.
    pub fn reliable(&mut self, map: &SiteMap, plan: &Plan) -> Vec<bool> {
        let mut was_on_time = |site: usize| {
            let op = map.sites[site].opens().and_then(|op| self.0.get_mut(map.op(op).name.as_str()));
            op.is_some_and(Watched::was_on_time)
        };
        let mut side = Vec::new();
        for row in plan.rows() {
            let joins_on_time =
                last_opening(plan, row.clone()).is_some_and(|it| plan.side[it] || was_on_time(it));
            side.extend(row.map(|site| plan.side[site] && was_on_time(site) && joins_on_time));
        }
        side
    }

    /// Marks the side stamps that ran late. It goes backwards from each stamp in line, which cannot be late,
    /// because a chain of stamps that are all equally late has the right intervals.
    pub fn review(&mut self, samples: &mut [PlacedSample], device: &DeviceInfo, overheads: &Overheads) {
        // The next stamp: when it ran, its placement, and how late it was.
        let mut next: Option<(Ticks, Placement, f64)> = None;
        let mut opens = None;
        for PlacedSample { sample, read_by } in samples.iter_mut().rev() {
            opens = opens.or(sample.mark.closes_and_opens()[1]);
            let placement = match *read_by {
                ReadBy::Shared => continue,
                ReadBy::Own(placement) if !matches!(sample.mark, Mark::Gap { .. }) => placement,
                _ => {
                    (next, opens) = (None, None);
                    continue;
                }
            };
            let (enter, op) = (sample.reading.enter, opens.take().filter(|_| placement != Placement::InLine));
            let late =
                op.and_then(|op| self.0.get_mut(op)).zip(next).map(|(op, (until, closing, next_late))| {
                    let interval = (until.0 as i64 - enter.0 as i64) as f64 * device.tick.0;
                    let late =
                        op.judge(interval - overheads.between(placement, closing, op.is_copy) - next_late);
                    late.or((interval < 0.0).then_some(op.slack_nanos)).unwrap_or(0.0)
                });
            next = match placement {
                Placement::Side => {
                    *read_by = if late == Some(0.0) { *read_by } else { ReadBy::Late };
                    late.map(|late| (enter, placement, late))
                }
                _ => Some((enter, placement, 0.0)),
            };
        }
    }
}
