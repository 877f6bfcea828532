//! All that `diff` says: the changes of ops, and those of findings, lines and scopes, which outlast an edit.

mod findings;
mod totals;

use hloprof_profile::{Diff, Pair, Profile, ProgramDiff, Run};
use serde::Serialize;

pub use self::findings::{Fate, FindingChange, Saving};
pub use self::totals::TotalChange;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The dearest first.
    pub programs: Vec<ProgramComparison>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProgramComparison {
    /// With `different_work` its step is not judged, and so it has no `slowdown`.
    #[serde(flatten)]
    pub diff: ProgramDiff,
    /// Why the two steps may not do the same work.
    pub different_work: Option<String>,
    /// From call to call, before and after, where both profiles know it.
    pub period_us: Option<[f64; 2]>,
    pub idle_us: Option<[f64; 2]>,
    /// Those that are gone first, then the new ones.
    pub findings: Vec<FindingChange>,
    /// `None` with `different_work`, or if no finding is gone.
    pub saving: Option<Saving>,
    /// The largest change first.
    pub lines: Vec<TotalChange>,
    pub scopes: Vec<TotalChange>,
}

impl Comparison {
    /// Set-up programs are left out, unless `all` are wanted.
    pub fn of(before: &Profile, after: &Profile, all: bool) -> Self {
        let (Diff { programs, warnings }, pairs) = Diff::with_pairs(before, after, all);
        Self { programs: programs.into_iter().zip(&pairs).map(ProgramComparison::of).collect(), warnings }
    }

    /// Keeps the `top` largest of each list of changes.
    pub fn truncate(&mut self, top: usize) {
        for program in &mut self.programs {
            program.diff.changes.truncate(top);
            program.lines.truncate(top);
            program.scopes.truncate(top);
        }
    }
}

impl ProgramComparison {
    fn of((mut diff, pair): (ProgramDiff, &Pair)) -> Self {
        let different_work = pair.different_work();
        diff.is_step_marked = diff.is_step_marked.filter(|_| different_work.is_none());
        let (lines, scopes) = totals::of(pair);
        let findings = findings::of(pair);
        let saving = findings::saving(pair, &findings).filter(|_| different_work.is_none());
        let both = |us: fn(&Run) -> Option<f64>| us(pair.before.run).zip(us(pair.after.run)).map(Into::into);
        let (period_us, idle_us) = (both(|run| run.period_us), both(|run| run.idle_us));
        Self { diff, different_work, period_us, idle_us, findings, saving, lines, scopes }
    }
}
