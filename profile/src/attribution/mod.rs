//! Writes what the probes measured into the rows.

mod cost;
pub(crate) mod estimates;
mod parts;
mod unhidden;
pub(crate) mod verdict;

use hloprof_model::{Cache, FusionCopy, Probe, SiteMap, are_alike, not_probed_notes};
use itertools::Itertools;

pub(crate) use self::cost::Figure;
use self::cost::{FusionCost, Measurement, Runs};
use self::parts::{AccessCost, PartsCost};
use crate::sources::stamps::KeptStep;
use crate::{Calibration, Row, rounded};

/// XLA runs the first step outside its graphs, so it is left out if this many remain.
const ENOUGH_STEPS: usize = 2;
const UNLIKE: &str = "an identical fusion was, but this one takes a different time (choose it with `--op`)";
const COPIES_UNLIKE: &str = "its fusion's copies are unlike that fusion, so their figures were dropped";
const NEVER_RAN: &str = "it did not run in a step with probes";

/// `groups` holds, at each fusion's id, its row and then those of its ops in text order.
/// With `must_match`, copies that are far from their kernel give no figures.
/// Gives, at each probed fusion's id, what its ops cost together.
pub(crate) fn fill(
    groups: &mut [Vec<Row>],
    map: &SiteMap,
    steps: &[KeptStep],
    calibration: &Calibration,
    must_match: bool,
) -> Vec<Option<Figure>> {
    let mut totals = vec![None; groups.len()];
    let steps = if steps.len() > ENOUGH_STEPS { &steps[1..] } else { steps };
    let (mut runs, mut taken_off) = (vec![Vec::new(); map.ops.len()], vec![0.0_f64; map.ops.len()]);
    for execution in steps.iter().flat_map(|step| &step.copies) {
        runs[execution.op.index()].push(execution.duration);
        taken_off[execution.op.index()] = execution.overhead;
    }
    let mut kernels = vec![Vec::new(); map.ops.len()];
    for &(op, _, nanos) in steps.iter().flat_map(|step| &step.ops) {
        kernels[op.index()].push(nanos);
    }
    for probe in &map.probes {
        let with_cache = |wanted: Cache| {
            let of_copy = |copy: &FusionCopy| {
                let all = runs[copy.op.index()].iter().zip(probe.burst.iter().cycle());
                all.filter(|&(_, &cache)| cache == wanted).map(|(&nanos, _)| nanos).collect()
            };
            probe.copies.iter().map(of_copy).collect()
        };
        let taken_off = taken_off[probe.copies[0].op.index()];
        let runs = Runs {
            warm: with_cache(Cache::Warm),
            cold: with_cache(Cache::Cold),
            kernel: std::mem::take(&mut kernels[probe.fusions[0].index()]),
            timer_step_us: calibration.timer_step_us,
            overhead_us: taken_off / 1e3,
            stamp_error_us: calibration.systematic_error_us(taken_off),
        };
        let leader = groups[probe.fusions[0].index()][0].clone();
        for fusion in &probe.fusions {
            let group = &mut groups[fusion.index()];
            // A coarse timer's step stays in the copies' medians, which are set against this.
            let coarse_us = calibration.coarse_step_nanos().unwrap_or(0.0) / 1e3;
            let time = group[0].time_us.map(|us| Figure { us, error: group[0].error_us }.widened(coarse_us));
            match time.and_then(|time| Some((time, Measurement::new(probe, &runs, time)?))) {
                None => note_kernel(group, NEVER_RAN),
                Some((time, _)) if !leader.time_us.is_some_and(|us| is_like(time, us, leader.error_us)) => {
                    note_kernel(group, UNLIKE);
                }
                Some((time, measurement)) => {
                    (group[0].probed_as, group[0].copy_us) =
                        (Some(leader.name.clone()), Some(rounded(measurement.copy_us)));
                    if let Some(reason) = measurement.why_unlike().filter(|_| must_match) {
                        group[0].base_us = Some(time.us);
                        group[0].add_note(reason);
                        group[1..].iter_mut().for_each(|op| op.note = Some(COPIES_UNLIKE.to_owned()));
                        continue;
                    }
                    let cost = measurement.cost(&group[1..]);
                    totals[fusion.index()] = cost.total;
                    fill_fusion(group, probe, cost);
                    fill_unhidden(&mut group[1..], probe, &measurement);
                }
            }
        }
    }
    totals
}

