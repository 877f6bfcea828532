//! `hloprof instrument`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use hloprof_instrument::{
    Budget, Mode, Options, Rewrite, Selection, SiteMap, Timing, made_for, require_matches,
};
use hloprof_profile::some_of;

use crate::arguments::Instrument;
use crate::{Error, dump, files, say};

const NAMES_SHOWN: usize = 3;

pub fn instrument(call: &Instrument, python: Option<&Path>) -> Result<(), Error> {
    call.rewriting.refuse_trace_mode("instrument")?;
    let dump = dump::read(&call.dump, &call.rewriting.ops, python)?;
    for output in [&call.output].into_iter().chain(&call.map) {
        files::refuse_to_overwrite(&dump.path, "dump", output)?;
        files::check_writable(output)?;
    }
    call.map.iter().try_for_each(|map| files::refuse_to_share(map, &call.output))?;

    let rewrite = rewrite(call, &dump.module).map_err(|error| dump.error(error))?;
    if call.target.is_none() && made_for(&dump.module).is_none() {
        let cause = "the text does not show its back end, so it is rewritten for a GPU";
        say("note", &format!("{cause}. For XLA:CPU, pass --target cpu"));
    }
    let elided: Vec<_> = dump.module.elided_constants().map(|constant| constant.name()).collect();
    if !elided.is_empty() {
        let names = some_of(&elided, NAMES_SHOWN);
        let advice = "to run it, dump it again with --xla_dump_large_constants";
        let cause = format!("constants are elided as `{{...}}`: {names}. XLA would make up their values");
        say("warning", &format!("{cause}: {advice}"));
    }
    for (note, names) in left_alone(&rewrite.map) {
        say("warning", &format!("{}: {note}", some_of(&names, NAMES_SHOWN)));
    }
    files::write(&call.output, rewrite.text.as_bytes())?;
    let map = || if wants_json(call) { rewrite.map.to_json() } else { rewrite.map.to_string() };
    call.map.iter().try_for_each(|path| files::write(path, map().as_bytes()))
}

fn wants_json(call: &Instrument) -> bool {
    call.map.as_ref().and_then(|path| path.extension()).is_some_and(|extension| extension == "json")
}

fn rewrite(call: &Instrument, module: &hlo_parser::Module) -> Result<Rewrite, hloprof_instrument::Error> {
    let options = Options {
        target: call.target.or_else(|| made_for(module)).unwrap_or_default(),
        ops: Selection::new(&call.rewriting.ops)?,
        budget: Budget { copies: call.rewriting.budget as usize, ..Budget::default() },
        module_id: call.module_id,
        skip_descriptions: !wants_json(call),
        ..Options::default()
    };
    // The names in a module that is not optimized yet are not worth suggesting.
    if module.is_scheduled() {
        require_matches(module, &options.ops)?;
    }
    call.rewriting.mode.unwrap_or(Mode::DEFAULT).rewrite(module, &options)
}

/// The top-level ops that did not get what the mode promises, by the note that says why.
fn left_alone(map: &SiteMap) -> BTreeMap<&str, Vec<&str>> {
    let alone = map.ops.iter().filter(|op| op.timing == Timing::Alone);
    let split: HashSet<_> = alone.filter_map(|op| Some(op.fusion?.index())).collect();
    let mut by_note = BTreeMap::<_, Vec<_>>::new();
    for (_, op) in map.ops.iter().enumerate().filter(|(id, op)| op.fusion.is_none() && !split.contains(id)) {
        if let Some(note) = op.own_note() {
            by_note.entry(note).or_default().push(op.name.as_str());
        }
    }
    by_note
}
