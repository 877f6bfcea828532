//! Makes a profile of another tool's trace. `docs/import.md` has the rules.

mod live;
mod parts;
mod read;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek};
use std::path::Path;

use itertools::Itertools;

pub use self::live::{LiveTrace, Wanted};
use self::parts::{NO_MODULE, Part, assign, parts};
pub use self::read::{Content, TraceKind};
use crate::sources::trace::TracedRun;
use crate::sources::trace::events::{Amount, Labels, Source, TraceData, is_command_buffer, mixed_compiles};
use crate::{Mode, ModuleProfile, Profile, Row, Run, Schedule};

const TRIALS: &str = "(autotuning)";
const NO_GPU_EVENTS: &str = "it has no GPU events. Was it recorded on a GPU, with CUPTI or rocprofiler at hand, and did the program wait for its results?";
const BY_NODE: &str = "nsys shows the kernels of CUDA graphs only with --cuda-graph-trace=node";
const RANGES_NOTE: &str = "the file has ranges and no kernels, so an op of several kernels runs from the first one's start to the last one's end, with any wait between them. Copies outside ops are missing. The export by `nsys export -t sqlite` has both";
/// Of a run's launches: by how much its rows may differ from them without a word.
const UNEVEN: f64 = 0.05;

/// The autotuner's trials have other names.
fn is_jaxs(module: &str) -> bool {
    ["jit_", "pjit_", "pmap_"].iter().any(|start| module.starts_with(start))
}

/// Takes out what is not the program's, and says what the trace lacks.
fn tidy(data: &mut TraceData) {
    let is_own = |kernel: &str| kernel.starts_with("hloprof_");
    let mut own = Amount::of(data.events.iter().filter(|event| is_own(event.work.name())));
    data.events.retain(|event| !is_own(event.work.name()));
    data.summaries.extract_if(.., |it| is_own(&it.kernel)).for_each(|it| own.add(it.count, it.total_ns));
    data.warnings.extend(own.if_any().map(|own| format!("hloprof was recording too, so a probe's copy may pass for its fusion. Its own kernels are left out: {own}")));
    if data.launches().any(|launch| launch.work.name() == "set_while_condition") {
        data.warnings.push("a loop ran inside a CUDA graph, and the tracer shows only some of its trips: counts and shares are too low".to_owned());
    }
    if data.launches().any(|launch| launch.is_whole_graph) {
        let also = if data.source == Source::ProjectedRanges {
            ", and then has all of them in its export by `nsys export -t sqlite`"
        } else {
            ""
        };
        data.warnings.push(format!(
            "a row named `graph …` is a whole CUDA graph, whose ops have no time. {BY_NODE}{also}"
        ));
    }
    data.events.sort_by_key(|event| event.when.start_ns);
}

/// XLA numbers every program but those that its autotuner tries.
fn pool_trials(data: &mut TraceData) {
    let of_summaries = data.summaries.iter().map(|it| &it.labels);
    if data.launches().map(|it| &it.labels).chain(of_summaries).any(|labels| labels.program_id.is_some()) {
        let pool = |labels: &mut Labels| {
            if labels.program_id.is_none() && labels.module.as_deref().is_some_and(|name| !is_jaxs(name)) {
                *labels = Labels { module: Some(TRIALS.to_owned()), ..Labels::default() };
            }
        };
        data.edit(|launch| pool(&mut launch.labels));
        data.summaries.iter_mut().for_each(|it| pool(&mut it.labels));
    }
}

fn programs(data: &TraceData) -> BTreeSet<TracedProgram> {
    let all = data.launches().map(|it| &it.labels).chain(data.summaries.iter().map(|it| &it.labels));
    let programs = all.filter_map(|it| Some(TracedProgram { name: it.module.clone()?, id: it.program_id }));
    programs.filter(|program| program.name != TRIALS).collect()
}

/// Another tool's trace, before any op is known. An error's "it" is the trace.
pub struct ForeignTrace(TraceData);

/// A program that launched something in a trace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TracedProgram {
    pub name: String,
    pub id: Option<u64>,
}

impl TracedProgram {
    /// Whether XLA dumps the program's optimized module under this name, as text or as a proto.
    pub fn is_dumped_as(&self, file: &str) -> bool {
        let parts = file.strip_prefix("module_").and_then(|rest| rest.split_once('.'));
        parts.is_some_and(|(id, rest)| {
            self.id.is_none_or(|own| id.parse() == Ok(own))
                && rest.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('.'))
                && ["txt", "hlo.pb"].iter().any(|kind| rest.contains(&format!("after_optimizations.{kind}")))
        })
    }
}

impl ForeignTrace {
    /// `markers` is the text of rocprofv3's file of them.
    pub fn read(trace: Content, markers: Option<&str>) -> Result<Self, String> {
        Self::new(read::by_kind(trace, markers)?)
    }

    /// Of nsys or of rocprofv3. It is not read into memory.
    pub fn of_database(path: &Path) -> Result<Self, String> {
        Self::new(read::database::at(path)?)
    }

    /// Of nsys-jax. Only what is needed of it is unpacked, and only into memory.
    pub fn of_archive(zip: impl Read + Seek) -> Result<Self, String> {
        Self::new(read::archive::read(zip)?)
    }

