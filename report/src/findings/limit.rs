//! How near a step is to the device's limit.

use super::gain::at;
use super::step::{Node, Step, total_us};
use super::{Finding, time};
use crate::cells::whole_percent;

/// Of the step: a healthy one has no more to save, and needs at least so much of its time.
const LITTLE: f64 = 0.15;
const NEAR: f64 = 0.6;

/// `has_others`: there are findings between the steps too.
pub(super) fn sentence(step: &Step, findings: &[Finding], has_others: bool) -> String {
    let saved: f64 = findings.iter().map(|finding| finding.share).sum();
    let in_f32 = in_f32(step);
    let nothing = match (findings.is_empty(), &in_f32) {
        _ if step.module.is_none() => {
            return "Little can be found without the program's HLO, which `import` takes with `--hlo`."
                .to_owned();
        }
        (true, None) if has_others => "Inside the step, no change that would save 1% of it was found. ",
        (true, None) => "No change that would save 1% of the step was found. ",
        (true, Some(_)) => "Apart from its type, no change that would save 1% of the step was found. ",
        (false, _) => "",
    };
    let is_known = |node: Node| node.row.bytes.is_some() && node.row.flops.is_some();
    let (us, least_us) =
        step.select(is_known).fold((0.0, 0.0), |sums, it| (sums.0 + it.us, sums.1 + step.working_us(it)));
    if step.run.is_on_cpu() || step.roof.bytes_per_us.is_none() || us <= 0.0 {
        return format!("{nothing}The limit of this device is not known, so savings are rough.");
    }
    let (reached, rest) = (least_us / us, 1.0 - us / step.us);
    let unprobed = reached < NEAR && !step.run.was_probed();
    let opening = match (saved < LITTLE && reached >= NEAR && rest < NEAR, &in_f32) {
        (true, None) => "The program is near the device's limit: its kernels run",
        (true, Some(_)) => "For f32, the program is near the device's limit: its kernels run",
        (false, _) => "As written, the kernels run",
    };
    let rest = (rest >= 0.05)
        .then(|| format!(" That leaves out {} of the step, whose work is not known.", whole_percent(rest)));
    format!(
        "{nothing}{opening} at {} of the speed that their bytes and FLOPs allow ({} against {}).{}{}{}",
        whole_percent(reached),
        time(us),
        time(least_us),
        rest.unwrap_or_default(),
        in_f32.unwrap_or_default(),
        if unprobed { " Expensive ops inside kernels show only in `probe` mode." } else { "" }
    )
}

/// Whether fewer bits would do is the user's choice, so no finding promises it.
fn in_f32(step: &Step) -> Option<String> {
    let is_f32 = |node: Node| node.row.matmul.as_ref().is_some_and(|it| it.input == "f32");
    let matmuls: Vec<_> = step.select(is_f32).collect();
    let (share, times) =
        (total_us(&matmuls) / step.us, step.roof.peak(Some("bf16"))? / step.roof.peak(Some("f32"))?);
    (share > 2.0 * LITTLE && step.widenings.is_empty()).then(|| {
        let (place, share) = (at(&matmuls), whole_percent(share));
        format!(" Matmuls in f32{place} take {share} of the step: in bf16 the card's peak is {times:.0} times as high.")
    })
}
