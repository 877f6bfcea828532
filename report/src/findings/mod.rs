//! The few things in a run that are worth acting on. Each kind has a module, and a line in [`FINDERS`].

mod compute_bound;
mod expensive_ops;
mod launch_bound;
mod memory_bound;

use hloprof_profile::{Bound, Row, Run};

use crate::cells::{self, at, inert};

/// In the order of the report: the costs that probes have named, then verdicts on whole kernels.
const FINDERS: &[fn(&Run) -> Vec<Finding>] =
    &[expensive_ops::find, memory_bound::find, compute_bound::find, launch_bound::find];

/// Of the step, for a finding to be shown.
const LEAST_SHARE: f64 = 0.005;

struct Finding {
    /// Of the step.
    share: f64,
    text: String,
}

pub fn findings(run: &Run) -> Vec<String> {
    let found = FINDERS.iter().flat_map(|find| find(run));
    found.filter(|finding| finding.share >= LEAST_SHARE).map(|finding| inert(&finding.text)).collect()
}

fn kernels(run: &Run) -> impl Iterator<Item = &Row> {
    run.kernels().map(|kernel| kernel.row)
}

/// Those that were measured to have this bound, the most expensive first.
fn kernels_bound_by(run: &Run, bound: Bound) -> impl Iterator<Item = &Row> {
    kernels(run).filter(move |row| {
        row.bound == Some(bound) && row.bound_is_guess == Some(false) && row.time_us > row.error_us
    })
}

/// How many other kernels were probed as `kernel`, and the share of them all.
fn with_identical(run: &Run, kernel: &Row) -> (usize, f64) {
    let is_alike = |row: &&Row| {
        row.name == kernel.name || (row.probed_as.is_some() && row.probed_as == kernel.probed_as)
    };
    let shares: Vec<_> = kernels(run).filter(is_alike).filter_map(|row| row.share).collect();
    (shares.len().saturating_sub(1), shares.iter().sum())
}

fn of_the_step(others: usize, share: f64) -> String {
    let others = if others > 0 { format!(", over {} identical kernels", others + 1) } else { String::new() };
    format!("{} of the step{others}", cells::percent(share))
}

/// Says what `kernel` is, such as `memory-bound: it moves 4 MB`.
fn verdict(run: &Run, kernel: &Row, is: &str) -> Finding {
    let (others, share) = with_identical(run, kernel);
    let (name, place) = (&kernel.name, at(kernel.source.as_deref()));
    Finding { share, text: format!("{name}{place} ({}) is {is}.", of_the_step(others, share)) }
}
