//! Gives a module the signature that JAX can call: plain arrays in, and plain arrays out.
//!
//! An array of another layout crosses the boundary with its dimensions in memory order, and a bitcast
//! gives it its layout. So its bytes lie as they did in the program, whatever layouts JAX can make.

use std::fmt;

use hlo_parser::{Instruction, Module, Shape, bits};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::assemble::{self, auxiliary_copy};
use super::needs::{self, Need};
use crate::Error;
use crate::text::{Names, list, require_shape};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Array {
    pub element_type: String,
    pub sizes: Vec<u64>,
    /// Its dimensions from the slowest in memory to the fastest: the order in which it is passed.
    pub major_to_minor: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Input {
    /// The parameter's, with `#1` for an element of a tuple.
    pub name: String,
    /// What the framework called it, such as `params['w']`.
    pub label: Option<String>,
    pub array: Array,
    pub need: Need,
    /// The output that takes over its buffer.
    pub donated_to: Option<usize>,
    #[serde(skip)]
    parameter: usize,
    #[serde(skip)]
    path: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Runnable {
    pub module: Module,
    pub inputs: Vec<Input>,
    /// One is the result itself, and any other number a tuple.
    pub outputs: Vec<Array>,
}

fn is_token(shape: &Shape) -> bool {
    matches!(shape, Shape::Array { element_type: "token", .. })
}

/// Its leaves without the tokens, each with its path.
fn arrays<'s, 'm>(shape: &'s Shape<'m>) -> Vec<(Vec<usize>, &'s Shape<'m>)> {
    shape.leaves().into_iter().filter(|(_, leaf)| !is_token(leaf)).collect()
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.element_type, self.sizes.iter().join(","))
    }
}

impl Array {
    /// As a host holds it, with at least a byte for each element.
    pub fn bytes(&self) -> u64 {
        let element = bits(&self.element_type).unwrap_or(1).div_ceil(8);
        self.sizes.iter().fold(element.into(), |bytes, &size| bytes.saturating_mul(size))
    }

    fn of(shape: &Shape, op: Instruction) -> Result<Self, Error> {
        let (sizes, order) = (shape.sizes(), shape.minor_to_major());
        if let (Shape::Array { element_type, .. }, Some(sizes), Some(order)) = (shape, sizes, order)
            && order.iter().copied().sorted().eq(0..sizes.len() as u64)
        {
            let major_to_minor = order.into_iter().rev().map(|axis| axis as usize).collect();
            return Ok(Self { element_type: (*element_type).to_owned(), sizes, major_to_minor });
        }
        Err(Error::CannotReplay(format!("`{}` holds {shape}, which is no array of fixed size", op.name())))
    }

    fn is_row_major(&self) -> bool {
        self.major_to_minor.is_sorted()
    }

    /// The row-major shape with the same bytes as `shape`.
    fn in_memory_order(&self, shape: &Shape) -> String {
        let Shape::Array { layout: Some(layout), .. } = shape else { return shape.to_string() };
        let sizes = list(self.major_to_minor.iter().map(|&axis| self.sizes[axis]));
        let details = &layout[layout.find([':', '}']).unwrap_or_default()..];
        format!("{}[{sizes}]{{{}{details}", self.element_type, list((0..self.sizes.len()).rev()))
    }
}

pub(super) fn inputs(module: &Module) -> Result<Vec<Input>, Error> {
    let (needs, mut inputs) = (needs::of_inputs(module), Vec::new());
    for (parameter, op) in module.entry().parameters().into_iter().enumerate() {
        let shape = require_shape(op.shape(), op)?;
        for (path, leaf) in arrays(&shape) {
            inputs.push(Input {
                name: hlo_parser::Operand { instruction: op, path: &path }.to_string().split_off(1),
                label: op.op_name().filter(|_| path.is_empty()),
                array: Array::of(leaf, op)?,
                need: needs.get(&(op.id(), path.clone())).copied().unwrap_or_default(),
                donated_to: None,
                parameter,
                path,
            });
        }
    }
    Ok(inputs)
}

