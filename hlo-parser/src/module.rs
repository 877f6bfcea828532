//! A parsed module, and views of its parts.

use std::fmt;

use crate::grammar::Tail;
use crate::tree::{ComputationNode, InstructionNode, List, Tree};
use crate::{ComputationId, InstructionId, OpClass, ParseError, Shape, Span, grammar};

/// HLO text with an index of its parts. It prints as the text that it was parsed from.
#[derive(Clone, Debug)]
pub struct Module {
    text: String,
    pub(crate) tree: Tree,
}

impl Module {
    /// Checks syntax and that every name is defined before its use. It does not check shapes.
    pub fn parse(text: impl Into<String>) -> Result<Self, ParseError> {
        let text = text.into();
        let (tree, _) = grammar::parse(&text, Tail::Nothing)?;
        Ok(Self { text, tree })
    }

    /// Parses the module that `text` starts with, and also gives the text that follows its entry
    /// computation, such as the rest of a log. Blank lines and comments stay with the module.
    ///
    /// ```
    /// let (module, rest) = hlo_parser::Module::parse_leading("ENTRY e { x = s32[] iota() }\nDone.")?;
    /// assert_eq!((module.text(), rest.as_str()), ("ENTRY e { x = s32[] iota() }\n", "Done."));
    /// # Ok::<(), hlo_parser::ParseError>(())
    /// ```
    pub fn parse_leading(text: impl Into<String>) -> Result<(Self, String), ParseError> {
        let mut text = text.into();
        let (tree, end) = grammar::parse(&text, Tail::Anything)?;
        let rest = text.split_off(text.len() - grammar::skip_trivia(&text[end..]).len());
        Ok((Self { text, tree }, rest))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    /// `part` is a slice of the module's text.
    pub(crate) fn range_of(&self, part: &str) -> std::ops::Range<usize> {
        let start = nom::Offset::offset(self.text(), part);
        start..start + part.len()
    }

    /// Empty when the text has no `HloModule` line.
    pub fn name(&self) -> &str {
        self.slice(self.tree.name)
    }

    /// From `HloModule` to the end of its last attribute. Empty when there is none.
    pub fn header(&self) -> Span {
        self.tree.header
    }

    /// The four tables that `stack_frame_id` refers to. Empty when there are none.
    pub fn frame_tables(&self) -> Span {
        self.tree.frames.span
    }

    /// Whether a computation is marked `ENTRY`, as one always is in what XLA prints.
    pub fn has_marked_entry(&self) -> bool {
        self.tree.entry.is_some()
    }

    /// Whether the text is a single instruction, whose operands stand for parameters.
    pub fn is_lone_instruction(&self) -> bool {
        self.tree.is_single_instruction
    }

    pub fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        self.view(self.tree.header_attributes)
    }

    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes().find(|attribute| attribute.key == key).map(|found| found.value)
    }

    /// The shapes of the parameters and of the result, by the header's `entry_computation_layout`.
    pub fn entry_layout(&self) -> Option<(Vec<Shape<'_>>, Shape<'_>)> {
        let inside = self.attribute("entry_computation_layout")?.strip_prefix('{')?;
        let (rest, Shape::Tuple(parameters)) = grammar::shape::shape(inside, 0).ok()? else { return None };
        let result = grammar::skip_trivia(rest).strip_prefix("->")?;
        Some((parameters, grammar::shape::shape(result, 0).ok()?.1))
    }

    /// Whether text order is the order of execution.
    pub fn is_scheduled(&self) -> bool {
        self.attribute("is_scheduled") == Some("true")
    }

    /// The computation marked `ENTRY`, or else the last one.
    pub fn entry(&self) -> Computation<'_> {
        self.computation(self.tree.entry.unwrap_or(ComputationId(self.tree.computations.len() as u32 - 1)))
    }

    /// Callees come before their callers.
    pub fn computations(&self) -> impl ExactSizeIterator<Item = Computation<'_>> + DoubleEndedIterator {
        (0..self.tree.computations.len() as u32).map(|id| self.computation(ComputationId(id)))
    }

    pub fn instructions(&self) -> impl ExactSizeIterator<Item = Instruction<'_>> + Clone {
        (0..self.tree.instructions.len() as u32).map(|id| self.instruction(InstructionId(id)))
    }

    pub fn computation(&self, id: ComputationId) -> Computation<'_> {
        Computation { module: self, id }
    }

    pub fn instruction(&self, id: InstructionId) -> Instruction<'_> {
        Instruction { module: self, id }
    }

    fn view(&self, list: List) -> impl Iterator<Item = Attribute<'_>> {
        let nodes = self.tree.attributes[list].iter();
        nodes.map(|node| Attribute { key: self.slice(node.key), value: self.slice(node.value) })
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn hash_name(name: &str) -> u64 {
    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, name)
}

/// `key=value`, each as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute<'m> {
    pub key: &'m str,
    pub value: &'m str,
}

#[derive(Clone, Copy)]
pub struct Computation<'m> {
    module: &'m Module,
    id: ComputationId,
}

