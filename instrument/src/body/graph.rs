//! A fusion's body as a small graph that can be rebuilt with changes, and printed.

use std::rc::Rc;

use hlo_parser::{Computation, Instruction, OpClass, Operand};
use rustc_hash::FxHashMap;

use super::types::{Family, Type};
use crate::Error;
use crate::text::{list, require_shape, root_mark};

/// A position in [`Body::nodes`].
pub(crate) type NodeId = usize;

/// What a copy is passed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input<'m> {
    /// The real fusion's operand of this number.
    Operand(usize),
    /// The same, read as an array of another shape.
    Reshaped(usize, Type<'m>),
    /// A constant from outside the fusion, whose value the compiler cannot use.
    Opaque { element: &'m str, literal: String },
}

impl Input<'_> {
    pub fn operand(&self) -> Option<usize> {
        match self {
            Self::Operand(number) | Self::Reshaped(number, _) => Some(*number),
            Self::Opaque { .. } => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Node<'m> {
    pub kind: Type<'m>,
    pub opcode: &'m str,
    pub operands: Vec<NodeId>,
    pub input: Option<Input<'m>>,
    pub literal: &'m str,
    /// Each with its leading comma.
    pub attributes: Rc<str>,
    pub reducer: Option<Computation<'m>>,
    /// The user's instruction, for a node that is one.
    pub origin: Option<Instruction<'m>>,
}

impl<'m> Node<'m> {
    pub fn new(kind: Type<'m>, opcode: &'m str, operands: &[NodeId], attributes: &str) -> Self {
        let (operands, attributes) = (operands.to_vec(), attributes.into());
        Self { kind, opcode, operands, input: None, literal: "", attributes, reducer: None, origin: None }
    }

    pub fn class(&self) -> OpClass {
        OpClass::of(self.opcode)
    }
}

/// Operands come before their users, and the root is last.
#[derive(Clone)]
pub(crate) struct Body<'m> {
    pub nodes: Vec<Node<'m>>,
    /// It is not made from the user's kernel, and so is a loop fusion whatever that is.
    pub is_apart: bool,
}

/// The attributes that shape the code, each with its leading comma.
pub(crate) fn code_attributes(op: Instruction) -> String {
    let names_or_places =
        ["metadata", "control-predecessors", "to_apply", "calls", "origin", "sharding", "statistics"];
    crate::text::attributes(op.attributes(), |key| !names_or_places.contains(&key))
}

/// Its instructions, with numbers for names and no metadata.
pub(crate) fn bare_lines(computation: Computation) -> Vec<String> {
    let numbers: FxHashMap<_, _> = computation.instructions().map(Instruction::id).zip(0..).collect();
    let line = |op: Instruction| {
        let operands = list(op.operands().map(|operand| format!("%r{}", numbers[&operand.instruction.id()])));
        let arguments = if operands.is_empty() { op.arguments() } else { &operands };
        let (number, shape) = (numbers[&op.id()], list(op.shape()));
        format!("{}%r{number} = {shape} {}({arguments}){}", root_mark(op), op.opcode(), code_attributes(op))
    };
    computation.instructions().map(line).collect()
}

impl<'m> Body<'m> {
    /// Of a fusion, or else of a lone `copy`.
    pub fn of_kernel(op: Instruction<'m>) -> Result<Self, Error> {
        if let Some(computation) = op.fused_computation() {
            return Self::of(computation);
        }
        let kind = Type::of(&require_shape(op.shape(), op)?);
        let parameter =
            Node { input: Some(Input::Operand(0)), ..Node::new(kind.clone(), "parameter", &[], "") };
        Ok(Self { nodes: vec![parameter, Node::new(kind, "copy", &[0], "")], is_apart: false })
    }

    fn of(computation: Computation<'m>) -> Result<Self, Error> {
        let (mut builder, mut ids) = (Builder::default(), FxHashMap::default());
        for op in computation.instructions() {
            let mut operands = Vec::new();
            for operand in op.operands() {
                let mut id = ids[&operand.instruction.id()];
                for depth in 1..=operand.path.len() {
                    let part = Operand { path: &operand.path[..depth], ..operand }.shape();
                    id = builder.element(id, operand.path[depth - 1], Type::of(&require_shape(part, op)?));
                }
                operands.push(id);
            }
            let kind = Type::of(&require_shape(op.shape(), op)?);
            let node = Node {
                input: op.parameter_number().map(Input::Operand),
                literal: if op.opcode() == "constant" { op.arguments() } else { "" },
                reducer: op.callees().next(),
                origin: Some(op),
                ..Node::new(kind, op.opcode(), &operands, &code_attributes(op))
            };
            ids.insert(op.id(), builder.push(node));
        }
        Ok(builder.finish(ids[&computation.root().id()]))
    }

    pub fn root(&self) -> NodeId {
        self.nodes.len() - 1
    }

    pub fn outputs(&self) -> Vec<NodeId> {
        let root = &self.nodes[self.root()];
        if root.opcode == "tuple" { root.operands.clone() } else { vec![self.root()] }
    }

    /// The node whose buffer holds `id`.
    pub fn owner(&self, mut id: NodeId) -> NodeId {
        while matches!(self.nodes[id].opcode, "bitcast" | "get-tuple-element") {
            id = self.nodes[id].operands[0];
        }
        id
    }

    /// The leading operands, which an in-place op writes into.
    pub fn destinations(&self, id: NodeId) -> &[NodeId] {
        let node = &self.nodes[id];
        &node.operands[..super::destination_count(node.opcode, node.operands.len())]
    }

    /// A new body, in which `change` stands in for each node. It gets the node with its new operands.
    pub fn rebuilt(&self, mut change: impl FnMut(&mut Builder<'m>, NodeId, Node<'m>) -> NodeId) -> Self {
        let (mut builder, mut moved) = (Builder::default(), Vec::with_capacity(self.nodes.len()));
        for (id, node) in self.nodes.iter().enumerate() {
            let operands = node.operands.iter().map(|&operand| moved[operand]).collect();
            moved.push(change(&mut builder, id, Node { operands, ..node.clone() }));
        }
        builder.finish(moved[self.root()])
    }

    /// In the order of the parameters that [`Self::lines`] writes.
    pub fn inputs(&self) -> impl Iterator<Item = (&Input<'m>, &Type<'m>)> {
        self.nodes.iter().filter_map(|node| Some((node.input.as_ref()?, &node.kind)))
    }

    /// Its instructions, named `prefix.0` and so on.
    pub fn lines(&self, prefix: &str, reducer_name: &dyn Fn(Computation<'m>) -> String) -> Vec<String> {
        let mut parameters = 0..;
        let line = |(id, node): (NodeId, &Node<'m>)| {
            let arguments = match node.opcode {
                "parameter" => list(parameters.next()),
                "constant" => node.literal.to_owned(),
                _ => list(node.operands.iter().map(|operand| format!("%{prefix}.{operand}"))),
            };
            let reducer = node.reducer.map(|reducer| format!(", to_apply=%{}", reducer_name(reducer)));
            let (root, reducer) = (if id == self.root() { "ROOT " } else { "" }, reducer.unwrap_or_default());
            let Node { kind, opcode, attributes, .. } = node;
            format!("{root}%{prefix}.{id} = {kind} {opcode}({arguments}){attributes}{reducer}")
        };
        self.nodes.iter().enumerate().map(line).collect()
    }

    /// Equal for two bodies that differ only in names, and so compile to the same code.
    pub fn code(&self) -> String {
        let reducer = |reducer| bare_lines(reducer).concat();
        format!("{:?}{}", self.inputs().collect::<Vec<_>>(), self.lines("", &reducer).concat())
    }
}

#[derive(Default)]
pub(crate) struct Builder<'m> {
    nodes: Vec<Node<'m>>,
    opaque: FxHashMap<(Type<'m>, usize), NodeId>,
}

impl<'m> Builder<'m> {
    pub fn node(&self, id: NodeId) -> &Node<'m> {
        &self.nodes[id]
    }

    pub fn push(&mut self, node: Node<'m>) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// An elementwise op, of its last operand's type.
    pub fn apply(&mut self, opcode: &'m str, operands: &[NodeId]) -> NodeId {
        let kind = self.nodes[operands[operands.len() - 1]].kind.clone();
        self.push(Node::new(kind, opcode, operands, ""))
    }

    pub fn tuple(&mut self, parts: &[NodeId]) -> NodeId {
        let form = format!("({})", list(parts.iter().map(|&part| &self.nodes[part].kind)));
        self.push(Node::new(Type::new("", &form), "tuple", parts, ""))
    }

    pub fn element(&mut self, tuple: NodeId, index: usize, kind: Type<'m>) -> NodeId {
        self.push(Node::new(kind, "get-tuple-element", &[tuple], &format!(", index={index}")))
    }

    /// `value` in every element, as the compiler cannot know.
    pub fn opaque(&mut self, kind: &Type<'m>, value: usize) -> NodeId {
        let value = value
            % match kind.family() {
                Family::Predicate => 2,
                Family::Other => 14,
                _ => 128,
            };
        if let Some(&known) = self.opaque.get(&(kind.clone(), value)) {
            return known;
        }
        let node = if kind.is_scalar() {
            let literal = match kind.family() {
                Family::Predicate => (value == 1).to_string(),
                Family::Complex => format!("({value}, 0)"),
                _ => value.to_string(),
            };
            let input = Some(Input::Opaque { element: kind.element, literal });
            Node { input, ..Node::new(kind.clone(), "parameter", &[], "") }
        } else {
            let scalar = self.opaque(&Type::new(kind.element, "[]"), value);
            Node::new(kind.clone(), "broadcast", &[scalar], ", dimensions={}")
        };
        let id = self.push(node);
        self.opaque.insert((kind.clone(), value), id);
        id
    }

    /// `operand` and an opaque `value`, combined by a binary op.
    pub fn with_opaque(&mut self, opcode: &'m str, operand: NodeId, value: usize) -> NodeId {
        let other = self.opaque(&self.nodes[operand].kind.clone(), value);
        self.apply(opcode, &[operand, other])
    }

    /// Drops what `root` does not need, as XLA refuses an unused parameter.
    pub fn finish(mut self, root: NodeId) -> Body<'m> {
        self.nodes.truncate(root + 1);
        let mut is_live = vec![false; root + 1];
        is_live[root] = true;
        for id in (0..=root).rev() {
            if is_live[id] {
                self.nodes[id].operands.iter().for_each(|&operand| is_live[operand] = true);
            }
        }
        let (mut nodes, mut moved) = (Vec::new(), Vec::new());
        for (mut node, is_live) in self.nodes.into_iter().zip(is_live) {
            moved.push(nodes.len());
            if is_live {
                node.operands.iter_mut().for_each(|operand| *operand = moved[*operand]);
                nodes.push(node);
            }
        }
        Body { nodes, is_apart: false }
    }
}