pub(super) fn flatten(module: &Module, can_donate: bool) -> Result<Runnable, Error> {
    let (entry, mut inputs) = (module.entry(), inputs(module)?);
    let result = require_shape(entry.root().shape(), entry.root())?;
    let leaves = arrays(&result);
    let outputs: Vec<_> = leaves.iter().map(|(_, leaf)| Array::of(leaf, entry.root())).try_collect()?;

    let numbers: FxHashMap<_, _> = inputs.iter().map(|it| (it.parameter, it.path.clone())).zip(0..).collect();
    let ill_formed = || Error::CannotReplay("its `input_output_alias` is ill-formed".to_owned());
    for alias in module.aliases().ok_or_else(ill_formed)? {
        let output = leaves.binary_search_by(|(path, _)| path.cmp(&alias.output_path));
        match (numbers.get(&(alias.input, alias.input_path)), output) {
            (Some::<&usize>(&input), Ok(output)) => inputs[input].donated_to = Some(output),
            _ if result.element(&alias.output_path).is_some_and(is_token) => {}
            _ => return Err(ill_formed()),
        }
    }

    let mut writer =
        Writer { names: Names::new(module), lines: Vec::new(), inputs: &inputs, next: 0, can_donate };
    for op in entry.parameters() {
        writer.receive(op.name().to_owned(), &require_shape(op.shape(), op)?);
    }
    let others = || entry.instructions().filter(|op| op.opcode() != "parameter");
    for op in others() {
        let text = module.slice(op.span());
        let unmarked = text.strip_prefix("ROOT").filter(|_| op.is_marked_root());
        writer.lines.push((op.name().to_owned(), unmarked.unwrap_or(text).trim_ascii_start().to_owned()));
    }
    let root = writer.give_back(entry.root().name(), &result, &outputs);
    let marked = |(name, line): (String, String)| if name == root { format!("ROOT {line}") } else { line };
    let lines: Vec<_> = writer.lines.into_iter().map(marked).collect();

    let mut header = assemble::header(module, |key| matches!(key, "replica_count" | "num_partitions"));
    inputs.iter_mut().for_each(|input| input.donated_to = input.donated_to.filter(|_| can_donate));
    let alias = |(number, input): (usize, &Input)| {
        let output = list(Some(input.donated_to?).filter(|_| outputs.len() > 1));
        Some(format!("{{{output}}}: ({number}, {{}}, may-alias)"))
    };
    match list(inputs.iter().enumerate().filter_map(alias)) {
        none if none.is_empty() => {}
        aliases => header += &format!(", input_output_alias={{ {aliases} }}"),
    }
    Ok(Runnable { module: assemble::module(module, &header, others(), &lines)?, inputs, outputs })
}

struct Writer<'a> {
    names: Names,
    /// Each with the name that it defines.
    lines: Vec<(String, String)>,
    inputs: &'a [Input],
    /// The place in `inputs` of the next array.
    next: usize,
    can_donate: bool,
}

impl Writer<'_> {
    /// Defines `name` from as many new parameters as `shape` has arrays.
    fn receive(&mut self, name: String, shape: &Shape) -> String {
        let operation = match shape {
            _ if is_token(shape) => "after-all()".to_owned(),
            Shape::Tuple(elements) => {
                let mut parts = Vec::new();
                for (index, element) in elements.iter().enumerate() {
                    let part = self.names.fresh(&name, format_args!("part{index}"));
                    parts.push(self.receive(part, element));
                }
                format!("tuple({})", list(parts))
            }
            _ => self.receive_array(&name, shape),
        };
        self.lines.push((name.clone(), format!("%{name} = {shape} {operation}")));
        format!("%{name}")
    }

    fn receive_array(&mut self, name: &str, shape: &Shape) -> String {
        let (input, parameter) = (&self.inputs[self.next], format!("parameter({})", self.next));
        self.next += 1;
        let needs_copy = input.donated_to.is_some() && !self.can_donate;
        if input.array.is_row_major() && !needs_copy {
            return parameter;
        }
        let passed = input.array.in_memory_order(shape);
        let mut value = self.define(name, "passed", &format!("{passed} {parameter}"));
        if needs_copy {
            let (copy, line) = auxiliary_copy(&value, &passed, &mut self.names);
            self.lines.push((copy.clone(), line));
            value = copy;
        }
        format!("bitcast(%{value})")
    }

    /// Returns the name of the new root.
    fn give_back(&mut self, root: &str, result: &Shape, outputs: &[Array]) -> String {
        let leaves = arrays(result);
        let is_flat = match result {
            Shape::Tuple(elements) => {
                elements.len() != 1 && elements.iter().eq(leaves.iter().map(|leaf| leaf.1))
            }
            _ => outputs.len() == 1,
        };
        if is_flat && outputs.iter().all(Array::is_row_major) {
            return root.to_owned();
        }
        let parts = leaves.iter().zip(outputs).map(|((path, _), it)| self.output(root, result, path, it));
        let (mut names, shapes): (Vec<_>, Vec<_>) = parts.unzip();
        if names.len() == 1 {
            return names.remove(0);
        }
        let values = list(names.iter().map(|name| format!("%{name}")));
        self.define(root, "returned", &format!("({}) tuple({values})", list(shapes)))
    }

    /// The name and the shape of one array of the result, in memory order.
    fn output(&mut self, root: &str, result: &Shape, path: &[usize], array: &Array) -> (String, String) {
        let (mut name, mut shape) = (root.to_owned(), result);
        for &index in path {
            shape = shape.element(&[index]).unwrap_or(shape);
            name =
                self.define(root, "returned", &format!("{shape} get-tuple-element(%{name}), index={index}"));
        }
        let passed = array.in_memory_order(shape);
        if !array.is_row_major() {
            name = self.define(root, "returned", &format!("{passed} bitcast(%{name})"));
        }
        (name, passed)
    }

    fn define(&mut self, base: &str, role: &str, definition: &str) -> String {
        let name = self.names.fresh(base, role);
        self.lines.push((name.clone(), format!("%{name} = {definition}")));
        name
    }
}
