//! The grids of the wall clock, of the host's lines and of the compiles.

use anstyle::Style;
use hloprof_profile::{Profile, WallClock};
use itertools::Itertools;

use super::layout::Columns;
use super::layout::Need::{Extra, Needed, Useful, Wanted};
use super::{not_listed, share_style};
use crate::cells::{self, Places, percent, time};
use crate::wall_clock::{self, HostLine, time_or_zero};
use crate::{Screen, View};

/// Above the programs, so many of the host's lines are listed, if each has that much of the period.
const MOST_LINES: usize = 4;
pub(super) const LEAST_SHARE: f64 = 0.01;
const LEGEND: &str = "idle: the time in a step for which the device waited meanwhile. beside: the time there while the \
    device was busy. All but compiling and tracing are from samples of the stack.";

pub(super) fn columns(lines: &[HostLine]) -> Columns<'_, HostLine> {
    let places = Places::new(lines.iter().filter_map(|it| it.source.as_deref()));
    let unless_zero = |us: f64| (us > 0.0).then(|| time(us));
    Columns::of(lines)
        .text("the host", Needed, |it| it.activity.map(|activity| activity.to_string()))
        .whole()
        .text("source", Needed, |it| it.source.as_deref().map(|place| places.short(place)))
        .figures("idle", Needed, |it| unless_zero(it.idle_us))
        .figures("±", Useful, |it| unless_zero(it.error_us))
        .figures("share", Wanted, |it| (it.idle_us > 0.0).then(|| percent(it.share)))
        .figures("beside", Extra, |it| unless_zero(it.overlapped_us))
        .figures("bytes", Extra, |it| it.bytes.map(|bytes| cells::count(bytes, "B")))
        .text("code", Useful, |it| it.code.clone())
}

fn lines(lines: &[HostLine], screen: Screen) -> String {
    screen.grid(columns(lines), |it| share_style(Some(it.share))).text
}

/// `is_whole`: with all the host's lines.
pub(super) fn of(profile: &Profile, clock: &WallClock, view: &View, is_whole: bool) -> Vec<String> {
    let (screen, parts) = (view.screen, wall_clock::parts(clock));
    let columns = Columns::of(&parts)
        .text("wall clock", Needed, |it| it.name.to_owned())
        .figures("in a step", Needed, |it| it.step_us.map(time_or_zero))
        .figures("share", Needed, |it| it.share.map(percent))
        .figures("in all", Wanted, |it| time_or_zero(it.whole_us));
    let grid = (!parts.is_empty()).then(|| screen.grid(columns, |_| Style::new()).text);
    let about = Some(screen.paragraph(wall_clock::about(profile, clock))).filter(|it| !it.is_empty());
    let opening =
        [Some(screen.heading(&wall_clock::headline(clock))), grid, about].into_iter().flatten().join("\n");

    let mut all = wall_clock::host_lines(clock, view);
    all.retain(|it| is_whole || it.share >= LEAST_SHARE);
    let (listed, rest) = all.split_at(all.len().min(if is_whole { view.table_top() } else { MOST_LINES }));
    if listed.is_empty() {
        return vec![opening];
    }
    if !is_whole {
        let title = screen.heading("While the device was idle (`--by host` lists all):");
        return vec![opening, format!("{title}\n{}", lines(listed, screen))];
    }
    let rest = (!rest.is_empty())
        .then(|| not_listed(rest.len(), "line", &time(rest.iter().map(|it| it.idle_us).sum())));
    vec![opening, lines(listed, screen), screen.paragraph(rest.into_iter().chain([LEGEND.to_owned()]))]
}

pub(super) fn compiles(profile: &Profile, view: &View) -> Vec<String> {
    let (screen, all) = (view.screen, wall_clock::compiles(profile, view));
    let (listed, rest) = all.split_at(all.len().min(view.table_top()));
    if listed.is_empty() {
        return vec![screen.paragraph(["No such compile was recorded.".to_owned()])];
    }
    let places = Places::new(listed.iter().filter_map(|it| it.source.as_deref()));
    let columns = Columns::of(listed)
        .text("program", Needed, |it| it.module.clone())
        .figures("time", Needed, |it| time(it.time_us))
        .text("source", Needed, |it| it.source.as_deref().map(|place| places.short(place)))
        .figures("process", Extra, |it| it.process.map(|index| index.to_string()))
        .text("compiled again, as", Needed, |it| it.cause.clone());
    let rest = (!rest.is_empty())
        .then(|| not_listed(rest.len(), "compile", &time(rest.iter().map(|it| it.time_us).sum())));
    let legend = "Each time includes tracing and lowering. hloprof's own compiles are left out.".to_owned();
    vec![screen.grid(columns, |_| Style::new()).text, screen.paragraph(rest.into_iter().chain([legend]))]
}
