//! The lines of a run's table: each kernel, and below it the tree of its ops.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use hloprof_profile::Row;

use crate::view::{Shown, View};

/// Deeper ops are not indented further, and carry their depth as a number.
const DEEPEST: usize = 10;
const DEEPEST_ON_A_SCREEN: usize = 4;

static BLANK: LazyLock<Row> = LazyLock::new(Row::default);

pub(super) struct Line<'a> {
    pub row: &'a Row,
    /// What is drawn before its name.
    pub branches: String,
    /// It stands for this fusion's base, and its `row` is blank.
    pub base_of: Option<&'a Row>,
    /// An identical fusion, further up, whose tree stands for this one's.
    pub same_as: Option<&'a str>,
}

impl<'a> Line<'a> {
    fn of(row: &'a Row, branches: &str) -> Self {
        Self { row, branches: branches.to_owned(), base_of: None, same_as: None }
    }
}

pub(super) fn lines<'p>(kernels: &[Shown<'p>], view: &View) -> Vec<Line<'p>> {
    let all = view.all || view.filters_ops();
    let deepest = if view.screen.width.is_some() { DEEPEST_ON_A_SCREEN } else { DEEPEST };
    let (mut lines, mut drawn) = (Vec::new(), HashMap::<&str, &str>::new());
    for Shown { kernel, ops, is_whole } in kernels {
        let kernel = kernel.row;
        let has_figure = |op: &&Row| op.alone_us.or(op.inclusive_us).is_some();
        let ops: Vec<_> = ops.iter().copied().filter(|op| all || has_figure(op)).collect();
        let first = kernel.probed_as.as_deref().map(|probed| *drawn.entry(probed).or_insert(&kernel.name));
        let same_as = first.filter(|&first| first != kernel.name && !all);
        lines.push(Line { same_as, ..Line::of(kernel, "") });
        if kernel.base_us.is_none() || !is_whole {
            lines.extend(ops.into_iter().map(|op| Line::of(op, "  ")));
        } else if same_as.is_none() {
            lines.extend(tree(&ops, deepest));
            lines.push(Line { base_of: Some(kernel), ..Line::of(&BLANK, "└ ") });
        }
    }
    lines
}

/// Each of `ops` comes after its dominator. The base follows them, as the last branch of the root.
fn tree<'a>(ops: &[&'a Row], deepest: usize) -> Vec<Line<'a>> {
    let mut seen = HashSet::from([None]);
    let mut is_last: Vec<_> = ops.iter().rev().map(|op| seen.insert(op.dominator.as_deref())).collect();
    is_last.reverse();
    let mut below = HashMap::<&str, (String, usize)>::new();
    let line = |(&op, is_last): (&&'a Row, bool)| {
        let (trunk, depth) =
            op.dominator.as_deref().and_then(|above| below.get(above)).cloned().unwrap_or_default();
        let (branch, onward) = if is_last { ("└ ", "  ") } else { ("├ ", "│ ") };
        let (branch, onward) =
            if depth < deepest { (branch.to_owned(), onward) } else { (format!("{}: ", depth + 1), "") };
        below.insert(&op.name, (format!("{trunk}{onward}"), depth + 1));
        Line::of(op, &format!("{trunk}{branch}"))
    };
    ops.iter().zip(is_last).map(line).collect()
}
