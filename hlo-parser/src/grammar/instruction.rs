//! The grammar of an instruction, with its references resolved as they are read.

use nom::Parser;
use nom::combinator::{map_opt, opt};
use nom::multi::separated_list1;
use nom::sequence::{preceded, terminated};

use super::shape::shape_text;
use super::token::{
    Parsed, consumed, deeper, expect, fatal, group, integer, keyword, name, skip_trivia, symbol, word,
};
use super::{Body, Builder, Name, value};
use crate::OpClass;
use crate::tree::{ComputationId, InstructionId, InstructionNode, List, OperandNode};

impl<'a> Builder<'a> {
    pub(super) fn instruction(&mut self, input: &'a str, body: &mut Body<'a>) -> Parsed<'a, InstructionId> {
        let (rest, root) =
            if input.starts_with('R') { opt(keyword("ROOT")).parse(input)? } else { (input, None) };
        let (rest, title) = expect("an instruction", name)(rest)?;
        let (rest, _) = expect("`=` after the instruction's name", symbol('='))(rest)?;
        let (rest, mut node) = self.definition(rest, body)?;
        node.span = self.span(consumed(input, rest));
        let key = Name::of(title);
        (node.name, node.name_hash) = (self.span(title), key.hash);
        node.marked_root = root.is_some();
        let id = self.add(node, body);
        if body.names.insert(key, id).is_some() {
            return Err(fatal(input, format!("instruction `{title}` is defined twice")));
        }
        if root.is_some() && body.root.replace(id).is_some() {
            return Err(fatal(input, "a second ROOT in one computation"));
        }
        Ok((rest, id))
    }

    /// Reads what follows `=`.
    pub(super) fn definition(&mut self, input: &'a str, body: &mut Body<'a>) -> Parsed<'a, InstructionNode> {
        let (rest, shape) = opt(shape_text).parse(input)?;
        let (rest, mut node) = self.operation(rest, shape, body)?;
        let (rest, attributes) =
            self.attributes(rest, |this, key, i| this.attribute(key, i, &mut node, body))?;
        Ok((rest, InstructionNode { attributes, ..node }))
    }

    pub(super) fn add(&mut self, node: InstructionNode, body: &mut Body<'a>) -> InstructionId {
        let id = InstructionId(self.tree.instructions.len() as u32);
        self.tree.instructions.push(node);
        body.instructions.push(id);
        id
    }

    /// Reads `opcode(arguments)`.
    fn operation(
        &mut self,
        input: &'a str,
        shape: Option<&str>,
        body: &mut Body<'a>,
    ) -> Parsed<'a, InstructionNode> {
        let (rest, opcode) = expect("an opcode", word)(input)?;
        let open = skip_trivia(rest);
        let (inside, _) = expect("`(` after the opcode", symbol('('))(open)?;
        let (rest, operands, parameter_number) = match opcode {
            "constant" => (group(open)?.0, List::default(), None),
            "parameter" => {
                let number = map_opt(integer, |number| number.try_into().ok());
                let (rest, number) = expect("the parameter's number", number)(inside)?;
                (expect("`)`", symbol(')'))(rest)?.0, List::default(), Some(number))
            }
            _ => self.operands(inside, body).map(|(rest, operands)| (rest, operands, None))?,
        };
        let arguments = consumed(inside, rest);
        let node = InstructionNode {
            span: self.span(consumed(skip_trivia(input), rest)),
            shape: shape.map(|text| self.tree.terms.add(text)),
            opcode: self.tree.terms.add(opcode),
            parameter_number,
            arguments: self.span(&arguments[..arguments.len() - 1]),
            class: OpClass::of(opcode),
            operands,
            ..InstructionNode::default()
        };
        Ok((rest, node))
    }

    /// Reads up to and including the closing parenthesis. XLA allows a comma before it.
    fn operands(&mut self, mut input: &'a str, body: &mut Body<'a>) -> Parsed<'a, List> {
        let first = self.open_operands.len();
        loop {
            if let Ok((rest, _)) = symbol(')')(input) {
                return Ok((rest, self.tree.operands.add(self.open_operands.drain(first..))));
            }
            let (rest, operand) = self.operand(input, body)?;
            self.open_operands.push(operand);
            input = match symbol(',')(rest) {
                Ok((after, _)) => after,
                Err(_) => expect("`,` or `)` after an operand", symbol(')'))(rest).map(|_| rest)?,
            };
        }
    }

    fn operand(&mut self, input: &'a str, body: &mut Body<'a>) -> Parsed<'a, OperandNode> {
        let input = skip_trivia(input);
        let is_name = input.starts_with('%');
        let (rest, shape) = if is_name { (input, None) } else { opt(shape_text).parse(input)? };
        let (rest, instruction, path) = if let Some(shape) = shape.filter(|_| body.implies_parameters) {
            let (rest, instruction) = self.implied_parameter(rest, shape, body)?;
            (rest, instruction, List::default())
        } else if !is_name && !body.implies_parameters && (word, symbol('(')).parse(rest).is_ok() {
            body.depth = deeper(rest, body.depth)?;
            let (rest, node) = self.operation(rest, shape, body)?;
            body.depth -= 1;
            (rest, self.add(node, body), List::default())
        } else {
            let (rest, instruction) = earlier_instruction(rest, body)?;
            let (mut rest, mut path) = (rest, Vec::new());
            while let Ok((after, _)) = symbol('#')(rest) {
                let (after, index) = expect("a tuple index", integer)(after)?;
                path.push(index);
                rest = after;
            }
            (rest, instruction, self.tree.paths.add(path))
        };
        Ok((rest, OperandNode { span: self.span(consumed(input, rest)), instruction, path }))
    }

    fn attribute(
        &mut self,
        key: &str,
        input: &'a str,
        node: &mut InstructionNode,
        body: &Body<'a>,
    ) -> Parsed<'a, &'a str> {
        let (rest, callees) = match key {
            "calls" | "to_apply" | "condition" | "body" | "select" | "scatter" | "true_computation"
            | "false_computation" => self.callee(input, body.depth).map(|(rest, id)| (rest, vec![id]))?,
            "branch_computations" | "called_computations" => {
                braced_list(input, |i| self.callee(i, body.depth))?
            }
            "control-predecessors" => {
                let (rest, ids) = braced_list(input, |i| earlier_instruction(i, body))?;
                node.control_predecessors = self.tree.instruction_ids.add(ids);
                return Ok((rest, consumed(input, rest)));
            }
            _ => return value::value(key, input),
        };
        let earlier = self.tree.computation_ids[node.callees].to_vec();
        node.callees = self.tree.computation_ids.add(earlier.into_iter().chain(callees));
        Ok((rest, consumed(input, rest)))
    }

    fn callee(&mut self, input: &'a str, depth: usize) -> Parsed<'a, ComputationId> {
        if symbol('{')(input).is_ok() {
            return self.body(input, depth);
        }
        let (rest, title) = expect("a computation's name", name)(input)?;
        match self.computations.get(title) {
            Some(&id) => Ok((rest, id)),
            None => Err(fatal(input, format!("no computation named `{title}` is defined above"))),
        }
    }
}

fn earlier_instruction<'a>(input: &'a str, body: &Body<'a>) -> Parsed<'a, InstructionId> {
    let (rest, title) = expect("an instruction's name", name)(input)?;
    match body.names.get(&Name::of(title)) {
        Some(&id) => Ok((rest, id)),
        None => {
            Err(fatal(input, format!("no instruction named `{title}` is defined above in this computation")))
        }
    }
}

fn braced_list<'a, T>(input: &'a str, item: impl FnMut(&'a str) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
    let items = terminated(separated_list1(symbol(','), item), expect("`,` or `}`", symbol('}')));
    preceded(symbol('{'), symbol('}').map(|_| Vec::new()).or(items)).parse(input)
}
