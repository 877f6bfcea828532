//! Fits text and grids to a screen.

use std::collections::HashSet;

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::Screen;
use crate::cells::{inert, without_layouts};

const GAP: usize = 2;
const NARROWEST_TEXT: usize = 12;
const LONGEST_IN_A_PIPE: usize = 80;
/// XLA's names and shapes are shorter. A library's kernel may have a name of a thousand characters.
const LONGEST_KEPT_WHOLE: usize = 48;
const WIDEST_TUPLE: usize = 26;

/// Which columns go first on a narrow screen. Among equals, those on the right do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Extra,
    Useful,
    Wanted,
    Important,
    Needed,
}

impl Need {
    /// How far text is cut before such a column goes.
    fn longest_text(self) -> usize {
        [34, 26, 18, NARROWEST_TEXT, NARROWEST_TEXT][self as usize]
    }
}

struct Column {
    title: &'static str,
    cells: Vec<String>,
    is_text: bool,
    need: Need,
    widest: usize,
    /// It is cut no further while any column but the needed ones is left.
    least: usize,
}

impl Column {
    fn width(&self, longest_text: usize) -> usize {
        if self.is_text { self.widest.min(longest_text.max(self.least)) } else { self.widest }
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
        self.all.push(Column { title, cells, is_text: true, need, widest, least: 0 });
        self
    }

    /// Other columns go before the last one's cells in these lines are cut.
    pub fn whole_where(mut self, is_kept: impl Fn(&L) -> bool) -> Self {
        let column = self.all.last_mut().expect("one was added");
        let kept = self.lines.iter().zip(&column.cells).filter(|(line, _)| is_kept(line));
        column.least = kept.map(|(_, cell)| cell.width()).max().unwrap_or(0).min(LONGEST_KEPT_WHOLE);
        self
    }

    pub fn whole(self) -> Self {
        self.whole_where(|_| true)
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
pub(super) fn shortened(text: &str, width: usize, keeps_end: bool) -> String {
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
    left_out: Vec<&'static str>,
    is_cut: bool,
}

/// Those that a report has given already.
#[derive(Default)]
pub(super) struct Legends(HashSet<&'static str>);

impl Legends {
    pub fn new_among(&mut self, all: impl IntoIterator<Item = &'static str>) -> Vec<String> {
        all.into_iter().filter(|legend| self.0.insert(legend)).map(str::to_owned).collect()
    }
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
        self.limit().map_or(text.to_owned(), |width| textwrap::fill(text, options(width)))
    }

    pub(super) fn paragraph(self, sentences: impl IntoIterator<Item = String>) -> String {
        sentences.into_iter().map(|sentence| self.wrapped(&inert(&sentence))).join("\n")
    }

    /// Without layouts. A long tuple keeps its first arrays, whole.
    pub(super) fn shape(self, text: &str) -> String {
        let plain = without_layouts(text);
        if plain.len() <= WIDEST_TUPLE || self.width == Some(Self::UNLIMITED) {
            return plain;
        }
        let ends = plain.match_indices("], ").map(|(at, end)| at + end.len());
        let end = ends.enumerate().take_while(|&(index, end)| index == 0 || end + 2 <= WIDEST_TUPLE).last();
        end.map_or_else(|| plain.clone(), |(_, end)| format!("{}…)", &plain[..end]))
    }

    /// Leaves out columns that are empty or do not fit, and names the latter.
    pub(super) fn grid<L>(self, columns: Columns<L>, style: impl Fn(&L) -> Style) -> Grid {
        let mut grid = self.bare_grid(columns, style);
        let lack = match self.limit() {
            Some(_) if !grid.left_out.is_empty() => {
                format!("Left out to fit (`--wide` shows all): {}.", grid.left_out.join(", "))
            }
            None if grid.is_cut => "Long cells are cut (`--wide` shows them whole).".to_owned(),
            _ => return grid,
        };
        grid.text = format!("{}\n{}", grid.text, self.styled(&self.wrapped(&lack), Style::new().dimmed()));
        grid
    }

    pub(super) fn bare_grid<L>(self, columns: Columns<L>, style: impl Fn(&L) -> Style) -> Grid {
        let (styles, mut columns) = (columns.lines.iter().map(style).collect_vec(), columns.all);
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        let fits = |columns: &[Column], longest_text| {
            let taken: usize = columns.iter().map(|column| column.width(longest_text) + GAP).sum();
            self.limit().is_none_or(|width| taken <= width + GAP)
        };
        let mut left_out = Vec::new();
        while let Some((at, column)) =
            columns.iter().enumerate().skip(1).rev().min_by_key(|(_, column)| column.need)
            && !fits(&columns, column.need.longest_text())
        {
            if column.need == Need::Needed && columns.iter().any(|column| column.least > 0) {
                columns.iter_mut().for_each(|column| column.least = 0);
            } else {
                left_out.insert(0, columns.remove(at).title);
            }
        }
        let longest = |width| (NARROWEST_TEXT..=width).rev().find(|&longest| fits(&columns, longest));
        let longest_text = match self.limit() {
            Some(width) => longest(width).unwrap_or(NARROWEST_TEXT),
            None => self.width.unwrap_or(LONGEST_IN_A_PIPE),
        };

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
        let mut lines = table.lines().zip(styles).map(|(line, style)| self.styled(line.trim_end(), style));
        Grid {
            text: lines.join("\n"),
            shown: columns.iter().map(|column| column.title).collect(),
            left_out,
            is_cut: columns.iter().any(|column| column.width(longest_text) < column.widest),
        }
    }
}
