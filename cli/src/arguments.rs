//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use hloprof_instrument::{Budget, Mode, Selection, Target};
use strum::VariantNames;

use crate::Error;
use crate::diff::Diff;
use crate::doctor::Doctor;
use crate::import::Import;
use crate::memory::Memory;
use crate::report::Report;

/// Times each op of a JAX program's optimized HLO, the ops inside fusions included.
#[derive(Parser)]
#[command(name = "hloprof", bin_name = "hloprof", version)]
#[command(after_help = "Examples:\n  hloprof run -o train.hloprof train.py\n  \
                        hloprof report train.hloprof --by source\n  \
                        hloprof diff train.hloprof faster.hloprof")]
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
                      hloprof run --op 'add.3.*' -o add.hloprof train.py\n  \
                      hloprof run --skip 100 --steps 20 --module train_step -o job.hloprof train.py\n\n\
                      Under another launcher:\n  \
                      HLOPROF=stamp HLOPROF_OPTIONS='--every 50 -o job.hloprof' srun python train.py"
    )]
    Run(Run),
    /// Compile and run a dump of HLO text, or the fusions of a saved profile, and print what its ops cost
    #[command(after_help = "Examples:\n  hloprof replay dump_folder\n  \
                            hloprof replay module.hlo --op add.3.3 --mode split\n  \
                            hloprof replay module.hlo --inputs batch.npz -o module.hloprof\n  \
                            hloprof replay job.hloprof --op add.3.3      # writes job.probed.hloprof")]
    Replay(Replay),
    /// Rewrite a dump so that its ops can be timed. Needs no Python and no GPU
    #[command(
        after_help = "Example:\n  hloprof instrument module.hlo --mode split --op add.3.3 -o split.hlo"
    )]
    Instrument(Instrument),
    /// List the instructions of a dump. Needs no Python and no GPU
    #[command(after_help = "Example:\n  hloprof ops module.hlo --op 'add.*' --format json")]
    Ops(Ops),
    /// Work out a dump's peak of device memory, and the arrays that are alive then. Needs no Python and no GPU
    #[command(after_help = "Examples:\n  hloprof memory module.hlo\n  hloprof memory train.hloprof --top 10")]
    Memory(Memory),
    /// Show a saved profile, or write it for another tool. Needs no Python and no GPU
    #[command(after_help = "Examples:\n  hloprof report train.hloprof --open\n  \
                            hloprof report train.hloprof --by source --top 10\n  \
                            hloprof report train.hloprof --filter 'h3/mlp tanh'\n  \
                            hloprof report train.hloprof -o train.html\n  \
                            hloprof report train.hloprof -o trace.json.gz                # for ui.perfetto.dev\n  \
                            hloprof report train.hloprof --format xplane -o logs/        # for xprof --logdir logs")]
    Report(Report),
    /// Show which ops have changed between two profiles, by more than the error
    #[command(after_help = "Examples:\n  hloprof diff main.hloprof branch.hloprof --fail-above 5%\n  \
                            hloprof diff before.hloprof after.hloprof --open")]
    Diff(Diff),
    /// Make a profile of a trace from jax.profiler, nsys or rocprofv3. Needs no Python and no GPU
    #[command(after_help = "Examples:\n  hloprof import logs/ --hlo module.hlo -o step.hloprof\n  \
                            nsys stats -r nvtx_kern_sum -f csv run.nsys-rep | hloprof import -")]
    Import(Import),
    /// Join the profiles of a job's processes into one
    #[command(after_help = "Example:\n  hloprof merge job.0.hloprof job.1.hloprof -o job.hloprof")]
    Merge(Merge),
    /// Check JAX, the driver, and each device's clock, and profile a small program
    #[command(after_help = "Examples:\n  hloprof doctor\n  hloprof doctor --device 0")]
    Doctor(Doctor),
    /// Print a script with which a shell completes hloprof's commands and options
    #[command(after_help = "Examples:\n  source <(hloprof completions bash)\n  \
                            hloprof completions fish > ~/.config/fish/completions/hloprof.fish")]
    Completions { shell: clap_complete::Shell },
}

const DUMP_HELP: &str = "HLO from `--xla_dump_to` or `as_text()`, as text or a proto, or the folder of a dump; `-` is standard input";

pub const DUMP_OR_PROFILE_HELP: &str = "HLO from `--xla_dump_to` or `as_text()`, as text or a proto, the folder of a dump, or a saved profile; `-` is standard input";

/// How to rewrite a module.
#[derive(Args)]
pub struct Rewriting {
    #[arg(long, help = mode_help())]
    #[arg(value_parser = PossibleValuesParser::new(Mode::LIVE.map(Mode::name)).try_map(|name| name.parse::<Mode>()))]
    pub mode: Option<Mode>,
    /// Time only the ops whose names match; a fused op selects its fusion. May be repeated
    #[arg(long = "op", value_name = "GLOB", value_parser = glob)]
    pub ops: Vec<String>,
    /// How many altered copies of fusions `probe` mode may compile for each module, those that
    /// explain most first. More than the default also allows more time. `--op` lifts the limit
    #[arg(long, value_name = "COPIES", default_value_t = Budget::DEFAULT_COPIES as u32)]
    pub budget: u32,
}

