//! What the child process does with XLA. Any of it may abort the process.

use std::io;
use std::sync::Arc;

use hlo_parser::Module;
use hloprof_instrument::replay::{Dump, Input, Runnable};
use hloprof_instrument::{Mode, Selection, require_matches};
use hloprof_profile::Profile;
use regex_lite::Regex;
use serde_json::{Value, to_value};

use super::FaultKind::{Crashed, Fatal, Refused};
use super::inputs::keys_of;
use super::plan::read;
use super::worker::Reply;
use super::{Fault, FaultKind, Job, ReplayHost, Task, listed};
use crate::build::{Origin, compile, require_room, spare_bytes, target_of};
use crate::child::Channel;
use crate::{Call, Devices, Error, Options, ProgramInfo, Purpose, Result, Session, Signature, Values};

const WARM_UPS: u64 = 3;
/// A status code, or a place or a line in a text that the user has never seen.
const NOISE: &str = r"^(?:[A-Z_]{6,}: )+|during context \S+ | ?, for instruction|was parsing \d+:\d+: error: |:? (?:ROOT )?%\S+ = .*| \^";

/// The child's main loop.
pub fn serve<H: ReplayHost>(
    mut parent: Channel,
    devices: &'static Devices,
    new_host: impl Fn() -> Result<H>,
) -> io::Result<()> {
    loop {
        let task = parent.receive()?;
        let host = new_host().map_err(|error| Fatal.because(format!("JAX does not start: {error}")));
        parent.send(&Reply::Done(host.and_then(|host| perform(host, devices, task))))?;
    }
}

/// Tells the parent what a long task is doing.
pub fn announce(parent: &Channel, stage: &str) {
    let _ = parent.send(&Reply::Stage(stage.to_owned()));
}

pub fn perform<H: ReplayHost>(host: H, devices: &'static Devices, task: Task) -> Result<Value, Fault> {
    let machine = host.start().map_err(|error| Fatal.because(format!("JAX does not start: {error}")))?;
    Ok(match task {
        Task::Machine => to_value(machine),
        Task::Reprint(text) => to_value(host.reprint(&text).map_err(refused)?),
        Task::Optimize(text) => to_value(optimize(&host, &read(text)?).map_err(refused)?),
        Task::MatchInputs { text, file } => {
            to_value(keys_of(&host, &file, &read(text)?.inputs()?).map_err(as_fault(Fatal))?)
        }
        Task::Try(text) => to_value(try_alone(&host, &machine.0, &read(text)?)?),
        Task::Profile(job, mode) => to_value(profile(host, devices, &machine.0, &job, mode)?),
    }?)
}

fn refused(error: Error) -> Fault {
    Refused.because(Regex::new(NOISE).expect("a valid pattern").replace_all(&error.brief(), ""))
}

fn as_fault(kind: FaultKind) -> impl Fn(Error) -> Fault {
    move |error| kind.because(error.brief())
}

fn optimize(host: &impl ReplayHost, dump: &Dump) -> Result<String> {
    let (text, counts) = (dump.module().text_for_xla(), dump.replicas_and_partitions());
    let module = Module::parse(host.optimize(&text, &dump.inputs()?, counts, dump.uses_shardy())?)?;
    // The text came by a proto, which does not say how many devices it is for.
    let counts = [("replica_count", counts.0), ("num_partitions", counts.1)];
    let missing = counts.iter().filter(|(key, count)| *count > 1 && module.attribute(key).is_none());
    let missing: String = missing.map(|(key, count)| format!(", {key}={count}")).collect();
    let header = module.slice(module.header()).trim_end();
    Ok(module.text().replacen(header, &format!("{header}{missing}"), 1))
}

/// A dump as something that the host compiles and calls.
struct Standalone<H: ReplayHost> {
    origin: Arc<Origin>,
    inputs: Vec<Input>,
    request: H::Request,
    executable: H::Executable,
}

impl<H: ReplayHost> Standalone<H> {
    /// `shown` is the module that its profile holds.
    fn new(host: &H, platform: &str, dump: &Dump, shown: &Dump) -> Result<Self> {
        let Runnable { module, inputs, outputs } =
            dump.runnable(target_of(platform.parse()?), host.keeps_donation()?)?;
        let signature =
            Signature { inputs, outputs, replicas_and_partitions: dump.replicas_and_partitions() };
        let (request, executable) = host.standalone(&signature, None)?;
        host.open_devices(&executable)?;
        let info = ProgramInfo {
            name: module.name().to_owned(),
            platform: platform.to_owned(),
            devices: dump.device_count().try_into()?,
            ..ProgramInfo::default()
        };
        let proto = host.encode(&module.text_for_xla())?;
        let origin = Arc::new(Origin::new(info, module, shown.module().short_text(), &proto)?);
        Ok(Self { origin, inputs: signature.inputs, request, executable })
    }

    fn call(&self, host: &H, values: &Values) -> Result<Call<H>> {
        Ok(Call { arguments: host.load(&self.executable, values)?, executable: self.executable.clone() })
    }
}

