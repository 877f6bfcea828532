//! Parse errors, placed by line and column.

/// Lines of real dumps reach tens of kilobytes, so only this much on each side is shown.
const CONTEXT_CHARS: usize = 60;

/// Why a text is not HLO, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}\n  {excerpt}\n  {:>width$}", "^", width = caret + 1)]
pub struct ParseError {
    pub message: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The fault is in the text's last line, as when a file is cut short.
    pub is_at_end: bool,
    kind: ErrorKind,
    excerpt: String,
    caret: usize,
}

/// What a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Any fault that has no kind of its own.
    Invalid,
    /// The text ends where more is due, or inside a string, a comment or a bracket.
    UnexpectedEnd,
    /// A second computation is marked `ENTRY`.
    SecondEntry,
    /// The text is too long, nests too deep or has too many attributes.
    OverLimit,
    /// Two edits of an [`crate::Editor`] overlap.
    OverlappingEdits,
}

impl ParseError {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn is_second_entry(&self) -> bool {
        self.kind == ErrorKind::SecondEntry
    }

    pub fn is_over_a_limit(&self) -> bool {
        self.kind == ErrorKind::OverLimit
    }

    pub(crate) fn at(text: &str, offset: usize, kind: ErrorKind, message: &str) -> Self {
        let (before, after) = text.split_at(offset);
        let left = before.rsplit('\n').next().unwrap_or_default();
        let right = after.lines().next().unwrap_or_default();
        let column = left.chars().count();
        let hidden = column.saturating_sub(CONTEXT_CHARS);
        let excerpt = left
            .chars()
            .skip(hidden)
            .chain(right.chars().take(CONTEXT_CHARS))
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let (line, message) = (before.matches('\n').count() + 1, message.to_owned());
        let is_at_end = !after.trim_ascii_end().contains('\n');
        Self { message, line, column: column + 1, is_at_end, kind, excerpt, caret: column - hidden }
    }
}
