//! Typed access to the attributes that have a syntax of their own. Each is `None` if absent or ill-formed.

use crate::{Instruction, Shape};

/// A fusion's `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FusionKind {
    Loop,
    Input,
    Output,
    /// [`crate::BackendConfig::fusion_kind`] says what runs it.
    Custom,
}

impl<'m> Instruction<'m> {
    pub fn fusion_kind(self) -> Option<FusionKind> {
        match self.attribute("kind")? {
            "kLoop" => Some(FusionKind::Loop),
            "kInput" => Some(FusionKind::Input),
            "kOutput" => Some(FusionKind::Output),
            "kCustom" => Some(FusionKind::Custom),
            _ => None,
        }
    }

    pub fn custom_call_target(self) -> Option<String> {
        self.text_attribute("custom_call_target")
    }

    /// The size of its `window` in each dimension.
    pub fn window_sizes(self) -> Option<Vec<u64>> {
        self.window_field("size=")
    }

    /// The stride of its `window` in each dimension. `None` too if it is dilated.
    pub fn window_strides(self) -> Option<Vec<u64>> {
        let strides = self.window_field("stride=").or_else(|| Some(vec![1; self.window_sizes()?.len()]));
        strides.filter(|_| self.window_field("hs_dilate=").is_none())
    }

    fn window_field(self, key: &str) -> Option<Vec<u64>> {
        let values = self.attribute("window")?.split_once(key)?.1.split([' ', '}']).next()?;
        values.split('x').map(|value| value.parse().ok()).collect()
    }

    /// Which dimension of a convolution's filter counts the output features, by its `dim_labels`.
    pub fn filter_output_dimension(self) -> Option<usize> {
        self.attribute("dim_labels")?.split_once('_')?.1.find('o')
    }

    /// For each dimension of a `slice`: its start, its limit, and its stride if that is written.
    pub fn slice_ranges(self) -> Option<Vec<Vec<i64>>> {
        groups(self.attribute("slice")?, ',', ':')
    }

    /// For each dimension of a `pad`: low, high, and interior if that is written.
    pub fn padding(self) -> Option<Vec<Vec<i64>>> {
        groups(self.attribute("padding")?, 'x', '_')
    }

    pub fn operand_layout_constraints(self) -> Option<Vec<Shape<'m>>> {
        let mut rest = self.attribute("operand_layout_constraints")?.strip_prefix('{')?;
        let mut shapes = Vec::new();
        while let Some((shape, after)) = Shape::parse_leading(rest) {
            shapes.push(shape);
            rest = after.trim_ascii_start().trim_start_matches(',');
        }
        (rest.trim_ascii() == "}").then_some(shapes)
    }
}

/// Reads a value such as `0_1x2_3`, in which `between` parts the dimensions and `within` their numbers.
fn groups(text: &str, between: char, within: char) -> Option<Vec<Vec<i64>>> {
    let number = |text: &str| text.trim_matches(['{', '}', '[', ']', ' ']).parse().ok();
    text.split(between).map(|group| group.split(within).map(number).collect()).collect()
}
