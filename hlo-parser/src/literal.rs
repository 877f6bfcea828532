//! Literals that do not survive being printed and read again.

use crate::{Editor, Instruction, Module};

const LONGEST_SHORT_LITERAL: usize = 1000;

impl Instruction<'_> {
    fn is_elided_constant(self) -> bool {
        self.opcode() == "constant" && self.arguments().contains("...")
    }

    /// Whether it is a constant whose text lacks part of its value. XLA elides all but the shortest
    /// literals, and drops the payload of a complex NaN.
    pub fn is_inexact_constant(self) -> bool {
        let is_complex =
            || self.shape().is_some_and(|shape| shape.any_element_type(|it| it.starts_with('c')));
        self.is_elided_constant()
            || self.opcode() == "constant" && self.arguments().contains("nan") && is_complex()
    }
}

impl Module {
    /// Constants printed as `{...}`. XLA reads them without an error, and makes their values up.
    pub fn elided_constants(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.instructions().filter(|op| op.is_elided_constant())
    }

    /// The text with long literals left out, for people to read.
    pub fn short_text(&self) -> String {
        let mut editor = Editor::new(self);
        for constant in self.instructions().filter(|op| op.opcode() == "constant") {
            if constant.arguments().len() > LONGEST_SHORT_LITERAL {
                editor.replace_range(self.range_of(constant.arguments()), "{...}");
            }
        }
        editor.into_text().unwrap_or_else(|_| self.text().to_owned())
    }

    /// The text to give to XLA's parser. XLA prints a negative zero as `-0`, and reads that as the
    /// integer 0, which has no sign.
    pub fn text_for_xla(&self) -> String {
        let text = self.text();
        let (mut repaired, mut copied) = (String::with_capacity(text.len()), 0);
        for constant in self.instructions().filter(|op| op.opcode() == "constant") {
            let literal = constant.arguments();
            let is_float = constant.shape().is_some_and(|shape| shape.has_floats());
            let start = self.range_of(literal).start;
            for (at, zero) in literal.match_indices("-0").filter(|_| is_float) {
                let end = at + zero.len();
                let in_number = |c: char| c.is_ascii_alphanumeric() || c == '.';
                if !literal[..at].ends_with(in_number) && !literal[end..].starts_with(in_number) {
                    repaired.extend([&text[copied..start + end], ".0"]);
                    copied = start + end;
                }
            }
        }
        repaired + &text[copied..]
    }
}
