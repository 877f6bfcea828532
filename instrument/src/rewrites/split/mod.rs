//! The `split` rewrite: each fused op becomes a fusion of its own, here called a piece.

mod emitter;
mod obstacle;
mod order;
mod pieces;

use hlo_parser::{Editor, Module};

use super::Rewriter;
use crate::catalog::{Catalog, working};
use crate::text::Names;
use crate::{Error, ModuleGraph, Options, SiteMap, Timing};

pub(super) struct Split;

impl Rewriter for Split {
    fn summary(&self) -> &'static str {
        "time each fused op as a kernel of its own"
    }

    fn changes_schedule(&self) -> bool {
        true
    }

    /// Splits the catalog's fusions, and moves their stamps in it to the pieces.
    fn edit(
        &self,
        module: &Module,
        catalog: &mut Catalog,
        options: &Options,
    ) -> Result<Option<Module>, Error> {
        let graph = ModuleGraph::new(module);
        let (mut editor, mut names) = (Editor::new(module), Names::new(module));
        for fusion in module.instructions() {
            let (Some(body), Some(id)) = (fusion.fused_computation(), catalog.stamped.get(fusion)) else {
                continue;
            };
            let fused: Vec<_> =
                (0..working(body).count()).map(|position| SiteMap::fused(id, position)).collect();
            if fused.len() <= 1 && fusion.opcode() == "fusion" {
                fused.into_iter().for_each(|only| catalog.set(only, Timing::AsItsFusion, None));
            } else if let Some(reason) = obstacle::find(fusion, body, &graph, options.target) {
                catalog.ops[id.index()].note = Some(format!("not split: {reason}").into());
                for op in fused {
                    catalog.set(op, Timing::Untimed, Some(format!("its fusion was not split: {reason}")));
                }
            } else {
                let splitter =
                    pieces::Splitter::new(fusion, id, body, options, &mut editor, &mut names, catalog);
                splitter.run(&graph)?;
            }
        }
        Ok(Some(editor.finish()?))
    }
}
