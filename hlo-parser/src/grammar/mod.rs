//! The grammar of a module: header, stack-frame tables and computations.

mod instruction;
pub(crate) mod shape;
mod token;
pub(crate) mod value;

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::char;
use nom::combinator::opt;
use nom::multi::{many0, separated_list0};
use nom::sequence::{preceded, terminated};
use nom::{Err, Offset, Parser};
use rustc_hash::FxHashMap;

use self::shape::shape;
use self::token::{
    Parsed, consumed, deeper, expect, fatal, group, integer, keyword, name, skip_trivia, string, symbol, word,
};
use crate::ParseError;
use crate::tree::{AttributeNode, ComputationId, ComputationNode, InstructionId, Span, Tree};

/// Longer text is refused.
pub const MAX_BYTES: usize = 1 << 31;
/// Brackets, tuple shapes and inline bodies may nest this deep.
pub const MAX_NESTING: usize = 100;

pub(crate) fn parse(text: &str) -> Result<Tree, ParseError> {
    if text.len() > MAX_BYTES {
        let message = format!("the text has {} bytes, and the limit is {MAX_BYTES}", text.len());
        return Err(ParseError::at(text, 0, message));
    }
    let mut builder = Builder { text, tree: Tree::default(), computations: FxHashMap::default() };
    match builder.module(text) {
        Ok(_) => Ok(builder.tree),
        Err(Err::Error(fault) | Err::Failure(fault)) => {
            Err(ParseError::at(text, text.offset(fault.at), fault.message.into_owned()))
        }
        Err(Err::Incomplete(_)) => Err(ParseError::at(text, text.len(), "the text ends early".into())),
    }
}

struct Builder<'a> {
    text: &'a str,
    tree: Tree,
    computations: FxHashMap<&'a str, ComputationId>,
}

/// The computation being read.
#[derive(Default)]
struct Body<'a> {
    depth: usize,
    names: FxHashMap<&'a str, InstructionId>,
    instructions: Vec<InstructionId>,
    root: Option<InstructionId>,
}

impl<'a> Builder<'a> {
    fn span(&self, part: &str) -> Span {
        let start = self.text.offset(part);
        Span::new(start, start + part.len())
    }

    fn module(&mut self, input: &'a str) -> Parsed<'a, ()> {
        let mut rest = input;
        if let Ok((after, _)) = keyword("HloModule")(input) {
            let (after, module_name) = expect("the module's name", name)(after)?;
            self.tree.name = self.span(module_name);
            (rest, self.tree.attributes) = self.attributes(after, |_, key, i| value::value(key, i))?;
        }
        (rest, ()) = self.frame_tables(rest)?;
        loop {
            (rest, ()) = self.computation(skip_trivia(rest))?;
            if skip_trivia(rest).is_empty() {
                return Ok((rest, ()));
            }
        }
    }

    fn frame_tables(&mut self, input: &'a str) -> Parsed<'a, ()> {
        if keyword("FileNames")(input).is_err() {
            return Ok((input, ()));
        }
        let table = |title| {
            let row = preceded(integer, expect("a row of the table", alt((string, group))));
            preceded(expect(title, keyword(title)), many0(row))
        };
        let (rest, (file_names, _, locations, frames)) =
            (table("FileNames"), table("FunctionNames"), table("FileLocations"), table("StackFrames"))
                .parse(input)?;
        let spans = |rows: Vec<&str>| rows.iter().map(|row| self.span(row)).collect();
        self.tree.frames = crate::tree::FrameTables {
            file_names: spans(file_names),
            locations: spans(locations),
            frames: spans(frames),
        };
        Ok((rest, ()))
    }

    fn computation(&mut self, input: &'a str) -> Parsed<'a, ()> {
        if keyword("HloModule")(input).is_ok() {
            return Err(fatal(input, "a second module starts here; a text may hold only one"));
        }
        let (rest, entry) = opt(keyword("ENTRY")).parse(input)?;
        let (rest, title) = expect("a computation", name)(rest)?;
        let (rest, _) = opt(signature).parse(rest)?;
        let (rest, id) = self.body(rest, 0)?;
        let (rest, _) = self.attributes(rest, |_, key, i| value::value(key, i))?;
        if self.computations.insert(title, id).is_some() {
            return Err(fatal(input, format!("computation `{title}` is defined twice")));
        }
        if entry.is_some() && self.tree.entry.replace(id).is_some() {
            return Err(fatal(input, "a second ENTRY computation"));
        }
        let (span, title) = (self.span(consumed(input, rest)), self.span(title));
        let node = &mut self.tree.computations[id.index()];
        (node.span, node.name) = (span, title);
        Ok((rest, ()))
    }

    fn body(&mut self, input: &'a str, depth: usize) -> Parsed<'a, ComputationId> {
        let input = skip_trivia(input);
        let mut body = Body { depth: deeper(input, depth)?, ..Body::default() };
        let (mut rest, _) = expect("`{` to open a computation", symbol('{'))(input)?;
        let last = loop {
            let id;
            (rest, id) = self.instruction(skip_trivia(rest), &mut body)?;
            if let Ok((after, _)) = symbol('}')(rest) {
                rest = after;
                break id;
            }
        };
        let id = ComputationId(self.tree.computations.len() as u32);
        for instruction in &body.instructions {
            self.tree.instructions[instruction.index()].computation = id;
        }
        self.tree.computations.push(ComputationNode {
            span: self.span(consumed(input, rest)),
            name: Span::default(),
            instructions: body.instructions,
            root: body.root.unwrap_or(last),
        });
        Ok((rest, id))
    }

    /// Reads `, key=value` while there is one. `value` reads what follows a given key.
    fn attributes(
        &mut self,
        mut input: &'a str,
        mut value: impl FnMut(&mut Self, &str, &'a str) -> Parsed<'a, &'a str>,
    ) -> Parsed<'a, Vec<AttributeNode>> {
        let mut found: Vec<AttributeNode> = Vec::new();
        while let Ok((at_key, _)) = symbol(',')(input) {
            let (rest, key) = expect("an attribute, as `key=value`", terminated(word, char('=')))(at_key)?;
            if found.iter().any(|earlier| &self.text[earlier.key.range()] == key) {
                return Err(fatal(at_key, format!("attribute `{key}` is given twice")));
            }
            let (rest, text) = expect("the attribute's value", |i| value(self, key, skip_trivia(i)))(rest)?;
            found.push(AttributeNode { key: self.span(key), value: self.span(text) });
            input = rest;
        }
        Ok((input, found))
    }
}

fn signature(input: &str) -> Parsed<'_, ()> {
    let any_shape = || expect("a shape", |i| shape(i, 0));
    let arrow = |i| tag("->")(skip_trivia(i));
    (
        symbol('('),
        separated_list0(symbol(','), (name, opt(symbol(':')), any_shape())),
        expect("`,` or `)` in a signature", symbol(')')),
        expect("`->`", arrow),
        any_shape(),
    )
        .map(|_| ())
        .parse(input)
}

pub(crate) fn leading_integer(text: &str) -> Option<usize> {
    integer(text).ok().map(|(_, number)| number)
}
