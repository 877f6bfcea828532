//! The `probe` rewrite: altered copies of a fusion run just before it, and their results are dropped.

mod apart;
mod body;
mod budget;
mod experiment;
mod floor;
mod flow;
mod place;
mod remove;
mod repeat;
mod trial;
mod types;

use hlo_parser::{Computation, Editor, FusionKind, Instruction, Module, OpClass, Signature};
use rustc_hash::FxHashMap;

pub use apart::probe_apart;
pub use budget::{Budget, Observed};
pub use trial::trial_module;

use self::body::Body;
use self::budget::{Candidate, Purse};
use self::experiment::{Alteration, Experiment, Weights};
use self::flow::{Emitter, Flow};
use self::place::Placer;
use super::Rewriter;
use crate::catalog::{Catalog, working};
use crate::fusion::{obstacle_in_fusion, obstacle_in_op};
use crate::text::Names;
use crate::work::work_of;
use crate::{
    Contrast, Error, FusionCopy, ModuleGraph, OpId, Options, Probe, ProbedOp, SiteMap, Target, Timing,
    not_probed_notes,
};

/// Custom emitters that compile whatever body they are given.
const EMITTERS: [&str; 2] = ["__triton", "__triton_nested_gemm_fusion"];
/// Planning the copies takes time with the square of a fusion's size.
const MOST_FUSED_OPS: usize = 5_000;
const REJECTED: &str = "XLA would not compile the copy that measures it";
const NO_DIFFERENCE: &str = "no copy differs from another by this op alone: its time is in the base";

struct Prober<'a, 'm> {
    editor: Editor<'m>,
    names: Names,
    catalog: &'a mut Catalog,
    options: &'a Options,
    purse: Purse,
}

enum Outcome {
    Probed(Probe),
    Refused(&'static str),
    /// Each op has a note that says why.
    NothingToMeasure,
}

pub(super) struct Probes;

impl Rewriter for Probes {
    fn summary(&self) -> &'static str {
        "time each kernel in place, and find what each fused op costs inside it"
    }

    fn probes(&self) -> bool {
        true
    }

    fn edit(
        &self,
        module: &Module,
        catalog: &mut Catalog,
        options: &Options,
    ) -> Result<Option<Module>, Error> {
        let purse = Purse::new(&options.budget, !options.ops.is_everything());
        let mut prober =
            Prober { editor: Editor::new(module), names: Names::new(module), catalog, options, purse };
        let (mut probes, mut by_code) = (Vec::<Probe>::new(), FxHashMap::default());
        for group in budget::groups(prober.candidates(module)?) {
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
        prober.catalog.probes = probes;
        Ok(Some(prober.editor.finish()?))
    }
}

fn obstacle<'m>(
    fusion: Instruction<'m>,
    body: Computation<'m>,
    graph: &ModuleGraph<'m>,
    target: Target,
) -> Option<String> {
    if working(body).nth(MOST_FUSED_OPS).is_some() {
        return Some(format!("it has over {MOST_FUSED_OPS} ops"));
    }
    let in_op = |op: Instruction<'m>| match obstacle_in_op(op, graph) {
        None if op.class() == OpClass::Matmul
            && fusion.fusion_kind() != Some(FusionKind::Custom)
            && target == Target::Cpu =>
        {
            Some("XLA:CPU has a special emitter for its matmul".to_owned())
        }
        None if op
            .callees()
            .flat_map(Computation::instructions)
            .any(|inner| inner.callees().next().is_some()) =>
        {
            Some("it has a reducer that calls another computation".to_owned())
        }
        None if Signature::of(op.opcode())
            .is_some_and(|it| !it.operands().contains(&op.operands().len())) =>
        {
            Some(format!("its `{}` has the wrong number of operands", op.opcode()))
        }
        None if op.shape().is_some_and(|shape| shape.element_count() == Some(0)) => {
            Some("it has an empty array".to_owned())
        }
        found => found,
    };
    obstacle_in_fusion(fusion, &EMITTERS).map(str::to_owned).or_else(|| body.instructions().find_map(in_op))
}

