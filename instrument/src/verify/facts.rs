//! What the rules look up, worked out once.

use hlo_parser::{Computation, Instruction, Module};

use super::shapes::Shapes;

pub(super) struct Facts<'m> {
    pub module: &'m Module,
    pub shapes: Shapes<'m>,
    /// Of each computation.
    parameters: Vec<Vec<Instruction<'m>>>,
    /// Of each instruction.
    uses: Vec<u32>,
}

impl<'m> Facts<'m> {
    pub fn of(module: &'m Module) -> Self {
        let mut uses = vec![0; module.instructions().len()];
        let operands = module.instructions().flat_map(|op| op.operands()).map(|it| it.instruction);
        operands
            .chain(module.computations().map(Computation::root))
            .for_each(|it| uses[it.id().index()] += 1);
        let parameters = module.computations().map(Computation::parameters).collect();
        Self { module, shapes: Shapes::of(module), parameters, uses }
    }

    pub fn parameters(&self, computation: Computation) -> &[Instruction<'m>] {
        &self.parameters[computation.id().index()]
    }

    /// Being the root counts as one.
    pub fn uses(&self, op: Instruction) -> u32 {
        self.uses[op.id().index()]
    }
}
