//! A table within a CSV file, which may have log lines above it and other tables below.

use itertools::Itertools;

use super::cells::{Cells, DELIMITERS, cells};
use super::numbers;

pub(super) struct Sheet<'t> {
    /// Each column's title as a [`key`], and the unit in parentheses after it.
    columns: Vec<(String, Option<String>)>,
    /// With their line numbers.
    rows: Vec<(usize, &'t str)>,
    delimiter: u8,
    decimal_mark: Option<char>,
    /// The last row's line, if the text stops in it.
    unended: Option<usize>,
}

pub(super) struct Row<'s> {
    sheet: &'s Sheet<'s>,
    line: usize,
    cells: Cells,
}

fn key_bytes(title: &str) -> impl Iterator<Item = u8> {
    let before_unit = title.bytes().take_while(|&byte| byte != b'(');
    before_unit.filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
}

/// Such as `totaltime`.
pub(super) fn key(title: &str) -> String {
    key_bytes(title).map(char::from).collect()
}

/// The number of the first line that has all `words`, in any case, and for which `is_it` holds. Also its delimiter.
fn first_line(text: &str, words: &[String], is_it: impl Fn(&Cells) -> bool) -> Option<(usize, u8)> {
    let has_words = |line: String| words.iter().all(|word| line.contains(word));
    let mut likely = text.lines().enumerate().filter(|(_, line)| has_words(line.to_ascii_lowercase()));
    likely.find_map(|(at, line)| {
        Some((at, DELIMITERS.into_iter().find(|&delimiter| is_it(&cells(line, delimiter)))?))
    })
}

impl<'t> Sheet<'t> {
    /// The first table that has all these `titles`.
    pub fn find(text: &'t str, titles: &[&str]) -> Result<Option<Self>, String> {
        let words =
            titles.iter().filter_map(|it| Some(it.split([' ', '_']).next()?.to_lowercase())).collect_vec();
        let has_all =
            |cells: &Cells| titles.iter().all(|title| cells.iter().any(|cell| key(cell) == key(title)));
        let Some((at, delimiter)) = first_line(text, &words, has_all) else { return Ok(None) };
        Self::below(text, &cells(text.lines().nth(at).unwrap_or_default(), delimiter), at + 1, delimiter)
            .map(Some)
    }

    /// One that was pasted without its header, and has `word` in a cell of its rows.
    pub fn find_headless(text: &'t str, header: &str, word: &str) -> Result<Option<Self>, String> {
        let header = cells(header, b',');
        let is_row = |cells: &Cells| {
            cells.len() >= header.len() && cells.iter().any(|cell| cell.eq_ignore_ascii_case(word))
        };
        let found = first_line(text, &[word.to_lowercase()], is_row);
        found.map(|(at, delimiter)| Self::below(text, &header, at, delimiter)).transpose()
    }

    fn below(text: &'t str, header: &Cells, first: usize, delimiter: u8) -> Result<Self, String> {
        let used =
            |cells: &Cells| cells.iter().positions(|it| !it.is_empty()).next_back().map_or(0, |at| at + 1);
        let (width, mut rows) = (used(header), Vec::new());
        let mut shown = None;
        let unended = (!text.ends_with('\n')).then(|| text.matches('\n').count());
        for (at, line) in text.lines().enumerate().skip(first) {
            let cells = cells(line, delimiter);
            if line.trim_start().starts_with("Processing [") {
                break; // nsys's next report.
            } else if Some(at) == unended
                && rows.last().map_or(first, |&(line, _)| line) == at
                && (used(&cells) < width || line.matches('"').count() % 2 == 1)
            {
                return Err(format!("it is cut short within line {}", at + 1));
            } else if cells.iter().filter(|cell| !cell.is_empty()).count() < 3
                || cells.iter().eq(header.iter())
            {
                continue;
            } else if cells.len() < width || used(&cells) > width {
                let cause = "is the file cut short, or has a number or a name lost its quotes?";
                let (line, count) = (at + 1, cells.len());
                return Err(format!("line {line} has {count} cells where the header has {width}: {cause}"));
            }
            shown = shown.or_else(|| cells.iter().find_map(numbers::decimal_mark));
            rows.push((at + 1, line));
        }
        let unit = |title: &str| Some(title.split_once('(')?.1.split(')').next()?.trim().to_owned());
        Ok(Self {
            columns: header.iter().map(|title| (key(title), unit(title))).collect(),
            decimal_mark: shown.or((delimiter == b',').then_some('.')),
            unended: unended.map(|at| at + 1).filter(|&line| rows.last().is_some_and(|last| last.0 == line)),
            rows,
            delimiter,
        })
    }

