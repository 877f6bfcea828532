//! Shapes, as views of their text.

use std::borrow::Cow;
use std::fmt;

/// The type of an instruction's result.
///
/// It prints in XLA's form, without comments. The alternate form, `{:#}`, leaves layouts out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    /// `dimensions` is the text between the brackets; `layout` includes its braces.
    Array {
        element_type: &'a str,
        dimensions: &'a str,
        layout: Option<&'a str>,
    },
    Tuple(Vec<Shape<'a>>),
    Buffer(Box<Shape<'a>>),
}

impl<'a> Shape<'a> {
    /// The shape that `text` starts with, and the text after it.
    pub fn parse_leading(text: &'a str) -> Option<(Self, &'a str)> {
        crate::grammar::shape::shape(text, 0).ok().map(|(rest, shape)| (shape, rest))
    }

    /// The part that a path of tuple indices names.
    pub fn element(&self, path: &[usize]) -> Option<&Self> {
        path.iter().try_fold(self, |shape, &index| match shape {
            Self::Tuple(elements) => elements.get(index),
            _ => None,
        })
    }

    /// Each part that is no tuple, with its path, in order.
    pub fn leaves(&self) -> Vec<(Vec<usize>, &Self)> {
        let Self::Tuple(elements) = self else { return vec![(Vec::new(), self)] };
        let below = |(index, element): (usize, _)| {
            Self::leaves(element).into_iter().map(move |(path, leaf)| ([vec![index], path].concat(), leaf))
        };
        elements.iter().enumerate().flat_map(below).collect()
    }

    /// Of an array.
    pub fn element_type(&self) -> Option<&'a str> {
        if let Self::Array { element_type, .. } = self { Some(element_type) } else { None }
    }

    /// The sizes of an array, unless one is dynamic.
    pub fn sizes(&self) -> Option<Vec<u64>> {
        match self {
            Self::Array { dimensions, .. } => numbers(dimensions),
            _ => None,
        }
    }

    /// How many dimensions an array has.
    pub fn rank(&self) -> Option<usize> {
        let Self::Array { dimensions, .. } = self else { return None };
        Some(without_comments(dimensions).split(',').filter(|size| !size.trim().is_empty()).count())
    }

    /// How many elements an array has, unless a size is dynamic.
    pub fn element_count(&self) -> Option<u64> {
        Some(self.sizes()?.into_iter().fold(1, u64::saturating_mul))
    }

    /// The bytes of all its arrays, with small elements packed. A token has none.
    pub fn byte_size(&self) -> Option<u64> {
        match self {
            Self::Array { element_type: "token", .. } => Some(0),
            Self::Array { element_type, .. } => {
                let bits = if *element_type == "pred" { 8 } else { bits(element_type)? };
                Some(self.element_count()?.saturating_mul(bits.into()).div_ceil(8))
            }
            Self::Tuple(elements) => {
                elements.iter().try_fold(0_u64, |sum, element| Some(sum.saturating_add(element.byte_size()?)))
            }
            Self::Buffer(inner) => inner.byte_size(),
        }
    }

    /// An array's dimensions, from the one that varies fastest in memory to the slowest.
    pub fn minor_to_major(&self) -> Option<Vec<u64>> {
        match self {
            Self::Array { layout: Some(layout), .. } => {
                numbers(without_comments(layout)[1..].split([':', '}']).next()?)
            }
            _ => Some((0..self.sizes()?.len() as u64).rev().collect()),
        }
    }

    /// Whether any array in it packs several elements into a byte, as `s4` and `f4e2m1fn` do.
    pub fn has_sub_byte_elements(&self) -> bool {
        self.any_element_type(|name| bits(name).is_some_and(|bits| bits < 8))
    }

    /// Whether any array in it lies outside the device's ordinary memory.
    pub fn has_memory_space(&self) -> bool {
        self.any_layout(|layout| layout.contains("S("))
    }

    /// Whether any array in it lies in the host's memory.
    pub fn is_on_host(&self) -> bool {
        self.any_layout(|layout| layout.contains("S(5)"))
    }

    /// Whether any layout in it says more than an order of dimensions, such as tiles or a memory space.
    pub fn has_layout_attributes(&self) -> bool {
        self.any_layout(|layout| layout.contains(':'))
    }

    fn any_layout(&self, test: impl Fn(&str) -> bool) -> bool {
        self.leaves()
            .into_iter()
            .any(|(_, leaf)| matches!(leaf, Self::Array { layout: Some(it), .. } if test(it)))
    }

    /// Complex numbers count.
    pub(crate) fn has_floats(&self) -> bool {
        self.any_element_type(|name| name.starts_with(['f', 'b', 'c']))
    }

    pub(crate) fn any_element_type(&self, test: fn(&str) -> bool) -> bool {
        match self {
            Self::Array { element_type, .. } => test(element_type),
            Self::Tuple(elements) => elements.iter().any(|element| element.any_element_type(test)),
            Self::Buffer(inner) => inner.any_element_type(test),
        }
    }
}

/// The width in an element type's name: 16 for `bf16`. `pred` has none.
pub fn bits(element_type: &str) -> Option<u32> {
    element_type.split(|c: char| !c.is_ascii_digit()).find(|part| !part.is_empty())?.parse().ok()
}

fn without_comments(mut text: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    while let Some(at) = text.bytes().position(|byte| byte == b'/') {
        let after = crate::grammar::skip_trivia(&text[at..]);
        kept += &text[..at];
        text = if after.len() < text.len() - at { after } else { &after[1..] };
    }
    if kept.is_empty() { text.into() } else { (kept + text).into() }
}

/// The numbers of a list such as `2, 3`.
pub(crate) fn numbers(list: &str) -> Option<Vec<u64>> {
    without_comments(list)
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(|item| item.parse().ok())
        .collect()
}

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array { element_type, dimensions, layout } => {
                write!(f, "{element_type}[{}]", without_comments(dimensions))?;
                f.write_str(&without_comments(layout.filter(|_| !f.alternate()).unwrap_or_default()))
            }
            Self::Tuple(elements) => {
                f.write_str("(")?;
                for (index, element) in elements.iter().enumerate() {
                    f.write_str(if index == 0 { "" } else { ", " })?;
                    element.fmt(f)?;
                }
                f.write_str(")")
            }
            Self::Buffer(inner) => {
                f.write_str("b(")?;
                inner.fmt(f)?;
                f.write_str(")")
            }
        }
    }
}
