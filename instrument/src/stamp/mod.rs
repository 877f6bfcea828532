//! The `stamp` rewrite: a custom call that reads the clock, before and after each op.

mod dataflow;
mod stream;

use std::fmt::Display;

use hlo_parser::{Editor, Instruction, Module};

use crate::catalog::Catalog;
use crate::text::Names;
use crate::{Error, OpId, Options, Rewrite, Site, SiteId, SiteMap, Target, verify};

/// The `custom_call_target` of every stamp.
pub const STAMP_TARGET: &str = "hloprof_stamp";

struct Stamper<'m> {
    editor: Editor<'m>,
    names: Names<'m>,
    catalog: Catalog,
    options: &'m Options,
    sites: Vec<Site>,
}

struct Stamp {
    name: String,
    text: String,
}

pub(crate) fn insert(module: &Module, catalog: Catalog, options: &Options) -> Result<Rewrite, Error> {
    let mut stamper = Stamper {
        editor: Editor::new(module),
        names: Names::new(module),
        catalog,
        options,
        sites: Vec::new(),
    };
    let entry = module.entry().id();
    for computation in module.computations() {
        if !computation.instructions().any(|op| stamper.timed(op).is_some()) {
            continue;
        }
        let is_entry = computation.id() == entry;
        match options.target {
            Target::Gpu => stamper.on_stream(computation, is_entry),
            Target::Cpu => stamper.in_dataflow(computation, is_entry)?,
        }
    }
    let module = stamper.editor.finish()?;
    verify(&module).map_err(Error::OutputIllFormed)?;
    Ok(Rewrite {
        module,
        map: SiteMap { ops: stamper.catalog.ops, sites: stamper.sites, probes: Vec::new() },
    })
}

impl Stamper<'_> {
    fn timed(&self, op: Instruction) -> Option<OpId> {
        self.catalog.stamped.get(op.name()).copied()
    }

    fn add_site(&mut self, site: Site) -> SiteId {
        self.sites.push(site);
        SiteId(self.sites.len() as u32 - 1)
    }

    fn stamp(&mut self, site: Site, shape: impl Display, operands: &str) -> Stamp {
        let SiteId(id) = self.add_site(site);
        let name = self.names.fresh("hloprof.stamp", id);
        let text = format!(
            "%{name} = {shape} custom-call({operands}), custom_call_target=\"{STAMP_TARGET}\", \
             custom_call_has_side_effect=true, api_version=API_VERSION_TYPED_FFI, \
             backend_config={{module = {} : i64, site = {id} : i64}}",
            self.options.module_id
        );
        Stamp { name, text }
    }
}
