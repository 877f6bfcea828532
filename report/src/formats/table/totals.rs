//! The grid of a roll-up.

use super::layout::Columns;
use super::layout::Need::{Extra, Needed, Useful, Wanted};
use super::share_style;
use crate::rollup::Total;
use crate::view::By;
use crate::{Screen, cells};

pub(super) const LEGEND: &str = "Times are for one step. ops: measured for these ops themselves. base: the rest of the fusions that \
    XLA files here: launch, data movement, and any matmul. undivided: fusions with no probes, whole.";

/// `is_brief`: of the parts, it shows only the base.
pub(super) fn grid(totals: &[Total], by: By, is_brief: bool, screen: Screen) -> String {
    let places = cells::Places::new(totals.iter().filter_map(|total| total.name.as_deref()));
    let name = |total: &Total| match (&total.name, by) {
        (None, _) => format!("(no {by})"),
        (Some(place), By::Source) => places.short(place),
        (Some(name), _) => name.clone(),
    };
    let title = ["kernel", "opcode", "scope", "source"][by as usize];
    let detail = |cell: String| (!is_brief).then_some(cell);
    let columns = Columns::of(totals)
        .text(title, Needed, name)
        .figures("time µs", Needed, |total| cells::figure(Some(total.time_us), total.error_us))
        .figures("± µs", Needed, |total| total.error_us.map(cells::error))
        .figures("share", Needed, |total| total.share.map(cells::percent))
        .figures("ops µs", Useful, |total| detail(cells::figure(total.ops_us, total.ops_error_us)))
        .figures("base µs", Needed, |total| cells::figure(total.base_us, None))
        .figures("undivided µs", Useful, |total| detail(cells::figure(total.undivided_us, None)))
        .figures("kernels", Extra, |total| detail(total.kernels.to_string()).filter(|_| by != By::Kernel))
        .text("code", Wanted, |total| total.code.clone());
    screen.grid(columns, |total| share_style(total.share)).text
}
