//! Where a job's time went, in sentences and records.

use hloprof_profile::{Account, Activity, Compile, Mode, Profile, WallClock, rounded};
use serde::Serialize;

use crate::cells::{self, counted, percent, time, whole_percent};
use crate::view::View;

/// Of the period. With more, the job ran at another pace than it does alone.
const MUCH_OWN_WORK: f64 = 0.1;
const MANY_LAUNCHES: f64 = 8.0;

/// One part of the wall clock.
#[derive(Serialize)]
pub(crate) struct Part {
    pub name: &'static str,
    pub step_us: Option<f64>,
    /// Of the period.
    pub share: Option<f64>,
    pub whole_us: f64,
}

/// A line of the roll-up by host. Times are for one step.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct HostLine {
    pub device: String,
    pub activity: Option<Activity>,
    pub source: Option<String>,
    pub idle_us: f64,
    pub error_us: f64,
    /// `idle_us` as a fraction of the period.
    pub share: f64,
    pub overlapped_us: f64,
    pub bytes: Option<u64>,
    pub code: Option<String>,
}

/// One process stands for all, unless the view asks for more.
pub(crate) fn in_view<'p>(profile: &'p Profile, view: &View) -> Vec<&'p WallClock> {
    let all = profile
        .wall_clocks
        .iter()
        .flatten()
        .filter(|it| view.device.as_ref().is_none_or(|device| *device == it.device));
    all.take(if view.all { usize::MAX } else { 1 }).collect()
}

pub(crate) fn time_or_zero(us: f64) -> String {
    if us > 0.0 { time(us) } else { "0".to_owned() }
}

pub(crate) fn headline(clock: &WallClock) -> String {
    let device = if clock.device.starts_with("cpu") { "the CPU device" } else { "the GPU" };
    let busy = |it: &Account| percent(it.programs_us / it.job_us().max(f64::MIN_POSITIVE));
    match &clock.steady {
        Some(steady) if steady.unrecorded.is_empty() => {
            format!(
                "A step of {} every {}; {device} is busy for {} of it.",
                steady.module,
                time(steady.mean.job_us()),
                busy(&steady.mean)
            )
        }
        Some(steady) => format!("A step of {} every {}.", steady.module, time(steady.mean.job_us())),
        None => format!(
            "No program ran in a loop. In {}, {device} was busy for {}.",
            time(clock.whole.job_us()),
            busy(&clock.whole)
        ),
    }
}

/// Empty if calls ran unseen.
pub(crate) fn parts(clock: &WallClock) -> Vec<Part> {
    type Of = fn(&Account) -> f64;
    const OWN: &str = "hloprof's own work";
    let all: [(_, Of); 5] = [
        ("programs on the device", |it| it.programs_us),
        ("device idle: compiling", |it| it.compile_us),
        ("device idle: transfers", |it| it.transfer_us),
        ("device idle: other host work", |it| it.host_us),
        (OWN, |it| it.own_us),
    ];
    let mean = clock.steady.as_ref().map(|it| it.mean);
    let part = |(name, us): (_, Of)| Part {
        name,
        step_us: mean.as_ref().map(us),
        share: mean.filter(|it| name != OWN && us(it) > 0.0).map(|it| us(&it) / it.job_us()),
        whole_us: us(&clock.whole),
    };
    all.into_iter()
        .filter(|_| clock.steady.as_ref().is_none_or(|it| it.unrecorded.is_empty()))
        .map(part)
        .collect()
}

/// Why the figures may not be those of the job alone.
pub(crate) fn doubts(profile: &Profile, clock: &WallClock) -> Vec<String> {
    let Some(steady) = &clock.steady else { return Vec::new() };
    let (mut all, own) = (Vec::new(), steady.mean.own_us / steady.mean.job_us());
    if !steady.unrecorded.is_empty() {
        let names = cells::some(&steady.unrecorded, 3);
        all.push(format!(
            "How long the device was idle is not known, as calls of {names} ran without being recorded."
        ));
    } else if own > MUCH_OWN_WORK {
        let own = whole_percent(own);
        all.push(format!("Profiling added {own} to a step. That is left out, but the job alone may differ."));
    }
    if steady.eager_calls >= MANY_LAUNCHES && profile.modules.iter().any(|it| it.mode == Mode::Trace) {
        all.push("jax.profiler slows each launch, and that counts as the host's time.".to_owned());
    }
    all
}

/// How the figures were got, and what they lack.
pub(crate) fn about(profile: &Profile, clock: &WallClock) -> Vec<String> {
    let mut all = Vec::new();
    if let Some(steady) = &clock.steady {
        let periods = counted(steady.periods as usize, "period");
        all.extend(
            steady
                .unrecorded
                .is_empty()
                .then(|| format!("A step is the mean of {periods}, without hloprof's own work.")),
        );
        all.extend(steady.pause.as_ref().map(|it| {
            let place = cells::at(it.source.as_deref());
            format!("One more is left out as a pause, with {} of {}{place}.", time(it.idle_us), it.activity)
        }));
    }
    all.extend(doubts(profile, clock));
    let process = profile.device(&clock.device).and_then(|device| device.process);
    let compiles = || profile.compiles.iter().flatten().filter(|it| it.process == process);
    if let count @ 1.. = compiles().count() {
        let again = Some(compiles().filter(|it| it.cause.is_some()).count()).filter(|&count| count > 0);
        let again = again.map(|count| format!(", {count} of them again")).unwrap_or_default();
        let us = time(compiles().map(|it| it.time_us).sum());
        all.push(format!(
            "JAX compiled {} in {us}{again} (`--by compile` lists them).",
            counted(count, "program")
        ));
    }
    all
}

pub(crate) fn host_lines(clock: &WallClock, view: &View) -> Vec<HostLine> {
    let Some(steady) = &clock.steady else { return Vec::new() };
    let line = |it: &hloprof_profile::HostTime| HostLine {
        device: clock.device.clone(),
        activity: Some(it.activity),
        source: it.source.clone(),
        idle_us: it.idle_us,
        error_us: it.error_us,
        share: rounded(it.idle_us / steady.mean.job_us().max(f64::MIN_POSITIVE)),
        overlapped_us: it.overlapped_us,
        bytes: it.bytes,
        code: it.source.as_ref().and_then(|source| clock.code.get(source)).cloned(),
    };
    let is_shown = |it: &HostLine| {
        view.finds(it.source.iter().chain(&it.code).cloned().chain(it.activity.map(|it| it.to_string())))
    };
    steady.host.iter().map(line).filter(is_shown).collect()
}

/// The longest first.
pub(crate) fn compiles<'p>(profile: &'p Profile, view: &View) -> Vec<&'p Compile> {
    let is_shown = |it: &&Compile| {
        view.is_named(&it.module) && view.finds([&it.module].into_iter().chain(&it.source).chain(&it.cause))
    };
    let mut all: Vec<_> = profile.compiles.iter().flatten().filter(is_shown).collect();
    all.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
    all
}
