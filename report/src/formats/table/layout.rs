//! Fits text and grids to a screen.

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};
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

pub(super) struct Column {
    pub title: &'static str,
    cells: Vec<String>,
    is_text: bool,
    pub need: Need,
    widest: usize,
}

impl Column {
    fn new(title: &'static str, is_text: bool, need: Need, cells: impl IntoIterator<Item = String>) -> Self {
        let cells: Vec<_> = cells.into_iter().map(|cell| inert(&cell)).collect();
        let widest = cells.iter().map(|cell| cell.width()).fold(title.width(), usize::max);
        Self { title, cells, is_text, need, widest }
    }

    pub fn text(title: &'static str, need: Need, cells: impl IntoIterator<Item = String>) -> Self {
        Self::new(title, true, need, cells)
    }

    /// Figures are never cut.
    pub fn figures(title: &'static str, need: Need, cells: impl IntoIterator<Item = String>) -> Self {
        Self::new(title, false, need, cells)
    }

    fn width(&self, longest_text: usize) -> usize {
        if self.is_text { self.widest.min(longest_text) } else { self.widest }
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
    let for_end = if keeps_end { (width / 2).min(10) } else { 0 };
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
        text.lines().map(|line| format!("{style}{line}{style:#}")).collect::<Vec<_>>().join("\n")
    }

    /// Breaks a sentence into lines.
    pub(super) fn wrapped(self, text: &str) -> String {
        let indent = if text.starts_with(['-', '[']) { "  " } else { "" };
        let options = |width| {
            textwrap::Options::new(width)
                .subsequent_indent(indent)
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
        };
        self.width.map_or(text.to_owned(), |width| textwrap::fill(text, options(width)))
    }

    pub(super) fn paragraph(self, sentences: impl IntoIterator<Item = String>) -> String {
        sentences.into_iter().map(|sentence| self.wrapped(&inert(&sentence))).collect::<Vec<_>>().join("\n")
    }

    /// Leaves out columns that are empty or do not fit. `styles` has one for each row.
    pub(super) fn grid(self, mut columns: Vec<Column>, styles: &[Style]) -> Grid {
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
        let styles = [Style::new().bold().underline()].into_iter().chain(styles.iter().copied());
        let mut lines: Vec<_> =
            table.lines().zip(styles).map(|(line, style)| self.styled(line.trim_end(), style)).collect();
        if !left_out.is_empty() {
            let sentence = format!("Left out to fit (a pipe gets all): {}.", left_out.join(", "));
            lines.push(self.styled(&self.wrapped(&sentence), Style::new().dimmed()));
        }
        Grid { text: lines.join("\n"), shown: columns.iter().map(|column| column.title).collect() }
    }
}
