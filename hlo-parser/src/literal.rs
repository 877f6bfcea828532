//! Repairs the literals that XLA prints in one way and reads in another.

use crate::Module;

impl Module {
    /// The text to give to XLA's parser. XLA prints a negative zero as `-0`, and reads that as the
    /// integer 0, which has no sign.
    pub fn text_for_xla(&self) -> String {
        let text = self.text();
        let (mut repaired, mut copied) = (String::with_capacity(text.len()), 0);
        for constant in self.instructions().filter(|op| op.opcode() == "constant") {
            let literal = constant.arguments();
            let is_float = constant.shape().is_some_and(|shape| shape.has_floats());
            let start = nom::Offset::offset(text, literal);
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
