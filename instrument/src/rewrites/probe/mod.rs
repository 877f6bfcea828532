//! The `probe` rewrite: altered copies of a fusion run just before it, and their results are dropped.
//!
//! `questions` says which `alterations` are needed, `budget` which fusions get them, and `place` writes
//! the copies into the module.

mod alterations;
mod apart;
mod budget;
mod obstacle;
mod place;
mod questions;
mod trial;

use hlo_parser::{Computation, Instruction};
use rustc_hash::FxHashMap;

pub use self::apart::probe_apart;
pub use self::budget::{Budget, Observed};
use self::budget::{Candidate, Remaining};
use self::questions::Questions;
pub use self::trial::trial_module;
use super::Rewriter;
use crate::body::{Body, Draft, Emitter, Flow};
use crate::catalog::working;
use crate::work::work_of;
use crate::{Error, Probe, SiteMap, not_probed_notes};

pub(super) const REWRITER: Rewriter = Rewriter {
    summary: "time each kernel in place, and find what each fused op costs inside it",
    edit: Some(probe),
    probes: true,
    changes_schedule: false,
};

struct Prober<'m> {
    draft: Draft<'m>,
    remaining: Remaining<'m>,
}

enum Outcome {
    Probed(Probe),
    Refused(&'static str),
    /// Each op has a note that says why.
    NothingToMeasure,
}

fn probe(draft: Draft) -> Result<Draft, Error> {
    let remaining = Remaining::new(&draft.options.budget, !draft.options.ops.is_everything());
    let mut prober = Prober { draft, remaining };
    let (mut probes, mut by_code) = (Vec::<Probe>::new(), FxHashMap::default());
    for group in budget::groups(prober.candidates()?) {
        match (prober.probe(&group)?, by_code.get(&group[0].code)) {
            (Outcome::Probed(probe), _) => {
                by_code.entry(group[0].code).or_insert(probes.len());
                probes.push(probe);
            }
            // A stall may have set them apart. Their final times decide whether the figures are theirs.
            (Outcome::Refused(_), Some(&index)) => prober.join(&mut probes[index], &group),
            (Outcome::Refused(reason), None) => prober.leave_alone(&group, reason),
            (Outcome::NothingToMeasure, _) => {}
        }
    }
    prober.draft.catalog.probes = probes;
    Ok(prober.draft)
}

impl<'m> Prober<'m> {
    /// The fusions that can be probed.
    fn candidates(&mut self) -> Result<Vec<Candidate<'m>>, Error> {
        let (mut candidates, mut codes) = (Vec::new(), FxHashMap::default());
        for fusion in self.draft.fusions() {
            let name = &self.draft.catalog.ops[fusion.id.index()].name;
            let seen = self.draft.options.budget.observed.as_ref().map(|all| all.get(name).copied());
            let never_ran = (seen == Some(None)).then_some("it had not run when the probes were chosen");
            if let Some(reason) = obstacle::find(fusion, &self.draft).as_deref().or(never_ran) {
                self.draft.leave_alone(fusion, not_probed_notes(reason));
                continue;
            }
            let (body, next) = (Body::of(fusion.body)?, codes.len());
            // Dead ops are not in the code, but they shift the positions of the others.
            let code =
                (place::key(fusion.op, &body), positions(fusion.body, &body), fusion.fused_ids().len());
            let code = *codes.entry(code).or_insert(next);
            candidates.push(Candidate { fusion, observed: seen.flatten(), work: work_of(fusion.op), code });
        }
        Ok(candidates)
    }

    fn join(&mut self, probe: &mut Probe, group: &[Candidate]) {
        for member in group {
            probe.fusions.push(member.fusion.id);
            for (position, fused) in member.fusion.fused_ids().enumerate() {
                let note =
                    self.draft.catalog.ops[SiteMap::fused(probe.fusions[0], position).index()].note.clone();
                self.draft.note(fused, note.as_deref());
            }
        }
    }

    fn leave_alone(&mut self, group: &[Candidate], reason: &str) {
        group.iter().for_each(|member| self.draft.leave_alone(member.fusion, not_probed_notes(reason)));
    }

    /// The copies stand beside the group's first member.
    fn probe(&mut self, group: &[Candidate<'m>]) -> Result<Outcome, Error> {
        let (first, body) = (&group[0], Body::of(group[0].fusion.body)?);
        let flow = Flow::of(&body, Emitter::of(first.fusion.op));
        let (questions, positions) = (Questions::about(&flow), positions(first.fusion.body, &body));
        let (outcome, notes) = if !questions.are_worth_asking() {
            (Outcome::NothingToMeasure, questions.obstacles())
        } else if let Err(reason) = self.afford(first, &body, questions.alterations().len()) {
            return Ok(Outcome::Refused(reason));
        } else {
            let burst = first.burst(&self.draft.options.budget);
            let (copies, numbers) = place::copies(first.fusion, &flow, &questions, burst, &mut self.draft);
            let ((ops, notes), total) = (questions.of_ops(&positions, &numbers), questions.total(&numbers));
            let fusions = group.iter().map(|member| member.fusion.id).collect();
            (Outcome::Probed(Probe { fusions, copies, burst, ops, total }), notes)
        };
        for Candidate { fusion, .. } in group {
            fusion.fused_ids().for_each(|fused| self.draft.note(fused, Some("no output needs it")));
            for (&position, &note) in positions.iter().zip(&notes) {
                self.draft.note(SiteMap::fused(fusion.id, position), note);
            }
        }
        Ok(outcome)
    }

    fn afford(&mut self, candidate: &Candidate, body: &Body, copies: usize) -> Result<(), &'static str> {
        let (fusion, budget) = (candidate.fusion.op, &self.draft.options.budget);
        let scratch = place::written(body).into_iter().map(|it| fusion.operands().nth(it.operand)?.shape());
        let sizes = scratch.chain([fusion.shape()]).filter_map(|shape| shape?.byte_size());
        let bytes = sizes.fold(budget.flush_bytes(), u64::saturating_add);
        if budget.rejected.contains(&place::key(fusion, body)) {
            Err("XLA would not compile a copy of it")
        } else if budget.room.is_some_and(|room| bytes > room) {
            Err("the device has too little free memory for its copies")
        } else {
            self.remaining.spend(candidate, copies, body.nodes.len())
        }
    }
}

/// For each node that does work, its position among the ops of `computation` that do.
fn positions(computation: Computation, body: &Body) -> Vec<usize> {
    let all: FxHashMap<_, _> = working(computation).map(Instruction::id).zip(0..).collect();
    body.nodes.iter().filter_map(|node| all.get(&node.origin?.id()).copied()).collect()
}
