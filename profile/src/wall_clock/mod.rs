//! Accounts for the wall clock: sets what the host did against when each device ran a step.

mod host_times;
mod logs;
mod periods;
mod spans;
mod tracks;

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub use self::logs::{DeviceLog, DeviceStep, HostLog, Site, StackSample, Upload};
use self::periods::Periods;
pub(crate) use self::spans::Spans;
use self::spans::length;
pub use self::spans::{ClockPairs, Span};
use crate::tally::statistics::mean_error;
use crate::{Account, Activity, Compile, HostTime, Profile, Run, Steady, WallClock, rounded};

/// With fewer calls, a program is the main one only if no other has so many.
const LEAST_CALLS: usize = 3;
const MOST_LINES: usize = 100;
const BATCHES: usize = 5;

/// The time that an account covers.
struct Scope<'s> {
    /// Sorted.
    periods: &'s [Span],
    all: Spans,
    /// Where the device was idle, and hloprof not at work.
    gaps: Spans,
}

/// A step on the host's clock.
struct Step<'p> {
    module: Option<&'p str>,
    span: Span,
    /// What its stamps and probes took.
    added_ns: f64,
    has_probes: bool,
}

/// All that is known of one device, on the host's clock.
struct Moments<'p> {
    /// By their starts.
    steps: Vec<Step<'p>>,
    busy: Spans,
    probes: Spans,
    own: Spans,
    /// By their starts.
    uploads: Vec<Upload>,
    is_cpu: bool,
}

impl<'p> Moments<'p> {
    fn new(profile: &'p Profile, device: &DeviceLog, host: &HostLog) -> Self {
        let runs = profile.modules.iter().flat_map(|module| module.runs.iter().map(move |run| (module, run)));
        let runs: FxHashMap<_, _> =
            runs.filter(|it| it.1.device == device.name).map(|it| (it.0.id, it)).collect();
        let step = |step: &DeviceStep| {
            let known = runs.get(&step.module_id);
            let added_ns = |run: &Run| match step.has_probes {
                true => (length(&step.span) as f64 - run.step.map_or(0.0, |it| it.median_us) * 1e3).max(0.0),
                false => run.added_us.unwrap_or(0.0) * 1e3,
            };
            Step {
                module: known.map(|it| it.0.name.as_str()),
                span: device.clock.on_host(&step.span),
                added_ns: known.map_or(0.0, |it| added_ns(it.1)),
                has_probes: step.has_probes,
            }
        };
        let steps = device.steps.iter().map(step).sorted_by_key(|it| it.span.start).collect_vec();
        let traced = device.uploads.iter().map(|it| Upload { span: device.clock.on_host(&it.span), ..*it });
        Self {
            busy: steps.iter().map(|it| it.span.clone()).collect(),
            probes: steps.iter().filter(|it| it.has_probes).map(|it| it.span.clone()).collect(),
            own: host.own.iter().cloned().collect(),
            uploads: host.uploads.iter().cloned().chain(traced).sorted_by_key(|it| it.span.start).collect(),
            is_cpu: runs.values().any(|it| it.1.is_on_cpu()),
            steps,
        }
    }

