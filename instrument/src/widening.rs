//! Where a value gets a wider float type, and which kernels then work in it.

use hlo_parser::{Instruction, InstructionId, Module, OpClass, bits};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arrays::Makers;
use crate::matmul::matmul_of;
use crate::user_line;

/// A widening that reaches a matmul, or that is to `f64`. One that is narrowed again before, as for a norm, is none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Widening {
    /// The line where it starts.
    pub source: Option<String>,
    pub narrow: String,
    pub wide: String,
    /// The names of the kernels that the wider values pass through.
    pub kernels: FxHashSet<String>,
}

/// The module's ops as one graph, in which fusions and loops hand their values on.
struct Flow<'m> {
    makers: Makers<'m>,
    fusions: FxHashMap<hlo_parser::ComputationId, Instruction<'m>>,
}

impl<'m> Flow<'m> {
    /// The ops that make the operands of `op`.
    fn inputs(&self, op: Instruction<'m>) -> Vec<Instruction<'m>> {
        op.operands().map(|operand| self.maker(operand)).collect()
    }

    fn maker(&self, operand: hlo_parser::Operand<'m>) -> Instruction<'m> {
        let value = self.makers.of(operand);
        if let Some(body) = value.op.fused_computation() {
            let output = value.path.first().filter(|_| body.root().opcode() == "tuple");
            return output
                .and_then(|&at| body.root().operands().nth(at))
                .map_or(body.root(), |it| self.maker(it));
        }
        let outside = value.op.parameter_number().zip(self.fusions.get(&value.op.computation().id()));
        outside
            .and_then(|(number, fusion)| fusion.operands().nth(number))
            .map_or(value.op, |it| self.maker(it))
    }

    fn kernel(&self, op: Instruction<'m>) -> Instruction<'m> {
        self.fusions.get(&op.computation().id()).map_or(op, |&fusion| self.kernel(fusion))
    }
}

fn type_of(op: Instruction<'_>) -> &str {
    op.shape().and_then(|shape| shape.leaves().first()?.1.element_type()).unwrap_or_default()
}

fn is_backward(op: Instruction) -> bool {
    op.op_name().is_some_and(|name| name.contains("transpose("))
}

pub fn widenings(module: &Module) -> Vec<Widening> {
    let fusions = module.instructions().filter_map(|op| Some((op.fused_computation()?.id(), op))).collect();
    let flow = Flow { makers: Makers::new(module), fusions };
    ["f32", "f64"].into_iter().flat_map(|wide| to(wide, module, &flow)).collect()
}

fn to<'m>(wide: &str, module: &'m Module, flow: &Flow<'m>) -> Vec<Widening> {
    let is_seed = |op: Instruction| match wide {
        "f64" => type_of(op) == wide && op.class() != OpClass::Free,
        _ => matmul_of(op).is_some_and(|matmul| matmul.input == wide),
    };
    let seeds =
        module.instructions().filter(|&op| op.class() != OpClass::Fusion && is_seed(op)).collect_vec();
    // All that the seeds are made from without a narrower type in between, each with its wide users.
    let (mut users, mut converts) = (FxHashMap::<InstructionId, Vec<Instruction>>::default(), Vec::new());
    let (mut pending, mut region) = (seeds.clone(), FxHashSet::default());
    while let Some(op) = pending.pop() {
        if !region.insert(op.id()) {
            continue;
        }
        for input in flow.inputs(op) {
            if type_of(input) == wide {
                users.entry(input.id()).or_default().push(op);
                pending.push(input);
            } else if type_of(input).contains('f')
                && bits(type_of(input)).is_some_and(|it| it >= 16 && Some(it) < bits(wide))
                && type_of(op) == wide
            {
                converts.push((op, type_of(input)));
            }
        }
    }
    // XLA's own converts have no line, and those of the backward pass only mirror others.
    converts.retain(|&(op, _)| !is_backward(op));
    let reach = |from: Instruction<'m>| {
        let (mut pending, mut reached) = (vec![from], FxHashSet::default());
        while let Some(op) = pending.pop() {
            if reached.insert(op.id()) {
                pending.extend(users.get(&op.id()).into_iter().flatten());
            }
        }
        reached
    };
    let by_line = converts.iter().into_group_map_by(|it| user_line(it.0).map(|line| line.to_string()));
    let mut starts = by_line
        .into_iter()
        .map(|(source, converts)| {
            let reached: FxHashSet<_> = converts.iter().flat_map(|it| reach(it.0)).collect();
            let forward = reached.iter().filter(|&&id| !is_backward(module.instruction(id))).count();
            (source, converts[0].1, reached, forward)
        })
        .collect_vec();
    // Later converts only meet the wide value, so they reach less of the forward pass than its start does.
    starts.sort_by_key(|(source, _, _, forward)| {
        (source.is_none(), std::cmp::Reverse(*forward), source.clone())
    });

    // A matmul of the backward pass goes with that of its line in the forward pass.
    let (mut owners, mut found) = (FxHashMap::default(), Vec::new());
    let line = |op: Instruction| user_line(op).map(|line| line.to_string());
    for (source, narrow, reached, _) in starts {
        let forward = reached.iter().map(|&id| module.instruction(id)).filter(|&op| !is_backward(op));
        let lines: FxHashSet<_> = forward.filter_map(line).filter(|it| !owners.contains_key(it)).collect();
        let has_own_seed = seeds
            .iter()
            .any(|&seed| reached.contains(&seed.id()) && line(seed).is_some_and(|it| lines.contains(&it)));
        if has_own_seed {
            let ops = region.iter().map(|&id| module.instruction(id));
            let own = ops.filter(|&op| line(op).is_some_and(|it| lines.contains(&it)));
            let kernels = own.map(|op| flow.kernel(op).name().to_owned()).collect();
            owners.extend(lines.into_iter().map(|line| (line, ())));
            found.push(Widening { source, narrow: narrow.to_owned(), wide: wide.to_owned(), kernels });
        }
    }
    found
}