impl<'m> Prober<'_, 'm> {
    /// The fusions that can be probed.
    fn candidates(&mut self, module: &'m Module) -> Result<Vec<Candidate<'m>>, Error> {
        let graph = ModuleGraph::new(module);
        let (mut candidates, mut codes) = (Vec::new(), FxHashMap::default());
        for fusion in module.instructions() {
            let (Some(computation), Some(id)) =
                (fusion.fused_computation(), self.catalog.stamped.get(fusion))
            else {
                continue;
            };
            let name = &self.catalog.ops[id.index()].name;
            let seen = self.options.budget.observed.as_ref().map(|all| all.get(name).copied());
            let candidate = Candidate {
                fusion,
                computation,
                id,
                observed: seen.flatten(),
                work: work_of(fusion),
                code: 0,
            };
            if let Some(reason) = obstacle(fusion, computation, &graph, self.options.target) {
                self.leave_alone(&[candidate], &reason);
            } else if seen == Some(None) {
                self.leave_alone(&[candidate], "it had not run when the probes were chosen");
            } else {
                let (body, next) = (Body::of(computation)?, codes.len());
                // Dead ops are not in the code, but they shift the positions of the others.
                let code =
                    (place::key(fusion, &body), positions(computation, &body), working(computation).count());
                candidates.push(Candidate { code: *codes.entry(code).or_insert(next), ..candidate });
            }
        }
        Ok(candidates)
    }

    fn join(&mut self, probe: &mut Probe, group: &[Candidate]) {
        for member in group {
            probe.fusions.push(member.id);
            for position in 0..working(member.computation).count() {
                let note = self.catalog.ops[SiteMap::fused(probe.fusions[0], position).index()].note.clone();
                self.note(member.id, position, note.as_deref());
            }
        }
    }

    fn leave_alone(&mut self, group: &[Candidate], reason: &str) {
        let (on_fusion, on_ops) = not_probed_notes(reason);
        for member in group {
            self.catalog.ops[member.id.index()].note = Some(on_fusion.clone().into());
            self.note_all(member, &on_ops);
        }
    }

    fn note_all(&mut self, member: &Candidate, note: &str) {
        for position in 0..working(member.computation).count() {
            self.note(member.id, position, Some(note));
        }
    }

    fn note(&mut self, fusion: OpId, position: usize, note: Option<&str>) {
        self.catalog.set(SiteMap::fused(fusion, position), Timing::Untimed, note.map(str::to_owned));
    }

    fn probe(&mut self, group: &[Candidate<'m>]) -> Result<Outcome, Error> {
        let (leader, computation) = (&group[0], group[0].computation);
        let body = Body::of(computation)?;
        let flow = Flow::of(&body, Emitter::of(leader.fusion));
        let (experiment, positions) = (Experiment::of(&flow), positions(computation, &body));
        let mut notes: Vec<_> =
            experiment.questions.iter().map(|question| question.own.as_ref().err().copied()).collect();

        let outcome = if !experiment.is_worth_running() {
            Outcome::NothingToMeasure
        } else if let Err(reason) = self.afford(leader, &body, experiment.alterations().len()) {
            return Ok(Outcome::Refused(reason));
        } else {
            Outcome::Probed(self.run(group, &flow, &experiment, &positions, &mut notes))
        };
        for member in group {
            self.note_all(member, "no output needs it");
            positions.iter().zip(&notes).for_each(|(&position, &note)| self.note(member.id, position, note));
        }
        Ok(outcome)
    }

    fn afford(&mut self, leader: &Candidate<'m>, body: &Body<'m>, copies: usize) -> Result<(), &'static str> {
        let (fusion, budget) = (leader.fusion, &self.options.budget);
        let scratch = place::written(body)
            .into_iter()
            .filter_map(|written| fusion.operands().nth(written.operand)?.shape());
        let bytes =
            scratch.chain(fusion.shape()).filter_map(|shape| shape.byte_size()).fold(0, u64::saturating_add);
        if budget.rejected.contains(&place::key(fusion, body)) {
            Err("XLA would not compile a copy of it")
        } else if budget
            .room
            .is_some_and(|room| bytes.saturating_add(budget.flush_bytes().unwrap_or(0)) > room)
        {
            Err("the device has too little free memory for its copies")
        } else {
            self.purse.spend(leader, leader.burst(budget), copies, body.nodes.len())
        }
    }

    /// Places the copies. An op whose copies cannot run gets a note in `notes`.
    fn run(
        &mut self,
        group: &[Candidate<'m>],
        flow: &Flow<'_, 'm>,
        experiment: &Experiment,
        positions: &[usize],
        notes: &mut [Option<&'static str>],
    ) -> Probe {
        let (Candidate { fusion, id, .. }, burst) = (group[0], group[0].burst(&self.options.budget));
        let flush_bytes = self.options.budget.flush_bytes().unwrap_or_default();
        let written = place::written(flow.body);
        let mut placer =
            Placer::new((fusion, id), written.clone(), &mut self.editor, &mut self.names, self.catalog);
        placer.warm_up(flow.body);
        let (mut copies, mut numbers) =
            (Vec::<FusionCopy>::new(), FxHashMap::<&Alteration, usize>::default());
        for alteration in experiment.alterations() {
            let altered = alteration.apply(flow);
            let key = place::key(fusion, &altered);
            // A copy that came to write into another operand would write over live data.
            if self.options.budget.rejected.contains(&key) || place::written(&altered) != written {
                continue;
            }
            let number = copies.iter().position(|copy| copy.key == key).unwrap_or(copies.len());
            if number == copies.len() {
                copies.push(placer.copy(&altered, key, number, burst, flush_bytes));
            }
            numbers.insert(alteration, number);
        }

        let questions = &experiment.questions;
        let ops = questions.iter().zip(positions).zip(notes).map(|((question, &position), note)| {
            let own = question.own.as_ref().ok().and_then(|(method, weights)| {
                Some((*method, contrast(weights, &numbers).map_err(|reason| *note = Some(reason)).ok()?))
            });
            let dominator =
                question.dominator.and_then(|node| questions.binary_search_by_key(&node, |q| q.node).ok());
            let loads = question.loads.as_ref().and_then(|weights| contrast(weights, &numbers).ok());
            ProbedOp { position, dominator, own, loads }
        });
        let (ops, total) = (ops.collect(), contrast(&experiment.total, &numbers).ok());
        Probe { fusions: group.iter().map(|member| member.id).collect(), copies, burst, ops, total }
    }
}

/// For each node that does work, its position among the ops of `computation` that do.
fn positions(computation: Computation, body: &Body) -> Vec<usize> {
    let all: FxHashMap<_, _> = working(computation).map(Instruction::id).zip(0..).collect();
    body.nodes.iter().filter_map(|node| all.get(&node.origin?.id()).copied()).collect()
}

/// A copy compared with itself would give a zero that nobody measured, so that is refused too.
fn contrast(weights: &Weights, numbers: &FxHashMap<&Alteration, usize>) -> Result<Contrast, &'static str> {
    let mut terms = std::collections::BTreeMap::<usize, f64>::new();
    for (alteration, weight) in weights {
        *terms.entry(*numbers.get(alteration).ok_or(REJECTED)?).or_default() += weight;
    }
    terms.retain(|_, weight| *weight != 0.0);
    if terms.is_empty() { Err(NO_DIFFERENCE) } else { Ok(Contrast(terms.into_iter().collect())) }
}
