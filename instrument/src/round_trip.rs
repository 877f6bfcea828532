//! What a live module would lose on its way through text: some literals, and memory spaces.
//!
//! A literal stays in XLA's proto. Its constant gets a comment that names it, which every copy of the
//! constant carries along.

use hlo_parser::{Editor, Instruction, Module};

use crate::text::{list, restated};
use crate::{Error, Target};

/// Starts the `custom_call_target` that stands for a constant. `computation/name` follows.
pub const LITERAL_TARGET: &str = "hloprof literal ";

/// Marks each constant whose literal must be taken from the proto that `module` was printed from.
pub fn mark_literals(module: Module) -> Result<Module, Error> {
    let mut editor = Editor::new(&module);
    for op in module.instructions().filter(|op| op.is_inexact_constant()) {
        let mark = format!("/*{LITERAL_TARGET}{}/{}*/", op.computation().name(), op.name());
        let operation = format!("constant({}{mark})", op.arguments());
        editor.replace(op, &[restated(op, &list(op.shape()), &operation, |_| true)]);
    }
    if editor.is_empty() { Ok(module) } else { Ok(editor.finish()?) }
}

/// The text for XLA's parser, in which each marked constant is a custom call. XLA would fill an
/// elided one with values of its own, which takes as long as reading them.
pub fn text_to_hand_back(module: &Module, target: Target) -> Result<String, Error> {
    let mut editor = Editor::new(module);
    // Once a hook has changed a module, XLA takes the results' memory from the root's shape.
    // XLA:CPU has it only in the header.
    let result = module.entry_layout().map(|(_, result)| result);
    let result = result.filter(|result| target == Target::Cpu && result.has_memory_space());
    for op in module.instructions() {
        let shape = result.as_ref().filter(|_| op.id() == module.entry().root().id());
        let operation = match mark_of(op) {
            Some(mark) => format!("custom-call(), custom_call_target=\"{mark}\""),
            None if shape.is_some() => format!("{}({})", op.opcode(), op.arguments()),
            None => continue,
        };
        editor.replace(op, &[restated(op, &list(shape.cloned().or(op.shape())), &operation, |_| true)]);
    }
    Ok(if editor.is_empty() { module.text_for_xla() } else { editor.finish()?.text_for_xla() })
}

fn mark_of(op: Instruction<'_>) -> Option<&str> {
    let (_, comment) = (op.opcode() == "constant").then(|| op.arguments().rsplit_once("/*"))??;
    comment.strip_suffix("*/").filter(|mark| mark.starts_with(LITERAL_TARGET))
}

/// Whether the arguments and results of two builds have the same layouts, in the same memory.
pub fn have_one_layout(given: &Module, compiled: &Module, target: Target) -> bool {
    let described = |module: &Module| {
        let (parameters, result) = module.entry_layout()?;
        // XLA:CPU takes an argument from either memory, and drops which one was declared.
        let host = if target == Target::Cpu { ":S(5)" } else { "" };
        Some((list(parameters).replace(host, ""), result.to_string()))
    };
    described(given) == described(compiled)
}
