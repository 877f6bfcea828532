//! `hloprof memory`.

use std::path::{Path, PathBuf};

use clap::Args;
use hloprof_report::{By, View};

use crate::arguments::{DUMP_OR_PROFILE_HELP, Format, at_least_one};
use crate::dump::{self, Given};
use crate::screen::Look;
use crate::{Error, export, files};

#[derive(Args)]
pub struct Memory {
    #[arg(help = DUMP_OR_PROFILE_HELP)]
    dump: PathBuf,
    /// List only the N largest lines
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    top: Option<usize>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    look: Look,
}

pub fn memory(call: &Memory, python: Option<&Path>) -> Result<(), Error> {
    let view = View {
        by: Some(By::Memory),
        top: call.top,
        screen: call.look.screen(&call.output),
        ..View::default()
    };
    let is_json = matches!(call.format, Format::Json);
    match dump::or_profile(&call.dump, &[], python)? {
        Given::Profile(profile) => {
            files::refuse_to_overwrite(&call.dump, "profile", &call.output)?;
            let format = if is_json { hloprof_report::Format::Json } else { hloprof_report::Format::Table };
            export(&profile, format, &view, &call.output, None)
        }
        Given::Dump(dump) => {
            files::refuse_to_overwrite(&dump.path, "dump", &call.output)?;
            let memory = hloprof_report::Memory::of_dump(&dump.module).map_err(|error| dump.error(error))?;
            files::write(
                &call.output,
                if is_json { memory.json(&view) } else { memory.table(&view) }.as_bytes(),
            )
        }
    }
}
