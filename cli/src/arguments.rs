//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use hloprof_instrument::{Budget, Selection};
use hloprof_profile::Mode;

/// Times each op of a JAX program's optimized HLO, the ops inside fusions included.
#[derive(Parser)]
#[command(name = "hloprof", bin_name = "hloprof", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a Python script unmodified, and print what its ops cost
    #[command(
        override_usage = "hloprof run [OPTIONS] <SCRIPT> [ARGS]...\n       hloprof run [OPTIONS] -m <MODULE> [ARGS]...",
        after_help = "Examples:\n  hloprof run train.py --steps 20\n  \
                      hloprof run --op 'add.3.*' -o add.hloprof train.py"
    )]
    Run(Run),
    /// Show a saved profile
    #[command(after_help = "Example:\n  hloprof report train.hloprof --format json -o rows.json")]
    Report(Report),
}

#[derive(Args)]
pub struct Run {
    /// stamp: time each kernel in place. probe: also find what each fused op costs inside its kernel.
    /// split: also time each fused op as a kernel of its own
    #[arg(long, default_value = Mode::DEFAULT.name())]
    #[arg(value_parser = PossibleValuesParser::new(Mode::NAMES).try_map(|name| name.parse::<Mode>()))]
    pub mode: Mode,
    /// Time only the ops whose names match; a fused op selects its fusion. May be repeated
    #[arg(long = "op", value_name = "GLOB", value_parser = glob)]
    pub ops: Vec<String>,
    /// How many altered copies of fusions `probe` mode may compile for each module, the dearest
    /// fusions first. `--op` lifts the limit
    #[arg(long, value_name = "COPIES", default_value_t = Budget::DEFAULT_COPIES as u32)]
    pub budget: u32,
    /// Also save the profile. With `-` it goes to standard output in place of the table
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also list set-up modules, and fused ops that have no figure
    #[arg(long)]
    pub all: bool,
    /// Run a module, as `python -m` does. All that follows goes to it
    #[arg(short, value_name = "MODULE", num_args = 1.., allow_hyphen_values = true, conflicts_with = "script")]
    pub module: Vec<OsString>,
    /// The script, and its arguments
    #[arg(required_unless_present = "module", trailing_var_arg = true)]
    pub script: Vec<OsString>,
}

#[derive(Args)]
pub struct Report {
    /// A profile from `hloprof run -o` or `Profile.save`; `-` is standard input
    pub file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    pub output: PathBuf,
    /// Also list set-up modules, and fused ops that have no figure
    #[arg(long)]
    pub all: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

fn glob(pattern: &str) -> Result<String, hloprof_instrument::Error> {
    Selection::new(&[pattern]).map(|_| pattern.to_owned())
}
