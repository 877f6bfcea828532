//! Finds the kernels that can be probed, and groups the identical ones.

use hlo_parser::{Instruction, InstructionId};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Budget, Speeds, obstacle, place};
use crate::body::{Body, Draft, Kernel};
use crate::work::work_of;
use crate::{Cache, Error, Selection, Work, are_alike, not_probed_notes};

/// A kernel this long forgets what its predecessor left in the cache.
const LONG_US: f64 = 2_000.0;
const VERY_LONG_US: f64 = 100_000.0;
/// Runs of a fusion in one step, from which one run of each copy gives enough samples.
const OFTEN: f64 = 200.0;
/// About the best that a kernel does: this much of the peak bandwidth, after a launch of this long.
const REACHABLE: f64 = 0.92;
const LAUNCH_US: f64 = 1.0;
/// Of a kernel's time. Its ops may cost this much, however near the peak it runs.
const LEAST_IDLE: f64 = 0.02;

/// What a fusion took in a run with stamps alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observed {
    pub time_us: f64,
    pub runs_in_a_step: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate<'m> {
    pub kernel: Kernel<'m>,
    observed: Option<Observed>,
    work: Option<Work>,
    /// Equal for identical kernels.
    pub code: usize,
}

impl Candidate<'_> {
    pub fn time_us(&self) -> f64 {
        self.observed.map_or(0.0, |seen| seen.time_us)
    }

    fn bytes(&self) -> f64 {
        self.work.map_or(0.0, |work| work.bytes as f64)
    }

    pub fn weight(&self) -> f64 {
        self.observed.map_or(self.bytes(), |seen| seen.time_us * seen.runs_in_a_step)
    }

    /// The fraction of its time that its launch and its bytes do not explain.
    pub fn idle(&self, speeds: Speeds) -> f64 {
        let least_us = speeds.peak_bytes_per_us.map(|peak| LAUNCH_US + self.bytes() / (REACHABLE * peak));
        least_us.zip(self.observed).map_or(1.0, |(us, seen)| (1.0 - us / seen.time_us).max(LEAST_IDLE))
    }

    pub fn burst(&self, budget: &Budget) -> &'static [Cache] {
        use Cache::{Cold, Unsettled, Warm};
        match budget.cache_bytes {
            _ if self.time_us() > VERY_LONG_US || self.runs_in_a_step() > OFTEN => &[Warm],
            _ if self.time_us() > LONG_US => &[Warm, Warm, Warm],
            Some(_) => &[Cold, Cold, Unsettled, Warm, Warm],
            None => &[Unsettled, Warm, Warm, Warm],
        }
    }

    pub fn runs_in_a_step(&self) -> f64 {
        self.observed.map_or(1.0, |seen| seen.runs_in_a_step)
    }
}

/// Identical kernels of alike time: the most expensive group first, and in each its most typical member.
pub(super) fn groups<'m>(draft: &mut Draft<'m>) -> Result<Vec<Vec<Candidate<'m>>>, Error> {
    let mut rest = candidates(draft)?;
    rest.sort_by(|a, b| a.code.cmp(&b.code).then(a.time_us().total_cmp(&b.time_us())));
    let (mut rest, mut groups) = (rest.into_iter().peekable(), Vec::new());
    while let Some(fastest) = rest.next() {
        let is_alike = |it: &Candidate| it.code == fastest.code && are_alike(it.time_us(), fastest.time_us());
        let mut group: Vec<_> = [fastest].into_iter().chain(rest.peeking_take_while(is_alike)).collect();
        let middle = (group.len() - 1) / 2;
        group[..=middle].rotate_right(1);
        groups.push(group);
    }
    let weight = |group: &[Candidate]| group.iter().map(Candidate::weight).sum::<f64>();
    groups.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    Ok(groups)
}

fn candidates<'m>(draft: &mut Draft<'m>) -> Result<Vec<Candidate<'m>>, Error> {
    let (mut candidates, mut codes) = (Vec::new(), FxHashMap::default());
    for kernel in draft.kernels().filter(|it| obstacle::can_be_copied(it.op)).collect_vec() {
        let name = &draft.catalog.ops[kernel.id.index()].name;
        let seen = draft.options.budget.observed.as_ref().map(|all| all.get(name).copied());
        let never_ran = (seen == Some(None)).then_some("it had not run when the probes were chosen");
        if let Some(reason) = obstacle::find(kernel.op, draft).as_deref().or(never_ran) {
            draft.leave_alone(kernel, not_probed_notes(reason));
            continue;
        }
        let (body, next) = (Body::of_kernel(kernel.op)?, codes.len());
        // Dead ops are not in the code, but they shift the positions of the others.
        let code = (place::key(kernel.op, &body), positions(kernel, &body), kernel.fused_ids().len());
        let code = *codes.entry(code).or_insert(next);
        candidates.push(Candidate { kernel, observed: seen.flatten(), work: work_of(kernel.op), code });
    }
    Ok(candidates)
}

/// For each node that is a fused op and does work, its position among those of `kernel`.
pub(super) fn positions(kernel: Kernel, body: &Body) -> Vec<usize> {
    let all: FxHashMap<_, _> = kernel.fused_ops().map(Instruction::id).zip(0..).collect();
    body.nodes.iter().filter_map(|node| all.get(&node.origin?.id()).copied()).collect()
}

/// The ops of the group's first member that the user chose, there or in another member.
pub(super) fn chosen_ops(group: &[Candidate], selection: &Selection) -> FxHashSet<InstructionId> {
    let pairs = group.iter().flat_map(|member| member.kernel.fused_ops().zip(group[0].kernel.fused_ops()));
    pairs.filter(|(op, _)| selection.singles_out(op.name())).map(|(_, in_first)| in_first.id()).collect()
}