impl<'m> Computation<'m> {
    fn node(self) -> &'m ComputationNode {
        &self.module.tree.computations[self.id.index()]
    }

    fn ids(self) -> &'m [InstructionId] {
        &self.module.tree.instruction_ids[self.node().instructions]
    }

    pub fn id(self) -> ComputationId {
        self.id
    }

    pub fn span(self) -> Span {
        self.node().span
    }

    /// Empty for a body written in place of a name.
    pub fn name(self) -> &'m str {
        self.module.slice(self.node().name)
    }

    pub fn is_named(self) -> bool {
        !self.node().name.range().is_empty()
    }

    /// In text order. There is at least one.
    pub fn instructions(self) -> impl DoubleEndedIterator<Item = Instruction<'m>> + Clone + use<'m> {
        self.ids().iter().map(move |&id| self.module.instruction(id))
    }

    /// In the order of their numbers.
    pub fn parameters(self) -> Vec<Instruction<'m>> {
        let mut found: Vec<_> = self.instructions().filter(|op| op.parameter_number().is_some()).collect();
        found.sort_by_key(|parameter| parameter.parameter_number());
        found
    }

    /// The shape after the arrow of its signature, if it has one.
    pub fn declared_result(self) -> Option<Shape<'m>> {
        let text = self.module.slice(self.span());
        let signature = &text[text.bytes().position(|byte| matches!(byte, b'(' | b'{' | b'/'))?..];
        let signature = signature.strip_prefix('(').filter(|_| self.is_named())?;
        Some(Shape::parse_leading(signature.split_once('>')?.1)?.0)
    }

    /// The instruction marked `ROOT`, or else the last one.
    pub fn root(self) -> Instruction<'m> {
        self.module.instruction(self.node().root)
    }
}

#[derive(Clone, Copy)]
pub struct Instruction<'m> {
    pub(crate) module: &'m Module,
    id: InstructionId,
}

impl<'m> Instruction<'m> {
    fn node(self) -> &'m InstructionNode {
        &self.module.tree.instructions[self.id.index()]
    }

    pub fn id(self) -> InstructionId {
        self.id
    }

    /// From `ROOT` or the name to the end of the last attribute.
    pub fn span(self) -> Span {
        self.node().span
    }

    pub fn computation(self) -> Computation<'m> {
        self.module.computation(self.node().computation)
    }

    /// Without `%`. Empty for an instruction written in place of an operand.
    pub fn name(self) -> &'m str {
        self.module.slice(self.node().name)
    }

    pub fn is_named(self) -> bool {
        !self.node().name.range().is_empty()
    }

    /// [`hash_name`] of its name, at no cost.
    pub fn name_hash(self) -> u64 {
        self.node().name_hash
    }

    pub fn opcode(self) -> &'m str {
        self.module.tree.terms.get(self.node().opcode)
    }

    pub fn class(self) -> OpClass {
        self.node().class
    }

    pub fn is_root(self) -> bool {
        self.computation().root().id == self.id
    }

    /// Whether `ROOT` is written before it.
    pub fn is_marked_root(self) -> bool {
        self.node().marked_root
    }

    /// `None` where the text leaves the shape to be inferred.
    pub fn shape(self) -> Option<Shape<'m>> {
        let (_, shape) = grammar::shape::shape(self.shape_text()?, 0).ok()?;
        Some(shape)
    }

    /// The shape as written. Comparing two of these is much cheaper than parsing them.
    pub fn shape_text(self) -> Option<&'m str> {
        self.node().shape.map(|term| self.module.tree.terms.get(term))
    }

    /// Where each operand is written, with its shape.
    pub fn operand_spans(self) -> impl Iterator<Item = Span> + use<'m> {
        self.module.tree.operands[self.node().operands].iter().map(|node| node.span)
    }

    /// The text between the parentheses: operands, a literal or a parameter's number.
    pub fn arguments(self) -> &'m str {
        self.module.slice(self.node().arguments)
    }

    pub fn parameter_number(self) -> Option<usize> {
        self.node().parameter_number.map(|number| number as usize)
    }

    pub fn operands(self) -> impl ExactSizeIterator<Item = Operand<'m>> + Clone + use<'m> {
        let operands = self.module.tree.operands[self.node().operands].iter();
        operands.map(move |node| Operand {
            instruction: self.module.instruction(node.instruction),
            path: &self.module.tree.paths[node.path],
        })
    }

    pub fn control_predecessors(self) -> impl Iterator<Item = Instruction<'m>> + use<'m> {
        self.module.tree.instruction_ids[self.node().control_predecessors]
            .iter()
            .map(move |&id| self.module.instruction(id))
    }

    /// Every computation that an attribute names, in text order.
    pub fn callees(self) -> impl Iterator<Item = Computation<'m>> + use<'m> {
        self.module.tree.computation_ids[self.node().callees]
            .iter()
            .map(move |&id| self.module.computation(id))
    }

    /// The body of a `fusion`, or of a `fusion-start`.
    pub fn fused_computation(self) -> Option<Computation<'m>> {
        self.callees().next().filter(|_| matches!(self.opcode(), "fusion" | "fusion-start"))
    }

    pub fn attributes(self) -> impl Iterator<Item = Attribute<'m>> + use<'m> {
        self.module.view(self.node().attributes)
    }

    pub fn attribute(self, key: &str) -> Option<&'m str> {
        self.attributes().find(|attribute| attribute.key == key).map(|found| found.value)
    }

    /// An attribute written as `{0,2}` or as one number.
    pub fn numbers(self, key: &str) -> Option<Vec<u64>> {
        crate::shape::numbers(self.attribute(key)?.trim_matches(['{', '}']))
    }
}

/// A use of an instruction's result, or of one element of it. It prints as `%name#1`.
#[derive(Clone, Copy)]
pub struct Operand<'m> {
    pub instruction: Instruction<'m>,
    /// The tuple indices written after `#`.
    pub path: &'m [usize],
}

impl<'m> Operand<'m> {
    pub fn shape(self) -> Option<Shape<'m>> {
        self.instruction.shape()?.element(self.path).cloned()
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.instruction.name())?;
        self.path.iter().try_for_each(|index| write!(f, "#{index}"))
    }
}
