//! `--open`.

use std::path::Path;

use crate::{Error, files, say};

/// With `-` for `output`, the page goes to a temporary file. That stays, as the browser reads it later.
pub(crate) fn show(output: &Path, page: &[u8]) -> Result<(), Error> {
    let path =
        if files::is_standard_stream(output) { files::kept_temporary(".html")? } else { output.to_owned() };
    files::write(&path, page)?;
    say("note", &format!("the page is in {}", path.display()));
    let path = std::path::absolute(&path).unwrap_or(path);
    opener::open_browser(&path).map_err(|error| {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
        Error::Failed(format!("cannot open a browser: {error}{cause}. BROWSER can name one"))
    })
}
