//! The ways in which a copy can differ from its fusion.

mod memory_only;
pub(super) mod remove;
pub(super) mod repeat;

use std::collections::BTreeSet;

use crate::body::{Body, Flow, NodeId};

/// How a copy differs from the fusion.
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
    /// This reduction runs twice.
    Doubling(NodeId),
    /// See [`memory_only`].
    MemoryOnly {
        keeping: Option<NodeId>,
        unread: Vec<NodeId>,
    },
    DoubledMemoryOnly,
}

impl Alteration {
    pub const NONE: Self = Self::Without(BTreeSet::new());
    pub const MEMORY_ONLY: Self = Self::MemoryOnly { keeping: None, unread: Vec::new() };

    pub fn apply<'m>(&self, flow: &Flow<'_, 'm>) -> Body<'m> {
        match self {
            Self::Without(gone) => remove::from(flow, gone),
            Self::Repeating { ops, rounds, is_control } => {
                repeat::elementwise(flow, ops, *rounds, *is_control)
            }
            Self::Doubling(reduction) => repeat::reductions(flow, &[*reduction]),
            Self::MemoryOnly { keeping, unread } => memory_only::of(flow, *keeping, unread),
            Self::DoubledMemoryOnly => {
                memory_only::doubled(&Flow::of(&memory_only::of(flow, None, &[]), flow.emitter))
            }
        }
    }
}