    /// Modules of one name count as one program, as a function that recompiles does.
    fn starts(&self) -> BTreeMap<&'p str, Vec<u64>> {
        let named = self.steps.iter().filter_map(|it| Some((it.module?, it.span.start)));
        named.into_group_map().into_iter().collect()
    }

    /// The time in `scope` of some steps, without their stamps.
    fn programs_ns(&self, scope: &Spans, is_wanted: impl Fn(&Step) -> bool) -> f64 {
        let steps = || self.steps.iter().filter(|it| is_wanted(it));
        let added = |it: &Step| {
            it.added_ns.min(length(&it.span) as f64) * f64::from(u8::from(scope.holds(it.span.start)))
        };
        let outside = scope.without(&steps().map(|it| it.span.clone()).collect());
        ((scope.total() - outside.total()) as f64 - steps().map(added).sum::<f64>()).max(0.0)
    }

    fn scope<'s>(&self, periods: &'s [Span]) -> Scope<'s> {
        let all: Spans = periods.iter().cloned().collect();
        Scope { periods, gaps: all.without(&self.busy).without(&self.own), all }
    }

    /// Both are for one of `count` equal parts of `scope`.
    fn account(&self, scope: &Scope, count: f64, host: &HostLog) -> (Account, Vec<HostTime>) {
        let mut times = host_times::of(scope, self, host);
        for time in &mut times {
            for us in [&mut time.idle_us, &mut time.overlapped_us, &mut time.error_us] {
                *us = rounded(*us / count);
            }
        }
        let of = |all: &[Activity]| {
            rounded(times.iter().filter(|it| all.contains(&it.activity)).map(|it| it.idle_us).sum())
        };
        let us = |ns: f64| rounded(ns / 1e3 / count);
        let programs_ns = self.programs_ns(&scope.all, |_| true);
        let account = Account {
            wall_us: us(scope.all.total() as f64),
            programs_us: us(programs_ns),
            compile_us: of(&[Activity::Compile, Activity::Trace]),
            transfer_us: of(&[Activity::Read, Activity::Upload]),
            host_us: of(&[
                Activity::Host,
                Activity::Wait,
                Activity::Eager,
                Activity::Call,
                Activity::Unknown,
            ]),
            own_us: rounded(
                us((scope.all.total() - scope.gaps.total()) as f64 - programs_ns) + of(&[Activity::Own]),
            ),
        };
        times.retain(|it| it.activity != Activity::Own);
        times.truncate(MOST_LINES);
        (account, times)
    }

    /// `every`: one call in so many was recorded.
    fn steady(&self, module: &str, starts: &[u64], every: u64, host: &HostLog) -> Option<Steady> {
        let Periods { spans, pause, unrecorded } = periods::steady(starts, self, host)?;
        let (scope, count) = (self.scope(&spans), (spans.len() as u64 * every) as f64);
        let (mean, times) = self.account(&scope, count, host);
        let mut idle_us = spans.iter().map(|it| scope.gaps.within(it) as f64 / 1e3).collect_vec();
        // Neighbouring periods are not independent, as where every tenth saves a checkpoint.
        let batches = idle_us.chunks_exact((idle_us.len() / BATCHES).max(1));
        let means = batches.map(|it| it.iter().sum::<f64>() / it.len() as f64).collect_vec();
        idle_us.sort_by(f64::total_cmp);
        let is_eager = |step: &Step| step.module.is_some_and(|name| host.eager.contains(name));
        Some(Steady {
            module: module.to_owned(),
            calls: starts.len() as u64,
            periods: spans.len() as u64,
            pause: pause.and_then(|span| {
                self.account(&self.scope(&[span]), 1.0, host).1.into_iter().find(|it| it.idle_us > 0.0)
            }),
            median_idle_us: rounded(idle_us[idle_us.len() / 2]),
            mean,
            error_us: mean_error(&means).map(rounded),
            eager_us: rounded(self.programs_ns(&scope.all, is_eager) / 1e3 / count),
            eager_calls: rounded(
                self.steps.iter().filter(|it| is_eager(it) && scope.all.holds(it.span.start)).count() as f64
                    / count,
            ),
            host: if unrecorded.is_empty() { times } else { Vec::new() },
            unrecorded,
        })
    }

    /// The programs by their claim to be the job's step, the best first.
    fn ranked(&self, host: &HostLog) -> Vec<(&'p str, Vec<u64>)> {
        let named = self
            .steps
            .iter()
            .filter(|it| !it.has_probes)
            .filter_map(|it| Some((it.module?, length(&it.span))));
        let times = named.into_grouping_map().sum();
        let claim = |(name, starts): &(&str, Vec<u64>)| {
            std::cmp::Reverse((
                starts.len().min(LEAST_CALLS),
                !host.eager.contains(*name),
                times.get(name).copied(),
            ))
        };
        self.starts().into_iter().sorted_by_key(claim).collect()
    }
}

impl Profile {
    pub fn set_compiles(&mut self, host: &HostLog) {
        let process = self.devices.first().and_then(|device| device.process);
        self.compiles = Some(host.compiles.iter().map(|(_, it)| Compile { process, ..it.clone() }).collect());
    }

    /// Adds the compiles, the periods of the programs, and the account of `span`, which is on the host's clock.
    /// One call in `every` was recorded.
    pub fn add_wall_clock(&mut self, host: &HostLog, devices: &[DeviceLog], span: Span, every: u64) {
        /// Each takes a pass over the samples.
        const MOST_PROGRAMS: usize = 8;

        self.set_compiles(host);
        let (mut periods, mut clocks) = (Vec::new(), Vec::new());
        for device in devices.iter().filter(|it| !it.steps.is_empty() && !it.clock.is_empty()) {
            let moments = Moments::new(self, device, host);
            let programs = moments.ranked(host).into_iter().take(MOST_PROGRAMS);
            let steady = programs
                .filter_map(|(name, starts)| moments.steady(name, &starts, every, host))
                .collect_vec();
            let whole = moments.account(&moments.scope(std::slice::from_ref(&span)), 1.0, host).0;
            let timelines =
                self.modules.iter().flat_map(|it| &it.runs).filter(|run| run.device == device.name);
            let shown =
                timelines.flat_map(|run| &run.timeline).flat_map(|it| &it.steps).map(|it| it.start_ns).min();
            let shown = shown.map_or(span.end, |start| device.clock.on_host(&(start..start)).start)..span.end;
            let (slices, gaps_ns) = tracks::of(&shown, &moments, host, &device.clock);
            let (name, main) = (device.name.clone(), steady.first().cloned());
            clocks.push(WallClock {
                device: name,
                whole,
                steady: main,
                slices,
                gaps_ns,
                code: BTreeMap::new(),
            });
            periods.extend(steady.into_iter().map(|steady| (&device.name, steady)));
        }
        for (device, Steady { module, mean, unrecorded, .. }) in periods {
            let runs = self.modules.iter_mut().filter(|it| it.name == module).flat_map(|it| &mut it.runs);
            for run in runs.filter(|run| run.device == *device) {
                run.period_us = Some(mean.job_us());
                run.idle_us = unrecorded.is_empty().then(|| mean.idle_us());
            }
        }
        let busiest = clocks.into_iter().max_by(|a, b| a.whole.programs_us.total_cmp(&b.whole.programs_us));
        self.wall_clocks = busiest.map(|mut clock| {
            let named = clock.steady.iter().flat_map(|it| &it.host).flat_map(|it| &it.source).collect_vec();
            let lines = host.sites.iter().filter_map(|site| site.source.clone().zip(site.code.clone()));
            clock.code = lines.filter(|(source, _)| named.contains(&source)).collect();
            vec![clock]
        });
    }
}
