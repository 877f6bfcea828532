//! Edits to a module's text. What is not edited stays byte for byte.

use std::ops::Range;

use crate::{Computation, ErrorKind, Instruction, Module, ParseError};

/// Collects edits against one module and applies them together.
///
/// Insertions at one place keep the order in which they were made. The instructions given must be
/// named ones, and the computations too.
pub struct Editor<'m> {
    module: &'m Module,
    newline: &'static str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'m> Editor<'m> {
    pub fn new(module: &'m Module) -> Self {
        let crlf = module.text().split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
        Self { module, newline: if crlf { "\r\n" } else { "\n" }, edits: Vec::new() }
    }

    pub fn module(&self) -> &'m Module {
        self.module
    }

    pub fn insert_before(&mut self, anchor: Instruction<'m>, instruction: &str) {
        let at = anchor.span().range().start;
        self.edits.push((at..at, [instruction, self.newline, "  "].concat()));
    }

    /// After an unmarked root this would change the result: call [`Self::mark_root`] too.
    pub fn insert_after(&mut self, anchor: Instruction<'m>, instruction: &str) {
        let at = anchor.span().range().end;
        self.edits.push((at..at, format!("{}  {instruction}", self.newline)));
    }

    /// Writes `ROOT` where the text only implies it. Call it after any insertion before the root.
    pub fn mark_root(&mut self, computation: Computation<'m>) {
        let root = computation.root();
        if !root.is_marked_root() {
            let at = root.span().range().start;
            self.edits.push((at..at, "ROOT ".to_owned()));
        }
    }

    /// The replaced text includes `ROOT`.
    pub fn replace(&mut self, old: Instruction<'m>, instructions: &[String]) {
        self.edits.push((old.span().range(), instructions.join(&format!("{}  ", self.newline))));
    }

    /// Defines a computation above `caller`, as callees must come first.
    pub fn define_before(&mut self, caller: Computation<'m>, name: &str, instructions: &[String]) {
        let (at, newline) = (caller.span().range().start, self.newline);
        let body = instructions.join(&format!("{newline}  "));
        self.edits.push((at..at, format!("%{name} {{{newline}  {body}{newline}}}{newline}{newline}")));
    }

    /// Removes a computation and the blank lines after it.
    pub fn remove(&mut self, computation: Computation<'m>) {
        let Range { start, end } = computation.span().range();
        let text = self.module.text();
        self.edits.push((start..text.len() - text[end..].trim_ascii_start().len(), String::new()));
    }

    /// Line ends in `text` become those of the module.
    pub fn replace_range(&mut self, range: Range<usize>, text: &str) {
        self.edits.push((range, text.replace("\r\n", "\n").replace('\n', self.newline)));
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Parses the edited text. Two edits that overlap are an error at the second one's place.
    pub fn finish(self) -> Result<Module, ParseError> {
        Module::parse(self.into_text()?)
    }

    /// The edited text, which nothing has checked.
    pub fn into_text(mut self) -> Result<String, ParseError> {
        let old = self.module.text();
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let added: usize = self.edits.iter().map(|(_, text)| text.len()).sum();
        let mut new = String::with_capacity(old.len() + added);
        let mut copied = 0;
        for (range, text) in &self.edits {
            if range.start < copied {
                return Err(ParseError::at(
                    old,
                    range.start,
                    ErrorKind::OverlappingEdits,
                    "two edits overlap",
                ));
            }
            new.push_str(&old[copied..range.start]);
            new.push_str(text);
            copied = range.end;
        }
        new.push_str(&old[copied..]);
        Ok(new)
    }
}
