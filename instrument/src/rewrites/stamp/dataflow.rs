//! Stamps for XLA:CPU, which runs ops by data flow and ignores control edges.
//!
//! It does run a short computation in order, so each op moves into a call of stamp, op, stamp. A
//! marker value passes from each call to the next, so that no two timed ops compete for the cores.

use hlo_parser::{Computation, Instruction, Shape};

use super::Launch::InGraph;
use super::Stamper;
use crate::catalog::working;
use crate::text::{Parameters, added, control_predecessors, copy_of, list, require_shape, root_mark};
use crate::{Error, OpId, Site, restore};

/// A token has no buffer, so it would order nothing.
const MARKER: Shape = Shape::Array { element_type: "pred", dimensions: "", layout: None };

impl<'m> Stamper<'m> {
    pub(super) fn in_dataflow(&mut self, computation: Computation<'m>, is_entry: bool) -> Result<(), Error> {
        let mut marker = None;
        if let Some(first) = working(computation).next().filter(|_| is_entry) {
            let begin = self.stamp(Site::StepBegin, InGraph, MARKER, "");
            self.editor.insert_before(first, &begin.text);
            marker = Some(begin.name);
        }
        for op in working(computation) {
            if let Some(id) = self.catalog.stamped.get(op) {
                marker = Some(self.wrap(op, id, marker)?);
            }
        }
        if let Some(last) = computation.instructions().next_back().filter(|_| is_entry) {
            // Ops that are not timed are outside the chain of markers, but the result waits for them.
            let result = (!self.options.ops.is_everything()).then(|| computation.root().name().to_owned());
            let operands = list(marker.into_iter().chain(result).map(|name| format!("%{name}")));
            let end = self.stamp(Site::StepEnd, InGraph, MARKER, &operands);
            self.editor.insert_after(last, &end.text);
        }
        if self.catalog.stamped.get(computation.root()).is_none() {
            self.editor.mark_root(computation);
        }
        Ok(())
    }

    /// Returns the name of the marker that says that `op` is done.
    fn wrap(&mut self, op: Instruction<'m>, id: OpId, after: Option<String>) -> Result<String, Error> {
        let (name, shape) = (op.name(), require_shape(op.shape(), op)?);
        let callee = self.names.fresh(&added(name), "timed");
        let [inner, pair, call, done] =
            ["run", "pair", "call", "done"].map(|role| self.names.fresh(name, role));

        let mut parameters = Parameters::default();
        let mut arguments = Vec::new();
        for operand in op.operands() {
            let shape = require_shape(operand.shape(), operand.instruction)?;
            arguments.push(parameters.receive(operand.to_string(), &shape, name, &mut self.names));
        }
        let turn = after.map_or(String::new(), |marker| {
            parameters.receive(format!("%{marker}"), &MARKER, name, &mut self.names)
        });

        let open = self.stamp(Site::Between { closes: None, opens: Some(id) }, InGraph, "token[]", &turn);
        let close = self.stamp(Site::Between { closes: Some(id), opens: None }, InGraph, MARKER, "");
        let mut body = parameters.definitions;
        body.extend([
            open.text,
            copy_of(op, &inner, &list(arguments))?,
            close.text,
            format!("ROOT %{pair} = ({shape}, {MARKER}) tuple(%{inner}, %{})", close.name),
        ]);
        self.editor.define_before(op.computation(), &callee, &body);

        let control = control_predecessors(op.control_predecessors().map(Instruction::name));
        let operands = list(parameters.passed);
        let replacement = [
            format!("%{call} = ({shape}, {MARKER}) call({operands}), to_apply=%{callee}{control}"),
            format!("%{done} = {MARKER} get-tuple-element(%{call}), index=1"),
            format!("{}%{name} = {shape} get-tuple-element(%{call}), index=0", root_mark(op)),
        ];
        restore::replace(&mut self.editor, op, &replacement);
        Ok(done)
    }
}
