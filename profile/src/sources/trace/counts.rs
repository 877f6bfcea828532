//! How many steps a trace holds, where only the counts of its ops can tell.

use itertools::Itertools;

use super::events::Labels;

pub(super) struct Counted<'t> {
    pub count: u64,
    /// Whether the trace begins with it, and ends with it. A summary does not tell.
    pub ends: Option<[bool; 2]>,
    /// It recurs with the same work between, as the ops around a loop do.
    pub is_regular: bool,
    pub labels: &'t Labels,
}

/// Whether `rare` ran now and then between steps, each of which runs `usual`. Or else `usual` is a loop.
fn are_strays(rare: &[Counted], usual: &[Counted]) -> bool {
    let scopes = || usual.iter().filter_map(|it| it.labels.scope.as_deref());
    let is_labelled = |it: &Counted| it.labels.op.is_some();
    if usual[0].count / 2 < rare[0].count || scopes().any(|it| it.contains("while")) {
        return false;
    }
    let is_in_branch =
        |it: &Counted| it.labels.scope.as_ref().is_some_and(|scope| scope.contains("cond/branch"));
    if rare.iter().all(is_in_branch) || (usual.iter().any(is_labelled) && !rare.iter().any(is_labelled)) {
        return true;
    }
    // XLA makes loops of some ops, whose scopes do not say so. Other ops run before and after those.
    let [begins, ends] = [0, 1].map(|end| rare.iter().any(|it| it.ends.is_some_and(|ends| ends[end])));
    let is_between = matches!(rare, [Counted { ends: Some([false, false]), .. }]);
    rare.len() <= usual.len()
        && !rare.iter().any(|it| it.is_regular)
        && (is_between || (scopes().next().is_some() && !(begins && ends)))
}

/// The least count that is not that of strays.
pub(super) fn steps(mut all: Vec<Counted>) -> Option<u64> {
    all.sort_by_key(|it| it.count);
    let groups = all.chunk_by(|one, next| one.count == next.count).collect_vec();
    let is_usual = |&at: &usize| !groups[at + 1..].iter().any(|usual| are_strays(groups[at], usual));
    (0..groups.len()).find(is_usual).map(|at| groups[at][0].count)
}
