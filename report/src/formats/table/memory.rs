//! The grid of the arrays that are alive at the peak of memory.

use super::layout::Need::{Extra, Needed, Useful, Wanted};
use super::layout::{Columns, Legends};
use super::{joined, not_listed, share_style};
use crate::cells::{self, Places};
use crate::{Memory, View};

const LEGEND: &str = "count: like arrays of like layers, together. source: the line that made the array. Constants, \
    the job's other arrays and the driver's own memory come on top.";

pub(super) fn of(memory: &Memory, view: &View, said: &mut Legends) -> Vec<String> {
    let (screen, all) = (view.screen, memory.shown(view));
    let (listed, rest) = all.split_at(all.len().min(view.table_top()));
    let places = Places::new(listed.iter().filter_map(|it| it.source.as_deref()));
    let columns = Columns::of(listed)
        .text("array", Needed, |it| it.name.clone())
        .whole()
        .figures("count", Needed, |it| (it.count > 1).then(|| format!("×{}", it.count)))
        .figures("bytes", Needed, |it| cells::count(it.bytes, "B"))
        .figures("share", Needed, |it| cells::percent(it.share))
        .text("kind", Useful, |it| it.kind.to_owned())
        .text("shape", Wanted, |it| screen.shape(&it.shape))
        .whole()
        .text("source", Needed, |it| it.source.as_deref().map(|place| places.short(place)))
        .text("scope", Extra, |it| it.scope.clone())
        .text("code", Extra, |it| it.code.clone());
    let bytes = cells::count(rest.iter().fold(0, |sum: u64, it| sum.saturating_add(it.bytes)), "B");
    let rest = (!rest.is_empty()).then(|| not_listed(rest.len(), "line", &bytes));
    vec![
        format!("{}\n{}", screen.heading(&memory.name), screen.paragraph(memory.about.clone())),
        screen.grid(columns, |it| share_style(Some(it.share))).text,
        screen.paragraph(rest.into_iter().chain(said.new_among([LEGEND]))),
    ]
}

impl Memory {
    pub fn table(&self, view: &View) -> String {
        joined(of(self, view, &mut Legends::default()))
    }
}
