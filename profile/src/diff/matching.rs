//! Finds the same work in two compiles, whose names differ.

use std::collections::{BTreeSet, VecDeque};

use itertools::{Itertools, chain};
use rustc_hash::FxHashMap;

use crate::{Kernel, Row};

/// Of two kernels' ops, for one to count as the other after an edit.
const LEAST_OVERLAP: f64 = 0.3;
/// Comparing every leftover with every other takes their product.
const MOST_COMPARISONS: usize = 1_000_000;

pub(super) struct Matches<T> {
    pub pairs: Vec<(T, T)>,
    pub removed: Vec<T>,
    pub added: Vec<T>,
}

impl<T: Copy> Matches<T> {
    pub fn new(before: impl IntoIterator<Item = T>, after: impl IntoIterator<Item = T>) -> Self {
        Self { pairs: Vec::new(), removed: before.into_iter().collect(), added: after.into_iter().collect() }
    }

    /// Pairs those that are left and have the same key, in their order.
    pub fn by<K: Eq + std::hash::Hash>(mut self, key: impl Fn(T) -> Option<K>) -> Self {
        let mut waiting = FxHashMap::<K, VecDeque<usize>>::default();
        for (index, &old) in self.removed.iter().enumerate() {
            key(old).into_iter().for_each(|key| waiting.entry(key).or_default().push_back(index));
        }
        let mut left: Vec<_> = self.removed.into_iter().map(Some).collect();
        self.added.retain(|&new| {
            let old = key(new).and_then(|key| left[waiting.get_mut(&key)?.pop_front()?].take());
            self.pairs.extend(old.map(|old| (old, new)));
            old.is_none()
        });
        self.removed = left.into_iter().flatten().collect();
        self
    }

    /// Each as it was before and as it is after: the pairs, and then those that have only one side.
    pub fn into_sides(self) -> impl Iterator<Item = (Option<T>, Option<T>)> {
        chain!(
            self.pairs.into_iter().map(|(old, new)| (Some(old), Some(new))),
            self.removed.into_iter().map(|old| (Some(old), None)),
            self.added.into_iter().map(|new| (None, Some(new))),
        )
    }
}

/// Kernels that do the same work in the two compiles. Either side may be empty.
pub(super) struct Group<'p> {
    pub before: Vec<Kernel<'p>>,
    pub after: Vec<Kernel<'p>>,
}

/// The first array's type and sizes: a library call also returns scratch space.
pub(super) fn result(row: &Row) -> &str {
    row.shape.trim_start_matches('(').split_inclusive(']').next().unwrap_or_default()
}

/// What it computes, whatever its ops are called.
pub(super) fn structure(kernel: Kernel<'_>) -> Vec<(&str, &str)> {
    kernel.rows().map(|row| (row.opcode.as_str(), result(row))).sorted_unstable().collect()
}

fn scope<'p>(kernel: Kernel<'p>) -> Option<&'p str> {
    kernel.row.scope.as_deref()
}

/// The name of its main kernel on the GPU, which XLA makes from the op's.
pub(super) fn launched(Kernel { row, .. }: Kernel) -> String {
    row.main_launch().map_or_else(|| row.name.replace(['.', '-'], "_"), |launch| launch.name.clone())
}

fn launches<'p>(kernel: &Kernel<'p>) -> impl Iterator<Item = &'p str> + use<'p> {
    kernel.row.kernel_details.iter().flatten().map(|launch| launch.name.as_str())
}

