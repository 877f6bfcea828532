//! `hloprof replay`. [`plan`] decides what of a dump to run, and has a child process [`serve`] its tasks.

mod inputs;
mod plan;
mod saved;
mod serve;
mod worker;

use std::collections::BTreeMap;

use hloprof_instrument::Mode;
use hloprof_instrument::replay::Input;
use hloprof_profile::some_of;
use serde::{Deserialize, Serialize};

pub use plan::plan;
pub use saved::probe_saved;
pub use serve::{announce, perform, serve};
pub use worker::Process;

use crate::{Host, Options, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub options: Options,
    pub in_place: bool,
    pub seed: u64,
    pub iterations: u64,
    pub allow_elided_constants: bool,
    /// Paths of `.npz` files, or empty.
    pub inputs: String,
    pub results: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub settings: Settings,
    /// A scheduled module.
    pub text: String,
    /// Those to cut out of it. With `None` it runs whole.
    pub kernels: Option<Vec<String>>,
    /// Kernels that cannot run, each with the reason.
    pub left_out: BTreeMap<String, String>,
    /// For each input that is not generated, its key in the file of inputs.
    pub keys: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

/// Each gives what its comment says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// The platform, and how many devices it has.
    Machine,
    /// The text, with the shapes that XLA infers.
    Reprint(String),
    /// The text, optimized.
    Optimize(String),
    /// The key in the file of each of the module's inputs.
    MatchInputs { text: String, file: String },
    /// Nothing, once the module has compiled and run.
    Try(String),
    /// The profile.
    Profile(Box<Job>, Mode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// XLA refused the module. Another may run.
    Refused,
    /// So too, but only in a new process: after a fault in a kernel, a GPU refuses all further work.
    Crashed,
    /// It would recur with any module.
    Fatal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub cause: String,
}

impl FaultKind {
    fn because(self, cause: impl ToString) -> Fault {
        Fault { kind: self, cause: cause.to_string() }
    }
}

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        FaultKind::Fatal.because(error)
    }
}

pub trait Worker {
    /// `stage` is for the user, while the task takes long.
    fn perform(&mut self, stage: &str, task: &Task) -> Result<serde_json::Value, Fault>;
}

/// What only a replay asks of its host.
pub trait ReplayHost: Host {
    /// Starts the back end, and gives its platform and its number of devices.
    fn start(&self) -> Result<(String, u32)>;
    fn reprint(&self, text: &str) -> Result<String>;
    /// `inputs` tell their layouts. `uses_shardy`: the shardings are Shardy's annotations.
    fn optimize(&self, text: &str, inputs: &[Input], counts: (u32, u32), uses_shardy: bool)
    -> Result<String>;
    fn encode(&self, text: &str) -> Result<Self::Proto>;
    fn array_keys(&self, file: &str) -> Result<Vec<String>>;
    /// Fails unless that array of the file can be the input.
    fn check_array(&self, file: &str, key: &str, input: &Input) -> Result<()>;
    fn are_finite(&self, results: &Self::Results) -> Result<bool>;
    fn save(&self, standalone: &Self::Executable, results: &Self::Results, file: &str) -> Result<()>;
}

fn listed(names: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    some_of(&names.iter().map(AsRef::as_ref).collect::<Vec<_>>(), most)
}
