//! The grid of the ops that were repeated until their cost showed.

use anstyle::Style;
use hloprof_profile::Row;

use super::layout::Need::{Extra, Needed, Useful};
use super::layout::{Columns, Legends};
use crate::view::Shown;
use crate::{Screen, cells};

const LEGEND: &str =
    "unhidden: its cost in one run of its kernel if nothing hid it. saves: what removing it saves now.";

fn nanos(us: Option<f64>, error_us: Option<f64>) -> Option<String> {
    let nanos = |us: f64| cells::rough(us * 1e3);
    Some(match (us?, error_us) {
        (us, Some(error_us)) if us < error_us => format!("< error ({})", nanos(error_us)),
        (us, Some(error_us)) => format!("{} ± {}", nanos(us), nanos(error_us)),
        (us, None) => nanos(us),
    })
}

/// Empty if none of these kernels has such an op.
pub(super) fn of(kernels: &[Shown], most: usize, screen: Screen, said: &mut Legends) -> String {
    let all = kernels.iter().flat_map(|shown| shown.ops.iter().copied());
    let ops: Vec<&Row> = all.filter(|op| op.unhidden_us.is_some()).take(most).collect();
    if ops.is_empty() {
        return String::new();
    }
    let columns = Columns::of(&ops)
        .text("op", Needed, |op| op.name.clone())
        .whole()
        .figures("unhidden ns", Needed, |op| nanos(op.unhidden_us, op.unhidden_error_us))
        .figures("saves ns", Needed, |op| nanos(op.marginal_us, op.error_us))
        .text("kernel", Extra, |op| op.fusion.clone())
        .text("source", Useful, |op| op.source.as_deref().map(cells::source));
    let (title, grid) = (screen.heading("The chosen ops:"), screen.grid(columns, |_| Style::new()).text);
    format!("{title}\n{grid}\n{}", screen.paragraph(said.new_among([LEGEND]))).trim_end().to_owned()
}
