//! Writes the instructions that take a fusion's place.

use hlo_parser::{Instruction, InstructionId, OpClass, Operand, Shape};
use rustc_hash::FxHashMap;

use super::emitter;
use super::order::Order;
use crate::body::{Draft, Fusion, destinations, written_operands};
use crate::text::{
    Parameters, added, control_predecessors, copy_of, list, metadata, require_shape, root_mark,
};
use crate::{Error, Timing, restore};

pub(super) struct Splitter<'a, 'm> {
    fusion: Fusion<'m>,
    draft: &'a mut Draft<'m>,
    /// How the fusion's caller refers to each value of the body.
    values: FxHashMap<InstructionId, String>,
    /// The fusion's control edges, which every kernel that stands for it inherits.
    control: String,
    lines: Vec<String>,
}

impl<'a, 'm> Splitter<'a, 'm> {
    pub fn new(fusion: Fusion<'m>, draft: &'a mut Draft<'m>) -> Self {
        let bound = fusion.body.parameters().into_iter().zip(fusion.op.operands());
        let values = bound.map(|(parameter, operand)| (parameter.id(), operand.to_string())).collect();
        let control = control_predecessors(fusion.op.control_predecessors().map(Instruction::name));
        Self { fusion, draft, values, control, lines: Vec::new() }
    }

    pub fn run(mut self) -> Result<(), Error> {
        self.draft.catalog.stamped.remove(self.fusion.op);
        let whole = if self.draft.options.also_run_whole {
            Some(self.whole()?)
        } else {
            self.draft.note(self.fusion.id, Some("split: it no longer runs as one kernel"));
            restore::remove(&mut self.draft.editor, self.fusion.body);
            None
        };

        let order = Order::of(self.fusion.body, &self.draft.graph);
        for &op in &order.steps {
            match (op.class(), op.opcode()) {
                (_, "parameter" | "constant") => {}
                (OpClass::Free, _) => self.hoist(op)?,
                _ => self.kernel(op, order.in_place.contains(&op.id()))?,
            }
        }
        let mut outputs = Vec::new();
        for output in &order.outputs {
            let value = self.value(output.value)?;
            let shape = require_shape(output.value.shape(), output.value.instruction)?;
            outputs.push(if output.staged { self.copy(&value, &shape) } else { value });
        }
        self.gather(outputs, whole)?;
        restore::replace(&mut self.draft.editor, self.fusion.op, &self.lines);
        Ok(())
    }

    /// Runs the fusion as it was, on copies of the operands that it writes into.
    fn whole(&mut self) -> Result<String, Error> {
        let written = written_operands(self.fusion.op);
        let mut arguments = Vec::new();
        for (number, operand) in self.fusion.op.operands().enumerate() {
            let (value, shape) = (operand.to_string(), require_shape(operand.shape(), operand.instruction)?);
            arguments.push(if written.contains(&number) { self.copy(&value, &shape) } else { value });
        }
        let name = self.draft.names.fresh(self.fusion.op.name(), "whole");
        self.lines.push(copy_of(self.fusion.op, &name, &list(arguments))? + &self.control);
        self.draft.catalog.stamped.insert(self.fusion.op, name.clone(), self.fusion.id);
        Ok(name)
    }

    /// The name that `op` gets outside the body. It is `op`'s own once the body is gone.
    fn outer_name(&mut self, op: Instruction) -> String {
        let is_free = !self.draft.options.also_run_whole && self.draft.names.is_unique(op);
        if is_free { op.name().to_owned() } else { self.draft.names.fresh(op.name(), "alone") }
    }

    /// Moves an op that does no work out of the body.
    fn hoist(&mut self, op: Instruction<'m>) -> Result<(), Error> {
        let arguments = match op.opcode() {
            "constant" => op.arguments().to_owned(),
            _ => list(op.operands().map(|operand| self.value(operand)).collect::<Result<Vec<_>, _>>()?),
        };
        let name = self.outer_name(op);
        self.lines.push(copy_of(op, &name, &arguments)?);
        self.values.insert(op.id(), format!("%{name}"));
        Ok(())
    }

