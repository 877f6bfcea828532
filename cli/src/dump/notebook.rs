//! The text of a Jupyter notebook.

use serde_json::Value;

/// Text is stored whole, or as a list of its lines.
fn joined(lines: &Value) -> String {
    let parts = lines.as_array().map_or(std::slice::from_ref(lines), Vec::as_slice);
    parts.iter().filter_map(Value::as_str).collect()
}

/// The outputs and the cells that show a module, each once. `None` if `text` is no notebook.
pub(super) fn modules_in(text: &str) -> Option<Result<Vec<String>, String>> {
    (text.trim_start().starts_with('{') && text.contains("\"cell_type\"")).then(|| {
        let notebook: Value =
            serde_json::from_str(text).map_err(|error| format!("it is a damaged notebook: {error}"))?;
        let of_cell = |cell: &Value| {
            let outputs = cell["outputs"].as_array().into_iter().flatten();
            let shown = outputs.flat_map(|output| [&output["text"], &output["data"]["text/plain"]]);
            shown.chain([&cell["source"]]).map(joined).collect::<Vec<_>>()
        };
        let all = notebook["cells"].as_array().into_iter().flatten().flat_map(of_cell);
        Ok(itertools::Itertools::unique(all.filter(|text| !super::excerpt::module_starts(text).is_empty()))
            .collect())
    })
}
