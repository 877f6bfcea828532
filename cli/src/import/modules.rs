//! The HLO of a trace's programs: what `--hlo` names, and what the trace itself holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hlo_parser::Module;
use hloprof_profile::{ForeignTrace, ProtoFile, Schedule, TracedProgram, some_of, unpacked};
use itertools::Itertools;

use crate::dump::{self, jaxlib};
use crate::{Error, say};

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub(super) struct Modules {
    /// Which program each is for has yet to be found.
    pub given: Vec<Schedule>,
    pub known: BTreeMap<TracedProgram, Schedule>,
}

fn schedule_in(path: &Path, python: Option<&Path>) -> Result<Schedule, Error> {
    let dump = dump::read(path, &[], python)?;
    let schedule = Schedule::new(&dump.module).map_err(|cause| dump.error(cause))?;
    Ok(match dump.proto.as_deref().and_then(ProtoFile::read) {
        Some(file) => schedule.with_proto(file.module),
        None => schedule,
    })
}

/// Each program's file in the folder of a dump, where that leaves no doubt. Text comes before a proto.
fn dumped_in(folder: &Path, trace: &ForeignTrace) -> Vec<(TracedProgram, PathBuf)> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok()).collect_vec();
    let file_of = |program: &TracedProgram| {
        let own = names.iter().filter(|name| program.is_dumped_as(name)).collect_vec();
        let is_one_compile = own.iter().map(|name| name.split('.').next()).all_equal();
        own.into_iter()
            .max_by_key(|name| name.contains(".txt"))
            .filter(|_| is_one_compile)
            .map(|it| folder.join(it))
    };
    let (programs, mut found, mut lacking) = (trace.programs(), Vec::new(), Vec::new());
    for program in &programs {
        let TracedProgram { name, .. } = program;
        let is_only = || programs.iter().filter(|it| it.name == *name).count() == 1;
        let of_another_run = || {
            let file = file_of(&TracedProgram { name: name.clone(), id: None }).filter(|_| is_only())?;
            let cause = format!("{} has another id than {name} in the trace", file.display());
            say(
                "warning",
                &format!("{cause}, and is taken for it all the same. Is the dump from the same run?"),
            );
            Some(file)
        };
        match file_of(program).or_else(of_another_run) {
            Some(file) => found.push((program.clone(), file)),
            None => lacking.push(name.as_str()),
        }
    }
    if !found.is_empty() && !lacking.is_empty() {
        let (folder, names) = (folder.display(), some_of(&lacking, NAMES_SHOWN));
        say(
            "warning",
            &format!(
                "{folder} has no optimized module, or several, for {names}. Name its file with another --hlo"
            ),
        );
    }
    found
}

fn module_proto_in(path: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    let bytes = unpacked(&bytes).ok()?.unwrap_or(bytes);
    Some(ProtoFile::read(&bytes)?.module.to_vec())
}

impl Modules {
    pub fn of(trace: &ForeignTrace, paths: &[PathBuf], python: Option<&Path>) -> Result<Self, Error> {
        let (mut all, mut protos) = (Self::default(), BTreeMap::new());
        for path in paths {
            let dumped = dumped_in(path, trace);
            if dumped.is_empty() {
                all.given.push(schedule_in(path, python)?);
            }
            for (program, file) in dumped {
                // Python is started once for them all.
                match file.to_string_lossy().contains(".hlo.pb").then(|| module_proto_in(&file)).flatten() {
                    Some(proto) => drop(protos.insert(program, proto)),
                    None => drop(all.known.insert(program, schedule_in(&file, python)?)),
                }
            }
        }
        let (programs, are_asked_for) = (trace.programs(), !protos.is_empty());
        let is_given = |name: &String| {
            all.given.iter().filter(|it| it.name() == name).count()
                >= programs.iter().filter(|it| it.name == *name).count()
        };
        for program in programs.iter().filter(|it| !all.known.contains_key(it) && !is_given(&it.name)) {
            if let Some(proto) = trace.proto_of(program) {
                protos.entry(program.clone()).or_insert(proto);
            }
        }
        match all.add_protos(protos, python) {
            Err(cause) if are_asked_for => return Err(Error::Failed(cause)),
            Err(cause) => say("note", &format!("the modules in the trace were not used: {cause}")),
            Ok(()) => {}
        }
        Ok(all)
    }

    /// Fails if jaxlib is missing.
    fn add_protos(
        &mut self,
        protos: BTreeMap<TracedProgram, Vec<u8>>,
        python: Option<&Path>,
    ) -> Result<(), String> {
        let texts = jaxlib::texts(&protos.values().map(Vec::as_slice).collect_vec(), python)?;
        for ((program, proto), text) in protos.into_iter().zip(texts) {
            let module = text.and_then(|text| Module::parse(text).map_err(|error| error.to_string()));
            match module.and_then(|module| Schedule::new(&module)) {
                Ok(schedule) => drop(self.known.insert(program, schedule.with_proto(&proto))),
                Err(cause) => {
                    say("warning", &format!("{} is imported without its HLO: {cause}", program.name))
                }
            }
        }
        Ok(())
    }
}
