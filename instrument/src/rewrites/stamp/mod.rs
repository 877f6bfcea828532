//! The `stamp` rewrite: a custom call that reads the clock, before and after each op.

mod async_sugar;
mod dataflow;
mod layout;
mod stream;

use std::fmt::Display;

use hlo_parser::{Editor, Instruction, Module};

pub use self::layout::site_layout;
use super::Rewriter;
use crate::catalog::Catalog;
use crate::text::Names;
use crate::{Error, Mode, Options, Rewrite, Site, SiteMap, Target};

/// The `custom_call_target` of a stamp that XLA may record into a GPU graph, and of all on the CPU.
pub const STAMP_TARGET: &str = "hloprof_stamp";
/// That of a stamp which stays out of graphs.
pub const STREAM_STAMP_TARGET: &str = "hloprof_stamp_on_stream";

pub(super) const REWRITER: Rewriter =
    Rewriter { summary: "time each kernel in place", edit: None, probes: false, changes_schedule: false };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Launch {
    InGraph,
    OnStream,
    /// A host-wait stamp: on the stream, where it waits until the host has launched the next stamp.
    /// Its attribute for that is `gated`.
    HostWait,
}

struct Stamper<'m> {
    editor: Editor<'m>,
    names: Names,
    catalog: Catalog,
    options: &'m Options,
    mode: Mode,
    sites: Vec<Site>,
}

struct Stamp {
    name: String,
    text: String,
}

pub(crate) fn is_stamp(op: Instruction) -> bool {
    op.opcode() == "custom-call"
        && matches!(op.custom_call_target().as_deref(), Some(STAMP_TARGET | STREAM_STAMP_TARGET))
}

/// The mode and the patterns that a module was instrumented with, as its step's first stamp has them.
pub(crate) fn recorded_call(module: &Module) -> (Option<String>, Vec<String>) {
    let with_mode = |op: Instruction<'_>| {
        let ops = (0..).map_while(|number| op.frontend_attribute(&format!("hloprof_op{number}")));
        Some((Some(op.frontend_attribute("hloprof_mode")?), ops.collect()))
    };
    module.entry().instructions().filter(|&op| is_stamp(op)).find_map(with_mode).unwrap_or_default()
}

pub(super) fn insert(
    module: &Module,
    catalog: Catalog,
    mode: Mode,
    options: &Options,
) -> Result<Rewrite, Error> {
    let (editor, names) = (Editor::new(module), Names::new(module));
    let mut stamper = Stamper { editor, names, catalog, options, mode, sites: Vec::new() };
    for computation in module.computations() {
        let is_entry = computation.id() == module.entry().id();
        match options.target {
            _ if !is_entry && !stamper.catalog.stamped.has_any_in(computation) => {}
            Target::Gpu => stamper.on_stream(computation, is_entry),
            Target::Cpu => stamper.in_dataflow(computation, is_entry)?,
        }
    }
    let mut only_adds_stamps = mode.rewriter().edit.is_none() && options.target == Target::Gpu;
    for op in module.instructions() {
        only_adds_stamps &= !stamper.spell_out_async(op)?;
    }
    let map = SiteMap { ops: stamper.catalog.ops, sites: stamper.sites, probes: stamper.catalog.probes };
    let rewrite = Rewrite { text: stamper.editor.into_text()?, map };
    // Stamps on a stream have no operands and no users, so they cannot break a module.
    if !only_adds_stamps {
        rewrite.module()?;
    }
    Ok(rewrite)
}

impl Stamper<'_> {
    /// For [`recorded_call`].
    fn call(&self) -> String {
        let patterns = self.options.ops.patterns().iter().enumerate();
        let ops = patterns
            .map(|(number, glob)| format!(",hloprof_op{number}=\"{}\"", glob.as_bytes().escape_ascii()));
        format!(", frontend_attributes={{hloprof_mode=\"{}\"{}}}", self.mode, ops.collect::<String>())
    }

    fn stamp(&mut self, site: Site, launch: Launch, shape: impl Display, operands: &str) -> Stamp {
        let id = self.sites.len();
        self.sites.push(site);
        let name = self.names.fresh("hloprof.stamp", id);
        let call = if site == Site::StepBegin { self.call() } else { String::new() };
        let target = if launch == Launch::InGraph { STAMP_TARGET } else { STREAM_STAMP_TARGET };
        let waits = if launch == Launch::HostWait { ", gated = 1 : i64" } else { "" };
        let text = format!(
            "%{name} = {shape} custom-call({operands}), custom_call_target=\"{target}\", \
             custom_call_has_side_effect=true, api_version=API_VERSION_TYPED_FFI{call}, \
             backend_config={{module = {} : i64, site = {id} : i64{waits}}}",
            self.options.module_id
        );
        Stamp { name, text }
    }
}
