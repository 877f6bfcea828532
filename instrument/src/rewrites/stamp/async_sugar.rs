//! Repairs async collectives that XLA prints in one way and reads in another.
//!
//! It shortens an `async-start` of an `all-gather` to `all-gather-start`, but reads that as an older
//! opcode of the same name, and then rejects its shape.

use hlo_parser::{Instruction, OpClass};

use super::Stamper;
use crate::asynchronous::shorthand_for;
use crate::text::{Parameters, added, attributes, list, metadata, require_shape, restated};
use crate::{Error, restore};

/// XLA prints these among the wrapped op's attributes, but they are not that op's.
const OF_THE_START: [&str; 3] =
    ["control-predecessors", "output_to_operand_aliasing", "async_execution_thread"];

impl<'m> Stamper<'m> {
    /// Says whether it has edited anything.
    pub(super) fn spell_out_async(&mut self, done: Instruction<'m>) -> Result<bool, Error> {
        let start = done.operands().next().filter(|_| done.class() == OpClass::AsyncDone);
        let Some(start) = start.map(|operand| operand.instruction) else { return Ok(false) };
        let Some(wrapped) = shorthand_for(start) else { return Ok(false) };
        let Some(result) = start.shape().and_then(|it| it.element(&[1]).cloned()) else { return Ok(false) };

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

        let is_kept = |key: &str| {
            OF_THE_START.contains(&key)
                || matches!(key, "metadata" | "backend_config" | "frontend_attributes")
        };
        for (op, operation) in [
            (start, format!("async-start({}), calls=%{callee}", start.arguments())),
            (done, format!("async-done({})", done.arguments())),
        ] {
            restore::replace(&mut self.editor, op, &[restated(op, &list(op.shape()), &operation, is_kept)]);
        }
        Ok(true)
    }
}
