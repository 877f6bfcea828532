//! The `split` rewrite: each fused op becomes a fusion of its own.

mod emitter;
mod kernels;
mod obstacle;
mod order;

use hlo_parser::Module;

use self::kernels::Splitter;
use super::Rewriter;
use crate::body::{Draft, Fusion};
use crate::catalog::Catalog;
use crate::{Error, ModuleGraph, Options, Timing};

pub(super) struct Split;

impl Rewriter for Split {
    fn summary(&self) -> &'static str {
        "time each fused op as a kernel of its own"
    }

    fn changes_schedule(&self) -> bool {
        true
    }

    /// Splits the catalog's fusions, and moves their stamps in it to the new kernels.
    fn edit(
        &self,
        module: &Module,
        catalog: &mut Catalog,
        options: &Options,
    ) -> Result<Option<Module>, Error> {
        let graph = ModuleGraph::new(module);
        let mut draft = Draft::new(module, catalog);
        for fusion in Fusion::all(module, draft.catalog) {
            if fusion.fused_ids().len() <= 1 && fusion.op.opcode() == "fusion" {
                fusion.fused_ids().for_each(|only| draft.catalog.set(only, Timing::AsItsFusion, None));
            } else if let Some(reason) = obstacle::find(fusion.op, fusion.body, &graph, options.target) {
                let notes = (format!("not split: {reason}"), format!("its fusion was not split: {reason}"));
                draft.leave_alone(fusion, notes);
            } else {
                Splitter::new(fusion, options, &mut draft).run(&graph)?;
            }
        }
        Ok(Some(draft.editor.finish()?))
    }
}
