//! Lets one back end compile the fusions that another made.

use hlo_parser::{Editor, Module};

use crate::Error;
use crate::text::{list, restated};

/// Makes every fusion a plain loop, and drops the settings of the back end that tuned it.
pub(super) fn to_loops(module: &Module) -> Result<Module, Error> {
    let mut editor = Editor::new(module);
    let is_tuned = |op: &hlo_parser::Instruction| match op.opcode() {
        "custom-call" | "while" => false,
        _ => op.fused_computation().is_some() || op.attribute("backend_config").is_some(),
    };
    for op in module.instructions().filter(is_tuned) {
        let kind = op.attribute("kind").map_or("", |_| ", kind=kLoop");
        let operation = format!("{}({}){kind}", op.opcode(), op.arguments());
        let line =
            restated(op, &list(op.shape()), &operation, |key| key != "kind" && key != "backend_config");
        editor.replace(op, &[line]);
    }
    Ok(editor.finish()?)
}
