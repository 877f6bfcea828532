//! What a step's time on the device consists of.

use hloprof_profile::{Access, Kernel, Run, rounded};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use crate::parts::traffic_us;

#[derive(Serialize)]
pub(crate) struct Share<'p> {
    pub name: &'p str,
    /// In one step.
    pub time_us: f64,
    /// Of the timed ops.
    pub share: f64,
}

/// They add up to its time.
fn parts(Kernel { row, ops }: Kernel<'_>) -> Vec<(&str, Option<f64>)> {
    let own = ("fused ops", row.time_us.zip(row.base_us).map(|(us, base_us)| us - base_us));
    let whole = match row.opcode.as_str() {
        _ if row.launch_us.is_some() => {
            return vec![
                own,
                ("loads", traffic_us(row, |kind| kind == Access::Load)),
                ("stores", traffic_us(row, |kind| kind == Access::Store)),
                ("launches", row.launch_us),
                ("unexplained", row.unexplained_us),
            ];
        }
        _ if row.base_us.is_some() => return vec![own, ("the rest of fusions", row.base_us)],
        _ if !ops.is_empty() => "undivided fusions",
        "custom-call" => "library calls",
        "" => "kernels",
        "while" => "loop control",
        opcode => opcode,
    };
    vec![(whole, row.time_us)]
}

/// The largest first.
pub(crate) fn of(run: &Run) -> Vec<Share<'_>> {
    let mut sums = IndexMap::<_, f64>::new();
    // What an import found outside the steps has no share.
    for kernel in run.kernels().filter(|it| it.row.share.is_some() || run.step.is_none()) {
        for (name, us) in parts(kernel).into_iter().filter_map(|(name, us)| Some((name, us?))) {
            *sums.entry(name).or_default() += us * run.weight(kernel.row);
        }
    }
    let total_us: f64 = sums.values().sum();
    let share = |(name, us)| Share { name, time_us: rounded(us), share: rounded(us / total_us) };
    let shares = sums.into_iter().filter(|&(_, us)| us != 0.0 && total_us > 0.0).map(share);
    shares.sorted_by(|a, b| b.time_us.total_cmp(&a.time_us)).collect()
}
