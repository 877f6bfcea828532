//! Makes findings of gains. Each may save only what those before it have left of its kernels.

use hloprof_profile::rounded;
use itertools::Itertools;

use super::causes::{Basis, Cause};
use super::gain::{Gain, line_sums};
use super::step::{Node, Step};
use super::{Finding, time};
use crate::cells::whole_percent;

/// Of the step.
pub(super) const LEAST_SHARE: f64 = 0.01;
/// Of the saving: how much further its range reaches each way, where no probe divided a kernel.
const WITHOUT_PROBES: f64 = 0.2;
/// Of the saving: an edit changes what XLA fuses around it, which no cause foresees.
const ALWAYS: f64 = 0.05;
/// Of the saving: a line with less is not among the sources.
const LEAST_OF_A_LINE: f64 = 0.03;

pub(super) fn rank<'a>(step: &Step<'a>, mut gains: Vec<(&'static Cause, Gain<'a>)>) -> Vec<Finding> {
    // The fraction of each kernel's time that no finding has claimed.
    let mut left = vec![1.0_f64; step.nodes.len()];
    let mut findings = Vec::new();
    loop {
        let stakes = |cause: &Cause, gain: &Gain<'a>| {
            let open = |&(node, us): &(Node<'a>, f64)| match cause.basis == Basis::General {
                true => (node, (us - (1.0 - left[node.index]) * node.us).max(0.0)),
                false => (node, us * left[node.index]),
            };
            let sums = gain.stakes.iter().map(open).into_group_map_by(|(node, _)| node.index).into_values();
            let sum = |parts: Vec<(Node<'a>, f64)>| {
                let (node, us) = (parts[0].0, parts.iter().map(|part| part.1).sum::<f64>());
                (node, us.min(node.us * left[node.index]))
            };
            sums.map(sum).filter(|stake| stake.1 > 0.0).sorted_by_key(|stake| stake.0.index).collect_vec()
        };
        let saving = |(cause, gain): &(&Cause, Gain<'a>)| {
            gain.saved[1] * stakes(cause, gain).iter().map(|stake| stake.1).sum::<f64>()
        };
        gains.retain(|gain| saving(gain) >= LEAST_SHARE * step.us && step.us > 0.0);
        // A named cause has the first claim, as a general measure cannot tell how much of its gap is to be had.
        let order = gains.iter().map(|gain| (gain.0.basis != Basis::General, saving(gain)));
        let Some(best) = order.position_max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))) else { break };
        let (cause, gain) = gains.remove(best);
        let stakes = stakes(cause, &gain);
        stakes.iter().for_each(|(node, us)| left[node.index] -= us / node.us);
        findings.push(finding(step, cause, &gain, &stakes));
    }
    findings.sort_by(|a: &Finding, b| b.saving_us.total_cmp(&a.saving_us));
    findings
}

fn finding<'a>(step: &Step, cause: &Cause, gain: &Gain<'a>, stakes: &[(Node<'a>, f64)]) -> Finding {
    let sum = |us: fn(&(Node, f64)) -> f64| stakes.iter().map(us).sum::<f64>();
    let at_stake_us = sum(|stake| stake.1);
    let [low, likely, high] = gain.saved.map(|fraction| fraction * at_stake_us);
    let error = sum(|(node, us)| node.row.error_us.unwrap_or(0.0) * node.runs * us / node.us) * gain.saved[1];
    let unsure = error + likely * if step.run.was_probed() { ALWAYS } else { WITHOUT_PROBES };
    let (low, high) = (
        (low.min(likely) - unsure).max(0.0),
        (high.max(likely) + unsure).min((step.us - step.us / 20.0).max(likely)),
    );

    let code = gain.cure.code.map(|code| format!("`{code}`")).unwrap_or_default();
    let sentences = [
        gain.observed.clone(),
        gain.cure.advice.replace("{}", &code).replace("{subject}", &gain.subject),
        promise([low, likely, high], step.us, "of its device time"),
    ];
    let own = line_sums(stakes.iter().copied())
        .filter_map(|(line, us)| (us >= LEAST_OF_A_LINE * at_stake_us).then_some(line));
    let row = stakes[0].0.row;
    Finding {
        module: row.module.clone(),
        module_id: row.module_id,
        device: row.device.clone(),
        kind: cause.kind,
        title: cause.title,
        needs_probes: cause.basis == Basis::Probes,
        text: sentences.join(" "),
        sentences,
        sources: gain.sources.iter().map(String::as_str).chain(own).unique().map(str::to_owned).collect(),
        ops: stakes.iter().map(|(node, _)| node.row.name.clone()).collect(),
        cure: gain.cure.code,
        time_us: rounded(sum(|(node, _)| node.us)),
        saving_us: rounded(likely),
        saving_low_us: rounded(low),
        saving_high_us: rounded(high),
        share: rounded(likely / step.us),
        calls: None,
    }
}

pub(super) fn promise([low, likely, high]: [f64; 3], step_us: f64, of: &str) -> String {
    let range = match low > 0.0 {
        true => format!("between {} and {}", time(low), time(high)),
        false => format!("perhaps nothing, and at most {}", time(high)),
    };
    format!("It should save {} a step ({} {of}): {range}.", time(likely), whole_percent(likely / step_us))
}
