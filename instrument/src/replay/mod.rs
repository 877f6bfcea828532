//! Turns a dump, or some of its kernels, into a module that runs on its own.
//!
//! ```
//! use hloprof_instrument::{Target, replay::Dump};
//!
//! let dump = Dump::new(&hlo_parser::Module::parse(
//!     "HloModule m, is_scheduled=true
//!      ENTRY e { x = f32[4] parameter(0)  y = f32[4] abs(x)  ROOT z = f32[4] sqrt(y) }",
//! )?)?;
//! let runnable = dump.cut_out(&["z"])?.runnable(Target::Gpu, true)?;
//! assert_eq!(runnable.inputs[0].name, "y");
//! assert!(runnable.inputs[0].need.is_positive);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assemble;
mod cut;
mod entry;
mod foreign;
mod kernels;
mod needs;
mod retarget;

use hlo_parser::{Editor, Module};

pub use entry::{Array, Input, Runnable};
pub use kernels::Kernel;
pub use needs::Need;

use crate::catalog::Catalog;
use crate::spell_out::{Extent, spell_out};
use crate::{Error, Op, Options, Selection, Target, made_for, verify};

/// A module in which everything has a name, so that any version of XLA reads it.
#[derive(Clone, Debug)]
pub struct Dump {
    module: Module,
    made_for: Option<Target>,
    had_tiles: bool,
}

impl Dump {
    pub fn new(module: &Module) -> Result<Self, Error> {
        let (module, had_tiles) = foreign::adapted(module)?;
        verify(&module).map_err(Error::IllFormed)?;
        let made_for = made_for(&module);
        Ok(Self { module: spell_out(&module, Extent::WithElements)?.into_owned(), made_for, had_tiles })
    }

    /// Whether it came with a TPU's tiled layouts. Those are gone, with its memory spaces and its fusions' settings.
    pub fn had_tiles(&self) -> bool {
        self.had_tiles
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn made_for(&self) -> Option<Target> {
        self.made_for
    }

    /// Takes text order for the schedule. Old versions of XLA did not mark optimized modules as scheduled.
    pub fn as_scheduled(&self) -> Result<Self, Error> {
        let mut editor = Editor::new(&self.module);
        let header = assemble::header(&self.module, |key| key != "is_scheduled");
        editor.replace_range(self.module.header().range(), &(header + "\n"));
        Ok(Self { module: editor.finish()?, ..*self })
    }

    /// How many replicas and partitions it runs as. Each takes a device.
    pub fn replicas_and_partitions(&self) -> (u32, u32) {
        let count = |key| self.module.attribute(key).and_then(|count| count.parse().ok()).unwrap_or(1).max(1);
        (count("replica_count"), count("num_partitions"))
    }

    pub fn device_count(&self) -> u64 {
        let (replicas, partitions) = self.replicas_and_partitions();
        u64::from(replicas) * u64::from(partitions)
    }

    /// Whether its shardings are annotations for Shardy, which passes over those of plain HLO.
    pub fn uses_shardy(&self) -> bool {
        let is_shardys = |name: &str| name.starts_with("xla.sdy.");
        self.module.frontend_attribute("xla.sdy.meshes").is_some()
            || self.module.instructions().any(|op| {
                op.frontend_attribute_keys().any(is_shardys)
                    || op.custom_call_target().is_some_and(|it| is_shardys(&it))
            })
    }

    /// Whether it divides any array among devices.
    pub fn is_sharded(&self) -> bool {
        let divides = |sharding: &str| sharding.starts_with("{devices") || sharding.starts_with("{mesh['");
        let meshes = self.module.frontend_attribute("xla.sdy.meshes").unwrap_or_default();
        meshes.split("sdy.mesh<[").skip(1).any(|axes| !axes.starts_with(']'))
            || self.module.instructions().filter_map(|op| op.attribute("sharding")).any(divides)
    }

    /// Why it cannot run apart from its program: it has an infeed, or calls back into Python.
    pub fn waits_for_outside(&self) -> Option<String> {
        let op = self.module.instructions().find(|&op| kernels::waits_for_host(op))?;
        Some(format!("`{}` needs the program that it came from", op.name()))
    }

    /// The selected top-level ops that run no others, in text order.
    pub fn kernels(&self, selection: &Selection) -> Result<Vec<Kernel>, Error> {
        Ok(kernels::all(&self.module, &self.catalog(selection.clone(), true)?))
    }

    /// The named kernels, each followed by its fused ops. `Op::fusion` is a place in this list.
    pub fn describe(&self, names: &[impl AsRef<str>]) -> Result<Vec<Op>, Error> {
        let ops = self.catalog(Selection::default(), false)?.ops;
        Ok(kernels::describe(ops, &names.iter().map(AsRef::as_ref).collect()))
    }

    /// A module that runs each of the named kernels once, in text order. What they read from other
    /// ops becomes its parameters.
    pub fn cut_out(&self, names: &[impl AsRef<str>]) -> Result<Self, Error> {
        let catalog = self.catalog(Selection::default(), true)?;
        let module = cut::out(&self.module, &catalog, &names.iter().map(AsRef::as_ref).collect())?;
        verify::made_from(&module, &self.module).map_err(Error::OutputIllFormed)?;
        Ok(Self { module, ..*self })
    }

    /// The entry's parameters, without a module that takes them. An unscheduled dump has them too.
    pub fn inputs(&self) -> Result<Vec<Input>, Error> {
        entry::inputs(&self.module)
    }

    /// Without `can_donate`, the module works on copies of the parameters that its results alias.
    pub fn runnable(&self, target: Target, can_donate: bool) -> Result<Runnable, Error> {
        let runnable = match self.made_for {
            Some(other) if other != target => entry::flatten(&retarget::to_loops(&self.module)?, can_donate),
            _ => entry::flatten(&self.module, can_donate),
        }?;
        verify::made_from(&runnable.module, &self.module).map_err(Error::OutputIllFormed)?;
        Ok(runnable)
    }

    fn catalog(&self, ops: Selection, skip_descriptions: bool) -> Result<Catalog, Error> {
        Catalog::of(&self.module, &Options { ops, skip_descriptions, ..Options::default() })
    }
}
