//! Adds each scope's time to those around it, and joins the like scopes of all layers.

use std::collections::HashMap;

use hloprof_profile::rounded;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;

use crate::arrays::likeness::{common, without_numbers};
use crate::rollup::{Member, Total};
use crate::scope::levels;

pub(crate) const NO_SCOPE: &str = "(no scope)";

/// Times are for one step.
#[derive(Default, Serialize)]
pub(crate) struct Scope {
    /// The whole path, and its last level. Numbers that differ among like scopes are `*`.
    pub name: String,
    pub label: String,
    /// Its position in the list, which is before this one's.
    pub parent: Option<usize>,
    /// With the scopes inside it.
    pub time_us: f64,
    pub error_us: Option<f64>,
    pub share: Option<f64>,
    /// Without them. `None` if it has no op of its own.
    pub own_us: Option<f64>,
    pub own_error_us: Option<f64>,
    /// The paths that it stands for.
    pub paths: Vec<String>,
}

#[derive(Default)]
struct Found<'t> {
    parent: Option<usize>,
    paths: IndexSet<Vec<&'t str>>,
    within: Vec<&'t Total>,
    own: Vec<&'t Total>,
}

fn members<'t>(totals: impl Iterator<Item = &'t Total>) -> HashMap<&'t str, Vec<&'t Member>> {
    totals.flat_map(|total| &total.members).into_group_map_by(|member| member.name.as_str())
}

/// Not in squares, as in every roll-up. But what an op gains its kernel's base loses, so a kernel that lies
/// within `totals` is as sure as its own time and its parts outside them.
fn error(totals: &[&Total], everywhere: &HashMap<&str, Vec<&Member>>) -> Option<f64> {
    let sum = |parts: &[&Member]| parts.iter().map(|part| part.error_us).sum::<Option<f64>>();
    let of_kernel = |(name, parts): (&str, Vec<&Member>)| {
        let inside_us = sum(&parts)?;
        let by_the_rest = || Some(parts[0].kernel_error_us? + sum(&everywhere[name])? - inside_us);
        Some(by_the_rest().map_or(inside_us, |us| us.min(inside_us)))
    };
    let errors = members(totals.iter().copied()).into_iter().sorted_by_key(|it| it.0).map(of_kernel);
    errors.sum::<Option<f64>>().filter(|_| !totals.is_empty()).map(rounded)
}

fn scope(Found { parent, paths, within, own }: Found, everywhere: &HashMap<&str, Vec<&Member>>) -> Scope {
    let time = |all: &[&Total]| all.iter().map(|it| it.time_us).reduce(|a, b| a + b).map(rounded);
    let label = common(paths.iter().filter_map(|path| Some((*path.last()?).to_owned())));
    let paths = paths.iter().map(|path| path.join("/")).collect_vec();
    Scope {
        name: common(paths.iter().cloned()).unwrap_or_default(),
        label: label.unwrap_or_default(),
        parent,
        time_us: time(&within).unwrap_or_default(),
        error_us: error(&within, everywhere),
        share: within.iter().filter_map(|it| it.share).reduce(|a, b| a + b),
        own_us: time(&own),
        own_error_us: error(&own, everywhere),
        paths,
    }
}

/// `totals` are the roll-up by scope.
pub(crate) fn of(totals: &[Total], joins_layers: bool) -> Vec<Scope> {
    let mut found = IndexMap::<(Option<usize>, String), Found>::new();
    for total in totals {
        let (path, mut parent) = (levels(total.name.as_deref().unwrap_or(NO_SCOPE)), None);
        for (depth, &level) in path.iter().enumerate() {
            let entry =
                found.entry((parent, if joins_layers { without_numbers(level) } else { level.to_owned() }));
            let position = entry.index();
            let scope = entry.or_insert_with(|| Found { parent, ..Found::default() });
            scope.paths.insert(path[..=depth].to_vec());
            scope.within.push(total);
            scope.own.extend((depth + 1 == path.len()).then_some(total));
            parent = Some(position);
        }
    }
    let everywhere = members(totals.iter());
    found.into_values().map(|found| scope(found, &everywhere)).collect()
}