/// As far as their errors tell.
fn is_like(time: Figure, other_us: f64, other_error: Option<f64>) -> bool {
    let slack = time.error.unwrap_or_default().hypot(other_error.unwrap_or_default());
    are_alike(other_us.clamp(time.us - slack, time.us + slack), other_us)
}

/// Says, on a fusion and on its ops, why they have no figures.
pub(crate) fn note_not_probed(group: &mut [Row], reason: &str) {
    if group.len() > 1 {
        note_kernel(group, reason);
    }
}

/// The same for any kernel, a lone copy too.
fn note_kernel(group: &mut [Row], reason: &str) {
    if let [kernel, ops @ ..] = group
        && kernel.count.is_some()
    {
        let (on_kernel, on_ops) = not_probed_notes(reason);
        kernel.add_note(&on_kernel);
        ops.iter_mut().for_each(|op| op.note = Some(on_ops.clone()));
    }
}

/// Its time and its error.
fn fields(figure: Option<Figure>) -> (Option<f64>, Option<f64>) {
    (figure.map(|figure| rounded(figure.us)), figure.and_then(|figure| figure.error).map(rounded))
}

fn fill_fusion(group: &mut [Row], probe: &Probe, cost: FusionCost) {
    group[0].base_us = Some(rounded(cost.base_us));
    cost.notes.iter().for_each(|note| group[0].add_note(note));
    cost.parts.inspect(|cost| fill_parts(&mut group[0], cost));
    for (op, cost) in probe.ops.iter().zip(cost.ops) {
        let dominator = op.dominator.map(|above| group[1 + probe.ops[above].position].name.clone());
        let row = &mut group[1 + op.position];
        (row.self_us, row.error_us) = fields(cost.own);
        (row.inclusive_us, row.inclusive_error_us) = fields(cost.inclusive);
        (row.marginal_us, row.dominator) = (fields(cost.marginal).0, dominator);
        cost.anomaly.inspect(|&anomaly| row.add_note(anomaly.into()));
    }
}

fn fill_parts(kernel: &mut Row, cost: &PartsCost) {
    (kernel.launch_us, kernel.launch_error_us) = fields(Some(cost.launch));
    let mut owned_us = rounded(cost.launch.us);
    for traffic in kernel.traffic.iter_mut().flatten() {
        let is_it = |it: &&AccessCost| (it.kind, it.position) == (traffic.kind, traffic.position as usize);
        let Some(access) = cost.traffic.iter().find(is_it) else { continue };
        (traffic.time_us, traffic.error_us) = fields(Some(access.own));
        (traffic.marginal_us, traffic.marginal_error_us) = fields(access.marginal);
        traffic.is_measured = true;
        owned_us += rounded(access.own.us);
    }
    kernel.unexplained_us = kernel.base_us.map(|base_us| rounded(base_us - owned_us));
}

fn fill_unhidden(ops: &mut [Row], probe: &Probe, measurement: &Measurement) {
    for ladder in &probe.ladders {
        let Some((slope, has_grown)) = unhidden::slope(measurement, ladder) else { continue };
        let row = &mut ops[probe.ops[ladder.op].position];
        (row.unhidden_us, row.unhidden_error_us) = fields(Some(slope));
        if !has_grown {
            row.add_note(unhidden::NEVER_GREW);
        }
    }
}

/// Each op, followed by those below it; among siblings, the most expensive first.
pub(crate) fn as_tree(ops: Vec<Row>) -> Vec<Row> {
    let mut below = ops.into_iter().into_group_map_by(|op| op.dominator.clone());
    let mut take = |above: Option<String>| {
        let mut ops = below.remove(&above).unwrap_or_default();
        ops.reverse();
        ops.sort_by(|a, b| a.inclusive_us.unwrap_or(-1.0).total_cmp(&b.inclusive_us.unwrap_or(-1.0)));
        ops
    };
    let (mut waiting, mut ordered) = (take(None), Vec::new());
    while let Some(op) = waiting.pop() {
        waiting.append(&mut take(Some(op.name.clone())));
        ordered.push(op);
    }
    ordered
}
