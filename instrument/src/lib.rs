//! Rewrites scheduled HLO so that its ops can be timed. It needs no device, no Python and no XLA.
//!
//! [`stamp`], [`split`] and [`probe`] each give the new text and a map of its stamps, and [`Mode`]
//! chooses among them. [`restore`] takes a rewrite off again,
//! [`listing`] lists a module's ops, [`array_uses`] follows its arrays, and [`replay`] makes a dump runnable.
//!
//! # Snapshot tests
//!
//! The same module and options always give the same text, which is what `hloprof instrument` writes.
//! For a GPU, [`stamp`] and [`probe`] as a rule only add lines, and what they add is named `hloprof.…`:
//!
//! ```
//! use hlo_parser::Module;
//! use hloprof_instrument::{Options, stamp};
//!
//! let text = "HloModule m, is_scheduled=true
//! ENTRY main {
//!   x = f32[4] parameter(0)  // Comments and spacing stay.
//!   ROOT y = f32[4] negate(x)
//! }";
//! let rewrite = stamp(&Module::parse(text)?, &Options::default())?;
//! assert!(rewrite.text.lines().filter(|line| !line.contains("%hloprof.")).eq(text.lines()));
//!
//! // With insta: assert_snapshot!(rewrite.text), and the same for the map.
//! assert_eq!(
//!     rewrite.map.to_string(),
//!     "site 0: begins the step
//! site 1: baseline, opens y
//! site 2: closes y
//! site 3: ends the step
//! op y: Kernel
//! "
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`split`] replaces fusions, and keeps their text in comments. To test structure, parse the result:
//!
//! ```
//! use hlo_parser::Module;
//! use hloprof_instrument::{Error, Options, Selection, split};
//!
//! let module = Module::parse(
//!     "HloModule m, is_scheduled=true
//!      fused { p = f32[4] parameter(0)  t = f32[4] tan(p)  ROOT add.3 = f32[4] add(t, p) }
//!      ENTRY main { x = f32[4] parameter(0)  ROOT y = f32[4] fusion(x), kind=kLoop, calls=fused }",
//! )?;
//! let options = Options { ops: Selection::new(&["add.*"])?, ..Options::default() };
//! let unfused = split(&module, &options)?.module()?;
//! let kernels = unfused.entry().instructions().filter(|op| op.opcode() == "fusion");
//! assert!(kernels.map(|op| op.name()).eq(["t", "add.3"]));
//! assert!(matches!(split(&unfused, &options), Err(Error::AlreadyInstrumented)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrays;
mod as_compiled;
mod asynchronous;
mod body;
mod catalog;
mod describe;
mod error;
mod graph;
mod listing;
mod matmul;
mod memory;
mod origin;
mod purpose;
pub mod replay;
mod restore;
mod rewrites;
pub mod round_trip;
mod select;
mod spell_out;
mod target;
mod text;
mod verify;
mod widening;
mod work;

use hlo_parser::Module;

pub use arrays::{Array, ArrayUse, array_uses};
pub use as_compiled::changes;
pub use describe::alias;
pub use error::Error;
pub use graph::ModuleGraph;
pub use hloprof_model::{
    Access, Cache, Contrast, CopyKey, FusionCopy, Ladder, Matmul, Method, Op, OpId, Parts, Probe,
    ProbedAccess, ProbedOp, Rung, Site, SiteMap, Timing, Work, are_alike, not_probed_notes,
};
pub use listing::{Listed, listing};
pub use matmul::matmul_in;
pub use memory::{Holding, LiveArray, MemoryPeak, memory_peak};
pub use origin::{library_of, user_calls, user_line, with_stand_ins};
pub use purpose::purpose;
pub use restore::{Restored, restore};
pub use rewrites::Mode;
pub use rewrites::probe::{Budget, CompileTime, Observed, Speeds, probe_apart, probe_apart_at, trial_module};
pub use rewrites::stamp::{STAMP_TARGET, STREAM_STAMP_TARGET, site_layout};
pub use select::{Miss, Selection, require_matches};
pub use target::{Target, made_for};
pub use verify::{VerifyError, verify, verify_strictly};
pub use widening::{Widening, widenings};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub target: Target,
    pub ops: Selection,
    /// Written into every stamp, to tell modules apart that run in one process.
    pub module_id: u32,
    /// For [`split`]: also run each fusion whole, just before its ops, and discard that result.
    /// The fusion then has a time of its own.
    pub also_run_whole: bool,
    /// Leaves `shape`, `scope`, `source` and `work` out of the map's ops. Only a profile needs them,
    /// and finding them takes longer than all the rest of a stamping.
    pub skip_descriptions: bool,
    /// For [`probe`].
    pub budget: Budget,
}

/// A rewritten module, and what its stamps mean.
#[derive(Clone, Debug)]
pub struct Rewrite {
    pub text: String,
    pub map: SiteMap,
}

impl Rewrite {
    /// Parses and verifies the text. What only [`verify_strictly`] refuses counts unless the module
    /// had it before the rewrite.
    pub fn module(&self) -> Result<Module, Error> {
        let module = Module::parse(self.text.as_str())?;
        verify::rewritten(&module).map_err(Error::OutputIllFormed)?;
        Ok(module)
    }
}

/// Puts a stamp before and after every selected op that does work.
pub fn stamp(module: &Module, options: &Options) -> Result<Rewrite, Error> {
    Mode::Stamp.rewrite(module, options)
}

/// Turns each op of every selected fusion into a kernel of its own, then stamps.
pub fn split(module: &Module, options: &Options) -> Result<Rewrite, Error> {
    Mode::Split.rewrite(module, options)
}

/// Puts altered copies of the most expensive selected fusions just before them, then stamps.
///
/// The user's ops have the same ids as in [`stamp`]'s map. The copies disturb the cache, so take
/// the times of those ops from that rewrite.
pub fn probe(module: &Module, options: &Options) -> Result<Rewrite, Error> {
    Mode::Probe.rewrite(module, options)
}
