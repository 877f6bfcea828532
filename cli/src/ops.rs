//! `hloprof ops`.

use std::path::Path;

use hloprof_instrument::{Selection, listing};

use crate::arguments::{Format, Ops};
use crate::{Error, dump, files};

pub fn ops(options: &Ops, python: Option<&Path>) -> Result<(), Error> {
    let dump = dump::read(&options.dump, &options.ops, python)?;
    files::refuse_to_overwrite(&dump.path, "dump", &options.output)?;
    let listed = Selection::new(&options.ops).and_then(|selection| listing(&dump.module, &selection));
    let listed = listed.map_err(|error| dump.error(error))?;
    let text = match options.format {
        Format::Table => hloprof_report::listing_table(&listed),
        Format::Json => hloprof_report::listing_json(&listed),
    };
    files::write(&options.output, text.as_bytes())
}
