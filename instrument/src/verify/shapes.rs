//! Each distinct shape of a module, parsed once, and how shapes compare.

use std::borrow::Cow;
use std::fmt;

use hlo_parser::{Instruction, Module, Operand, Shape};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// A loop's state may have thousands of elements, and as many readers.
pub(super) struct Shapes<'m> {
    distinct: Vec<Parsed<'m>>,
    /// For each instruction, a place in `distinct`.
    places: Vec<Option<usize>>,
}

struct Parsed<'m> {
    shape: Shape<'m>,
    /// Of a static array.
    sizes: Option<Vec<u64>>,
    first_user: Instruction<'m>,
}

impl<'m> Shapes<'m> {
    pub fn of(module: &'m Module) -> Self {
        let mut distinct = Vec::new();
        // The parser keeps each text once, so its address is key enough.
        let mut known = FxHashMap::<*const str, Option<usize>>::default();
        let mut place = |op: Instruction<'m>| {
            *known.entry(op.shape_text()?).or_insert_with(|| {
                let shape = op.shape()?;
                distinct.push(Parsed { sizes: shape.sizes(), shape, first_user: op });
                Some(distinct.len() - 1)
            })
        };
        let places = module.instructions().map(&mut place).collect();
        Self { distinct, places }
    }

    pub fn bad_layout(&self) -> Option<(Instruction<'m>, String)> {
        self.distinct.iter().find_map(|it| Some((it.first_user, layouts(&it.shape)?)))
    }

    fn parsed(&self, op: Instruction) -> Option<&Parsed<'m>> {
        Some(&self.distinct[self.places[op.id().index()]?])
    }

    pub fn result(&self, op: Instruction) -> Option<&Shape<'m>> {
        Some(&self.parsed(op)?.shape)
    }

    pub fn operand(&self, operand: Operand) -> Option<&Shape<'m>> {
        self.result(operand.instruction)?.element(operand.path)
    }

    pub fn result_array(&self, op: Instruction) -> Option<Array<'_>> {
        let Parsed { shape: Shape::Array { element_type, .. }, sizes, .. } = self.parsed(op)? else {
            return None;
        };
        Some(Array::new(element_type, sizes.as_deref()?))
    }

    pub fn operand_array(&self, operand: Operand) -> Option<Array<'_>> {
        match operand.path {
            [] => self.result_array(operand.instruction),
            _ => Array::of(self.operand(operand)?),
        }
    }
}

/// An array whose sizes are all static.
#[derive(Clone)]
pub(super) struct Array<'a> {
    pub element: &'a str,
    pub sizes: Cow<'a, [u64]>,
}

impl<'a> Array<'a> {
    pub fn new(element: &'a str, sizes: impl Into<Cow<'a, [u64]>>) -> Self {
        Self { element, sizes: sizes.into() }
    }

    pub fn of(shape: &Shape<'a>) -> Option<Self> {
        let Shape::Array { element_type, .. } = shape else { return None };
        Some(Self::new(element_type, shape.sizes()?))
    }

    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    pub fn size(&self, dimension: u64) -> Option<u64> {
        self.sizes.get(usize::try_from(dimension).ok()?).copied()
    }

    /// One float type passes for another, as some back ends allow mixed precision.
    pub fn differs(&self, part: &str, element: &str, sizes: &[u64]) -> Option<String> {
        let is_float = |element: &str| element.starts_with('f') || element == "bf16";
        let is_alike = self.element == element || is_float(self.element) && is_float(element);
        let due = Array::new(element, sizes);
        require!(is_alike && self.sizes == sizes, "has the {part} {self} where {due} is due");
        None
    }
}

impl fmt::Display for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.element, self.sizes.iter().format(","))
    }
}

/// Whether no dimension is named twice, and all are below `rank`.
pub(super) fn are_distinct(dimensions: &[u64], rank: usize) -> bool {
    let mut seen = vec![false; rank];
    dimensions.iter().all(|&it| it < rank as u64 && !std::mem::replace(&mut seen[it as usize], true))
}

fn layouts(shape: &Shape) -> Option<String> {
    match shape {
        Shape::Array { layout: None, .. } => None,
        Shape::Array { .. } => {
            let (rank, order) = (shape.rank()?, shape.minor_to_major()?);
            let fits = order.len() == rank && are_distinct(&order, rank);
            (!fits).then(|| format!("has the shape {shape}, whose layout does not name each dimension once"))
        }
        Shape::Tuple(elements) => elements.iter().find_map(layouts),
        Shape::Buffer(inner) => layouts(inner),
    }
}

/// For a value that is passed on as it is. A shape that the text leaves out agrees with any.
pub(super) fn differs(part: &str, found: Option<&Shape>, due: Option<&Shape>) -> Option<String> {
    let (found, due) = (found?, due?);
    require!(compatible(found, due), "has the {part} {found:#} where {due:#} is due");
    None
}

/// Layouts and dynamic sizes do not count.
pub(super) fn compatible(left: &Shape, right: &Shape) -> bool {
    match (left, right) {
        _ if std::ptr::eq(left, right) => true,
        (
            Shape::Array { element_type: a, dimensions: m, .. },
            Shape::Array { element_type: b, dimensions: n, .. },
        ) => a == b && (m == n || left.sizes().zip(right.sizes()).is_none_or(|(a, b)| a == b)),
        (Shape::Tuple(a), Shape::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| compatible(a, b))
        }
        (Shape::Buffer(a), Shape::Buffer(b)) => compatible(a, b),
        _ => false,
    }
}
