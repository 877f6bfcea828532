//! The grammar of a module: header, stack-frame tables and computations.

mod instruction;
pub(crate) mod shape;
mod single_instruction;
mod token;
pub(crate) mod value;

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::combinator::opt;
use nom::multi::{many0, separated_list0};
use nom::sequence::preceded;
use nom::{Finish, Offset, Parser};
use rustc_hash::FxHashMap;

use self::shape::shape_text;
pub(crate) use self::token::skip_trivia;
use self::token::{
    Parsed, consumed, deeper, expect, fatal, fatal_as, group, integer, key, keyword, name, string, symbol,
    word,
};
use crate::tree::{
    AttributeNode, ComputationId, ComputationNode, InstructionId, List, OperandNode, Span, Tree,
};
use crate::{ErrorKind, ParseError};

/// Longer text is refused.
pub const MAX_BYTES: usize = 1 << 31;
/// Brackets, tuple shapes and inline bodies may nest this deep.
pub const MAX_NESTING: usize = 100;
/// An instruction or a header may have this many attributes.
pub const MAX_ATTRIBUTES: usize = 1000;

const LARGEST_SPARE: usize = 1000;

/// What may follow a module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tail {
    Nothing,
    /// After the entry, any text that does not start a computation.
    Anything,
}

/// Also gives the offset at which the module ends.
pub(crate) fn parse(text: &str, tail: Tail) -> Result<(Tree, usize), ParseError> {
    if text.len() > MAX_BYTES {
        let message = format!("the text has {} bytes, and the limit is {MAX_BYTES}", text.len());
        return Err(ParseError::at(text, 0, ErrorKind::OverLimit, &message));
    }
    let mut builder = Builder { text, ..Builder::default() };
    // No parser is a streaming one, so none asks for more text.
    match builder.module(text, tail).finish() {
        Ok((rest, ())) => Ok((builder.tree, text.len() - rest.len())),
        Err(fault) => Err(ParseError::at(text, text.offset(fault.at), fault.kind, fault.message())),
    }
}

#[derive(Default)]
struct Builder<'a> {
    text: &'a str,
    tree: Tree,
    computations: FxHashMap<&'a str, ComputationId>,
    /// Lists that are still being read, as stacks: what is nested in an item ends before it does.
    open_attributes: Vec<AttributeNode>,
    open_operands: Vec<OperandNode>,
    /// The last body's, whose memory the next one takes over.
    spare: Body<'a>,
}

/// It keeps its hash, so that a growing table need not go back to the text.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Name<'a> {
    hash: u64,
    text: &'a str,
}

impl<'a> Name<'a> {
    fn of(text: &'a str) -> Self {
        Self { hash: crate::hash_name(text), text }
    }
}

impl std::hash::Hash for Name<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// The computation being read.
#[derive(Default)]
struct Body<'a> {
    depth: usize,
    names: FxHashMap<Name<'a>, InstructionId>,
    instructions: Vec<InstructionId>,
    root: Option<InstructionId>,
    /// Operands are not defined anywhere, and stand for parameters.
    implies_parameters: bool,
}

impl<'a> Builder<'a> {
    fn span(&self, part: &str) -> Span {
        let start = self.text.offset(part);
        Span::new(start, start + part.len())
    }

