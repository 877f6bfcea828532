//! Chooses the stamps that can stand on a side branch, and finds those that ran late there.
//!
//! A side stamp races the next kernel for the GPU. If it loses, it waits for that kernel's last wave of
//! blocks, and the op then looks shorter than it did between stamps in line. So a side stamp only opens an
//! op whose time is known and steady, and that time tells how late it was.

use std::sync::Arc;

use hloprof_model::{DeviceInfo, Mark, PlacedSample, Placement, Plan, ReadBy, Site, SiteMap, Ticks};
use rustc_hash::FxHashMap;

use super::overheads::Overheads;
use crate::tally::Tally;

/// Side stamps follow each other no faster than the first. A kernel over the second has several waves, as a rule.
const BRANCHING_NANOS: std::ops::Range<f64> = 1.1e3..12e3;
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

/// An op that a side stamp opens.
#[derive(Clone, Copy, Debug)]
struct Watched {
    known_nanos: f64,
    seen: u64,
    doubted: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SideStamps(FxHashMap<Arc<str>, Watched>);

fn opened(map: &SiteMap, site: usize) -> Option<hloprof_model::OpId> {
    match map.sites[site] {
        Site::Baseline { opens } | Site::Between { opens: Some(opens), .. } => Some(opens),
        _ => None,
    }
}

impl SideStamps {
    /// By site. `timed` has steps with no side stamp.
    pub fn choose(&mut self, map: &SiteMap, plan: &Plan, timed: &Tally) -> Vec<bool> {
        let mut chosen = |site| {
            let op = opened(map, site).filter(|_| plan.can_branch(site))?;
            let (known_nanos, width) = timed.ops.get(&op)?.steady_nanos(Placement::Overlapped, FEWEST)?;
            (BRANCHING_NANOS.contains(&known_nanos) && width <= slack(known_nanos)).then(|| {
                self.0.insert(map.op(op).name.as_str().into(), Watched { known_nanos, seen: 0, doubted: 0 })
            })
        };
        (0..map.sites.len()).map(|site| chosen(site).is_some()).collect()
    }

    /// By site: those of the plan's that have been on time since the last call.
    pub fn reliable(&mut self, map: &SiteMap, plan: &Plan) -> Vec<bool> {
        let mut is_reliable = |site| {
            let op = self.0.get_mut(map.op(opened(map, site)?).name.as_str())?;
            Some(std::mem::take(&mut op.doubted) as f64 <= MOST_DOUBTED * std::mem::take(&mut op.seen) as f64)
        };
        (0..map.sites.len()).map(|site| plan.side[site] && is_reliable(site) == Some(true)).collect()
    }

    /// Marks the side stamps that ran late. It goes backwards from each stamp in line, which cannot be late,
    /// because a chain of stamps that are all equally late has the right intervals.
    pub fn review(&mut self, samples: &mut [PlacedSample], device: &DeviceInfo, overheads: &Overheads) {
        // The next stamp: when it ran, its placement, and how late it was.
        let mut next: Option<(Ticks, Placement, f64)> = None;
        let mut opens = None;
        for PlacedSample { sample, read_by } in samples.iter_mut().rev() {
            opens = opens.or(sample.mark.closes_and_opens()[1]);
            let enter = sample.reading.enter;
            next = match *read_by {
                ReadBy::Shared => continue,
                ReadBy::Own(Placement::Side) => {
                    let op = opens.and_then(|op| self.0.get_mut(op));
                    let late = op.zip(next).map(|(op, (until, closing, next_late))| {
                        let interval = (until.0 as i64 - enter.0 as i64) as f64 * device.tick.0;
                        let time = interval - overheads.between(Placement::Side, closing);
                        let (late, slack) = (next_late + op.known_nanos - time, slack(op.known_nanos));
                        (op.seen, op.doubted) = (op.seen + 1, op.doubted + u64::from(late.abs() > slack));
                        // No stamp is early: an op that seems longer was longer.
                        if late > slack || interval < 0.0 { late.max(slack) } else { 0.0 }
                    });
                    if late != Some(0.0) {
                        *read_by = ReadBy::Late;
                    }
                    late.map(|late| (enter, Placement::Side, late))
                }
                ReadBy::Own(placement) if !matches!(sample.mark, Mark::Gap { .. }) => {
                    Some((enter, placement, 0.0))
                }
                _ => None,
            };
            opens = None;
        }
    }
}
