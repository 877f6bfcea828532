//! What the grammar records: spans into the text, and ids that link them.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::OpClass;

/// A range of bytes in a module's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Offsets fit, as longer text is refused before parsing.
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Many short lists in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Pool<T>(Vec<T>);

/// One list of a [`Pool`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct List(Span);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Pool<T> {
    pub fn add(&mut self, items: impl IntoIterator<Item = T>) -> List {
        let start = self.0.len();
        self.0.extend(items);
        List(Span::new(start, self.0.len()))
    }
}

impl<T> std::ops::Index<List> for Pool<T> {
    type Output = [T];

    fn index(&self, list: List) -> &[T] {
        &self.0[list.0.range()]
    }
}

/// Opcodes and shapes, each kept once. A pass over a large module then need not touch its text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    texts: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, Term>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Term(u32);

impl Terms {
    pub fn add(&mut self, text: &str) -> Term {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let (term, text) = (Term(self.texts.len() as u32), Arc::<str>::from(text));
            self.texts.push(text.clone());
            self.ids.insert(text, term);
            term
        })
    }

    pub fn get(&self, term: Term) -> &str {
        &self.texts[term.0 as usize]
    }
}

macro_rules! typed_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The position in a side table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

typed_id!(
    /// An instruction of one module. Ids are dense, and an operand's is below its user's.
    InstructionId
);
typed_id!(
    /// A computation of one module. Ids are dense, and a callee's is below its caller's.
    ComputationId
);

#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    /// From `HloModule` to the end of its last attribute.
    pub header: Span,
    pub name: Span,
    pub header_attributes: List,
    pub frames: FrameTables,
    pub computations: Vec<ComputationNode>,
    pub instructions: Vec<InstructionNode>,
    pub attributes: Pool<AttributeNode>,
    pub operands: Pool<OperandNode>,
    pub terms: Terms,
    pub paths: Pool<usize>,
    pub instruction_ids: Pool<InstructionId>,
    pub computation_ids: Pool<ComputationId>,
    pub entry: Option<ComputationId>,
    /// The text is one instruction, with no computation around it.
    pub is_single_instruction: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ComputationNode {
    pub span: Span,
    /// Empty for a body written in place of a name.
    pub name: Span,
    pub instructions: List,
    pub root: InstructionId,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InstructionNode {
    pub span: Span,
    /// Set when the body closes: inline bodies inside it take their ids first.
    pub computation: ComputationId,
    pub marked_root: bool,
    /// Empty for an instruction written in place of an operand.
    pub name: Span,
    pub name_hash: u64,
    pub shape: Option<Term>,
    pub opcode: Term,
    pub parameter_number: Option<u32>,
    pub arguments: Span,
    pub class: OpClass,
    pub operands: List,
    pub attributes: List,
    pub callees: List,
    pub control_predecessors: List,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OperandNode {
    /// With its shape, if it has one.
    pub span: Span,
    pub instruction: InstructionId,
    /// The indices of `%t#1#0`.
    pub path: List,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AttributeNode {
    pub key: Span,
    pub value: Span,
}

/// Rows of the stack-frame tables, each as written.
#[derive(Clone, Debug, Default)]
pub(crate) struct FrameTables {
    pub span: Span,
    pub file_names: Vec<Span>,
    pub function_names: Vec<Span>,
    pub locations: Vec<Span>,
    pub frames: Vec<Span>,
}
