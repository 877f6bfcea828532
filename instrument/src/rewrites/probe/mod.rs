//! The `probe` rewrite: altered copies of a kernel run just before it, and their results are dropped.
//!
//! `questions` says which `alterations` are needed, `budget` which of them are afforded, and `place` writes
//! the copies into the module.

mod alterations;
mod apart;
mod bandwidth;
mod budget;
mod candidates;
mod effort;
mod obstacle;
mod place;
mod questions;
mod trial;

use std::iter::zip;

use hlo_parser::Instruction;
use rustc_hash::FxHashMap;

use self::alterations::Alteration;
pub use self::apart::{probe_apart, probe_apart_at};
use self::budget::Bid;
pub use self::budget::{Budget, CompileTime, Speeds};
use self::candidates::Candidate;
pub use self::candidates::Observed;
use self::effort::Size;
use self::questions::{Answers, Questions, Traffic};
pub use self::trial::trial_module;
use super::Rewriter;
use crate::body::{Body, Draft, Emitter, Flow};
use crate::work::divided_work_of;
use crate::{Error, Probe, SiteMap, not_probed_notes};

/// Of the ops that the user chose, how many get their unhidden cost. Each takes up to twelve large copies.
const MOST_LADDERS: usize = 8;
const NO_LADDER: &str = "it has no unhidden cost, as over eight ops were chosen";

pub(super) const REWRITER: Rewriter = Rewriter {
    summary: "time each kernel in place, and find what each fused op costs inside it",
    edit: Some(probe),
    probes: true,
    changes_schedule: false,
};

fn probe(mut draft: Draft) -> Result<Draft, Error> {
    let (groups, mut ladders) = (candidates::groups(&mut draft)?, 0..MOST_LADDERS);
    let mut asked = |group: &Vec<_>| ask(group, &draft, || ladders.next().is_some());
    let (questions, bids): (Vec<_>, Vec<_>) = groups.iter().map(&mut asked).collect::<Result<_, _>>()?;
    let granted = draft.options.budget.spend(&bids, draft.speeds, !draft.options.ops.is_everything());

    // It is worth no build of its own where the budget affords no probe.
    let kernels = draft.catalog.ops.iter().filter(|op| op.timing.is_in_place() && op.work.is_some()).count();
    let probed: usize = zip(&groups, &granted).filter(|it| it.1.is_ok()).map(|it| it.0.len()).sum();
    if probed < kernels && (probed > 0 || (groups.is_empty() && draft.options.budget.copies > 0)) {
        bandwidth::place(&mut draft);
    }
    let (mut probes, mut by_code) = (Vec::<Probe>::new(), FxHashMap::default());
    for ((group, questions), granted) in groups.iter().zip(questions).zip(granted) {
        match (granted, by_code.get(&group[0].code)) {
            (Ok(alterations), _) => {
                by_code.entry(group[0].code).or_insert(probes.len());
                probes.push(place_group(group, &questions, &alterations, &mut draft)?);
            }
            // A stall may have set them apart. Their final times decide whether the figures are theirs.
            (Err(_), Some(&index)) => join(&mut probes[index], group, &mut draft),
            (Err(reason), None) => {
                group.iter().for_each(|member| draft.leave_alone(member.kernel, not_probed_notes(reason)));
            }
        }
    }
    draft.catalog.probes = probes;
    Ok(draft)
}

/// The copies stand beside the group's first member.
fn ask<'m>(
    group: &[Candidate<'m>],
    draft: &Draft<'m>,
    mut take_ladder: impl FnMut() -> bool,
) -> Result<(Questions, Bid<'m>), Error> {
    let first = group[0];
    let body = Body::of_kernel(first.kernel.op)?;
    let flow = Flow::of(&body, Emitter::of(first.kernel.op));
    let (memory_only, work) =
        (Alteration::MEMORY_ONLY.apply(&flow), divided_work_of(first.kernel.op).unwrap_or_default());
    let chosen = candidates::chosen_ops(group, &draft.options.ops);
    let is_chosen = |op: Instruction| chosen.contains(&op.id()) && take_ladder();
    let traffic = Traffic::of(&flow, &memory_only, &work, draft.options.target);
    let questions = Questions::about(&flow, traffic, first.time_us() * first.runs_in_a_step(), is_chosen);
    let mut offers = questions.offers(&flow, first.idle(draft.speeds));
    // A lone copy has no body to alter.
    offers.truncate(if first.kernel.op.fused_computation().is_some() { usize::MAX } else { 1 });
    let scratch = place::Scratch::of(first.kernel.op, &body);
    let bid = Bid {
        first,
        weight: group.iter().map(Candidate::weight).sum(),
        offers,
        size: Size::of(&flow, &memory_only),
        key: place::key(first.kernel.op, &body),
        scratch_us: draft.speeds.copying_us(scratch.bytes),
        scratch,
    };
    Ok((questions, bid))
}

fn place_group<'m>(
    group: &[Candidate<'m>],
    questions: &Questions,
    alterations: &[Alteration],
    draft: &mut Draft<'m>,
) -> Result<Probe, Error> {
    let (kernel, burst) = (group[0].kernel, group[0].burst(&draft.options.budget));
    let body = Body::of_kernel(kernel.op)?;
    let (flow, positions) = (Flow::of(&body, Emitter::of(kernel.op)), candidates::positions(kernel, &body));
    let (copies, numbers) = place::copies(kernel, &flow, alterations, burst, draft);
    let Answers { ops, notes, total, parts, ladders } = questions.answers(&positions, &numbers);
    for Candidate { kernel, .. } in group {
        kernel.fused_ids().for_each(|fused| draft.note(fused, Some("no output needs it")));
        for (place, (&position, &note)) in positions.iter().zip(&notes).enumerate() {
            let id = SiteMap::fused(kernel.id, position);
            let is_chosen = draft.options.ops.singles_out(&draft.catalog.ops[id.index()].name);
            let lacks_ladder = is_chosen && ladders.iter().all(|ladder| ladder.op != place);
            draft.note(id, note.or(lacks_ladder.then_some(NO_LADDER)));
        }
    }
    let fusions = group.iter().map(|member| member.kernel.id).collect();
    Ok(Probe { fusions, copies, burst, ops, total, parts, ladders })
}

fn join(probe: &mut Probe, group: &[Candidate], draft: &mut Draft) {
    for member in group {
        probe.fusions.push(member.kernel.id);
        for (position, fused) in member.kernel.fused_ids().enumerate() {
            let note = draft.catalog.ops[SiteMap::fused(probe.fusions[0], position).index()].note.clone();
            draft.note(fused, note.as_deref());
        }
    }
}
