//! The fused ops that probes found to cost most.

use std::collections::HashSet;

use hloprof_profile::{Kernel, Run};

use super::{Finding, of_the_step, with_identical};
use crate::cells::{self, at};

const MOST_OPS: usize = 3;
/// An op matters from this much of its kernel.
const OF_KERNEL: f64 = 0.1;

pub(super) fn find(run: &Run) -> Vec<Finding> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for Kernel { row: kernel, ops } in run.kernels() {
        // The first of identical fusions is the one whose ops the table lists.
        let is_first = kernel.probed_as.as_ref().is_some_and(|probed| seen.insert(probed));
        let Some(time_us) = kernel.time_us.filter(|_| is_first) else { continue };
        let (others, share) = with_identical(run, kernel);
        for op in ops {
            let is_clear =
                |&us: &f64| op.error_us.is_some_and(|error| us > error) && us >= OF_KERNEL * time_us;
            let Some(us) = op.self_us.filter(is_clear) else { continue };
            let text = format!(
                "`{}`{} ({}) is {} ± {} µs of the {} µs kernel {}: {}.",
                op.opcode,
                at(op.source.as_deref()),
                op.name,
                cells::rough(us),
                cells::rough(op.error_us.unwrap_or_default()),
                cells::rough(time_us),
                kernel.name,
                of_the_step(others, share * us / time_us)
            );
            found.push(Finding { share: share * us / time_us, text });
        }
    }
    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    found.truncate(MOST_OPS);
    found
}
