//! What a step's time on the device consists of.

use hloprof_profile::{Access, Kernel, Run, rounded};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use crate::parts::traffic_us;

const LEAST_SHARE: f64 = 0.005;

#[derive(Serialize)]
pub(crate) struct Share<'p> {
    pub name: &'p str,
    /// Of the step, or where that is not known, of the timed ops.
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

/// The largest first, whatever its sign.
pub(crate) fn of(run: &Run) -> Vec<Share<'_>> {
    let (mut sums, has_shares) = (IndexMap::<_, f64>::new(), run.rows.iter().any(|row| row.share.is_some()));
    let total_us: f64 = run.kernels().filter_map(|it| Some(it.row.time_us? * run.weight(it.row))).sum();
    for kernel in run.kernels().filter(|it| it.row.time_us > Some(0.0)) {
        let (row, time_us) = (kernel.row, kernel.row.time_us.unwrap_or_default());
        // What an import found outside the steps has no share.
        let Some(share) = row.share.or((!has_shares).then(|| time_us * run.weight(row) / total_us)) else {
            continue;
        };
        for (name, us) in parts(kernel).into_iter().filter_map(|(name, us)| Some((name, us?))) {
            *sums.entry(name).or_default() += share * us / time_us;
        }
    }
    let rest = Some(1.0 - sums.values().sum::<f64>()).filter(|&rest| rest > 0.0 && has_shares);
    let all = sums.into_iter().chain(rest.map(|rest| ("no timed op", rest)));
    let shares =
        all.filter(|it| it.1.abs() >= LEAST_SHARE).map(|(name, share)| Share { name, share: rounded(share) });
    shares.sorted_by(|a, b| b.share.abs().total_cmp(&a.share.abs())).collect()
}
