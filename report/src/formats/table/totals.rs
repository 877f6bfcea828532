//! The grid of a roll-up.

use super::layout::Columns;
use super::layout::Need::{Extra, Important, Needed, Useful, Wanted};
use super::share_style;
use crate::rollup::Total;
use crate::view::By;
use crate::{Screen, cells, scope_tree};

const LEGEND: &str = "Times are for one step. ops: these ops themselves. base: the rest of the fusions that XLA files \
    here. undivided: fusions with no probes.";

const DIVIDED_LEGEND: &str = "Times are for one step. ops: these ops themselves. base: the traffic, launch and unexplained \
    time of the kernels that XLA files here. undivided: fusions with no probes.";

fn is_divided(totals: &[Total]) -> bool {
    totals.iter().any(|total| total.launch_us.is_some())
}

pub(super) fn legend(totals: &[Total]) -> &'static str {
    if is_divided(totals) { DIVIDED_LEGEND } else { LEGEND }
}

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
    let [ops, base, undivided] =
        if is_divided(totals) && !is_brief { [Wanted, Extra, Extra] } else { [Useful, Needed, Useful] };
    let columns = Columns::of(totals)
        .text(title, Needed, name)
        .whole()
        .figures("time µs", Needed, |total| cells::figure(Some(total.time_us), total.error_us))
        .figures("± µs", Needed, |total| total.error_us.map(cells::error))
        .figures("share", Needed, |total| total.share.map(cells::percent))
        .figures("ops µs", ops, |total| detail(cells::figure(total.ops_us, total.ops_error_us)))
        .figures("base µs", base, |total| cells::figure(total.base_us, None))
        .figures("traffic µs", Wanted, |total| detail(cells::figure(total.traffic_us, None)))
        .figures("launch µs", Useful, |total| detail(cells::figure(total.launch_us, None)))
        .figures("unexplained µs", Useful, |total| total.unexplained_us.map(cells::signed).and_then(detail))
        .figures("undivided µs", undivided, |total| detail(cells::figure(total.undivided_us, None)))
        .figures("kernels", Extra, |total| detail(total.kernels.to_string()).filter(|_| by != By::Kernel))
        .text("code", Important, |total| total.code.clone());
    screen.grid(columns, |total| share_style(total.share)).text
}

pub(super) const SCOPE_LEGEND: &str = "total: with its inner scopes. own, and time below: without them.";

/// The `most` expensive scopes over all layers. Empty if that would only repeat the roll-up.
pub(super) fn over_layers(totals: &[Total], most: usize, screen: Screen) -> String {
    let mut scopes = scope_tree::of(totals, true);
    if scopes.iter().all(|it| it.paths.len() == 1 && it.own_us == Some(it.time_us)) {
        return String::new();
    }
    scopes.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
    scopes.truncate(most);
    let columns = Columns::of(&scopes)
        .text("over all layers", Needed, |it| it.name.clone())
        .whole()
        .figures("total µs", Needed, |it| cells::figure(Some(it.time_us), it.error_us))
        .figures("± µs", Needed, |it| it.error_us.map(cells::error))
        .figures("share", Needed, |it| it.share.map(cells::percent))
        .figures("own µs", Wanted, |it| cells::figure(it.own_us, it.own_error_us))
        .figures("layers", Useful, |it| (it.paths.len() > 1).then(|| format!("×{}", it.paths.len())));
    screen.grid(columns, |it| share_style(it.share)).text
}
