//! What a cause proposes.

use itertools::Itertools;

use super::step::{Node, total_us};
use super::time;
use crate::cells;

const MOST_LINES_SAID: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Cure {
    /// `tests/test_cures.py` runs it.
    pub code: Option<&'static str>,
    /// With `{}` where the code goes. It says if the results change, or if it needs a certain card.
    pub advice: &'static str,
}

pub(super) struct Gain<'a> {
    /// What is slow, where, and why.
    pub observed: String,
    pub cure: Cure,
    /// Stands for `{subject}` in the advice.
    pub subject: String,
    /// Each kernel that the cure changes, with how much of its time in a step is at stake.
    pub stakes: Vec<(Node<'a>, f64)>,
    /// The fractions of that time which the cure saves: at least, most likely, and at most.
    pub saved: [f64; 3],
    /// The lines to edit. The kernels' own follow them.
    pub sources: Vec<String>,
}

impl<'a> Gain<'a> {
    pub fn new(observed: String, cure: Cure, stakes: Vec<(Node<'a>, f64)>, saved: [f64; 3]) -> Self {
        Self { observed, cure, subject: String::new(), stakes, saved, sources: Vec::new() }
    }

    /// The cure takes the place of `nodes`, and itself takes `after_us`: at most, most likely, and at least.
    pub fn replacing(observed: String, cure: Cure, nodes: &[Node<'a>], after_us: [f64; 3]) -> Self {
        let before_us = total_us(nodes);
        Self::new(observed, cure, whole(nodes), after_us.map(|us| (1.0 - us / before_us).max(0.0)))
    }

    pub fn at<'s>(self, sources: impl IntoIterator<Item = &'s str>) -> Self {
        Self { sources: sources.into_iter().map(str::to_owned).collect(), ..self }
    }
}

pub(super) fn whole<'a>(nodes: &[Node<'a>]) -> Vec<(Node<'a>, f64)> {
    nodes.iter().map(|&node| (node, node.us)).collect()
}

pub(super) fn above_the_roof<'a>(nodes: &[Node<'a>]) -> Vec<(Node<'a>, f64)> {
    nodes.iter().map(|&node| (node, node.gap_us())).collect()
}

/// The most expensive first.
pub(super) fn line_sums<'a>(
    stakes: impl IntoIterator<Item = (Node<'a>, f64)>,
) -> impl Iterator<Item = (&'a str, f64)> {
    let by_line = stakes.into_iter().filter_map(|(node, us)| Some((node.row.source.as_deref()?, us)));
    let sums = by_line.into_grouping_map().sum().into_iter();
    sums.sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)))
}

pub(super) fn lines<'a>(stakes: impl IntoIterator<Item = (Node<'a>, f64)>) -> Vec<&'a str> {
    line_sums(stakes).map(|(line, _)| line).collect()
}

/// Such as ` at model.py:70, 69 and 71`.
pub(super) fn at(nodes: &[Node]) -> String {
    at_lines(lines(whole(nodes)))
}

pub(super) fn at_lines(lines: Vec<&str>) -> String {
    let (mut said, mut last_file) = (Vec::new(), String::new());
    for place in lines.into_iter().take(MOST_LINES_SAID).map(cells::source) {
        let (file, line) = place.rsplit_once(':').unwrap_or((&place, ""));
        said.push(if file == last_file { line.to_owned() } else { place.clone() });
        last_file = file.to_owned();
    }
    if said.is_empty() { String::new() } else { format!(" at {}", listed(&said)) }
}

/// Such as `a, b and c`.
pub(super) fn listed(words: &[String]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// Such as `4.2 ms in 12 kernels`, or `4.2 ms in fusion.3`.
pub(super) fn spent(nodes: &[Node]) -> String {
    let us = time(total_us(nodes));
    match nodes {
        [only] => format!("{us} in {}", only.row.name),
        _ => format!(
            "{us} in {} kernels such as {}",
            nodes.len(),
            nodes.iter().min_by_key(|it| it.index).map_or("", |it| &it.row.name)
        ),
    }
}
