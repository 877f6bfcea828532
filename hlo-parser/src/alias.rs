//! Which results share a buffer with which parameters or operands.

use crate::grammar::value::aliases;
use crate::{Instruction, Module};

/// One entry of `{ {1}: (0, {}, may-alias) }`. The paths are tuple indices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    pub output_path: Vec<usize>,
    /// The number of the parameter or operand.
    pub input: usize,
    pub input_path: Vec<usize>,
}

fn read(attribute: Option<&str>) -> Option<Vec<Alias>> {
    attribute.map_or(Some(Vec::new()), |text| Some(aliases(text).ok()?.1))
}

impl Module {
    /// Its `input_output_alias`. `None` if that is ill-formed.
    pub fn aliases(&self) -> Option<Vec<Alias>> {
        read(self.attribute("input_output_alias"))
    }

    /// Whether a result shares its buffer with a parameter.
    pub fn has_aliases(&self) -> bool {
        self.aliases().is_none_or(|aliases| !aliases.is_empty())
    }

    /// Whether it may write into an argument: it has aliases, or names buffer donors.
    pub fn donates(&self) -> bool {
        self.has_aliases() || self.attribute("buffer_donor").is_some()
    }
}

impl Instruction<'_> {
    /// Its `output_to_operand_aliasing`. `None` if that is ill-formed.
    pub fn aliases(self) -> Option<Vec<Alias>> {
        read(self.attribute("output_to_operand_aliasing"))
    }
}
