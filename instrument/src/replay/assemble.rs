//! Writes a module around a new entry computation.

use std::fmt::Display;

use hlo_parser::{Computation, Instruction, Module};
use itertools::Itertools;

use crate::Error;
use crate::graph::reached;
use crate::text::{Names, added, attributes};

/// The header of a scheduled module, with those attributes of `module` that `keep` accepts.
pub(super) fn header(module: &Module, keep: impl Fn(&str) -> bool) -> String {
    let name = Some(module.name()).filter(|name| !name.is_empty()).unwrap_or("module");
    format!("HloModule {name}, is_scheduled=true{}", attributes(module.attributes(), keep))
}

/// Every computation that `ops` call, directly or not, in text order.
pub(super) fn callees<'m>(ops: impl Iterator<Item = Instruction<'m>>) -> Vec<Computation<'m>> {
    reached(ops.flat_map(Instruction::callees), |_| true).into_iter().sorted_by_key(|it| it.id()).collect()
}

/// `lines` are the entry's, and `ops` are those of `module` that they repeat.
pub(super) fn module<'m>(
    module: &'m Module,
    header: &str,
    ops: impl Iterator<Item = Instruction<'m>>,
    lines: &[String],
) -> Result<Module, Error> {
    let mut text = format!("{header}\n\n{}\n\n", module.slice(module.frame_tables()));
    for callee in callees(ops) {
        text.extend([module.slice(callee.span()), "\n\n"]);
    }
    text += &format!("ENTRY %{} {{\n  {}\n}}\n", module.entry().name(), lines.join("\n  "));
    Ok(Module::parse(text)?)
}

/// A copy of `value` that the profile leaves out: its name, and its line.
pub(super) fn auxiliary_copy(value: &str, shape: impl Display, names: &mut Names) -> (String, String) {
    let name = names.fresh(&added(value), "copy");
    let line = format!("%{name} = {shape} copy(%{value})");
    (name, line)
}
