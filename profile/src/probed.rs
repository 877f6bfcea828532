//! Writes what the probes measured into the rows.

use hloprof_instrument::{OpId, Probe, SiteMap};

use crate::attribution::{Figure, Measurement};
use crate::statistics::rounded;
use crate::timeline::Step;
use crate::{Calibration, Row};

/// The first step also loads each kernel, so it is left out if this many remain.
const ENOUGH_STEPS: usize = 2;
const NEVER_RAN: &str = "it did not run in a step with probes";

/// `groups` holds, at each fusion's id, its row and then those of its ops in text order.
pub(crate) fn fill(groups: &mut [Vec<Row>], map: &SiteMap, steps: &[Step], calibration: &Calibration) {
    let steps = if steps.len() > ENOUGH_STEPS { &steps[1..] } else { steps };
    let (mut runs, mut taken_off) = (vec![Vec::new(); map.ops.len()], vec![0.0_f64; map.ops.len()]);
    for execution in steps.iter().flat_map(|step| &step.executions) {
        runs[execution.op.index()].push(execution.own);
        taken_off[execution.op.index()] = execution.taken_off;
    }
    for probe in &map.probes {
        let counted = |op: OpId| {
            let bursts = runs[op.index()].chunks(probe.burst);
            bursts.flat_map(|burst| burst.iter().skip(usize::from(probe.burst > 1))).copied().collect()
        };
        let counted = probe.copies.iter().map(|copy| counted(copy.op)).collect();
        let overhead_us = probe.copies.first().map_or(0.0, |exact| taken_off[exact.op.index()] / 1e3);
        let measurement = Measurement::new(probe, counted, calibration.timer_step_us, overhead_us);
        for fusion in &probe.fusions {
            let group = &mut groups[fusion.index()];
            match (&measurement, group[0].time_us) {
                (Some(measurement), Some(us)) => {
                    group[0].probed_as = Some(map.op(probe.fusions[0]).name.clone());
                    fill_fusion(group, probe, measurement, us);
                }
                _ => leave_alone(group, NEVER_RAN),
            }
        }
    }
}

/// Says, on a fusion and on its ops, why they have no figures.
pub(crate) fn leave_alone(group: &mut [Row], reason: &str) {
    if let [fusion, ops @ ..] = group
        && fusion.count.is_some()
        && !ops.is_empty()
    {
        fusion.add_note(&format!("not probed: {reason}"));
        ops.iter_mut().for_each(|op| op.note = Some(format!("its fusion was not probed: {reason}")));
    }
}

fn fill_fusion(group: &mut [Row], probe: &Probe, measurement: &Measurement, us: f64) {
    let cost = measurement.cost(Figure { us, error: group[0].error_us });
    (group[0].base_us, group[0].copy_us) = (Some(rounded(cost.base_us)), Some(rounded(cost.copy_us)));
    cost.notes.iter().for_each(|note| group[0].add_note(note));
    let parts = |figure: Option<Figure>| {
        (figure.map(|figure| rounded(figure.us)), figure.and_then(|figure| figure.error).map(rounded))
    };
    for (op, cost) in probe.ops.iter().zip(cost.ops) {
        let dominator = op.dominator.map(|above| group[1 + probe.ops[above].position].name.clone());
        let row = &mut group[1 + op.position];
        (row.self_us, row.error_us) = parts(cost.own);
        (row.inclusive_us, row.inclusive_error_us) = parts(cost.inclusive);
        (row.marginal_us, row.dominator) = (parts(cost.marginal).0, dominator);
        cost.note.inspect(|note| row.add_note(note));
    }
}

/// Each op, followed by those below it; among siblings, the dearest first.
pub(crate) fn as_tree(ops: Vec<Row>) -> Vec<Row> {
    let mut below = rustc_hash::FxHashMap::<Option<String>, Vec<Row>>::default();
    for op in ops {
        below.entry(op.dominator.clone()).or_default().push(op);
    }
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
