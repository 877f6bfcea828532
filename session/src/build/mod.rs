//! Rewrites a program's final module, and has the host compile it.

mod origin;
mod probes;
mod stamps;

use std::sync::Arc;
use std::time::Duration;

use hlo_parser::Module;
use hloprof_instrument::{Mode, round_trip};
use hloprof_model::{ModuleId, Plan};
use parking_lot::Mutex;

pub(crate) use origin::{Origin, target_of};
pub(crate) use probes::ProbeBuild;
pub(crate) use stamps::Spare;

use crate::placing::Graphs;
use crate::turns::Turns;
use crate::{Error, Host, Memory, Result};

/// The build with stamps, from which kernel times come.
pub(crate) struct FirstBuild<H: Host> {
    pub id: ModuleId,
    pub mode: Mode,
    pub origin: Arc<Origin>,
    pub build: H::Build,
    pub request: H::Request,
    pub compile_time: Duration,
    /// How its stamps go into graphs at first. `None` where they can only be in line.
    pub plan: Option<Plan>,
    /// What XLA has recorded, or will record at the next call.
    pub graphs: Mutex<Graphs>,
    pub turns: Turns,
}

pub(crate) fn compile<H: Host>(
    host: &H,
    request: &H::Request,
    module: &Module,
    origin: &Origin,
) -> Result<H::Build> {
    host.compile(request, &round_trip::text_to_hand_back(module, target_of(origin.platform))?)
}

/// What stays free while the build runs.
pub(crate) fn spare_bytes<H: Host>(host: &H, build: &H::Build) -> Result<Option<u64>> {
    Ok(host.memory(build)?.map(|Memory { needed, free }| u64::try_from(free - needed).unwrap_or(0)))
}

/// Running out of memory would break the program.
pub(crate) fn require_room<H: Host>(host: &H, build: &H::Build) -> Result<()> {
    let Some(Memory { needed, free }) = host.memory(build)?.filter(|it| it.needed > it.free) else {
        return Ok(());
    };
    let [needed, free] = [needed, free].map(|bytes| bytes as f64 / 1e9);
    Err(Error::new(format!("it needs {needed:.1} GB, and a device has {free:.1} GB free. Select fewer ops")))
}

pub(crate) fn parse(text: String) -> Result<Module> {
    Module::parse(text).map_err(|error| Error::new(format!("its HLO does not parse: {error}")))
}
