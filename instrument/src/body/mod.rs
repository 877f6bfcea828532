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
use rustc_hash::FxHashSet;

pub(crate) use self::buffers::{
    destination_count, destinations, gathers, is_parameter, outputs, owner, written_operands,
};
pub(crate) use self::flow::{Emitter, Flow, downstream};
pub(crate) use self::graph::{Body, Builder, Input, Node, NodeId, bare_lines, code_attributes};
pub(crate) use self::obstacle::{is_kind, obstacle_in_fusion, obstacle_in_op};
pub(crate) use self::types::{Family, Type};
use crate::catalog::{Catalog, working};
use crate::text::Names;
use crate::{CopyKey, Error, ModuleGraph, Op, OpId, Options, SiteMap, Speeds, Timing};

/// A fusion that is selected, and that stamps can stand beside.
#[derive(Clone, Copy)]
pub(crate) struct Fusion<'m> {
    pub op: Instruction<'m>,
    pub body: Computation<'m>,
    pub id: OpId,
}

/// Any op that is selected, and that stamps can stand beside.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'m> {
    pub op: Instruction<'m>,
    pub id: OpId,
}

impl<'m> Fusion<'m> {
    pub fn kernel(self) -> Kernel<'m> {
        Kernel { op: self.op, id: self.id }
    }
}

impl<'m> Kernel<'m> {
    /// The ops in it that do work.
    pub fn fused_ops(self) -> impl Iterator<Item = Instruction<'m>> {
        self.op.fused_computation().into_iter().flat_map(working)
    }

    pub fn fused_ids(self) -> impl ExactSizeIterator<Item = OpId> + use<> {
        let (id, count) = (self.id, self.fused_ops().count());
        (0..count).map(move |position| SiteMap::fused(id, position))
    }
}

/// A module that is being rewritten.
pub(crate) struct Draft<'m> {
    pub options: &'m Options,
    pub speeds: Speeds,
    /// Where an earlier rewrite has spent the budget: the copies that it made.
    pub afforded: FxHashSet<CopyKey>,
    /// Of the module as it was given.
    pub graph: ModuleGraph<'m>,
    pub editor: Editor<'m>,
    pub names: Names,
    pub catalog: Catalog,
}

impl<'m> Draft<'m> {
    pub fn new(module: &'m Module, options: &'m Options, speeds: Speeds) -> Result<Self, Error> {
        let (catalog, graph) = (Catalog::of(module, options)?, ModuleGraph::new(module));
        Ok(Self {
            options,
            speeds,
            afforded: FxHashSet::default(),
            graph,
            editor: Editor::new(module),
            names: Names::new(module),
            catalog,
        })
    }

    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'m>> {
        self.editor
            .module()
            .instructions()
            .filter_map(|op| Some(Kernel { op, id: self.catalog.stamped.get(op)? }))
    }

    pub fn fusions(&self) -> Vec<Fusion<'m>> {
        self.kernels()
            .filter_map(|Kernel { op, id }| Some(Fusion { op, body: op.fused_computation()?, id }))
            .collect()
    }

    /// Lists an instruction that the rewrite adds on behalf of `fusion`, and has it stamped.
    pub fn add(&mut self, name: &str, fusion: Kernel, timing: Timing) -> OpId {
        let Catalog { ops, stamped, .. } = &mut self.catalog;
        let (id, name, like) = (OpId(ops.len() as u32), name.to_owned(), ops[fusion.id.index()].clone());
        stamped.insert(fusion.op, name.clone(), id);
        ops.push(Op { name, fusion: Some(fusion.id), timing, note: None, work: None, alias: None, ..like });
        id
    }

    /// Says why an op has no figure, or takes back what was said.
    pub fn note(&mut self, op: OpId, note: Option<&str>) {
        self.catalog.set(op, Timing::Untimed, note.map(str::to_owned));
    }

    /// Says why a fusion stays as it is, on its own row and on those of its ops.
    pub fn leave_alone(&mut self, fusion: Kernel, (on_fusion, on_ops): (String, String)) {
        self.catalog.ops[fusion.id.index()].note = Some(on_fusion.into());
        fusion.fused_ids().for_each(|fused| self.note(fused, Some(&on_ops)));
    }
}
