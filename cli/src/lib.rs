//! The `hloprof` command. It is a library so that the Python wheel can hold it too.

mod arguments;
mod files;
mod run;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::Parser;
use hloprof_report::{Detail, inert};

use arguments::{Arguments, Command, Format, Report};
pub use files::load;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    WrongCall(String),
    #[error("{0}")]
    Failed(String),
}

/// Returns the exit status. `python` is the interpreter that holds hloprof, where that is known.
pub fn main(arguments: impl IntoIterator<Item = OsString>, python: Option<&Path>) -> u8 {
    let outcome = match Arguments::try_parse_from(arguments) {
        Ok(Arguments { command: Command::Run(run) }) => {
            run::hand_to_python(&run, python).map(|never| match never {})
        }
        Ok(Arguments { command: Command::Report(options) }) => report(&options),
        Err(help_or_error) => {
            // There is nowhere left to report a failure to print.
            let _ = help_or_error.print();
            return help_or_error.exit_code() as u8;
        }
    };
    let Err(error) = outcome else { return 0 };
    say("error", &error.to_string());
    if matches!(error, Error::WrongCall(_)) { 2 } else { 1 }
}

/// Unlike `eprintln!`, it does not panic when standard error cannot be written.
pub fn say(kind: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "hloprof: {kind}: {}", inert(message));
}

fn report(options: &Report) -> Result<(), Error> {
    if files::are_the_same(&options.file, &options.output) {
        return Err(Error::WrongCall(format!("-o would overwrite the profile {}", options.file.display())));
    }
    let profile = load(&options.file)?;
    let text = match options.format {
        Format::Table => {
            hloprof_report::table(&profile, if options.all { Detail::All } else { Detail::Usual })
        }
        Format::Json => {
            profile.warnings.iter().for_each(|warning| say("warning", warning));
            hloprof_report::json(&profile)
        }
    };
    files::write(&options.output, text.as_bytes())
}
