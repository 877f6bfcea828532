//! A module that is one instruction, such as `x = f32[4] add(f32[4] a, f32[4])`.

use nom::Parser;
use nom::combinator::opt;

use super::shape::shape_text;
use super::token::{Parsed, consumed, fatal, keyword, name, skip_trivia, symbol, word};
use super::{Body, Builder, Name};
use crate::tree::{InstructionId, InstructionNode};

fn is_named(input: &str) -> bool {
    (opt(keyword("ROOT")), name, symbol('=')).parse(input).is_ok()
}

pub(super) fn starts(input: &str) -> bool {
    is_named(input) || (shape_text, word, symbol('(')).parse(input).is_ok()
}

impl<'a> Builder<'a> {
    pub(super) fn single_instruction(&mut self, input: &'a str) -> Parsed<'a, ()> {
        let mut body = Body { implies_parameters: true, ..Body::default() };
        let (rest, id) = if is_named(input) {
            self.instruction(input, &mut body)?
        } else {
            let (rest, node) = self.definition(input, &mut body)?;
            (rest, self.add(InstructionNode { span: self.span(consumed(input, rest)), ..node }, &mut body))
        };
        if !skip_trivia(rest).is_empty() {
            return Err(fatal(rest, "only a single instruction can stand outside a computation"));
        }
        self.close(body, consumed(input, rest), id);
        self.tree.is_single_instruction = true;
        Ok((rest, ()))
    }

    /// Reads the name, if any, that follows an operand's `shape`.
    pub(super) fn implied_parameter(
        &mut self,
        input: &'a str,
        shape: &str,
        body: &mut Body<'a>,
    ) -> Parsed<'a, InstructionId> {
        let (rest, title) = opt(name).parse(input)?;
        if let Some(&known) = title.and_then(|title| body.names.get(&Name::of(title))) {
            return Ok((rest, known));
        }
        let node = InstructionNode {
            span: self.span(shape),
            name: title.map(|title| self.span(title)).unwrap_or_default(),
            name_hash: title.map(crate::hash_name).unwrap_or_default(),
            shape: Some(self.tree.terms.add(shape)),
            opcode: self.tree.terms.add("parameter"),
            parameter_number: Some(body.instructions.len() as u32),
            ..InstructionNode::default()
        };
        let id = self.add(node, body);
        body.names.extend(title.map(|title| (Name::of(title), id)));
        Ok((rest, id))
    }
}
