//! Whether a step of one program does the same work as a step of another. `docs/diff.md` lists these rules.
//!
//! A fix may change types, layouts, names and any amount of arithmetic. So FLOPs alone never tell two programs
//! apart, unless they show that all of one is repeated in the other.

use std::collections::BTreeMap;

use hlo_parser::{Instruction, Shape};
use hloprof_instrument::matmul_in;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Compared;
use super::matching::Matches;

/// Two amounts within this factor are the same.
const NEAR: f64 = 1.05;
/// Recomputing the forward pass makes 4/3 of the matmuls, and is the same work.
const REPEATED: f64 = 1.45;
/// How far a loop's FLOPs may stray from its trips, for what lies outside it.
const WITH_TRIPS: f64 = 1.25;
/// A size that is a multiple of this needs little padding.
const ALIGNED: u64 = 8;
const MOST_PADDING: f64 = 1.35;

/// The sizes of each array that is no scalar, in order of size, so that a transpose changes nothing.
type Arrays = Vec<Vec<u64>>;

/// Amounts are for one step.
struct Evidence {
    arguments: Arrays,
    results: Arrays,
    /// How often a matmul of so many FLOPs runs.
    matmuls: BTreeMap<u64, f64>,
    flops: f64,
    /// Of the kernel that runs most often.
    trips: f64,
}

impl Evidence {
    /// `None` without HLO. It has no amounts unless the rows are `complete`.
    fn of(Compared { module, run, .. }: Compared, complete: bool) -> Option<Self> {
        let parsed = module.parsed()?;
        let entry = parsed.entry();
        let mut evidence = Self {
            arguments: arrays(entry.parameters().into_iter().filter_map(Instruction::shape)),
            results: arrays(entry.root().shape()),
            matmuls: BTreeMap::new(),
            flops: 0.0,
            trips: 1.0,
        };
        let by_name: FxHashMap<_, _> = parsed.instructions().map(|op| (op.name(), op)).collect();
        for row in run.kernels().map(|kernel| kernel.row).filter(|row| complete && row.count > Some(0)) {
            let runs = run.per_step(row);
            evidence.flops += row.flops.unwrap_or_default() as f64 * runs;
            evidence.trips = evidence.trips.max(runs);
            for flops in by_name.get(row.name.as_str()).into_iter().flat_map(|&op| matmuls(op)) {
                *evidence.matmuls.entry(flops).or_default() += runs;
            }
        }
        Some(evidence)
    }

    fn matmul_flops(&self) -> f64 {
        self.matmuls.iter().map(|(&flops, runs)| flops as f64 * runs).sum()
    }
}

fn arrays<'m>(shapes: impl IntoIterator<Item = Shape<'m>>) -> Arrays {
    let of = |shape: Shape| shape.leaves().into_iter().filter_map(|(_, leaf)| leaf.sizes()).collect_vec();
    let sorted = |sizes: Vec<u64>| sizes.into_iter().filter(|&size| size != 1).sorted().collect_vec();
    shapes.into_iter().flat_map(of).map(sorted).filter(|sizes| !sizes.is_empty()).collect()
}

fn elements(sizes: &[u64]) -> f64 {
    sizes.iter().map(|&size| size as f64).product()
}

/// The FLOPs of each matmul or convolution in a kernel.
fn matmuls(kernel: Instruction) -> Vec<u64> {
    let (mut pending, mut seen, mut found) = (vec![kernel], Vec::new(), Vec::new());
    while let Some(op) = pending.pop() {
        match op.fused_computation() {
            Some(body) if seen.contains(&body.id()) => {}
            Some(body) => {
                seen.push(body.id());
                pending.extend(body.instructions());
            }
            None => found.extend(matmul_in(op).map(|(_, it)| it.flops() as u64).filter(|&flops| flops > 0)),
        }
    }
    found
}

/// The larger over the smaller.
fn factor(one: f64, other: f64) -> f64 {
    if one == other { 1.0 } else { one.max(other) / one.min(other) }
}

fn is_padded(one: u64, other: u64) -> bool {
    let (small, large) = (one.min(other), one.max(other));
    let most = if small % ALIGNED == 0 { NEAR } else { MOST_PADDING };
    small == large || (large % ALIGNED == 0 && factor(small as f64, large as f64) <= most)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Unlike,
    /// By more than `NEAR`, as a larger batch may be too.
    MuchPadded,
    Alike,
}