    fn new(mut data: TraceData) -> Result<Self, String> {
        read::check_durations(&data)?;
        tidy(&mut data);
        pool_trials(&mut data);
        for device in data.summaries.iter().map(|it| it.device.clone()).unique().collect_vec() {
            data.device(&device);
        }
        if data.events.is_empty() && data.summaries.is_empty() {
            let also = data.warnings.iter().take(3).map(|warning| format!(" Note that {warning}.")).join("");
            return Err(format!("{NO_GPU_EVENTS}{also}"));
        }
        Ok(Self(data))
    }

    pub fn programs(&self) -> BTreeSet<TracedProgram> {
        programs(&self.0)
    }

    /// A serialized `HloModuleProto`, if the trace holds the program's.
    pub fn proto_of(&self, program: &TracedProgram) -> Option<Vec<u8>> {
        self.0.protos.get(&program.id?)?.serialized()
    }

    /// `schedules` go to the programs that they fit, and those that are `known` to the rest.
    pub fn profile(
        &self,
        schedules: &[Schedule],
        known: &BTreeMap<TracedProgram, Schedule>,
    ) -> Result<Profile, String> {
        let (data, mut parts) = (&self.0, parts(&self.0));
        let mut profile = Profile::new(data.warnings.iter().unique().cloned().collect());
        let devices: BTreeSet<_> = parts.values().flat_map(|devices| devices.keys().copied()).collect();
        profile.devices = devices.into_iter().map(|name| data.devices[name].clone()).collect();
        let with_advice =
            |cause| if data.source == Source::NsysReport { format!("{cause}. {BY_NODE}") } else { cause };
        let assigned = assign(schedules, &mut parts, &mut profile).map_err(with_advice)?;
        for ((key, devices), id) in parts.iter().zip(1..) {
            let program = TracedProgram { name: key.0.clone(), id: key.1 };
            let schedule = assigned.get(key).copied().or(known.get(&program));
            let name = schedule.map_or(&key.0, |schedule| &schedule.name);
            // Beside XLA's modules, what is in none are transfers, which have no HLO.
            let is_program = name != TRIALS && (name != NO_MODULE || parts.len() == 1);
            let mut runs = Vec::new();
            for (device, Part { events, summaries }) in devices {
                let blank = Row::blank(name, id, device);
                let traced = match name == TRIALS {
                    true => TracedRun::without_steps(events, summaries),
                    false => TracedRun::new(events, summaries, schedule, &mut |_| true),
                };
                traced.caveats(&blank, false).filter(|_| is_program).for_each(|it| profile.warn(it));
                if key.1.is_none() && traced.has_op_of_several_sizes() {
                    profile.warn(mixed_compiles(name));
                }
                runs.push(self.run(&traced, &blank, &mut profile));
            }
            let given = schedule.and_then(|schedule| schedule.proto.as_ref());
            let mut module = ModuleProfile {
                id,
                name: name.clone(),
                mode: Mode::Import,
                runs,
                hlo: schedule.map(|schedule| schedule.hlo.clone()).unwrap_or_default(),
                hlo_proto: key.1.and_then(|id| data.protos.get(&id)).or(given).cloned(),
                sources: None,
            };
            module.mark_slowest_devices();
            profile.modules.push(module);
        }
        let is_of_graph = |op: &String| is_command_buffer(op);
        let has_graphs = data.summaries.iter().any(|it| it.labels.op.as_ref().is_some_and(is_of_graph));
        if data.source == Source::NsysReport && !has_graphs && assigned.is_empty() && known.is_empty() {
            profile.note(format!("{BY_NODE}. The file does not tell if that was given."));
        }
        profile.sort_modules();
        profile.modules.sort_by_key(|module| !module.is_program());
        Ok(profile)
    }

    fn run(&self, traced: &TracedRun, blank: &Row, profile: &mut Profile) -> Run {
        let device = &self.0.devices[&blank.device];
        let mut run = traced.run(blank, device.peak_bytes_per_us);
        device.fill_flops_shares(&mut run.rows);
        let doubt = match (self.0.source, traced.absent_ops()) {
            (Source::NsysReport, absent @ 1..) => Some(format!(
                "the file has no kernel for {absent} of the ops, so the step may be too short. {BY_NODE}"
            )),
            (Source::ProjectedRanges, _) => {
                run.rows.iter_mut().for_each(|row| (row.kernel_details, row.memory_copies) = (None, None));
                Some(RANGES_NOTE.to_owned())
            }
            _ => None,
        };
        run.note = run.note.into_iter().chain(doubt).reduce(|one, other| one + Row::NOTE_SEPARATOR + &other);

        let in_rows = run.in_rows_us();
        let (all, Row { module, device, .. }) = (traced.kept.nanos / 1e3, blank);
        if (all - in_rows).abs() > UNEVEN * all {
            profile.note(format!("The launches of {module} on {device} took {all:.3} µs in all. Its rows come to {in_rows:.3} µs, as medians leave out unusual runs."));
        }
        run
    }
}

impl Profile {
    /// `markers` is the text of rocprofv3's file of them. An error's "it" is the trace.
    pub fn imported(trace: Content, markers: Option<&str>, schedules: &[Schedule]) -> Result<Self, String> {
        ForeignTrace::read(trace, markers)?.profile(schedules, &BTreeMap::new())
    }
}

impl ModuleProfile {
    /// Or it holds what an imported trace has beside its programs.
    pub fn is_program(&self) -> bool {
        self.mode != Mode::Import || ![NO_MODULE, TRIALS].contains(&self.name.as_str())
    }
}
