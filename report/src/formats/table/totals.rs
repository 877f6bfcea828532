//! The grid of a roll-up.

use anstyle::Style;

use super::layout::{Column, Need};
use super::share_style;
use crate::rollup::Total;
use crate::view::By;
use crate::{Screen, cells};

pub(super) const LEGEND: &str = "Times are for one step. ops: measured for these ops themselves. base: the rest of the fusions that \
    XLA files here: launch, data movement, and any matmul. undivided: fusions with no probes, whole.";

/// `is_brief`: of the parts, it shows only the base.
pub(super) fn grid(totals: &[Total], by: By, is_brief: bool, screen: Screen) -> String {
    let column = |cell: &dyn Fn(&Total) -> String| totals.iter().map(cell).collect::<Vec<_>>();
    let part = |us: fn(&Total) -> Option<f64>| column(&|total| cells::figure(us(total), None));
    let places = cells::Places::new(totals.iter().filter_map(|total| total.name.as_deref()));
    let name = |total: &Total| match (&total.name, by) {
        (None, _) => format!("(no {by})"),
        (Some(place), By::Source) => places.short(place).to_owned(),
        (Some(name), _) => name.clone(),
    };
    let title = ["kernel", "opcode", "scope", "source"][by as usize];
    let kernels = |total: &Total| if by == By::Kernel { String::new() } else { total.kernels.to_string() };
    let mut columns = vec![
        Column::text(title, Need::Needed, column(&name)),
        Column::figures(
            "time µs",
            Need::Needed,
            column(&|total| cells::figure(Some(total.time_us), total.error_us)),
        ),
        Column::figures(
            "± µs",
            Need::Needed,
            column(&|total| total.error_us.map(cells::error).unwrap_or_default()),
        ),
        Column::figures(
            "share",
            Need::Needed,
            column(&|total| total.share.map(cells::percent).unwrap_or_default()),
        ),
        Column::figures(
            "ops µs",
            Need::Useful,
            column(&|total| cells::figure(total.ops_us, total.ops_error_us)),
        ),
        Column::figures("base µs", Need::Needed, part(|total| total.base_us)),
        Column::figures("undivided µs", Need::Useful, part(|total| total.undivided_us)),
        Column::figures("kernels", Need::Extra, column(&kernels)),
        Column::text("code", Need::Wanted, column(&|total| total.code.clone().unwrap_or_default())),
    ];
    columns.retain(|column| !is_brief || column.need >= Need::Wanted);
    let styles: Vec<Style> = totals.iter().map(|total| share_style(total.share)).collect();
    screen.grid(columns, &styles).text
}
