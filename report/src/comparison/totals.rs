//! How the time of each source line and each scope has changed, over all of their kernels.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use hloprof_profile::{Compared, Pair, Run, rounded};
use itertools::{Itertools, chain};
use serde::Serialize;

use crate::arrays::likeness::{common, without_numbers};
use crate::rollup::{self, Total};
use crate::scope::Scopes;
use crate::view::{By, View};

/// A source line, or the like scopes of all layers. Times are for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TotalChange {
    /// As the second profile has it, unless it is gone. `None` for the ops that have no line, or no scope.
    pub name: Option<String>,
    /// Where the first profile has that line, if elsewhere.
    pub name_before: Option<String>,
    pub code: Option<String>,
    pub before_us: f64,
    pub after_us: f64,
    pub change_us: f64,
    pub error_us: Option<f64>,
    pub is_marked: bool,
    /// `new`, `gone` or `edited`.
    pub note: Option<&'static str>,
}

fn change(pair: &Pair, name: Option<String>, before: &[&Total], after: &[&Total]) -> TotalChange {
    let [before_us, after_us] = [before, after].map(|side| side.iter().fold(0.0, |us, it| us + it.time_us));
    let [one, other] = [before, after].map(|side| side.iter().map(|it| it.error_us).sum::<Option<f64>>());
    let error_us = one.zip(other).map(|(one, other)| one.hypot(other));
    TotalChange {
        name,
        name_before: None,
        code: None,
        before_us: rounded(before_us),
        after_us: rounded(after_us),
        change_us: rounded(after_us - before_us),
        error_us: error_us.map(rounded),
        is_marked: error_us.is_some_and(|error_us| pair.marks(before_us, after_us, error_us)),
        note: before.is_empty().then_some("new").or(after.is_empty().then_some("gone")),
    }
}

fn lines(pair: &Pair, before: &[Total], after: &[Total]) -> Vec<TotalChange> {
    let [old, new] =
        [before, after].map(|side| side.iter().filter_map(|it| it.name.as_deref()).collect_vec());
    let [before, after] =
        [before, after].map(|side| side.iter().map(|it| (it.name.as_deref(), it)).collect::<HashMap<_, _>>());
    let line = |(old, new): (Option<&str>, Option<&str>)| {
        let (then, now) = (old.map(|_| before[&old]), new.map(|_| after[&new]));
        let mut change = change(pair, new.or(old).map(str::to_owned), then.as_slice(), now.as_slice());
        let [old_code, new_code] = [then, now].map(|total| total?.code.as_ref());
        change.name_before = old.filter(|_| new.is_some() && old != new).map(str::to_owned);
        change.code = new_code.or(old_code).cloned();
        change.note = change.note.or(old_code.zip(new_code).filter(|(a, b)| a != b).map(|_| "edited"));
        change
    };
    let [then, now] = [&before, &after].map(|side| side.get(&None).copied());
    let of_no_line = then.or(now).map(|_| change(pair, None, then.as_slice(), now.as_slice()));
    chain(pair.same_lines(&old, &new).into_iter().map(line), of_no_line).collect()
}

fn scopes(pair: &Pair, before: &[Total], after: &[Total]) -> Vec<TotalChange> {
    let mut alike = BTreeMap::<_, [Vec<&Total>; 2]>::new();
    for (index, side) in [before, after].into_iter().enumerate() {
        for total in side {
            alike.entry(total.name.as_deref().map(without_numbers)).or_default()[index].push(total);
        }
    }
    let scope = |[before, after]: [Vec<&Total>; 2]| {
        let name = common(chain(&before, &after).filter_map(|total| total.name.clone()));
        change(pair, name, &before, &after)
    };
    alike.into_values().map(scope).collect()
}

/// Probes move time from a fusion's line to those of its ops, which is no change if only one side has them.
fn comparable<'p>(pair: &Pair, side: Compared<'p>) -> Cow<'p, Run> {
    let mut run = Cow::Borrowed(side.run);
    if pair.before.run.was_probed() != pair.after.run.was_probed() {
        run.to_mut().rows.iter_mut().for_each(|row| (row.self_us, row.base_us) = (None, None));
    }
    run
}

/// The lines and the scopes. There are none where the rows do not hold all of a step, or where no op has one.
pub(super) fn of(pair: &Pair) -> (Vec<TotalChange>, Vec<TotalChange>) {
    if !pair.has_whole_steps() {
        return Default::default();
    }
    let (old, new) = (pair.before.module, pair.after.module);
    let [old_scopes, new_scopes] = Scopes::of_both(old, new);
    let sides =
        [(old, comparable(pair, pair.before), old_scopes), (new, comparable(pair, pair.after), new_scopes)];
    let changes = |by, compare: fn(&Pair, &[Total], &[Total]) -> Vec<TotalChange>| {
        let [before, after] = sides
            .each_ref()
            .map(|(module, run, scopes)| rollup::totals_in(module, run, &View::default(), by, scopes));
        let has_names = |side: &[Total]| side.iter().any(|total| total.name.is_some());
        let mut all =
            if has_names(&before) && has_names(&after) { compare(pair, &before, &after) } else { Vec::new() };
        all.sort_by(|a, b| b.change_us.abs().total_cmp(&a.change_us.abs()));
        all
    };
    (changes(By::Source, lines), changes(By::Scope, scopes))
}
