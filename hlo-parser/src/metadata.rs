//! Reads the values inside attributes: strings, metadata and source lines.

use std::fmt;

use crate::grammar::value::{fields, frontend_attributes};
use crate::{Instruction, Module, Span};

/// The line of the program that an instruction came from. It prints as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    /// Older dumps do not name it.
    pub function: Option<String>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl<'m> Instruction<'m> {
    /// An attribute's value; a string loses its quotes and escapes.
    pub fn text_attribute(self, key: &str) -> Option<String> {
        self.attribute(key).map(unquote)
    }

    pub fn frontend_attribute(self, key: &str) -> Option<String> {
        frontend_attribute(self.attribute("frontend_attributes")?, key)
    }

    pub fn frontend_attribute_keys(self) -> impl Iterator<Item = &'m str> {
        let entries = self.attribute("frontend_attributes").and_then(|all| frontend_attributes(all).ok());
        entries.into_iter().flat_map(|(_, entries)| entries).map(|(key, _)| key)
    }

    /// The keys and values in `metadata`, each as written.
    pub fn metadata(self) -> Vec<(&'m str, &'m str)> {
        self.attribute("metadata")
            .and_then(|text| fields(text).ok())
            .map(|parsed| parsed.1)
            .unwrap_or_default()
    }

    /// The framework's name for the op, such as `jit(f)/attention/exp`.
    pub fn op_name(self) -> Option<String> {
        field(self.attribute("metadata")?, "op_name").map(unquote)
    }

    /// The name that it had when XLA scheduled it.
    pub fn scheduling_name(self) -> Option<String> {
        field(self.attribute("metadata")?, "scheduling_name").map(unquote)
    }

    /// Equal for ops with one [`Self::stack`], and far quicker to get.
    pub fn stack_key(self) -> Vec<(&'m str, &'m str)> {
        let mut fields = self.metadata();
        fields.retain(|(key, _)| *key == "stack_frame_id" || key.starts_with("source_"));
        fields
    }

    /// The calls that made it, the innermost first. Older dumps have only that one, in `source_file`.
    pub fn stack(self) -> impl Iterator<Item = SourceLine> + use<'m> {
        let (module, metadata) = (self.module, self.attribute("metadata").unwrap_or_default());
        let tables = &module.tree.frames;
        let row = move |rows: &[Span], number: usize| Some(module.slice(*rows.get(number.checked_sub(1)?)?));
        // XLA prints every parent one too high, which the first frame shows, as it can have none.
        let parent = move |id: usize| {
            let printed = |id| number::<usize>(row(&tables.frames, id)?, "parent_frame_id");
            printed(id)?.checked_sub(printed(1)?).filter(|&parent| parent < id)
        };
        let line_of = move |id: usize| {
            let location = row(&tables.locations, number(row(&tables.frames, id)?, "file_location_id")?)?;
            let name = |rows, key| Some(unquote(row(rows, number(location, key)?)?));
            Some(SourceLine {
                file: name(&tables.file_names, "file_name_id")?,
                line: number(location, "line")?,
                function: name(&tables.function_names, "function_name_id"),
            })
        };
        let mut next = number(metadata, "stack_frame_id");
        let mut is_innermost = true;
        std::iter::from_fn(move || {
            if !std::mem::take(&mut is_innermost) {
                next = next.and_then(parent);
                return line_of(next?);
            }
            next.and_then(line_of).or_else(|| {
                let (file, line) = (field(metadata, "source_file")?, number(metadata, "source_line")?);
                Some(SourceLine { file: unquote(file), line, function: None })
            })
        })
    }

    pub fn source_line(self) -> Option<SourceLine> {
        self.stack().next()
    }
}

impl Module {
    pub fn frontend_attribute(&self, key: &str) -> Option<String> {
        frontend_attribute(self.attribute("frontend_attributes")?, key)
    }
}

fn frontend_attribute(all: &str, key: &str) -> Option<String> {
    let (_, entries) = frontend_attributes(all).ok()?;
    entries.iter().find(|entry| entry.0 == key).map(|entry| unquote(entry.1))
}

fn number<N: std::str::FromStr>(text: &str, key: &str) -> Option<N> {
    field(text, key)?.parse().ok()
}

fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    fields(text).ok()?.1.into_iter().find(|field| field.0 == key).map(|field| field.1)
}

/// Decodes a quoted string's C escapes. Other values come back as they are. serde_json lacks the
/// octal and hex escapes, which stand for bytes.
fn unquote(value: &str) -> String {
    let Some(inside) = ['"', '\''].iter().find_map(|&q| value.strip_prefix(q)?.strip_suffix(q)) else {
        return value.to_owned();
    };
    let mut decoded = Vec::with_capacity(inside.len());
    let mut bytes = inside.bytes().peekable();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            decoded.push(byte);
            continue;
        }
        let escape = bytes.next().unwrap_or(b'\\');
        let mut number = |mut total: u32, radix| {
            for _ in 0..2 {
                let Some(digit) = bytes.peek().and_then(|&next| (next as char).to_digit(radix)) else {
                    break;
                };
                total = total * radix + digit;
                bytes.next();
            }
            total as u8
        };
        decoded.push(match escape {
            b'0'..=b'7' => number(u32::from(escape - b'0'), 8),
            b'x' | b'X' => number(0, 16),
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            other => other,
        });
    }
    String::from_utf8_lossy(&decoded).into_owned()
}