fn likeness(before: &Arrays, after: &Arrays) -> Likeness {
    let left = Matches::new(before, after).by(Some).by(|sizes| Some(elements(sizes).to_bits()));
    let (mut added, mut likeness) = (left.added, Likeness::Alike);
    for old in left.removed {
        let fits =
            |new: &&Vec<u64>| old.len() == new.len() && old.iter().zip(*new).all(|(&a, &b)| is_padded(a, b));
        let Some(index) = added.iter().position(fits) else { return Likeness::Unlike };
        if factor(elements(old), elements(added.swap_remove(index))) > NEAR {
            likeness = Likeness::MuchPadded;
        }
    }
    if added.is_empty() { likeness } else { Likeness::Unlike }
}

/// For each size of matmul that both have: how many times as often the second runs it.
fn matmul_ratios(before: &Evidence, after: &Evidence) -> Vec<f64> {
    before.matmuls.iter().filter_map(|(flops, runs)| Some(after.matmuls.get(flops)? / runs)).collect()
}

fn times(ratio: f64, what: &str) -> String {
    let (which, other) = if ratio > 1.0 { ("second", "first") } else { ("first", "second") };
    format!("a step of the {which} has {:.1} times the {what} of the {other}", factor(ratio, 1.0))
}

/// One takes several tokens, or several time steps, where the other takes one.
fn repetition(before: &Evidence, after: &Evidence) -> Option<String> {
    let ratio = after.matmul_flops() / before.matmul_flops();
    let follows = |other: f64| factor(other, 1.0) >= REPEATED && (other > 1.0) == (ratio > 1.0);
    let ratios = matmul_ratios(before, after);
    // With one size, a matmul that is gone looks like a repeat, so the other arithmetic must follow too.
    let [old_rest, new_rest] = [before, after].map(|it| (it.flops - it.matmul_flops()).max(1.0));
    let is_plain =
        ratios.len() > 1 || (ratios.len() == 1 && factor(new_rest / old_rest, ratio) <= WITH_TRIPS);
    if is_plain && follows(ratio) && ratios.into_iter().all(follows) {
        return Some(times(ratio, "matmul FLOPs"));
    }
    // Unrolling changes the trips, but not the FLOPs with them.
    let (trips, flops) = (after.trips / before.trips, after.flops / before.flops);
    let is_longer = factor(trips, 1.0) >= REPEATED && flops.is_normal() && factor(trips, flops) <= WITH_TRIPS;
    is_longer.then(|| times(trips, "trips of a loop"))
}

/// Why their steps may not do the same work. `complete`: the rows of both hold all of a step.
pub(super) fn doubt(old: Compared, new: Compared, complete: bool) -> Option<String> {
    let is_renamed = old.module.name != new.module.name;
    let Some((before, after)) = Evidence::of(old, complete).zip(Evidence::of(new, complete)) else {
        return is_renamed.then(|| "their names differ, and one has no HLO to compare".to_owned());
    };
    if let Some(cause) = repetition(&before, &after) {
        return Some(cause);
    }
    let [arguments, results] =
        [likeness(&before.arguments, &after.arguments), likeness(&before.results, &after.results)];
    let flops = after.matmul_flops() / before.matmul_flops();
    let ratios = matmul_ratios(&before, &after);
    let kept = ratios.iter().filter(|&&ratio| factor(ratio, 1.0) <= NEAR).count();
    let keeps_most = 2 * kept > before.matmuls.len().min(after.matmuls.len());
    let [old_size, new_size] = [&before, &after].map(|it| it.arguments.iter().map(|it| elements(it)).sum());
    let is_same = match (arguments, results) {
        (Likeness::Alike, Likeness::Alike) => true,
        _ if flops.is_normal() && factor(flops, 1.0) <= NEAR && (kept > 0 || !is_renamed) => true,
        (Likeness::Alike, _) => keeps_most || !is_renamed,
        // A larger batch leaves no matmul as it was.
        (Likeness::MuchPadded, Likeness::MuchPadded | Likeness::Alike) => kept > 0,
        // The same numbers, packed into other arrays.
        _ => {
            let is_bare = before.matmuls.is_empty() && after.matmuls.is_empty();
            let is_kept = keeps_most || (is_bare && !is_renamed && results == Likeness::Alike);
            is_kept && factor(old_size, new_size) <= if is_bare { 1.0 } else { NEAR }
        }
    };
    let causes = [
        is_renamed.then(|| "their names differ".to_owned()),
        (arguments != Likeness::Alike).then(|| "their arguments differ in shape".to_owned()),
        (results != Likeness::Alike).then(|| "their results differ in shape".to_owned()),
        (flops.is_normal() && factor(flops, 1.0) > NEAR).then(|| times(flops, "matmul FLOPs")),
    ];
    (!is_same).then(|| causes.into_iter().flatten().join("; "))
}