    fn module(&mut self, input: &'a str, tail: Tail) -> Parsed<'a, ()> {
        let mut rest = skip_trivia(input);
        if single_instruction::starts(rest) {
            return self.single_instruction(rest);
        }
        if let Ok((after, _)) = keyword("HloModule")(rest) {
            let (after, module_name) = expect("the module's name", name)(after)?;
            let (after, attributes) = self.attributes(after, |_, key, i| value::value(key, i))?;
            (self.tree.header, self.tree.name) = (self.span(consumed(rest, after)), self.span(module_name));
            (rest, self.tree.header_attributes) = (after, attributes);
        }
        (rest, ()) = self.frame_tables(skip_trivia(rest))?;
        loop {
            (rest, ()) = self.computation(skip_trivia(rest))?;
            let may_end = tail == Tail::Anything && self.tree.entry.is_some();
            if skip_trivia(rest).is_empty() || may_end && !goes_on(rest) {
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
        let (rest, (file_names, function_names, locations, frames)) =
            (table("FileNames"), table("FunctionNames"), table("FileLocations"), table("StackFrames"))
                .parse(input)?;
        let spans = |rows: Vec<&str>| rows.iter().map(|row| self.span(row)).collect();
        self.tree.frames = crate::tree::FrameTables {
            span: self.span(consumed(input, rest)),
            file_names: spans(file_names),
            function_names: spans(function_names),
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
            return Err(fatal_as(ErrorKind::SecondEntry, input, "a second ENTRY computation"));
        }
        let (span, title) = (self.span(consumed(input, rest)), self.span(title));
        let node = &mut self.tree.computations[id.index()];
        (node.span, node.name) = (span, title);
        Ok((rest, ()))
    }

    fn body(&mut self, input: &'a str, depth: usize) -> Parsed<'a, ComputationId> {
        let input = skip_trivia(input);
        let mut body = Body { depth: deeper(input, depth)?, ..std::mem::take(&mut self.spare) };
        let (mut rest, _) = expect("`{` to open a computation", symbol('{'))(input)?;
        let last = loop {
            let id;
            (rest, id) = self.instruction(skip_trivia(rest), &mut body)?;
            if let Ok((after, _)) = symbol('}')(rest) {
                rest = after;
                break id;
            }
        };
        Ok((rest, self.close(body, consumed(input, rest), last)))
    }

    fn close(&mut self, mut body: Body<'a>, text: &str, last: InstructionId) -> ComputationId {
        let id = ComputationId(self.tree.computations.len() as u32);
        for instruction in &body.instructions {
            self.tree.instructions[instruction.index()].computation = id;
        }
        self.tree.computations.push(ComputationNode {
            span: self.span(text),
            name: Span::default(),
            instructions: self.tree.instruction_ids.add(body.instructions.drain(..)),
            root: body.root.take().unwrap_or(last),
        });
        // Clearing a table takes as long as it is large.
        if body.names.capacity() <= LARGEST_SPARE {
            body.names.clear();
            self.spare = body;
        }
        id
    }

    /// Reads `, key=value` while there is one. `value` reads what follows a given key.
    fn attributes(
        &mut self,
        mut input: &'a str,
        mut value: impl FnMut(&mut Self, &str, &'a str) -> Parsed<'a, &'a str>,
    ) -> Parsed<'a, List> {
        let first = self.open_attributes.len();
        while let Ok((at_key, _)) = symbol(',')(input) {
            let (rest, key) = expect("an attribute, as `key=value`", key)(at_key)?;
            let found = &self.open_attributes[first..];
            if found.len() == MAX_ATTRIBUTES {
                let message = format!("more than the limit of {MAX_ATTRIBUTES} attributes");
                return Err(fatal_as(ErrorKind::OverLimit, at_key, message));
            }
            if found.iter().any(|earlier| &self.text.as_bytes()[earlier.key.range()] == key.as_bytes()) {
                return Err(fatal(at_key, format!("attribute `{key}` is given twice")));
            }
            let (rest, text) = expect("the attribute's value", |i| value(self, key, skip_trivia(i)))(rest)?;
            self.open_attributes.push(AttributeNode { key: self.span(key), value: self.span(text) });
            input = rest;
        }
        Ok((input, self.tree.attributes.add(self.open_attributes.drain(first..))))
    }
}

/// The white space and the comments that `text` starts with.
pub fn leading_comments(text: &str) -> &str {
    consumed(text, skip_trivia(text))
}

/// Whether more of a module follows: a computation, or the rest of one that a stray brace closed.
fn goes_on(input: &str) -> bool {
    let instruction = || (opt(keyword("ROOT")), name, symbol('='), opt(shape_text), word, symbol('('));
    let computation = (opt(keyword("ENTRY")), name, opt(signature), symbol('{'), instruction());
    let rest = (instruction(), nom::combinator::rest).map(|(_, rest): (_, &str)| rest.contains("\n}"));
    alt((computation.map(|_| true), rest)).parse(input).is_ok_and(|(_, goes_on)| goes_on)
}

fn signature(input: &str) -> Parsed<'_, ()> {
    let any_shape = || expect("a shape", shape_text);
    let arrow = |i| tag("->")(skip_trivia(i));
    (
        symbol('('),
        separated_list0(symbol(','), (name, opt(symbol(':')), any_shape()).map(drop)),
        expect("`,` or `)` in a signature", symbol(')')),
        expect("`->`", arrow),
        any_shape(),
    )
        .map(|_| ())
        .parse(input)
}
