//! The grid of the roll-up by array.

use super::layout::Need::{Extra, Important, Needed, Useful};
use super::layout::{Columns, Legends};
use super::{not_listed, share_style};
use crate::arrays::ArrayTotal;
use crate::cells::{self, Places};
use crate::parts::MadeFrom;
use crate::view::View;

const LEGEND: &str = "Figures are for one step, over every load and store. count: like arrays of like layers, together. \
    source: the line that made the array.";
const NO_TIMES: &str =
    "No load or store has a time here, so the order is by bytes. `probe` mode measures them.";
/// By the title of the column that each explains.
const LEGENDS: [(&str, &str); 2] = [
    (
        "est. µs",
        "est.: more traffic, in library calls and other kernels with no probe. It is worked out from bytes, and is not in time or share.",
    ),
    ("untimed", "untimed: the part of its bytes that has no time, as those kernels were not probed."),
];

pub(super) fn of(totals: &[ArrayTotal], view: &View, said: &mut Legends) -> Vec<String> {
    let (listed, rest) = totals.split_at(totals.len().min(view.table_top()));
    let has_times = totals.iter().any(|total| total.time_us.or(total.estimated_us).is_some());
    let places = Places::new(listed.iter().filter_map(|total| total.source.as_deref()));
    let source = |total: &ArrayTotal| {
        let made_from = total.made_from.as_deref().map(|name| MadeFrom::label(total.is_copy, name));
        total.source.as_deref().map(|place| places.short(place)).or(made_from)
    };
    let untimed = |total: &ArrayTotal| {
        let is_shown = has_times && total.untimed_bytes > 0;
        is_shown.then(|| cells::whole_percent(total.untimed_bytes as f64 / total.bytes as f64))
    };
    let columns = Columns::of(listed)
        .text("array", Needed, |total| total.name.clone())
        .whole()
        .figures("count", Needed, |total| (total.count > 1).then(|| format!("×{}", total.count)))
        .figures("time µs", Needed, |total| cells::figure(total.time_us, total.error_us))
        .figures("± µs", Useful, |total| total.error_us.map(cells::error))
        .figures("share", Needed, |total| total.share.map(cells::percent))
        .figures("est. µs", Needed, |total| total.estimated_us.map(cells::estimated))
        .figures("bytes", Needed, |total| cells::count(total.bytes, "B"))
        .figures("untimed", Useful, untimed)
        .figures("loads", Useful, |total| cells::per_step(total.loads))
        .figures("stores", Useful, |total| cells::per_step(total.stores))
        .text("shape", Important, |total| view.screen.shape(&total.shape))
        .whole()
        .text("source", Needed, source)
        .text("scope", Extra, |total| total.scope.clone())
        .text("code", Extra, |total| total.code.clone());
    let grid = view.screen.grid(columns, |total| share_style(total.share));

    let bytes = cells::count(rest.iter().fold(0, |sum: u64, total| sum.saturating_add(total.bytes)), "B");
    let rest = (!rest.is_empty()).then(|| not_listed(rest.len(), "line", &format!("{bytes} of traffic")));
    let legends = LEGENDS.iter().filter(|(title, _)| grid.shown.contains(title)).map(|(_, legend)| *legend);
    let legends = [LEGEND].into_iter().chain(legends).chain((!has_times).then_some(NO_TIMES));
    vec![grid.text, view.screen.paragraph(rest.into_iter().chain(said.new_among(legends)))]
}