    fn value(&mut self, operand: Operand<'m>) -> Result<String, Error> {
        // Only a constant can be missing: it stays inside the kernels until a buffer of it is needed.
        if !self.values.contains_key(&operand.instruction.id()) {
            self.hoist(operand.instruction)?;
        }
        let path: String = operand.path.iter().map(|index| format!("#{index}")).collect();
        Ok(format!("{}{path}", self.values[&operand.instruction.id()]))
    }

    fn copy(&mut self, value: &str, shape: &Shape) -> String {
        let name = self.draft.names.fresh(self.fusion.op.name(), format_args!("copy{}", self.lines.len()));
        self.lines.push(format!("%{name} = {shape} copy({value}){}", self.control));
        self.draft.add(&name, self.fusion.kernel(), Timing::Scaffold);
        format!("%{name}")
    }

    fn kernel(&mut self, op: Instruction<'m>, in_place: bool) -> Result<(), Error> {
        let (mut parameters, mut constants, mut arguments) = (Parameters::default(), Vec::new(), Vec::new());
        for (index, operand) in op.operands().enumerate() {
            let (source, is_written) = (operand.instruction, index < destinations(op));
            if source.opcode() == "constant" && !is_written {
                let name = self.draft.names.fresh(op.name(), format_args!("const{index}"));
                constants.push(copy_of(source, &name, source.arguments())?);
                arguments.push(format!("%{name}"));
                continue;
            }
            let (mut value, shape) = (self.value(operand)?, require_shape(operand.shape(), source)?);
            if is_written && !in_place {
                value = self.copy(&value, &shape);
            }
            arguments.push(parameters.receive(value, &shape, op.name(), &mut self.draft.names));
        }
        let (callee, inner) =
            (self.draft.names.fresh(&added(op.name()), "piece"), self.draft.names.fresh(op.name(), "op"));
        let mut body = parameters.definitions;
        body.append(&mut constants);
        body.push(format!("ROOT {}", copy_of(op, &inner, &list(arguments))?));
        self.draft.editor.define_before(self.fusion.op.computation(), &callee, &body);

        let (name, shape) = (self.outer_name(op), require_shape(op.shape(), op)?);
        let (kind, config) = emitter::choose(op, self.fusion.op, self.draft.options.target)
            .expect("no emitter is an obstacle to splitting");
        let (operands, metadata) = (list(parameters.passed), metadata(op));
        self.lines.push(format!(
            "%{name} = {shape} fusion({operands}), kind={kind}, calls=%{callee}{}{metadata}{config}",
            self.control
        ));
        self.values.insert(op.id(), format!("%{name}"));
        if let Some(id) = self.draft.catalog.id(op) {
            self.draft.catalog.set(id, Timing::Alone, None);
            self.draft.catalog.stamped.insert(self.fusion.op, name, id);
        }
        Ok(())
    }

    /// Gives the result the fusion's name, so that its users and control successors stay as they are.
    fn gather(&mut self, mut outputs: Vec<String>, whole: Option<String>) -> Result<(), Error> {
        let (name, shape) = (self.fusion.op.name(), require_shape(self.fusion.op.shape(), self.fusion.op)?);
        if let (Shape::Tuple(elements), true) = (&shape, self.fusion.body.root().opcode() != "tuple") {
            let tuple = std::mem::take(&mut outputs).concat();
            for (index, element) in elements.iter().enumerate() {
                let part = self.draft.names.fresh(name, format_args!("out{index}"));
                self.lines.push(format!("%{part} = {element} get-tuple-element({tuple}), index={index}"));
                outputs.push(format!("%{part}"));
            }
        }
        let opcode = if matches!(shape, Shape::Tuple(_)) { "tuple" } else { "bitcast" };
        let (root, control) = (root_mark(self.fusion.op), control_predecessors(whole));
        self.lines.push(format!("{root}%{name} = {shape} {opcode}({}){control}", list(outputs)));
        Ok(())
    }
}