    /// A cut within the last cell, or just after it, leaves a row that looks whole.
    pub fn warning(&self) -> Option<String> {
        self.unended.map(|line| {
            format!("line {line} has no line end. If the file is cut short there, kernels are missing")
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|&(line, text)| Row { sheet: self, line, cells: cells(text, self.delimiter) })
    }

    fn column(&self, title: &str) -> Option<usize> {
        self.columns.iter().position(|(key, _)| key.bytes().eq(key_bytes(title)))
    }

    pub fn unit(&self, title: &str) -> Option<&str> {
        self.columns[self.column(title)?].1.as_deref()
    }
}

impl Row<'_> {
    /// `None` if it is empty, or the table has no such column.
    pub fn text(&self, title: &str) -> Option<&str> {
        self.cells.get(self.sheet.column(title)?).filter(|cell| !cell.is_empty())
    }

    pub fn fault(&self, title: &str, cause: &str) -> String {
        let value: String = self.text(title).unwrap_or_default().chars().take(40).collect();
        format!("line {}: `{value}` under {title} {cause}", self.line)
    }

    pub fn required<T>(
        &self,
        title: &str,
        read: fn(&Self, &str) -> Result<Option<T>, String>,
    ) -> Result<T, String> {
        read(self, title)?.ok_or_else(|| format!("line {}: {title} is missing", self.line))
    }

    pub fn name(&self, title: &str) -> Result<Option<String>, String> {
        Ok(self.text(title).map(str::to_owned))
    }

    fn plain(&self, title: &str, text: &str, mark: Option<char>) -> Result<String, String> {
        numbers::plain(text, mark).and_then(numbers::written_out).map_err(|cause| self.fault(title, cause))
    }

    pub fn whole(&self, title: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.text(title) else { return Ok(None) };
        if let Ok(number) = text.parse() {
            return Ok(Some(number));
        }
        // No whole number has three decimals, so a mark before three digits groups them.
        let other_mark = if text.contains('.') { ',' } else { '.' };
        let plain = self.plain(title, text, Some(other_mark))?;
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        match whole.parse() {
            Ok(number) if fraction.bytes().all(|digit| digit == b'0') => Ok(Some(number)),
            _ => Err(self.fault(title, "is no whole number")),
        }
    }

    /// In nanoseconds, by the unit in the column's title.
    pub fn nanos(&self, title: &str) -> Result<Option<f64>, String> {
        let Some(text) = self.text(title) else { return Ok(None) };
        let unit = self.sheet.unit(title).unwrap_or("ns").to_lowercase();
        let factor = match unit.as_str() {
            "ns" | "nsec" => 1.0,
            "us" | "µs" | "μs" | "usec" => 1e3,
            "ms" | "msec" => 1e6,
            "s" | "sec" => 1e9,
            _ => return Err(self.fault(title, &format!("is in `{unit}`, which is none of ns, us, ms and s"))),
        };
        match self.plain(title, text, self.sheet.decimal_mark)?.parse::<f64>() {
            Ok(number) if (0.0..1e18).contains(&(number * factor)) => Ok(Some(number * factor)),
            _ => Err(self.fault(title, "is no time")),
        }
    }

    /// From the columns `{stem}X`, `{stem}Y` and `{stem}Z`.
    pub fn sizes(&self, stem: &str) -> Result<Option<[u32; 3]>, String> {
        let [x, y, z] = ["X", "Y", "Z"].map(|axis| self.small(&format!("{stem}{axis}")));
        Ok(x?.zip(y?).zip(z?).map(|((x, y), z)| [x, y, z]))
    }

    pub fn small(&self, title: &str) -> Result<Option<u32>, String> {
        Ok(self.whole(title)?.and_then(|number| number.try_into().ok()))
    }
}
