//! How values flow through a body: who uses what, and what must stay as it is.

use hlo_parser::{FusionKind, Instruction, OpClass};
use itertools::Itertools;
use petgraph::algo::dominators;
use petgraph::graph::DiGraph;

use super::graph::{Body, Node, NodeId};

/// What generates a fusion's code, as far as it limits the copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Emitter {
    Loop,
    /// XLA:GPU's emitters for reductions, transposes and the like, which it picks by the body.
    Input,
    Triton,
}

impl Emitter {
    pub fn of(fusion: Instruction) -> Self {
        match fusion.fusion_kind() {
            Some(FusionKind::Input) => Self::Input,
            Some(FusionKind::Custom) => Self::Triton,
            _ => Self::Loop,
        }
    }
}

/// Each list is indexed by node.
pub(crate) struct Flow<'b, 'm> {
    pub body: &'b Body<'m>,
    pub emitter: Emitter,
    pub users: Vec<Vec<NodeId>>,
    /// Made of scalar constants alone, so the compiler works it out.
    pub is_constant: Vec<bool>,
    /// It follows a reduction in an input fusion. A binary op there would change the emitter.
    pub is_epilogue: Vec<bool>,
    /// It helps to decide where an in-place op writes.
    pub is_write_index: Vec<bool>,
    /// An output or a destination. Were it replaced by its operand, the kernel's buffers would change.
    pub owns_buffer: Vec<bool>,
}

impl<'b, 'm> Flow<'b, 'm> {
    pub fn of(body: &'b Body<'m>, emitter: Emitter) -> Self {
        let count = body.nodes.len();
        let (mut users, mut is_constant) = (vec![Vec::new(); count], Vec::with_capacity(count));
        let (mut is_write_index, mut owns_buffer) = (vec![false; count], vec![false; count]);
        for (id, node) in body.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&operand| users[operand].push(id));
            let is_foldable =
                matches!(node.class(), OpClass::Elementwise | OpClass::Movement | OpClass::Free);
            is_constant.push(match node.operands.as_slice() {
                [] => node.opcode == "constant" && node.kind.is_scalar(),
                operands => is_foldable && operands.iter().all(|&operand| is_constant[operand]),
            });
        }
        for (id, node) in body.nodes.iter().enumerate().rev() {
            let indices = match (node.opcode, body.destinations(id).len()) {
                _ if is_write_index[id] => node.operands.as_slice(),
                ("scatter", written) => node.operands.get(written..=written).unwrap_or_default(),
                ("dynamic-update-slice", _) => node.operands.get(2..).unwrap_or_default(),
                _ => &[],
            };
            indices.iter().for_each(|&index| is_write_index[index] = true);
            body.destinations(id).iter().for_each(|&destination| owns_buffer[body.owner(destination)] = true);
        }
        body.outputs().into_iter().for_each(|output| owns_buffer[body.owner(output)] = true);
        let is_epilogue = downstream(body, |_, node| emitter == Emitter::Input && node.opcode == "reduce");
        Self { body, emitter, users, is_constant, is_epilogue, is_write_index, owns_buffer }
    }

    pub fn node(&self, id: NodeId) -> &'b Node<'m> {
        &self.body.nodes[id]
    }

    /// Each once, without the constant ones.
    pub fn varying_operands(&self, id: NodeId) -> Vec<NodeId> {
        self.node(id).operands.iter().copied().filter(|&at| !self.is_constant[at]).dedup().collect()
    }

    /// Whether its value reaches one op only, under whatever shape.
    pub fn has_one_user(&self, id: NodeId) -> bool {
        let node = self.node(id);
        self.users[id].len() == 1 && (node.opcode != "bitcast" || self.has_one_user(node.operands[0]))
    }

    /// Whether only unary ops stand between it and the outputs, as the reduction emitter requires.
    pub fn ends_the_kernel(&self, id: NodeId) -> bool {
        let after = downstream(self.body, |at, _| at == id);
        self.body.nodes.iter().zip(after).all(|(node, is_after)| {
            let is_unary = node.operands.len() == 1 && node.class() == OpClass::Elementwise;
            !is_after || is_unary || node.class() == OpClass::Free
        })
    }

    /// For each node, the nearest one through which all its paths to the root pass.
    pub fn post_dominators(&self) -> Vec<Option<NodeId>> {
        let edges = self.body.nodes.iter().enumerate();
        let edges = edges.flat_map(|(id, node)| node.operands.iter().map(move |&operand| (id, operand)));
        let mut reversed = DiGraph::<(), (), usize>::from_edges(edges);
        // A body of one node has no edge to bring that node in.
        reversed.add_node(());
        let found = dominators::simple_fast(&reversed, self.body.root().into());
        (0..self.users.len()).map(|id| Some(found.immediate_dominator(id.into())?.index())).collect()
    }
}

/// For each node, whether one of its operands is a source or depends on one.
pub(crate) fn downstream(body: &Body, is_source: impl Fn(NodeId, &Node) -> bool) -> Vec<bool> {
    let mut found: Vec<bool> = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        found.push(node.operands.iter().any(|&at| found[at] || is_source(at, &body.nodes[at])));
    }
    found
}
