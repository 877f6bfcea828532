//! A module as a graph of call, data and control edges.

use hlo_parser::{Computation, Instruction, InstructionId, Module};
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    /// From an operand to its user.
    Data,
    /// From a control predecessor to its successor.
    Control,
    /// From a computation's root to an instruction that calls it.
    Call,
}

/// One node for each instruction. Every edge points the way that time flows.
pub struct ModuleGraph<'m> {
    module: &'m Module,
    graph: DiGraph<InstructionId, Edge>,
}

fn node(instruction: Instruction) -> NodeIndex {
    NodeIndex::new(instruction.id().index())
}

impl<'m> ModuleGraph<'m> {
    pub fn new(module: &'m Module) -> Self {
        let count = module.instructions().len();
        let mut graph = DiGraph::with_capacity(count, 2 * count);
        for instruction in module.instructions() {
            let to = graph.add_node(instruction.id());
            let data = instruction.operands().map(|operand| (operand.instruction, Edge::Data));
            let control = instruction.control_predecessors().map(|earlier| (earlier, Edge::Control));
            let calls = instruction.callees().map(|callee| (callee.root(), Edge::Call));
            for (from, edge) in data.chain(control).chain(calls) {
                graph.add_edge(node(from), to, edge);
            }
        }
        Self { module, graph }
    }

    fn successors(&self, from: Instruction<'m>, kind: Edge) -> impl Iterator<Item = Instruction<'m>> {
        let edges = self.graph.edges_directed(node(from), Direction::Outgoing);
        edges
            .filter(move |edge| *edge.weight() == kind)
            .map(|edge| self.module.instruction(self.graph[edge.target()]))
    }

    /// Once for each use.
    pub fn users(&self, of: Instruction<'m>) -> impl Iterator<Item = Instruction<'m>> {
        self.successors(of, Edge::Data)
    }

    pub fn control_successors(&self, of: Instruction<'m>) -> impl Iterator<Item = Instruction<'m>> {
        self.successors(of, Edge::Control)
    }

    pub fn callers(&self, of: Computation<'m>) -> impl Iterator<Item = Instruction<'m>> {
        self.successors(of.root(), Edge::Call)
    }
}

/// `from`, and what their ops call, directly or not: each once. Only ops that `enters` accepts count.
pub(crate) fn reached<'m>(
    from: impl IntoIterator<Item = Computation<'m>>,
    enters: fn(&Instruction) -> bool,
) -> Vec<Computation<'m>> {
    let (mut found, mut known) = (Vec::new(), FxHashSet::default());
    let mut pending: Vec<_> = from.into_iter().filter(|it| known.insert(it.id())).collect();
    while let Some(computation) = pending.pop() {
        let callees = computation.instructions().filter(enters).flat_map(Instruction::callees);
        pending.extend(callees.filter(|it| known.insert(it.id())));
        found.push(computation);
    }
    found
}