fn try_alone<H: ReplayHost>(host: &H, platform: &str, dump: &Dump) -> Result<(), Fault> {
    let alone = Standalone::new(host, platform, dump, dump).map_err(refused)?;
    let build = compile(host, &alone.request, &alone.origin.module, &alone.origin).map_err(refused)?;
    require_room(host, &build).map_err(refused)?;
    let ran = alone.call(host, &Values::default()).and_then(|call| host.launch(&call, Some(&build)));
    ran.map(drop).map_err(as_fault(Crashed))
}

fn profile<H: ReplayHost>(
    host: H,
    devices: &'static Devices,
    platform: &str,
    job: &Job,
    mode: Mode,
) -> Result<Profile, Fault> {
    let (settings, whole) = (&job.settings, read(job.text.clone())?);
    let dump = job.kernels.as_ref().map_or_else(|| Ok(whole.clone()), |names| whole.cut_out(names))?;
    let alone = Standalone::new(&host, platform, &dump, &whole).map_err(refused)?;

    let mut options = Options { mode, ..settings.options.clone() };
    // All that was cut out is wanted, and a selection lifts the budget.
    if job.kernels.is_some() && !options.ops.is_empty() {
        let is_in_it = |pattern: &String| {
            Selection::new(&[pattern]).is_ok_and(|it| require_matches(dump.module(), &it).is_ok())
        };
        options.ops.retain(is_in_it);
        options.ops.push("*".to_owned());
    }
    let purpose = Purpose::Benchmark { warm_ups: WARM_UPS, iterations: settings.iterations };
    let session = Session::new(host, devices, options, purpose).map_err(refused)?;
    let host = session.host();
    let build = |module: &Module| {
        let build = compile(host, &alone.request, module, &alone.origin)?;
        require_room(host, &build).map(|()| (alone.request.clone(), build))
    };
    let (first, mut failures) = session.build_first(&alone.origin, None, build).map_err(refused)?;
    let Some(first) = first else {
        return Err(refused(
            failures.pop().map_or_else(|| Error::new("no op of it can be timed in place"), |it| it.1),
        ));
    };
    session.warn_of(failures, &alone.origin.info.name, Some(&first));

    let progress = host.progress(&alone.origin.info.name, "making inputs");
    let donated: u64 =
        alone.inputs.iter().filter(|it| it.donated_to.is_some()).map(|it| it.array.bytes()).sum();
    let spare = spare_bytes(host, &first.build).map_err(refused)?;
    let values = Values {
        file: settings.inputs.clone(),
        keys: job.keys.clone(),
        seed: Some(settings.seed),
        keeps_donated_on_host: spare.is_some_and(|spare| spare / 2 < donated),
    };
    let call = alone.call(host, &values).map_err(as_fault(Fatal))?;
    let program = session.adopt(&alone.executable, first).map_err(refused)?;
    let mut results = None;
    let step = |is_last: bool| {
        progress("timing");
        // Earlier results would take room from the next step, and from the probes.
        session.call(&program, &call).map(|(given, _)| results = is_last.then_some(given))
    };
    session.benchmark(step).map_err(as_fault(Crashed))?;

    let finish = || {
        caveats(job, &dump, &alone.inputs).for_each(|caveat| session.warn(caveat));
        if !host.keeps_donation()? && job.kernels.is_none() && whole.module().has_aliases() {
            session.warn(
                "JAX 0.10 cannot donate in a replay, so the module worked on copies of those inputs".into(),
            );
        }
        if !results.as_ref().map_or(Ok(true), |results| host.are_finite(results))? {
            session.warn("the results hold NaN or infinity, on which some ops take another time".into());
        }
        let mut left_out = whole.describe(&job.left_out.keys().collect::<Vec<_>>())?;
        for op in &mut left_out {
            op.note = Some(match op.fusion {
                None => format!("not replayed: {}", job.left_out[&op.name]).into(),
                Some(_) => "its fusion was not replayed".into(),
            });
        }
        session.store().recording().left_out = left_out;
        let profile = session.profile(true)?;
        if let Some(results) = results.as_ref().filter(|_| !settings.results.is_empty()) {
            host.save(&alone.executable, results, &settings.results)?;
        }
        Ok(profile)
    };
    finish().map_err(as_fault(Fatal))
}

fn caveats(job: &Job, dump: &Dump, inputs: &[Input]) -> impl Iterator<Item = String> {
    let mut caveats = job.warnings.clone();
    let generated: Vec<_> =
        inputs.iter().map(|it| &it.name).filter(|it| !job.keys.contains_key(*it)).collect();
    if !generated.is_empty() {
        let which =
            if generated.len() == inputs.len() { "the inputs".to_owned() } else { listed(generated, 3) };
        caveats.push(format!(
            "{which} were generated (seed {}), so an op whose time depends on its values may differ in the \
             real program. Give real ones with --inputs",
            job.settings.seed
        ));
        // XLA could not tell their course from the module alone.
        let steered = dump.module().instructions().filter(|op| match op.opcode() {
            "while" => op.backend_config().known_trip_count().is_none(),
            opcode => opcode == "conditional",
        });
        let steered = Some(listed(steered.map(|op| op.name()), 3)).filter(|names| !names.is_empty());
        caveats.extend(steered.map(|names| format!("the course of {names} may depend on those inputs")));
    }
    caveats.into_iter()
}
