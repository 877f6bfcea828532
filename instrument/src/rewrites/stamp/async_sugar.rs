//! Repairs async collectives that XLA prints in one way and reads in another.
//!
//! It shortens an `async-start` of an `all-gather` to `all-gather-start`, but reads that as an older
//! opcode of the same name, and then rejects its shape.

use hlo_parser::{Instruction, OpClass, Shape};

use super::Stamper;
use crate::text::{Parameters, added, attributes, list, metadata, require_shape};
use crate::{Error, restore};

const ALSO_REAL_OPCODES: [&str; 4] = ["all-gather", "all-reduce", "collective-permute", "copy"];
/// XLA prints these among the wrapped op's attributes, but they are not that op's.
const OF_THE_START: [&str; 3] =
    ["control-predecessors", "output_to_operand_aliasing", "async_execution_thread"];

/// The opcode that `start` wraps, and its result, if XLA would misread it.
fn misread(start: Instruction<'_>) -> Option<(&str, Shape<'_>)> {
    let wrapped =
        start.opcode().strip_suffix("-start").filter(|opcode| ALSO_REAL_OPCODES.contains(opcode))?;
    let shape = start.shape()?;
    let Shape::Tuple(taken) = shape.element(&[0])? else { return None };
    // With several operands, the older opcodes but one have the same shape.
    let is_sugar = taken.len() == start.operands().len() && (taken.len() == 1 || wrapped == "all-reduce");
    let takes_tuple = start.operands().any(|operand| matches!(operand.shape(), Some(Shape::Tuple(_))));
    Some((wrapped, shape.element(&[1]).filter(|_| is_sugar && !takes_tuple)?.clone()))
}

impl<'m> Stamper<'m> {
    /// Says whether it has edited anything.
    pub(super) fn spell_out_async(&mut self, done: Instruction<'m>) -> Result<bool, Error> {
        let start = done.operands().next().filter(|_| done.class() == OpClass::AsyncDone);
        let Some(start) = start.map(|operand| operand.instruction) else { return Ok(false) };
        let Some((wrapped, result)) = misread(start) else { return Ok(false) };

        let [callee, inner] =
            [added(start.name()), start.name().to_owned()].map(|it| self.names.fresh(&it, "wrapped"));
        let (mut parameters, mut arguments) = (Parameters::default(), Vec::new());
        for (number, operand) in start.operands().enumerate() {
            let shape = require_shape(operand.shape(), start)?;
            arguments.push(parameters.receive(number.to_string(), &shape, start.name(), &mut self.names));
        }
        let own = attributes(start.attributes(), |key| !OF_THE_START.contains(&key) && key != "metadata");
        let mut body = parameters.definitions;
        body.push(format!("ROOT %{inner} = {result} {wrapped}({}){own}{}", list(arguments), metadata(start)));
        self.editor.define_before(start.computation(), &callee, &body);

        for (op, opcode, calls) in
            [(start, "start", format!(", calls=%{callee}")), (done, "done", String::new())]
        {
            let is_kept = |key: &str| {
                OF_THE_START.contains(&key)
                    || matches!(key, "metadata" | "backend_config" | "frontend_attributes")
            };
            let line = format!(
                "{}%{} = {} async-{opcode}({}){calls}{}",
                if op.is_marked_root() { "ROOT " } else { "" },
                op.name(),
                list(op.shape()),
                op.arguments(),
                attributes(op.attributes(), is_kept),
            );
            restore::replace(&mut self.editor, op, &[line]);
        }
        Ok(true)
    }
}
