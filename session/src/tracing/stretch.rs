//! One run of the tracer, and the window in it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use hloprof_instrument::Selection;
use hloprof_profile::{ClockPairs, LiveTrace, ModuleProfile, Profile, Sources, Span, Wanted};

use super::{Machine, Tracing};
use crate::choice::is_named;
use crate::watch::now_ns;
use crate::window::Cursor;
use crate::{Error, Result, Store};

/// Of one of the job's programs, unless the window has fewer.
const ENOUGH_STEPS: u64 = 10;
/// One part in so many of a stretch.
const LAST_PART: u64 = 5;
const NO_GPU_EVENTS: &str = "jax.profiler saw no GPU events. Is CUPTI or rocprofiler installed, and not in use by \
                             another profiler?";

/// By a program's name and id.
pub(super) type Calls = BTreeMap<(String, Option<u64>), u64>;

pub(super) struct Stretch {
    machine: Machine,
    pub began_ns: u64,
    clock: ClockPairs,
}

pub(super) struct Read {
    pub profile: Profile,
    pub events: usize,
    pub seconds: f64,
    pub holds_window: bool,
}

/// The tracer's clock is the system's.
fn synchronize(clock: &mut ClockPairs) {
    clock.push(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64, now_ns());
}

struct Cut<'a> {
    tracing: &'a Tracing,
    modules: Selection,
    earlier: &'a Calls,
    /// On the tracer's clock.
    compiles: Vec<Span>,
}

impl Wanted for Cut<'_> {
    fn is_chosen(&self, module: &str) -> bool {
        is_named(&self.modules, module)
    }

    fn text_of(&self, proto: &[u8]) -> Result<String, String> {
        self.tracing.tracer.text_of(proto).map_err(|error| error.brief())
    }

    fn window(&self, module: &str, program_id: Option<u64>) -> Box<dyn FnMut(u64) -> bool + '_> {
        let (mut cursor, mut first) = (Cursor::new(self.tracing.options.window), None);
        let earlier = self.earlier.get(&(module.to_owned(), program_id)).copied().unwrap_or(0);
        cursor.plain_calls_left = cursor.plain_calls_left.saturating_sub(earlier);
        Box::new(move |start| {
            cursor.take_call(|| {
                let first = *first.get_or_insert(start);
                let compiling: u64 = self
                    .compiles
                    .iter()
                    .map(|it| it.end.min(start).saturating_sub(it.start.max(first)))
                    .sum();
                Duration::from_nanos((start - first).saturating_sub(compiling))
            })
        })
    }
}

impl Stretch {
    pub fn begin(machine: Machine) -> Self {
        let mut clock = ClockPairs::default();
        synchronize(&mut clock);
        Self { machine, began_ns: now_ns(), clock }
    }

    fn read(&self, xplane: &[u8]) -> Result<LiveTrace> {
        let named = |device: &str| {
            let id = |(platform, number): (&str, &str)| {
                Some(format!("{platform}:{}", self.machine.ids.get(&number.parse().ok()?)?))
            };
            device.split_once(':').and_then(id).unwrap_or_else(|| device.to_owned())
        };
        LiveTrace::read(xplane, self.machine.is_gpu, named)
            .map_err(|cause| Error::new(format!("jax.profiler's trace: {cause}")))
    }

