//! The `split` rewrite: each fused op becomes a fusion of its own.

mod emitter;
mod kernels;
mod obstacle;
mod order;

use self::kernels::Splitter;
use super::Rewriter;
use crate::body::Draft;
use crate::{Error, Timing};

pub(super) const REWRITER: Rewriter = Rewriter {
    summary: "time each fused op as a kernel of its own",
    edit: Some(split),
    probes: false,
    changes_schedule: true,
};

/// Splits the catalog's fusions, and moves their stamps in it to the new kernels.
fn split(mut draft: Draft) -> Result<Draft, Error> {
    for fusion in draft.fusions() {
        if fusion.kernel().fused_ids().len() <= 1 && fusion.op.opcode() == "fusion" {
            fusion.kernel().fused_ids().for_each(|only| draft.catalog.set(only, Timing::AsItsFusion, None));
        } else if let Some(reason) = obstacle::find(fusion, &draft) {
            let notes = (format!("not split: {reason}"), format!("its fusion was not split: {reason}"));
            draft.leave_alone(fusion.kernel(), notes);
        } else {
            Splitter::new(fusion, &mut draft).run()?;
        }
    }
    Ok(draft)
}
