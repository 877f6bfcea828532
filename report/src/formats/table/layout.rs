//! Fits text and grids to a screen.

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::Screen;
use crate::cells::inert;

const GAP: usize = 2;
const NARROWEST_TEXT: usize = 12;

/// Which columns go first on a narrow screen. Among equals, those on the right do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Extra,
    Useful,
    Wanted,
    Needed,
}

impl Need {
    /// How far text is cut before such a column goes.
    fn longest_text(self) -> usize {
        [34, 26, 18, NARROWEST_TEXT][self as usize]
    }
}

struct Column {
    title: &'static str,
    cells: Vec<String>,
    is_text: bool,
    need: Need,
    widest: usize,
}

impl Column {
    fn width(&self, longest_text: usize) -> usize {
        if self.is_text { self.widest.min(longest_text) } else { self.widest }
    }
}

/// Each column has a function from a line to its cell, which may be `None`.
pub(super) struct Columns<'l, L> {
    lines: &'l [L],
    all: Vec<Column>,
}

impl<'l, L> Columns<'l, L> {
    pub fn of(lines: &'l [L]) -> Self {
        Self { lines, all: Vec::new() }
    }

    pub fn text<C>(mut self, title: &'static str, need: Need, cell: impl FnMut(&'l L) -> C) -> Self
    where
        C: Into<Option<String>>,
    {
        let cells =
            self.lines.iter().map(cell).map(|cell| inert(&cell.into().unwrap_or_default())).collect_vec();
        let widest = cells.iter().map(|cell| cell.width()).fold(title.width(), usize::max);
        self.all.push(Column { title, cells, is_text: true, need, widest });
        self
    }

    /// Figures are never cut.
    pub fn figures<C>(self, title: &'static str, need: Need, cell: impl FnMut(&'l L) -> C) -> Self
    where
        C: Into<Option<String>>,
    {
        let mut columns = self.text(title, need, cell);
        columns.all.last_mut().expect("one was added").is_text = false;
        columns
    }
}

/// The middle goes, as names differ at their ends. Code loses its end.
fn shortened(text: &str, width: usize, keeps_end: bool) -> String {
    fn fitting(chars: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        chars
            .take_while(|c| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some())
            .collect()
    }
    if text.width() <= width {
        return text.to_owned();
    }
    // The last keys of an argument, as in `params['h'][3]['mlp']['w']`, say the most.
    let for_keys = if text.ends_with("']") { width.saturating_sub(NARROWEST_TEXT) } else { 0 };
    let for_end = if keeps_end { (width / 2).min(10).max(for_keys) } else { 0 };
    let end = fitting(text.chars().rev(), for_end);
    fitting(text.chars(), width - 1 - for_end).into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

pub(super) struct Grid {
    pub text: String,
    pub shown: Vec<&'static str>,
}

impl Screen {
    pub(super) fn styled(self, text: &str, style: Style) -> String {
        if !self.has_color {
            return text.to_owned();
        }
        text.lines().map(|line| format!("{style}{line}{style:#}")).join("\n")
    }

    pub(super) fn heading(self, text: &str) -> String {
        self.styled(&self.wrapped(&inert(text)), Style::new().bold())
    }

    /// Breaks a sentence into lines.
    fn wrapped(self, text: &str) -> String {
        let indent = if text.starts_with(['-', '[', ' ']) { "  " } else { "" };
        let options = |width| {
            textwrap::Options::new(width)
                .subsequent_indent(indent)
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
        };
        self.width.map_or(text.to_owned(), |width| textwrap::fill(text, options(width)))
    }

    pub(super) fn paragraph(self, sentences: impl IntoIterator<Item = String>) -> String {
        sentences.into_iter().map(|sentence| self.wrapped(&inert(&sentence))).join("\n")
    }

    /// Leaves out columns that are empty or do not fit.
    pub(super) fn grid<L>(self, columns: Columns<L>, style: impl Fn(&L) -> Style) -> Grid {
        let (styles, mut columns) = (columns.lines.iter().map(style).collect_vec(), columns.all);
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        let fits = |columns: &[Column], longest_text| {
            let taken: usize = columns.iter().map(|column| column.width(longest_text) + GAP).sum();
            self.width.is_none_or(|width| taken <= width + GAP)
        };
        let mut left_out = Vec::new();
        while let Some((at, column)) =
            columns.iter().enumerate().skip(1).rev().min_by_key(|(_, column)| column.need)
            && !fits(&columns, column.need.longest_text())
        {
            left_out.insert(0, columns.remove(at).title);
        }
        let longest = |width| (NARROWEST_TEXT..=width).rev().find(|&longest| fits(&columns, longest));
        let longest_text = self.width.map_or(usize::MAX, |width| longest(width).unwrap_or(NARROWEST_TEXT));

        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| column.title));
        let cell = |column: &Column, row: usize| {
            shortened(&column.cells[row], column.width(longest_text), column.title != "code")
        };
        table.add_rows((0..styles.len()).map(|row| columns.iter().map(move |column| cell(column, row))));
        for (laid_out, column) in table.column_iter_mut().zip(&columns) {
            let alignment = if column.is_text { CellAlignment::Left } else { CellAlignment::Right };
            laid_out.set_padding((0, GAP as u16)).set_cell_alignment(alignment);
        }
        let styles = [Style::new().bold().underline()].into_iter().chain(styles);
        let mut lines: Vec<_> =
            table.lines().zip(styles).map(|(line, style)| self.styled(line.trim_end(), style)).collect();
        if !left_out.is_empty() {
            let sentence = format!("Left out to fit (a pipe gets all): {}.", left_out.join(", "));
            lines.push(self.styled(&self.wrapped(&sentence), Style::new().dimmed()));
        }
        Grid { text: lines.join("\n"), shown: columns.iter().map(|column| column.title).collect() }
    }
}
