//! What a profile holds. These types are the file format: see `docs/profile-format.md`.

pub(crate) mod calibration;
pub(crate) mod hlo_proto;
pub(crate) mod kernel_facts;
pub(crate) mod launch;
mod peaks;
pub(crate) mod queries;
pub(crate) mod source_lines;
pub(crate) mod timeline;
pub(crate) mod traffic;
pub(crate) mod wall_clock;
pub(crate) mod warning;

use std::cmp::Reverse;

pub use hloprof_instrument::{Matmul, Mode};
use hloprof_model::Placement;
use serde::{Deserialize, Serialize};

use crate::{
    Calibration, Compile, Estimate, HloProto, KernelLaunch, MemoryCopy, Sources, Timeline, Traffic, WallClock,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// What was left alone or lost, and why.
    pub warnings: Vec<String>,
    /// Which calls and programs were recorded, where that was not all of them.
    pub notes: Option<Vec<String>>,
    pub devices: Vec<DeviceProfile>,
    /// The most expensive first.
    pub modules: Vec<ModuleProfile>,
    /// One for each process of a job.
    pub wall_clocks: Option<Vec<WallClock>>,
    /// The job's own, in their order.
    pub compiles: Option<Vec<Compile>>,
}

impl Profile {
    pub fn new(warnings: Vec<String>) -> Self {
        Self {
            warnings,
            notes: None,
            devices: Vec::new(),
            modules: Vec::new(),
            wall_clocks: None,
            compiles: None,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.modules.iter().flat_map(|module| &module.runs).flat_map(|run| &run.rows)
    }

    /// By its name or its alias. Where several have it, that of the most expensive module and its first device.
    pub fn row(&self, name: &str) -> Option<&Row> {
        let aliased = || self.rows().find(|row| row.alias.as_deref() == Some(name));
        self.rows().find(|row| row.name == name).or_else(aliased)
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn note(&mut self, note: String) {
        let notes = self.notes.get_or_insert_default();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn sort_modules(&mut self) {
        self.modules.sort_by_cached_key(|module| Reverse((module.total_us() * 1e4) as u64));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceProfile {
    pub device: String,
    pub model: String,
    pub pci_bus_id: Option<String>,
    pub host: Option<String>,
    /// Under `jax.distributed`, the index of the process that has it.
    pub process: Option<u32>,
    /// `None` for an imported trace.
    pub calibration: Option<Calibration>,
    /// Of its memory, by the driver's clock rate and bus width. `None` on the CPU.
    pub peak_bytes_per_us: Option<f64>,
    /// What a plain copy of a large array reached, in a step with probes. Estimates of traffic rest on it.
    pub measured_bytes_per_us: Option<f64>,
    /// Of an NVIDIA GPU. XProf works out its peak of arithmetic from these three.
    pub multiprocessors: Option<u32>,
    pub clock_khz: Option<u32>,
    pub compute_capability: Option<[u32; 2]>,
}

/// One compiled program. A function compiled for two shapes gives two, with one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModuleProfile {
    pub id: u32,
    pub name: String,
    pub mode: Mode,
    pub runs: Vec<Run>,
    /// As XLA optimized it, before any rewrite, with large constants left out.
    pub hlo: String,
    pub hlo_proto: Option<HloProto>,
    pub sources: Option<Sources>,
}

impl ModuleProfile {
    pub fn total_us(&self) -> f64 {
        self.runs.iter().map(Run::total_us).sum()
    }
}

/// A module's executions on one device. Each is a step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub device: String,
    /// Whole steps seen.
    pub steps: u64,
    /// Those behind the figures: all but the warm-up.
    pub timed_steps: u64,
    /// Without the stamps, and without the single-op kernels that `split` adds.
    pub step: Option<Estimate>,
    /// The same for each timed step, where those were kept.
    pub iterations_us: Option<Vec<f64>>,
    /// The mean time from one call's start to the next one's, without hloprof's own work.
    pub period_us: Option<f64>,
    /// The part of that in which the device ran nothing.
    pub idle_us: Option<f64>,
    /// What XLA allocates for a step, by its own count. See [`ModuleProfile::peak_bytes`].
    pub peak_bytes: Option<u64>,
    /// What was taken off a typical op's interval for the stamps and its launch.
    pub overhead_us: f64,
    /// What the stamps, their waits for the host and the kernels of `split` took in the median step.
    pub added_us: Option<f64>,
    /// The mean rate of an NVIDIA GPU's multiprocessors in the timed steps.
    pub sm_clock_mhz: Option<f64>,
    /// Why all of its figures are suspect.
    pub note: Option<String>,
    /// The most expensive top-level op first, each followed by its fused ops.
    pub rows: Vec<Row>,
    pub timeline: Option<Timeline>,
    /// With kernel details: the copies of the traced call that belong to no op, such as its arguments'.
    pub transfers: Option<Vec<MemoryCopy>>,
}

impl Run {
    pub fn total_us(&self) -> f64 {
        // The steps miss an expensive branch that few of them take, and the rows miss what was not selected.
        self.in_rows_us().max(self.step.map_or(0.0, |step| step.median_us * self.steps as f64))
    }

    pub(crate) fn in_rows_us(&self) -> f64 {
        self.rows.iter().filter_map(|row| Some(row.mean_or_median_us()? * row.count? as f64)).sum()
    }
}

/// What limits a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Bound {
    Launch,
    Memory,
    Compute,
}

/// One op on one device. A figure that was not measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub module: String,
    pub module_id: u32,
    pub name: String,
    /// For an async op or a collective: the op that its start wraps, or the start that wraps it.
    pub alias: Option<String>,
    pub opcode: String,
    pub shape: String,
    /// What a kernel does, in a few words.
    pub does: Option<String>,
    /// A kernel's largest matrix product or convolution.
    pub matmul: Option<Matmul>,
    pub device: String,
    pub fusion: Option<String>,
    /// The loop, branch, call or async start that runs it.
    pub parent: Option<String>,
    pub scope: Option<String>,
    pub source: Option<String>,
    pub count: Option<u64>,
    /// One execution. A loop's holds none of its body's, so these add up.
    pub time_us: Option<f64>,
    /// For an op that runs several times in a step: the mean of those, in the median step.
    pub mean_us: Option<f64>,
    /// Where its executions differ: the shortest and the longest.
    pub min_us: Option<f64>,
    pub max_us: Option<f64>,
    /// A loop's trips in one execution, and what one takes with all that it runs.
    pub trips: Option<f64>,
    pub trip_us: Option<f64>,
    /// A loop, branch or call with all that it runs; an async op from start to done.
    pub span_us: Option<f64>,
    /// The part of an async op's span that was spent in its done.
    pub wait_us: Option<f64>,
    /// `time_us` or `alone_us` in each timed step, where those were kept. `None` in one that did not run it.
    pub iterations_us: Option<Vec<Option<f64>>>,
    /// Of several that ran the op, the device on which it took longest, and its figure there.
    pub slowest_device: Option<String>,
    pub slowest_us: Option<f64>,
    /// The fraction of the step that all its executions make up.
    pub share: Option<f64>,
    /// A fused op's own part of its kernel's time.
    pub self_us: Option<f64>,
    /// The same, with the ops and the loads that only it needs.
    pub inclusive_us: Option<f64>,
    /// What the kernel saves without this op alone. These overlap, unlike `self_us`.
    pub marginal_us: Option<f64>,
    /// The fused op through which all its results pass: its parent in the fusion's tree.
    pub dominator: Option<String>,
    /// A fusion's `time_us` less the `self_us` of its ops.
    pub base_us: Option<f64>,
    /// Each array that a kernel reads or writes: the loads first, each kind in the order of `position`.
    pub traffic: Option<Vec<Traffic>>,
    /// What a kernel takes with no work and no traffic.
    pub launch_us: Option<f64>,
    pub launch_error_us: Option<f64>,
    /// A probed kernel's `time_us` less its launch, its traffic and the `self_us` of its ops. It is signed.
    pub unexplained_us: Option<f64>,
    /// What a fused op costs where nothing hides it: the slope of its kernel's time against repeats of it.
    pub unhidden_us: Option<f64>,
    pub unhidden_error_us: Option<f64>,
    /// The time of an exact copy of the fusion, among its probes.
    pub copy_us: Option<f64>,
    /// The fusion that was probed for this one: itself, or an identical one.
    pub probed_as: Option<String>,
    pub alone_us: Option<f64>,
    /// Half the width of the 95% interval on `time_us`, `self_us`, `alone_us` or `span_us`: the first it has.
    pub error_us: Option<f64>,
    pub inclusive_error_us: Option<f64>,
    /// The kind of stamp that timed most of its executions. Of an op's two stamps, the less exact counts.
    pub stamps: Option<Placement>,
    pub bytes: Option<u64>,
    pub flops: Option<u64>,
    /// `bytes` over `time_us`, as a fraction of the device's peak. A cache can take it above 1.
    pub bandwidth_share: Option<f64>,
    /// The FLOPs of `matmul` over `time_us`, as a fraction of the card's peak for its type.
    pub flops_share: Option<f64>,
    pub bound: Option<Bound>,
    /// `bound` rests on the kernel's opcodes, as no measurement decided it.
    pub bound_is_guess: Option<bool>,
    /// What one execution launched, if `jax.profiler` traced one.
    pub kernel_details: Option<Vec<KernelLaunch>>,
    pub memory_copies: Option<Vec<MemoryCopy>>,
    pub note: Option<String>,
}

impl Row {
    /// Stands between the notes of a row that has several, and in none of them.
    pub const NOTE_SEPARATOR: &str = "; ";

    /// One that names only its module and device.
    pub(crate) fn blank(module: &str, module_id: u32, device: &str) -> Self {
        Self { module: module.to_owned(), module_id, device: device.to_owned(), ..Self::default() }
    }

    pub(crate) fn add_note(&mut self, note: &str) {
        let earlier = self.note.take().map(|earlier| earlier + Self::NOTE_SEPARATOR);
        self.note = Some(earlier.unwrap_or_default() + note);
    }
}
