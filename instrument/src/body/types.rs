//! The type of a node: a shape that a copy can derive others from.

use std::rc::Rc;

use hlo_parser::{Shape, bits};
use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type<'m> {
    /// Empty for a tuple.
    pub element: &'m str,
    /// The rest of the shape's text.
    form: Rc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Float,
    Complex,
    Integer,
    Predicate,
    /// Tuples, and 8-bit floats, which have no arithmetic of their own.
    Other,
}

impl<'m> Type<'m> {
    pub fn of(shape: &Shape<'m>) -> Self {
        let element = shape.element_type().unwrap_or_default();
        Self { element, form: shape.to_string()[element.len()..].into() }
    }

    pub fn new(element: &'m str, form: &str) -> Self {
        Self { element, form: form.into() }
    }

    pub fn with_element(&self, element: &'m str) -> Self {
        Self { element, form: self.form.clone() }
    }

    pub fn is_scalar(&self) -> bool {
        self.form.starts_with("[]")
    }

    fn as_array(&self) -> Shape<'_> {
        let (dimensions, layout) = self.form.trim_start_matches('[').split_once(']').unwrap_or_default();
        Shape::Array { element_type: self.element, dimensions, layout: Some(layout) }
    }

    /// Of an array.
    pub fn sizes(&self) -> Vec<u64> {
        self.as_array().sizes().unwrap_or_default()
    }

    pub fn elements(&self) -> u64 {
        self.as_array().element_count().unwrap_or(1)
    }

    pub fn with_sizes(&self, sizes: &[u64]) -> Self {
        let layout = self.form.split_once(']').unwrap_or_default().1;
        Self::new(self.element, &format!("[{}]{layout}", sizes.iter().format(",")))
    }

    /// Longer in its first dimension, so that it has as many bytes as `larger`.
    pub fn stacked_to(&self, larger: &Self) -> Option<Self> {
        let (count, wanted) = (self.as_array().element_count()?, larger.as_array().element_count()?);
        let (mut sizes, times) = (self.sizes(), wanted.checked_div(count)?);
        *sizes.first_mut()? *= times;
        (self.element == larger.element && times * count == wanted).then(|| self.with_sizes(&sizes))
    }

    pub fn bits(&self) -> u32 {
        bits(self.element).unwrap_or_default()
    }

    pub fn family(&self) -> Family {
        match self.element {
            "f16" | "bf16" | "f32" | "f64" => Family::Float,
            "c64" | "c128" => Family::Complex,
            "pred" => Family::Predicate,
            name if name.starts_with(['s', 'u']) => Family::Integer,
            _ => Family::Other,
        }
    }

    pub fn has_arithmetic(&self) -> bool {
        matches!(self.family(), Family::Float | Family::Complex | Family::Integer)
    }
}

impl std::fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.element, self.form)
    }
}
