//! Checks that what is said to share a buffer exists, and fits.

use hlo_parser::{Alias, Instruction, Shape};
use rustc_hash::FxHashSet;

use super::Facts;
use super::shapes::compatible;
use crate::text::list;

/// `noun` says what `inputs` are. A shape that the text leaves out is `None`.
fn check(
    alias: &Alias,
    (result, inputs): (&Shape, &[Option<&Shape>]),
    noun: &str,
    fits: impl Fn(&Shape, &Shape) -> bool,
) -> Option<String> {
    let Alias { output_path, input: number, input_path } = alias;
    let output = result.element(output_path);
    require!(output.is_some(), "aliases {{{}}} of its result, which has no such part", list(output_path));
    require!(*number < inputs.len(), "aliases {noun} {number}, but there are {}", inputs.len());
    let input = inputs[*number]?.element(input_path);
    require!(input.is_some(), "aliases {{{}}} of {noun} {number}, which has no such part", list(input_path));
    let (output, input) = (output?, input?);
    require!(fits(output, input), "aliases its result {output:#} to {input:#} of {noun} {number}");
    None
}

/// Its `output_to_operand_aliasing`, whose paths lead into `result`.
pub(super) fn of_op(op: Instruction, result: Option<&Shape>, facts: &Facts) -> Option<String> {
    let (aliases, result) = (op.aliases().filter(|aliases| !aliases.is_empty())?, result?);
    let inputs: Vec<_> = op.operands().map(|operand| facts.shapes.operand(operand)).collect();
    let fits = |output: &Shape, input: &Shape| {
        // Pinning turns an array into a buffer.
        let is_buffer =
            |shape: &Shape| shape.leaves().iter().any(|(_, leaf)| matches!(leaf, Shape::Buffer(_)));
        compatible(output, input)
            || is_buffer(output)
            || is_buffer(input)
            || op.frontend_attribute("xla_skip_custom_call_alias_shape_check").is_some()
    };
    aliases.iter().find_map(|alias| check(alias, (result, &inputs), "operand", fits))
}

/// The header's `input_output_alias`. A donated buffer may change its shape, but not its size.
pub(super) fn of_module(facts: &Facts) -> Option<String> {
    let entry = facts.module.entry();
    let (aliases, result) = (facts.module.aliases()?, facts.shapes.result(entry.root())?);
    let inputs: Vec<_> = facts.parameters(entry).iter().map(|&it| facts.shapes.result(it)).collect();
    let fits = |output: &Shape, input: &Shape| {
        compatible(output, input) || plain_bytes(output).zip(plain_bytes(input)).is_none_or(|(a, b)| a == b)
    };
    let mut taken = FxHashSet::default();
    aliases.iter().find_map(|alias| {
        require!(taken.insert((alias.input, &alias.input_path)), "aliases parameter {} twice", alias.input);
        check(alias, (result, &inputs), "parameter", fits)
    })
}

/// The size of an array, unless tiles or packing make it depend on the back end.
fn plain_bytes(shape: &Shape) -> Option<u64> {
    let is_plain = matches!(shape, Shape::Array { .. })
        && !shape.has_layout_attributes()
        && !shape.has_sub_byte_elements();
    shape.byte_size().filter(|_| is_plain)
}
