//! The `hloprof` command. It is a library so that the Python wheel can hold it too.

mod arguments;
mod atomic;
mod browser;
mod completions;
mod destination;
mod diff;
mod doctor;
mod dump;
mod files;
mod import;
mod job_age;
mod memory;
mod merge;
mod messages;
mod npz;
mod opened;
mod ops;
mod python;
mod replay;
mod report;
mod rewrite;
mod run;
mod screen;

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;
use hloprof_report::inert;
use itertools::Itertools;

use arguments::{Arguments, Command};
pub use atomic::write_atomically;
pub use destination::Destination;
pub use files::{load, write};
pub use messages::say;
use messages::say_as_it_is;
pub use report::export;
pub use run::job_from_environment;
pub use screen::{NARROWEST, screen_of};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    WrongCall(String),
    #[error("{0}")]
    Failed(String),
    /// The lines after the first show a piece of a file, or list choices.
    #[error("{}", .0.iter().map(|line| inert(line)).join("\n"))]
    Detailed(Vec<String>),
}

/// Returns the exit status. `python` is the interpreter that holds hloprof, where that is known.
pub fn main(arguments: impl IntoIterator<Item = OsString>, python: Option<&Path>) -> u8 {
    let outcome = match Arguments::try_parse_from(arguments) {
        Ok(Arguments { command }) => match command {
            Command::Run(options) => run::hand_to_python(&options, python),
            Command::Replay(options) => replay::hand_to_python(options, python),
            Command::Instrument(options) => rewrite::instrument(&options, python),
            Command::Ops(options) => ops::ops(&options, python),
            Command::Memory(options) => memory::memory(&options, python),
            Command::Completions { shell } => completions::print(shell),
            Command::Report(options) => report::report(&options),
            Command::Diff(options) => diff::diff(&options),
            Command::Import(options) => import::import(&options, python),
            Command::Merge(options) => merge::merge(&options),
            Command::Doctor(options) => doctor::hand_to_python(&options, python),
        },
        Err(help_or_error) => {
            // There is nowhere left to report a failure to print.
            let _ = help_or_error.print();
            return help_or_error.exit_code() as u8;
        }
    };
    let Err(error) = outcome else { return 0 };
    match &error {
        Error::Detailed(_) => say_as_it_is("error", &error.to_string()),
        _ => say("error", &error.to_string()),
    }
    if matches!(error, Error::WrongCall(_)) { 2 } else { 1 }
}
