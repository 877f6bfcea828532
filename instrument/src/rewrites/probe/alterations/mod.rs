//! The ways in which a copy can differ from its kernel.

pub(super) mod chain;
mod memory_only;
pub(super) mod remove;
pub(super) mod repeat;
pub(super) mod traffic;

use std::collections::BTreeSet;

use crate::body::{Body, Flow, NodeId};

/// How a copy differs from the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Alteration {
    /// See [`remove`].
    Without(BTreeSet<NodeId>),
    /// See [`repeat`].
    Repeating {
        ops: Vec<NodeId>,
        rounds: usize,
        is_control: bool,
    },
    /// See [`chain`].
    Chaining {
        op: NodeId,
        rounds: usize,
        is_control: bool,
    },
    /// This reduction runs twice.
    Doubling(NodeId),
    /// See [`memory_only`].
    MemoryOnly {
        keeping: Option<NodeId>,
        unread: Vec<NodeId>,
    },
    DoubledMemoryOnly,
    /// This parameter is not loaded.
    Unread(NodeId),
    /// The output at this place is dropped.
    Unwritten(usize),
    /// Nothing is left but a store of this many floats.
    Fill(u64),
    /// See [`traffic::reader`].
    Reader {
        operand: usize,
        bytes: u64,
        stored: u64,
    },
}

impl Alteration {
    pub const NONE: Self = Self::Without(BTreeSet::new());
    pub const MEMORY_ONLY: Self = Self::MemoryOnly { keeping: None, unread: Vec::new() };
    pub const LAUNCH: Self = Self::Fill(1);

    /// It differs from [`Self::LAUNCH`] however few the bytes, so that a store always has a figure.
    pub fn filling(bytes: u64) -> Self {
        Self::Fill(bytes.div_ceil(4).max(1).next_multiple_of(traffic::VECTOR))
    }

    /// A kernel that loads `bytes` of a parameter, and one that only stores as much as that does.
    pub fn reading(flow: &Flow, parameter: NodeId, bytes: u64) -> Option<(Self, Self)> {
        let node = flow.node(parameter);
        let (operand, size) = (node.input.as_ref()?.operand()?, node.origin?.shape()?.byte_size()?);
        let word = traffic::word(size).1;
        let stored = bytes / word / traffic::READ_FOR_ONE / traffic::VECTOR * traffic::VECTOR;
        let is_read = stored > 0 && !node.kind.element.is_empty();
        is_read.then(|| (Self::Reader { operand, bytes: size, stored }, Self::filling(stored * word)))
    }

    pub fn apply<'m>(&self, flow: &Flow<'_, 'm>) -> Body<'m> {
        match self {
            Self::Without(gone) => remove::from(flow, gone),
            Self::Repeating { ops, rounds, is_control } => {
                repeat::elementwise(flow, ops, *rounds, *is_control)
            }
            &Self::Chaining { op, rounds, is_control } => chain::of(flow, op, rounds, is_control),
            Self::Doubling(reduction) => repeat::reductions(flow, &[*reduction]),
            Self::MemoryOnly { keeping, unread } => memory_only::of(flow, *keeping, unread),
            Self::DoubledMemoryOnly => {
                memory_only::doubled(&Flow::of(&memory_only::of(flow, None, &[]), flow.emitter))
            }
            Self::Unread(parameter) => traffic::unread(flow, *parameter),
            Self::Unwritten(output) => traffic::unwritten(flow, *output),
            Self::Fill(floats) => traffic::fill(*floats),
            &Self::Reader { operand, bytes, stored } => traffic::reader(operand, bytes, stored),
        }
    }
}