/// From the strictest likeness to the loosest, as an edit moves lines, renames scopes or changes a body.
pub(super) fn kernels<'p>(before: Vec<Kernel<'p>>, after: Vec<Kernel<'p>>) -> Vec<Group<'p>> {
    let source = |kernel: Kernel<'p>| kernel.row.source.as_deref();
    // A trace that was imported without HLO has little but names.
    let is_bare = |kernel: &Kernel| kernel.row.shape.is_empty();
    let has_bare = before.iter().chain(&after).any(is_bare);
    let structure = |kernel: Kernel<'p>| (!is_bare(&kernel)).then(|| structure(kernel));
    let mut matches = Matches::new(before, after)
        .by(|kernel| Some((scope(kernel), source(kernel), structure(kernel)?)))
        .by(|kernel| Some((scope(kernel), structure(kernel)?)))
        .by(|kernel| has_bare.then_some(&kernel.row.name))
        .by(|kernel| has_bare.then(|| launched(kernel)))
        .by(|kernel| {
            Some(kernel.row.opcode.trim_end_matches("-start"))
                .filter(|opcode| has_bare && !["", "fusion", "custom-call"].contains(opcode))
        });
    let unchanged = matches.pairs.len();
    matches = matches
        .by(|kernel| Some((scope(kernel)?, source(kernel), result(kernel.row))))
        .by(|kernel| Some((source(kernel), structure(kernel)?)))
        .by(structure);
    pair_by_overlap(&mut matches);
    let Matches { pairs, removed, added } = matches
        .by(|kernel| Some((scope(kernel)?, result(kernel.row))))
        .by(|kernel| Some((scope(kernel)?, source(kernel))));

    let mut groups: Vec<_> =
        pairs.into_iter().map(|(old, new)| Group { before: vec![old], after: vec![new] }).collect();
    // The autotuner may give a matmul a second kernel, under the same scope.
    let mut rebuilt = FxHashMap::default();
    for (index, group) in groups.iter().enumerate().skip(unchanged) {
        rebuilt.extend(scope(group.after[0]).map(|scope| (scope, index)));
    }
    // A row that stands for a kernel has the time of all the ops that launch it.
    let mut sharing = FxHashMap::default();
    for (index, group) in groups.iter().enumerate() {
        let pair = [group.before[0], group.after[0]];
        if pair.iter().any(|it| is_bare(it) && launches(it).eq([it.row.name.as_str()])) {
            sharing.extend(pair.iter().flat_map(launches).map(|name| (name, index)));
        }
    }
    for (kernel, is_new) in
        removed.into_iter().map(|old| (old, false)).chain(added.into_iter().map(|new| (new, true)))
    {
        let known =
            launches(&kernel).find_map(|name| sharing.get(name)).or_else(|| rebuilt.get(scope(kernel)?));
        let index = known.copied().unwrap_or_else(|| {
            groups.push(Group { before: Vec::new(), after: Vec::new() });
            groups.len() - 1
        });
        if is_new { &mut groups[index].after } else { &mut groups[index].before }.push(kernel);
    }
    groups
}

fn pair_by_overlap(matches: &mut Matches<Kernel>) {
    fn ops<'p>(kernel: &Kernel<'p>) -> BTreeSet<(&'p String, &'p Option<String>)> {
        kernel.ops.iter().map(|op| (&op.opcode, &op.scope)).collect()
    }
    if matches.removed.len() * matches.added.len() > MOST_COMPARISONS {
        return;
    }
    let [before, after] = [&matches.removed, &matches.added].map(|side| side.iter().map(ops).collect_vec());
    let mut candidates = Vec::new();
    for (old, old_ops) in before.iter().enumerate() {
        for (new, new_ops) in after.iter().enumerate() {
            let shared = old_ops.intersection(new_ops).count();
            let overlap = shared as f64 / (old_ops.len() + new_ops.len() - shared).max(1) as f64;
            candidates.extend((overlap >= LEAST_OVERLAP).then_some((overlap, old, new)));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [mut removed, mut added] =
        [&matches.removed, &matches.added].map(|side| side.iter().copied().map(Some).collect::<Vec<_>>());
    for (_, old, new) in candidates {
        if let (Some(one), Some(other)) = (removed[old], added[new]) {
            matches.pairs.push((one, other));
            (removed[old], added[new]) = (None, None);
        }
    }
    [matches.removed, matches.added] = [removed, added].map(|side| side.into_iter().flatten().collect());
}
