//! A fusion and its body, for the rewrites that look inside one.
//!
//! `buffers` and `obstacle` read the user's instructions. A rewrite that alters the body, and need
//! not keep its names, turns it into a [`Body`].

mod buffers;
mod flow;
mod graph;
mod obstacle;
mod types;

use hlo_parser::{Computation, Editor, Instruction, Module};

pub(crate) use self::buffers::{
    destination_count, destinations, gathers, is_parameter, outputs, owner, written_operands,
};
pub(crate) use self::flow::{Emitter, Flow, downstream};
pub(crate) use self::graph::{Body, Builder, Input, Node, NodeId, bare_lines, code_attributes};
pub(crate) use self::obstacle::{is_kind, obstacle_in_fusion, obstacle_in_op};
pub(crate) use self::types::{Family, Type};
use crate::catalog::{Catalog, working};
use crate::text::Names;
use crate::{OpId, SiteMap, Timing};

/// A fusion that is selected, and that stamps can stand beside.
#[derive(Clone, Copy)]
pub(crate) struct Fusion<'m> {
    pub op: Instruction<'m>,
    pub body: Computation<'m>,
    pub id: OpId,
}

impl<'m> Fusion<'m> {
    pub fn all(module: &'m Module, catalog: &Catalog) -> Vec<Self> {
        let fusion = |op: Instruction<'m>| {
            Some(Self { op, body: op.fused_computation()?, id: catalog.stamped.get(op)? })
        };
        module.instructions().filter_map(fusion).collect()
    }

    /// The ops in it that do work.
    pub fn fused_ids(self) -> impl ExactSizeIterator<Item = OpId> + use<> {
        let id = self.id;
        (0..working(self.body).count()).map(move |position| SiteMap::fused(id, position))
    }
}

/// A module that is being rewritten.
pub(crate) struct Draft<'a, 'm> {
    pub editor: Editor<'m>,
    pub names: Names,
    pub catalog: &'a mut Catalog,
}

impl<'a, 'm> Draft<'a, 'm> {
    pub fn new(module: &'m Module, catalog: &'a mut Catalog) -> Self {
        Self { editor: Editor::new(module), names: Names::new(module), catalog }
    }

    /// Says why a fused op has no figure, or takes back what was said.
    pub fn note(&mut self, fused: OpId, note: Option<&str>) {
        self.catalog.set(fused, Timing::Untimed, note.map(str::to_owned));
    }

    /// Says why a fusion stays as it is, on its own row and on those of its ops.
    pub fn leave_alone(&mut self, fusion: Fusion, (on_fusion, on_ops): (String, String)) {
        self.catalog.ops[fusion.id.index()].note = Some(on_fusion.into());
        fusion.fused_ids().for_each(|fused| self.note(fused, Some(&on_ops)));
    }
}