impl Rewriting {
    pub fn refuse_trace_mode(&self, command: &str) -> Result<(), Error> {
        let cause =
            || format!("`{command}` has no trace mode, which rewrites nothing: that is for `hloprof run`");
        if self.mode == Some(Mode::Trace) { Err(Error::WrongCall(cause())) } else { Ok(()) }
    }
}

/// Where a new profile goes.
#[derive(Args)]
pub struct Reporting {
    /// Also save the profile. With `-` it goes to standard output in place of the table
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also list set-up modules, every device and kernel, and fused ops that have no figure
    #[arg(long)]
    pub all: bool,
    /// Print one screen, as a terminal gets by default, also in a pipe
    #[arg(long, conflicts_with = "all")]
    pub brief: bool,
    /// Have jax.profiler trace each program's first call, for registers, grid, block, shared memory,
    /// occupancy and memory copies
    #[arg(long)]
    pub kernel_details: bool,
}

/// What to record of a job. It is also what `HLOPROF_OPTIONS` may hold.
#[derive(Parser)]
#[command(about = None)]
pub struct Job {
    #[command(flatten)]
    pub rewriting: Rewriting,
    /// Record only the programs whose names match, such as `jit_train_step` or `train_*`. May be repeated
    #[arg(long = "module", value_name = "GLOB", value_parser = glob)]
    pub modules: Vec<String>,
    /// Leave each program's first N calls plain
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip: u64,
    /// Record M calls of each program, and leave the rest plain
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
    /// Stop T seconds after the first recorded call. Compiles do not count
    #[arg(long, value_name = "T", value_parser = seconds)]
    pub seconds: Option<f64>,
    /// Record one call in N of each program
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub every: u64,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: Job,
    /// Run a module, as `python -m` does. All that follows goes to it
    #[arg(short, value_name = "MODULE", num_args = 1.., allow_hyphen_values = true, conflicts_with = "script")]
    pub module: Vec<OsString>,
    /// The script, and its arguments
    #[arg(required_unless_present = "module", trailing_var_arg = true)]
    pub script: Vec<OsString>,
}

#[derive(Args)]
pub struct Replay {
    #[arg(help = DUMP_OR_PROFILE_HELP)]
    pub dump: PathBuf,
    #[command(flatten)]
    pub rewriting: Rewriting,
    /// Time the ops of `--op` in a run of the whole module, instead of cutting them out
    #[arg(long)]
    pub in_place: bool,
    /// The module's arguments, in order or by name. Without it they are generated
    #[arg(long, value_name = "FILE.npz")]
    pub inputs: Option<PathBuf>,
    /// For the generated inputs
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// How many runs the figures come from
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub iterations: u32,
    /// Also save what the module returns
    #[arg(long, value_name = "FILE.npz")]
    pub results: Option<PathBuf>,
    /// Run a module whose large constants were left out as `{...}`, with made-up values for them
    #[arg(long)]
    pub allow_elided_constants: bool,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Args)]
pub struct Instrument {
    #[arg(help = DUMP_HELP)]
    pub dump: PathBuf,
    #[command(flatten)]
    pub rewriting: Rewriting,
    /// The back end that will compile it. The default is gpu, unless the text shows XLA:CPU's work
    #[arg(long, value_parser = one_of::<Target>())]
    pub target: Option<Target>,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    pub output: PathBuf,
    /// Also write what each stamp means, and why any op was left alone: as JSON if PATH ends in .json,
    /// and else as a listing
    #[arg(long, value_name = "PATH")]
    pub map: Option<PathBuf>,
    /// Written into every stamp. Modules that run in one process need different ones
    #[arg(long, value_name = "ID", default_value_t = 0)]
    pub module_id: u32,
}

#[derive(Args)]
pub struct Ops {
    #[arg(help = DUMP_HELP)]
    pub dump: PathBuf,
    /// List only the ops whose names match, with their fusions. May be repeated
    #[arg(long = "op", value_name = "GLOB", value_parser = glob)]
    pub ops: Vec<String>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Merge {
    /// Profiles, such as one from each process
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

fn mode_help() -> String {
    let sentence = |mode| {
        format!("{mode}{}: {}", if mode == Mode::DEFAULT { ", the default" } else { "" }, Mode::summary(mode))
    };
    Mode::LIVE.map(sentence).join(". ")
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&seconds: &f64| seconds > 0.0 && seconds.is_finite())
        .ok_or("it must be a number above 0")
}

pub fn at_least_one(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("it must be a whole number above 0")
}

pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

pub fn glob(pattern: &str) -> Result<String, hloprof_instrument::Error> {
    Selection::new(&[pattern]).map(|_| pattern.to_owned())
}
