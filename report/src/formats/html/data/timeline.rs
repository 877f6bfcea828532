//! Each step up to the start of the next, with its gaps. Times count from the step's start.

use std::collections::HashMap;

use hlo_parser::OpClass;
use hloprof_profile::{
    Activity, HostSlice, Mode, ModuleProfile, Profile, Row, Run, Slice, TimelineStep, WallClock,
};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cells;
use crate::slices::Lanes;

const MOST_STEPS: usize = 30;
/// A shorter gap between kernels is an ordinary launch, or a stamp.
const LEAST_GAP_NS: u64 = 3000;

#[derive(Serialize)]
struct Gap<'p> {
    start_ns: u64,
    duration_ns: u64,
    /// The device surely ran nothing. Otherwise it only ran nothing that was timed.
    is_idle: bool,
    /// The kernel that ends it.
    before: Option<&'p str>,
    /// What the host did for most of it.
    host: Option<String>,
}

/// hloprof's own work is at no line of the user's.
fn source(slice: &HostSlice) -> Option<&str> {
    slice.source.as_deref().filter(|_| slice.activity != Activity::Own)
}

struct Window<'p> {
    step: &'p TimelineStep,
    end_ns: u64,
    clock: Option<&'p WallClock>,
}

impl<'p> Window<'p> {
    /// The start and the duration of what lies within it.
    fn cut(&self, start_ns: u64, duration_ns: u64) -> Option<[u64; 2]> {
        let (from, to) =
            (start_ns.max(self.step.start_ns), start_ns.saturating_add(duration_ns).min(self.end_ns));
        (from < to).then(|| [from - self.step.start_ns, to - from])
    }

    fn host(&self) -> Vec<([u64; 2], String, &'p HostSlice)> {
        let all = self.clock.iter().flat_map(|clock| &clock.slices);
        let named = |it: &HostSlice| format!("{}{}", it.activity, cells::at(source(it)));
        all.filter_map(|it| Some((self.cut(it.start_ns, it.duration_ns)?, named(it), it))).collect()
    }

    fn inside(&self, rows: &[Option<&'p Row>]) -> Vec<Gap<'p>> {
        let row = |slice: &Slice| {
            rows[slice.op as usize].filter(|row| OpClass::of(&row.opcode) != OpClass::ControlFlow)
        };
        let all = self.step.slices.iter().chain(&self.step.spans).filter_map(|it| Some((it, row(it)?)));
        let (mut gaps, mut busy_until) = (Vec::new(), 0);
        for (slice, row) in all.sorted_by_key(|(slice, _)| slice.start_ns) {
            let duration_ns = slice.start_ns.saturating_sub(busy_until);
            if duration_ns >= LEAST_GAP_NS {
                gaps.push(Gap {
                    start_ns: busy_until,
                    duration_ns,
                    is_idle: false,
                    before: Some(&row.name),
                    host: None,
                });
            }
            busy_until = busy_until.max(slice.end_ns());
        }
        gaps
    }

    fn after(&self) -> Vec<Gap<'p>> {
        let gap = |is_idle, [start_ns, duration_ns]: [u64; 2]| Gap {
            start_ns,
            duration_ns,
            is_idle,
            before: None,
            host: None,
        };
        let Some(clock) = self.clock else {
            let rest = self.cut(self.step.start_ns + self.step.duration_ns, u64::MAX);
            return rest.map(|it| gap(false, it)).into_iter().collect();
        };
        let is_idle = clock.steady.as_ref().is_none_or(|it| it.unrecorded.is_empty());
        let all = clock.gaps_ns.iter().filter_map(|&[start_ns, duration_ns]| self.cut(start_ns, duration_ns));
        all.filter(|it| it[1] >= LEAST_GAP_NS).map(|it| gap(is_idle, it)).collect()
    }

    fn shown(&self, rows: &[Option<&'p Row>], programs: &[(&str, &TimelineStep)]) -> Value {
        let (step, host) = (self.step, self.host());
        let in_lanes = |slices: &[Slice]| {
            let mut lanes = Lanes::default();
            let lane = |it: &Slice| {
                json!([it.op, it.start_ns, it.duration_ns, lanes.take(it.start_ns, it.end_ns())])
            };
            slices.iter().map(lane).collect_vec()
        };
        let mut gaps = self.after();
        for gap in &mut gaps {
            let shared = |[start, duration]: [u64; 2]| {
                (start + duration).min(gap.start_ns + gap.duration_ns).saturating_sub(start.max(gap.start_ns))
            };
            let sums = host.iter().map(|(time, name, _)| (name, shared(*time))).into_grouping_map().sum();
            let most = sums.into_iter().filter(|it| it.1 > 0).max_by_key(|&(name, ns)| (ns, name));
            gap.host = most.map(|(name, _)| name.clone());
        }
        // The wall clock's own gaps may lie inside a traced step.
        let known = gaps.iter().map(|it| it.start_ns..it.start_ns + it.duration_ns).collect_vec();
        let inside = self.inside(rows).into_iter();
        gaps.extend(
            inside
                .filter(|it| !known.iter().any(|known| known.contains(&(it.start_ns + it.duration_ns / 2)))),
        );
        let programs =
            programs.iter().filter_map(|(name, it)| Some((name, self.cut(it.start_ns, it.duration_ns)?)));
        let host = host.iter().map(|(time, name, it)| json!({ "time": time, "name": name, "source": source(it), "is_sampled": it.is_sampled, "is_own": it.activity == Activity::Own }));
        json!({
            "duration_ns": step.duration_ns, "until_ns": self.end_ns - step.start_ns, "is_cut": step.is_cut,
            "slices": in_lanes(&step.slices), "spans": in_lanes(&step.spans), "gaps": gaps,
            "programs": programs.collect_vec(), "host": host.collect_vec(),
        })
    }
}

/// `None` without one.
pub(super) fn of(profile: &Profile, module: &ModuleProfile, run: &Run) -> Option<Value> {
    let timeline = run.timeline.as_ref().filter(|it| !it.steps.is_empty())?;
    let by_name: HashMap<_, _> = run.rows.iter().map(|row| (&row.name, row)).collect();
    let rows = timeline.ops.iter().map(|name| by_name.get(name).copied()).collect_vec();
    let clock = profile.wall_clocks.iter().flatten().find(|it| it.device == run.device);
    let on_device = profile.modules.iter().flat_map(|module| {
        let timelines = module.runs.iter().filter(|it| it.device == run.device).flat_map(|it| &it.timeline);
        timelines.flat_map(|it| &it.steps).map(|step| (module.name.as_str(), step))
    });
    let (programs, is_traced) = (on_device.collect_vec(), matches!(module.mode, Mode::Trace | Mode::Import));
    let shown = |(index, step): (usize, &TimelineStep)| {
        let next_ns = timeline.steps.get(index + 1).map_or(0, |next| next.start_ns);
        let end_ns = next_ns.max(step.start_ns + step.duration_ns);
        Window { step, end_ns, clock }.shown(&rows, &programs)
    };
    let steps = timeline.steps.iter().enumerate().skip(timeline.steps.len().saturating_sub(MOST_STEPS));
    Some(json!({ "ops": timeline.ops, "has_stamps": !is_traced, "steps": steps.map(shown).collect_vec() }))
}
