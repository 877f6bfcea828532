//! What a session asks of the framework that compiles and runs programs.

use std::collections::HashMap;
use std::ops::Deref;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::{Result, Signature, Values};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProgramInfo {
    pub name: String,
    pub platform: String,
    /// Of this process.
    pub devices: u32,
    pub spans_processes: bool,
    /// This process's number, in a job of several.
    pub process: Option<u32>,
    /// Without what it was lowered to, no other build of it can be compiled.
    pub has_source: bool,
    /// How long its plain compile took, if that was seen.
    pub compile_s: Option<f64>,
    /// The device memory of a step, by XLA's count.
    pub peak_bytes: Option<u64>,
    /// It is one of the framework's own functions, as the program of an eager op is.
    pub is_library_function: bool,
    pub donates: bool,
    /// Such as callbacks or writes to refs.
    pub has_effects: bool,
    /// A step on the fast path can be waited for, even if its results are dropped.
    pub can_wait_on_fast_path: bool,
}

/// What XLA is asked to compile, before the hook replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// A stub with the program's signature, in which XLA has nothing to optimize.
    Signature,
    Program,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Memory {
    /// What a step adds.
    pub needed: i64,
    /// On the fullest device.
    pub free: i64,
}

pub struct Call<H: Host> {
    pub executable: H::Executable,
    pub arguments: H::Arguments,
}

/// Takes each new stage of some long work, which ends when it is dropped.
pub type Progress = Box<dyn Fn(&str)>;

pub trait Host: Sized + Send + Sync + 'static {
    /// What the job calls, or a module that stands alone.
    type Executable: Clone + Send + Sync;
    /// The module of a plain executable after XLA's last pass, with its constants.
    type Final: Clone + Send + Sync;
    type Proto: Deref<Target = [u8]>;
    /// A compile that waits for its HLO.
    type Request: Clone + Send + Sync;
    /// What runs in place of an executable.
    type Build: Clone + Send + Sync;
    type Arguments;
    type Results;
    /// A call, without keeping its program or its large arrays alive.
    type Remembered: Send;
    type Tracer;

    fn describe(&self, executable: &Self::Executable) -> Result<ProgramInfo>;
    /// Of the program as it was lowered: the name of each op, and the target of each custom call.
    fn operations(&self, executable: &Self::Executable) -> Result<Vec<String>>;
    /// Equal for two compiles of one program.
    fn fingerprint(&self, executable: &Self::Executable) -> Result<i64>;
    /// Makes its devices ready for stamps.
    fn open_devices(&self, executable: &Self::Executable) -> Result<()>;
    /// All those of a file that HLO's metadata names.
    fn source_lines(&self, file: &str) -> Result<Vec<String>>;

    fn final_module(&self, executable: &Self::Executable) -> Result<Self::Final>;
    /// The text has no large constants.
    fn contents(&self, module: &Self::Final) -> Result<(String, Self::Proto)>;
    /// For each async start, the op in it. The text leaves out that name.
    fn wrapped_ops(&self, module: &Self::Final) -> Result<HashMap<String, String>>;
    /// Whether a build can take over the buffers of donated arguments.
    fn keeps_donation(&self) -> Result<bool>;
    /// Compiles the plain program again.
    fn without_donation(&self, module: &Self::Final) -> Result<Self::Final>;

    fn request(&self, module: &Self::Final, carrier: Carrier, donates: bool) -> Result<Self::Request>;
    /// For a module that is not the job's. It gets the devices, flags and constants of `beside`.
    fn standalone(
        &self,
        signature: &Signature,
        beside: Option<&Self::Request>,
    ) -> Result<(Self::Request, Self::Executable)>;
    /// `text` is a scheduled module.
    fn compile(&self, request: &Self::Request, text: &str) -> Result<Self::Build>;
    fn compiled_text(&self, build: &Self::Build) -> Result<String>;
    /// `None` where memory has no limit.
    fn memory(&self, build: &Self::Build) -> Result<Option<Memory>>;

    fn load(&self, standalone: &Self::Executable, values: &Values) -> Result<Self::Arguments>;
    /// With no build, the plain executable runs. It need not wait for the step's end.
    fn launch(&self, call: &Call<Self>, build: Option<&Self::Build>) -> Result<Self::Results>;
    /// Says whether the step ended in time, and fails if it failed.
    fn wait(&self, results: &Self::Results, patience: Option<Duration>) -> Result<bool>;
    /// For all steps that [`Self::launch`] gave to a build. One that failed is no error here.
    fn wait_for_builds(&self) -> Result<()>;
    /// Whether any of those has yet to be waited for.
    fn has_pending_steps(&self) -> Result<bool>;
    /// For every array that the job holds.
    fn wait_for_arrays(&self) -> Result<()>;
    /// False once an argument has been donated.
    fn can_repeat(&self, call: &Call<Self>) -> Result<bool>;
    /// With `exactly`, it leaves out what the job could change meanwhile.
    fn remember(&self, call: &Call<Self>, exactly: bool) -> Result<Self::Remembered>;
    /// `None` unless it can be repeated.
    fn recall(&self, remembered: &Self::Remembered) -> Result<Option<Call<Self>>>;

    /// The fast path keeps one [`crate::Shortcut`] for each program and key.
    fn set_key(&self, key: u64) -> Result<()>;
    /// Clears the fast path, in which old keys slow every lookup.
    fn forget_keys(&self) -> Result<()>;

    fn start_tracer(&self) -> Result<Self::Tracer>;
    /// Gives an `xplane.pb`.
    fn stop_tracer(&self, tracer: Self::Tracer) -> Result<Self::Proto>;

    fn warn(&self, warning: &str);
    fn progress(&self, program: &str, stage: &str) -> Progress;
    fn now(&self) -> Instant {
        Instant::now()
    }
}
