//! Which findings an edit has removed, and whether it saved what they promised.

use hloprof_profile::{Pair, rounded};
use itertools::Itertools;
use serde::Serialize;

use crate::findings::{self, Finding};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Gone,
    New,
    Remains,
}

/// A finding as the second profile has it, unless it is gone. Savings are predicted, for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FindingChange {
    pub fate: Fate,
    pub kind: &'static str,
    pub title: &'static str,
    pub text: String,
    pub sources: Vec<String>,
    pub saving_us: f64,
    pub saving_low_us: f64,
    pub saving_high_us: f64,
    /// What the first profile predicted for one that remains.
    pub saving_before_us: Option<f64>,
}

/// What the findings that are gone promised together, against the step's change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Saving {
    pub predicted_us: f64,
    pub predicted_low_us: f64,
    pub predicted_high_us: f64,
    /// Negative if the step is slower.
    pub real_us: f64,
    pub real_error_us: Option<f64>,
    pub is_in_range: bool,
}

fn change(fate: Fate, finding: &Finding, before: Option<&Finding>) -> FindingChange {
    FindingChange {
        fate,
        kind: finding.kind,
        title: finding.title,
        text: finding.text.clone(),
        sources: finding.sources.clone(),
        saving_us: finding.saving_us,
        saving_low_us: finding.saving_low_us,
        saving_high_us: finding.saving_high_us,
        saving_before_us: before.map(|it| it.saving_us),
    }
}

/// There are none where the rows do not hold all of a step, as an untimed op's finding would seem gone.
pub(super) fn of(pair: &Pair) -> Vec<FindingChange> {
    if !pair.has_whole_steps() {
        return Vec::new();
    }
    let sides = [pair.before, pair.after];
    // What only probes find would seem gone, or new, if one profile has none.
    let are_probed = sides.iter().all(|it| it.run.was_probed());
    let [before, after] = sides.map(|it| {
        let mut all = findings::of(it.profile, it.module, it.run).all;
        // The steps are compared, and a finding between them saves nothing of those.
        all.retain(|finding| (are_probed || !finding.needs_probes) && finding.calls.is_none());
        all
    });
    // All the rows' lines, so that those with the same text pair up in their order.
    let [old_places, new_places] = [(sides[0], &before), (sides[1], &after)].map(|(side, findings)| {
        let of_rows = side.run.rows.iter().filter_map(|row| row.source.as_deref());
        of_rows.chain(findings.iter().flat_map(|it| &it.sources).map(String::as_str)).collect_vec()
    });
    let lines = pair.same_lines(&old_places, &new_places);
    let shares = |old: &[String], new: &[String]| {
        old.iter().cartesian_product(new).any(|(old, new)| lines.contains(&(Some(old), Some(new))))
    };
    // A line that is minor in both does not make two findings one.
    let is_same = |old: &Finding, new: &Finding| {
        old.kind == new.kind
            && match (old.sources.get(..1), new.sources.get(..1)) {
                (Some(one), Some(other)) => shares(one, &new.sources) || shares(&old.sources, other),
                (one, other) => one == other,
            }
    };
    let (mut changes, mut added) = (Vec::new(), after.iter().collect_vec());
    for old in &before {
        changes.push(match added.iter().position(|new| is_same(old, new)) {
            Some(index) => change(Fate::Remains, added.remove(index), Some(old)),
            None => change(Fate::Gone, old, None),
        });
    }
    changes.extend(added.into_iter().map(|new| change(Fate::New, new, None)));
    changes.sort_by(|a, b| a.fate.cmp(&b.fate).then(b.saving_us.total_cmp(&a.saving_us)));
    changes
}

/// `None` if no finding is gone.
pub(super) fn saving(pair: &Pair, findings: &[FindingChange]) -> Option<Saving> {
    let (before, after) = pair.before.run.step.zip(pair.after.run.step)?;
    let gone = || findings.iter().filter(|it| it.fate == Fate::Gone);
    let sum = |us: fn(&FindingChange) -> f64| gone().map(us).reduce(|a, b| a + b).map(rounded);
    let (low_us, high_us) = (sum(|it| it.saving_low_us)?, sum(|it| it.saving_high_us)?);
    let real_us = rounded(before.median_us - after.median_us);
    Some(Saving {
        predicted_us: sum(|it| it.saving_us)?,
        predicted_low_us: low_us,
        predicted_high_us: high_us,
        real_us,
        real_error_us: before.error_us.zip(after.error_us).map(|(one, other)| rounded(one.hypot(other))),
        is_in_range: (low_us..=high_us).contains(&real_us),
    })
}
