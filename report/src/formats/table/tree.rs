//! The lines of a run's table: each kernel, and below it the tree of its ops and its other parts.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use hloprof_profile::{Kernel, Row};
use itertools::Itertools;

use super::fold;
use crate::cells::whole_percent;
use crate::parts::{self, Kind, MadeFrom, Part};
use crate::view::{Shown, View, descending};

/// Deeper ops are not indented further, and carry their depth as a number.
const DEEPEST: usize = 10;
const DEEPEST_ON_A_SCREEN: usize = 4;
/// Of a kernel's ops, of its loads and of its stores.
const MOST_ON_A_TERMINAL: usize = 6;
/// Of a kernel's time, for its launch to say so.
const MOSTLY: f64 = 0.5;
/// Of a kernel's time, for a part to be on the first screen.
const STANDS_OUT: f64 = 0.05;

#[derive(Default)]
pub(super) struct Line<'a> {
    /// One is made up for a part and for a fold, with its time as `self_us`.
    pub row: Cow<'a, Row>,
    /// What is drawn before its name.
    pub branches: String,
    /// `None` for a kernel or an op.
    pub part: Option<Kind>,
    pub is_estimate: bool,
    /// The view asks for it by itself, so it is not folded.
    pub is_chosen: bool,
    /// It stands for several.
    pub is_fold: bool,
    pub made_from: Option<MadeFrom<'a>>,
    /// An identical fusion, further up, whose tree stands for this one's.
    pub same_as: Option<&'a str>,
}

fn line_of<'a>(part: Part, kernel: &Row, view: &View) -> Line<'a> {
    let mut row = Row { name: part.name(), self_us: part.time_us, error_us: part.error_us, ..Row::default() };
    if let Some(traffic) = part.traffic {
        (row.bytes, row.shape) = (Some(traffic.bytes), traffic.shape.clone());
        row.source.clone_from(&traffic.source);
    }
    let fraction = part.time_us.zip(kernel.time_us.filter(|&us| us > 0.0)).map(|(us, whole)| us / whole);
    if let Some(fraction) = fraction.filter(|&fraction| part.kind == Kind::Launch && fraction >= MOSTLY) {
        row.name = format!("(launch: {})", whole_percent(fraction));
    }
    let is_chosen = view.filter.is_some() && part.traffic.is_some_and(|it| view.finds([it.name()]));
    Line {
        row: Cow::Owned(row),
        part: Some(part.kind),
        is_estimate: part.is_estimate(),
        is_chosen,
        ..Line::default()
    }
}

pub(super) fn lines<'p>(kernels: &[Shown<'p>], view: &View) -> Vec<Line<'p>> {
    let all = view.all || view.filters_ops();
    let deepest = if view.screen.limit().is_some() { DEEPEST_ON_A_SCREEN } else { DEEPEST };
    let (mut lines, mut drawn) = (Vec::new(), HashMap::<&str, &str>::new());
    for &Shown { kernel, ref ops, ref chosen, is_whole } in kernels {
        let (row, is_probed) = (kernel.row, kernel.row.base_us.is_some());
        let first =
            row.probed_as.as_deref().filter(|_| is_probed).map(|it| *drawn.entry(it).or_insert(&row.name));
        // A filter such as a line finds most ops of many like kernels, which would fill a terminal.
        let is_broad =
            view.screen.is_terminal() && !view.all && is_whole && view.filter.is_some() && chosen.len() != 1;
        let (all, chosen) = if is_broad { (false, &[][..]) } else { (all, &chosen[..]) };
        let same_as = first.filter(|&first| first != row.name && !all);
        lines.push(Line {
            row: Cow::Borrowed(row),
            same_as,
            made_from: MadeFrom::of(kernel),
            ..Line::default()
        });
        if same_as.is_some() {
            continue;
        }
        let has_figure =
            |op: &&&Row| op.alone_us.or(op.inclusive_us).or(op.self_us).or(op.unhidden_us).is_some();
        let line = |&op: &&'p Row| {
            let is_chosen = chosen.iter().any(|&it| std::ptr::eq(it, op));
            Line { row: Cow::Borrowed(op), is_chosen, ..Line::default() }
        };
        let ops: Vec<_> = ops.iter().filter(|op| all || has_figure(op)).map(line).collect();
        let parts = parts::of(row).into_iter().filter(|part| is_whole && (all || part.time_us.is_some()));
        let parts: Vec<_> = parts.map(|part| line_of(part, row, view)).collect();
        let is_tree = is_whole && (is_probed || ops.is_empty());
        // Under an undivided base, an op's inclusive time is all that tells of its loads.
        let folds_ops = view.screen.is_terminal() || is_tree && row.launch_us.is_some();
        let most = if view.screen.is_terminal() { MOST_ON_A_TERMINAL } else { usize::MAX };
        let ops = if folds_ops && !view.all { fold::ops(ops, most) } else { ops };
        let parts = if view.all { parts } else { fold::traffic(parts, row, most) };
        let mut below: Vec<_> = ops.into_iter().chain(parts).collect();
        if is_tree {
            draw_branches(&mut below, deepest);
        } else {
            below.iter_mut().for_each(|line| line.branches = "  ".to_owned());
        }
        lines.append(&mut below);
    }
    lines
}

/// A kernel, and the `most` expensive of its parts that stand out.
pub(super) fn brief(kernel: Kernel<'_>, most: usize) -> impl Iterator<Item = Line<'_>> {
    let ops = kernel.ops.iter().map(|op| Line { row: Cow::Borrowed(op), ..Line::default() });
    let parts = parts::of(kernel.row)
        .into_iter()
        .filter(|part| part.measured_us().is_some() && part.kind != Kind::Base);
    let stands_out = |Line { row, .. }: &Line| {
        let least_us = (STANDS_OUT * kernel.row.time_us.unwrap_or(0.0)).max(row.error_us.unwrap_or(0.0));
        fold::cost(row).is_some_and(|us| us >= least_us)
    };
    let all = ops.chain(parts.map(|part| line_of(part, kernel.row, &View::default()))).filter(stands_out);
    let below = all.sorted_by(|a, b| descending(fold::cost(&a.row), fold::cost(&b.row))).take(most);
    let head = Line { row: Cow::Borrowed(kernel.row), made_from: MadeFrom::of(kernel), ..Line::default() };
    [head].into_iter().chain(below.map(|line| Line { branches: "  ".to_owned(), ..line }))
}

/// Each line comes after its dominator.
fn draw_branches(lines: &mut [Line], deepest: usize) {
    let mut seen = HashSet::new();
    let is_last: Vec<_> = lines.iter().rev().map(|line| seen.insert(line.row.dominator.clone())).collect();
    let mut below = HashMap::<String, (String, usize)>::new();
    for (line, is_last) in lines.iter_mut().zip(is_last.into_iter().rev()) {
        let (trunk, depth) =
            line.row.dominator.as_ref().and_then(|above| below.get(above)).cloned().unwrap_or_default();
        let (branch, onward) = if is_last { ("└ ", "  ") } else { ("├ ", "│ ") };
        let (branch, onward) =
            if depth < deepest { (branch.to_owned(), onward) } else { (format!("{}: ", depth + 1), "") };
        below.insert(line.row.name.clone(), (format!("{trunk}{onward}"), depth + 1));
        line.branches = format!("{trunk}{branch}");
    }
}