    pub fn end(mut self, tracing: &Tracing, store: &Store, calls: &mut Calls) -> Result<Read> {
        synchronize(&mut self.clock);
        let (seen, ended_ns, options) = (store.watch().seen(), now_ns(), &tracing.options);
        let _own = store.watch().own_work();
        let mut trace = self.read(&tracing.tracer.stop()?)?;
        let compiles = seen.iter().flat_map(|it| &it.log.compiles).map(|it| self.clock.on_device(&it.0));
        let cut = Cut {
            tracing,
            modules: Selection::new(&options.modules)?,
            earlier: calls,
            compiles: compiles.collect(),
        };
        trace.drop_trials(&cut.compiles);
        if trace.events() == 0 {
            let ran = seen.is_none_or(|it| !it.log.compiles.is_empty());
            return Err(Error::new(if self.machine.is_gpu && ran {
                NO_GPU_EVENTS
            } else {
                tracing.purpose.idle_reason()
            }));
        }
        let (mut profile, mut devices, counts) = trace.profile(&cut);
        let counts: Calls = counts.into_iter().map(|(name, id, count)| ((name, id), count)).collect();
        counts.into_iter().for_each(|(key, count)| *calls.entry(key).or_default() += count);
        for device in &mut profile.devices {
            (device.host, device.process) = (Some(self.machine.host.clone()), self.machine.process);
        }
        let is_eager =
            |module: &ModuleProfile| seen.as_ref().is_some_and(|it| it.log.eager.contains(&module.name));
        let mut steps = BTreeMap::<_, u64>::new();
        for module in profile.modules.iter().filter(|it| !is_eager(it)) {
            *steps.entry(&module.name).or_default() +=
                module.runs.iter().map(|run| run.steps).max().unwrap_or(0);
        }
        let enough = options.window.steps.unwrap_or(ENOUGH_STEPS).min(ENOUGH_STEPS);
        // A loop that only sets the job up is followed by a long silence.
        let ends = devices.iter().flat_map(|it| &it.steps).map(|it| self.clock.on_host(&it.span).end);
        let goes_on = ends.max().is_some_and(|end| end > ended_ns - (ended_ns - self.began_ns) / LAST_PART);
        let holds_window = goes_on
            && steps.values().any(|&steps| steps >= enough || options.window.seconds.is_some() && steps > 1);

        keep_selected(&mut profile, &Selection::new(&options.ops)?)?;
        profile.modules.iter_mut().try_for_each(|module| add_sources(module, tracing))?;
        if let Some(seen) = seen.filter(|_| tracing.purpose.follows_a_job()) {
            devices.iter_mut().for_each(|device| device.clock = self.clock.clone());
            // Nothing can have run between the first compile and the tracer's start.
            let is_first = seen.log.compiles.iter().filter(|it| it.0.end < self.began_ns).count() <= 1
                && self.began_ns < seen.log.own.front().map_or(0, |it| it.end);
            let start = if is_first { seen.span.start } else { self.began_ns };
            let steps = devices.iter().flat_map(|it| &it.steps);
            let taken = steps.filter(|it| profile.modules.iter().any(|module| module.id == it.module_id));
            let window = taken
                .map(|it| self.clock.on_host(&it.span))
                .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            let span = options.window.within(start..ended_ns, window);
            profile.add_wall_clock(&seen.log, &devices, span, options.window.every);
        }
        Ok(Read {
            profile,
            events: trace.events(),
            seconds: (ended_ns - self.began_ns) as f64 / 1e9,
            holds_window,
        })
    }
}

fn keep_selected(profile: &mut Profile, ops: &Selection) -> Result<()> {
    if profile.modules.is_empty() {
        return Err(Error::new(
            "no call was chosen: no module pattern matches a program, or none of their calls fell in the window",
        ));
    }
    let mut misses = ops.misses();
    for module in profile.modules.iter_mut().filter(|_| !ops.is_everything()) {
        module.parsed().inspect(|parsed| misses.retain_mut(|miss| miss.is_missing_in(parsed)));
        for run in &mut module.runs {
            let selected = run.kernels().filter(|it| it.rows().any(|row| ops.contains(&row.name)));
            run.rows = selected.flat_map(|kernel| kernel.rows()).cloned().collect();
        }
    }
    profile.modules.retain(|module| module.runs.iter().any(|run| !run.rows.is_empty()));
    misses.iter().for_each(|miss| profile.warn(miss.to_string()));
    if profile.modules.is_empty() { Err(Error::new(profile.warnings.join("; "))) } else { Ok(()) }
}

fn add_sources(module: &mut ModuleProfile, tracing: &Tracing) -> Result<()> {
    let mut sources = Sources::default();
    for (file, wanted) in module.parsed().iter().flat_map(Sources::wanted) {
        sources.add(&file, &wanted, &tracing.tracer.source_lines(&file)?);
    }
    module.sources = Some(sources);
    Ok(())
}
