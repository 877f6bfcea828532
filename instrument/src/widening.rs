//! Where a value gets a wider float type, and which kernels then work in it.

use std::cmp::Reverse;

use hlo_parser::{ComputationId, Instruction, InstructionId, Module, OpClass, Operand, bits};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arrays::Makers;
use crate::matmul::matmul_of;
use crate::user_line;

/// One that reaches a matmul, or that is to `f64`. A value that is narrowed again before, as in a norm, is none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Widening {
    /// The line where it starts.
    pub source: String,
    pub narrow: String,
    pub wide: String,
    /// The names of the kernels that the wider values pass through.
    pub kernels: FxHashSet<String>,
}

/// A module's ops as one graph, in which fusions and loops hand their values on.
struct Flow<'m> {
    module: &'m Module,
    makers: Makers<'m>,
    fusions: FxHashMap<ComputationId, Instruction<'m>>,
}

/// The ops of one wide type from which its costly ops, the seeds, are made.
#[derive(Default)]
struct Region<'m> {
    seeds: Vec<Instruction<'m>>,
    /// Of every op in it, those in it that use its result.
    users: FxHashMap<InstructionId, Vec<Instruction<'m>>>,
    /// Those of the forward pass that take a narrower float, with its type.
    entries: Vec<(Instruction<'m>, &'m str)>,
}

fn type_of(op: Instruction<'_>) -> &str {
    op.shape().and_then(|shape| shape.leaves().first()?.1.element_type()).unwrap_or_default()
}

fn line(op: Instruction) -> Option<String> {
    user_line(op).map(|line| line.to_string())
}

fn is_forward(op: &Instruction) -> bool {
    op.op_name().is_none_or(|name| !name.contains("transpose("))
}

pub fn widenings(module: &Module) -> Vec<Widening> {
    let fusions = module.instructions().filter_map(|op| Some((op.fused_computation()?.id(), op))).collect();
    let flow = Flow { module, makers: Makers::new(module), fusions };
    ["f32", "f64"].into_iter().flat_map(|wide| flow.widenings(wide)).collect()
}

impl<'m> Flow<'m> {
    fn maker(&self, mut operand: Operand<'m>, is_first_trip: bool) -> Instruction<'m> {
        let follow =
            |operand| if is_first_trip { self.makers.at_first(operand) } else { self.makers.of(operand) };
        // A loop that only hands a value round would never end.
        for _ in 0..self.fusions.len().saturating_mul(2) {
            let value = follow(operand);
            let earlier = match value.op.fused_computation().map(|body| body.root()) {
                Some(root) if root.opcode() == "tuple" => {
                    value.path.first().and_then(|&at| root.operands().nth(at))
                }
                Some(root) => return root,
                None => {
                    let outside =
                        value.op.parameter_number().zip(self.fusions.get(&value.op.computation().id()));
                    outside.and_then(|(number, fusion)| fusion.operands().nth(number))
                }
            };
            match earlier {
                Some(earlier) => operand = earlier,
                None => break,
            }
        }
        follow(operand).op
    }

    fn kernel(&self, op: Instruction<'m>) -> Instruction<'m> {
        let outer = std::iter::successors(Some(op), |op| self.fusions.get(&op.computation().id()).copied());
        outer.last().unwrap_or(op)
    }

    fn region(&self, wide: &str) -> Region<'m> {
        let is_seed = |&op: &Instruction| match wide {
            "f64" => type_of(op) == wide && !matches!(op.class(), OpClass::Free | OpClass::Fusion),
            _ => matmul_of(op).is_some_and(|matmul| matmul.input == wide),
        };
        let seeds = self.module.instructions().filter(is_seed).collect_vec();
        let users = seeds.iter().map(|seed| (seed.id(), Vec::new())).collect();
        let (mut pending, mut region) = (seeds.clone(), Region { seeds, users, ..Region::default() });
        while let Some(op) = pending.pop() {
            let inputs =
                op.operands().flat_map(|operand| [true, false].map(|first| self.maker(operand, first)));
            for input in inputs.unique_by(|input| input.id()) {
                let kind = type_of(input);
                if kind == wide {
                    pending.extend((!region.users.contains_key(&input.id())).then_some(input));
                    region.users.entry(input.id()).or_default().push(op);
                } else if matches!(kind, "bf16" | "f16" | "f32") && bits(kind) < bits(wide) && is_forward(&op)
                {
                    region.entries.push((op, kind));
                }
            }
        }
        region
    }

    fn widenings(&self, wide: &str) -> Vec<Widening> {
        let region = self.region(wide);
        // XLA moves converts about, so a start is where the wide value is first computed with.
        let uses = region.entries.iter().flat_map(|&(entry, narrow)| {
            let is_work = |op: Instruction| {
                matches!(op.class(), OpClass::Elementwise | OpClass::Matmul | OpClass::Other)
            };
            let is_use = |op: Instruction| op.id() != entry.id() && is_work(op) && op.opcode() != "convert";
            let is_itself = matmul_of(entry).is_some_and(|matmul| matmul.input == wide);
            let reached = region.forward_from([entry], |op| !is_use(op));
            let uses = reached.into_iter().filter(|&op| is_use(op) || is_itself).collect_vec();
            uses.into_iter().filter_map(move |op| Some((line(op)?, (op, narrow))))
        });
        let starts = uses.into_group_map().into_iter().map(|(source, uses)| {
            (region.forward_from(uses.iter().map(|it| it.0), |_| true), source, uses[0].1)
        });
        // Later lines only meet the wide value, so they reach fewer lines than its start does.
        let starts = starts.sorted_by_cached_key(|(reached, source, _)| {
            (Reverse(reached.iter().filter_map(|&op| line(op)).unique().count()), source.clone())
        });

        let seeds: FxHashSet<_> = region.seeds.iter().map(|seed| seed.id()).collect();
        let (mut taken, mut found) = (FxHashSet::default(), Vec::new());
        let all = region.users.keys().map(|&id| self.module.instruction(id));
        let by_line = all.filter_map(|op| Some((line(op)?, self.kernel(op).name()))).into_group_map();
        for (reached, source, narrow) in starts {
            let own = reached
                .into_iter()
                .filter_map(|op| Some((line(op)?, op)))
                .filter(|it| !taken.contains(&it.0));
            let (lines, ops): (FxHashSet<_>, Vec<_>) = own.unzip();
            if ops.iter().any(|op| seeds.contains(&op.id())) {
                // The backward pass has the lines of the forward one.
                let kernels =
                    lines.iter().flat_map(|line| &by_line[line]).map(|&name| name.to_owned()).collect();
                taken.extend(lines);
                found.push(Widening { source, narrow: narrow.to_owned(), wide: wide.to_owned(), kernels });
            }
        }
        found
    }
}

impl<'m> Region<'m> {
    /// `starts`, and what the forward pass makes of them through the ops that `passes` accepts.
    fn forward_from(
        &self,
        starts: impl IntoIterator<Item = Instruction<'m>>,
        passes: impl Fn(Instruction) -> bool,
    ) -> Vec<Instruction<'m>> {
        let (mut pending, mut seen, mut reached) = (Vec::from_iter(starts), FxHashSet::default(), Vec::new());
        while let Some(op) = pending.pop() {
            if seen.insert(op.id()) && is_forward(&op) {
                reached.push(op);
                pending.extend(self.users[&op.id()].iter().filter(|_| passes(op)));
            }
        }
        reached
    }
}
