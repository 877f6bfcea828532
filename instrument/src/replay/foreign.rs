//! Makes a module for XLA's parser and this machine of what was pasted, or comes from another front end or back end.

use std::borrow::Cow;

use hlo_parser::{Editor, Module, OpClass, bits};

use super::retarget::to_loops;
use crate::Error;
use crate::text::{Names, list, require_shape};

/// XLA prints it, and does not read it. It then takes the default.
const UNSPECIFIED: &str = ", api_version=API_VERSION_UNSPECIFIED";

/// Also says whether it had a TPU's tiles.
pub(super) fn adapted(module: &Module) -> Result<(Cow<'_, Module>, bool), Error> {
    let mut module = Cow::Borrowed(module);
    if module.text().contains(UNSPECIFIED) {
        module = Cow::Owned(Module::parse(module.text().replace(UNSPECIFIED, ""))?);
    }
    let is_tiled = module.instructions().any(|op| op.shape_text().is_some_and(|shape| shape.contains(":T(")));
    if is_tiled {
        module = Cow::Owned(to_loops(&Module::parse(without_tiles(module.text()))?)?);
    }
    if !module.has_marked_entry() && module.name().is_empty() && !module.is_lone_instruction() {
        module = Cow::Owned(with_entry(&module)?);
    }
    Ok((module, is_tiled))
}

/// Of what follows the colon in each layout, only the size of small elements stays.
fn without_tiles(text: &str) -> String {
    let mut parts = text.split("]{");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after_order = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        kept.extend(["]{", &part[..part.len() - after_order.len()]]);
        let Some((details, rest)) = after_order.strip_prefix(':').and_then(|it| it.split_once('}')) else {
            kept += after_order;
            continue;
        };
        let size = details
            .split_inclusive(')')
            .find(|it| it.starts_with("E(") && bits(it).is_some_and(|bits| bits < 8));
        kept.extend(size.into_iter().flat_map(|size| [":", size]));
        kept.push('}');
        // The parser would take a scalar's empty braces for a body.
        kept.truncate(kept.strip_suffix("{}").map_or(kept.len(), str::len));
        kept += rest;
    }
    kept
}

/// The last computation becomes a fusion's body, or else the entry.
fn with_entry(module: &Module) -> Result<Module, Error> {
    let (body, mut editor) = (module.entry(), Editor::new(module));
    let is_fusible = body.instructions().all(|op| {
        use OpClass::{Elementwise, Free, InPlace, Movement, Reduction};
        matches!(op.class(), Free | Elementwise | Movement | Reduction | InPlace) && op.shape().is_some()
    });
    // People who write a module by hand give it no signature.
    let is_pasted = body.declared_result().is_some() || body.name().contains("fus");
    if !(is_pasted && is_fusible) {
        let at = body.span().range().start;
        editor.replace_range(at..at, "ENTRY ");
        return Ok(Module::parse(format!("HloModule {}\n\n{}", body.name(), editor.into_text()?))?);
    }
    let (mut names, mut lines, mut operands) = (Names::new(module), String::new(), Vec::new());
    for (parameter, number) in body.parameters().into_iter().zip(0..) {
        // `--inputs` finds a parameter by its name without the last number.
        let name = names.fresh(parameter.name(), number);
        lines +=
            &format!("  %{name} = {} parameter({number})\n", require_shape(parameter.shape(), parameter)?);
        operands.push(format!("%{name}"));
    }
    let (name, shape) = (body.name(), require_shape(body.root().shape(), body.root())?);
    let (fusion, entry) = (names.fresh(name, "fusion"), names.fresh(name, "entry"));
    lines += &format!("  ROOT %{fusion} = {shape} fusion({}), kind=kLoop, calls=%{name}\n", list(operands));
    Ok(Module::parse(format!(
        "HloModule {name}, is_scheduled=true\n\n{module}\nENTRY %{entry} {{\n{lines}}}\n"
    ))?)
}
