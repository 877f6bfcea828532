//! What to change, and what that would save.
//!
//! A `step` sets each kernel against the device's `roof`. Each of the `causes` proposes gains in it,
//! and `ranking` makes findings of them, so that no microsecond is promised twice. Those of the `host` lie
//! between the steps.

mod causes;
mod gain;
mod groups;
mod host;
mod limit;
mod ranking;
mod roof;
mod step;

use hlo_parser::Module;
use hloprof_profile::{DeviceProfile, ModuleProfile, Profile, Run};
use serde::Serialize;

use self::step::Step;
use crate::cells::{inert, time};
use crate::view::View;

/// A line of the roll-up by finding. Times are for one step.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Finding {
    pub module: String,
    pub module_id: u32,
    pub device: String,
    pub kind: &'static str,
    /// All of `sentences`.
    pub text: String,
    /// The most expensive first.
    pub sources: Vec<String>,
    pub ops: Vec<String>,
    /// The JAX code that `text` suggests.
    pub cure: Option<&'static str>,
    /// Of the kernels that it is about.
    pub time_us: f64,
    /// Once the findings before it have been acted on.
    pub saving_us: f64,
    pub saving_low_us: f64,
    pub saving_high_us: f64,
    /// `saving_us` as a fraction of the step.
    pub share: f64,
    /// What is slow and why, what to try, and what that saves.
    #[serde(skip)]
    pub sentences: [String; 3],
    /// A few words for its kind.
    #[serde(skip)]
    pub title: &'static str,
    #[serde(skip)]
    pub needs_probes: bool,
    /// For one between the steps: how many of those there were.
    #[serde(skip)]
    pub calls: Option<u64>,
}

pub(crate) struct Findings {
    /// The largest saving first.
    pub all: Vec<Finding>,
    /// How near the step is to the device's limit.
    pub limit: String,
}

pub(crate) fn of(profile: &Profile, module: &ModuleProfile, run: &Run) -> Findings {
    let (device, compiles) = (profile.device(&run.device), profile.compiles.iter().flatten());
    let compiles: Vec<_> =
        compiles.filter(|it| it.process == device.and_then(|it| it.process)).cloned().collect();
    let full_mhz = device.and_then(|it| it.clock_khz).map(|khz| f64::from(khz) / 1e3);
    let clock_share = run.sm_clock_mhz.zip(full_mhz).map(|(mhz, full)| mhz / full);
    let between =
        profile.wall_clock_of(module, run).map(|clock| host::of(clock, &compiles, module, clock_share));
    in_run(&module.with_traffic(run), module.parsed().as_ref(), device, between.unwrap_or_default())
}

fn in_run(
    run: &Run,
    module: Option<&Module>,
    device: Option<&DeviceProfile>,
    between: Vec<Finding>,
) -> Findings {
    let step = Step::new(run, module, device);
    let mut all = ranking::rank(&step, causes::find(&step));
    let limit = limit::sentence(&step, &all, !between.is_empty());
    all.extend(between);
    all.sort_by(|a, b| b.saving_us.total_cmp(&a.saving_us));
    Findings { limit, all }
}

/// What is slow, as far as the rows alone tell. The table and `--by finding` also read the HLO, and so find more.
pub fn findings(run: &Run) -> Vec<String> {
    let Findings { all, limit } = in_run(run, None, None, Vec::new());
    all.iter().map(|finding| &finding.sentences[0]).chain([&limit]).map(|text| inert(text)).collect()
}

impl Findings {
    /// Those that the view's filter and its `top` leave.
    pub fn shown(self, view: &View) -> Vec<Finding> {
        let is_shown = |finding: &Finding| {
            let words = finding.sources.iter().chain(&finding.ops).chain([&finding.text]);
            (view.ops.is_everything() || finding.ops.iter().any(|op| view.ops.contains(op)))
                && view.finds(words.map(String::as_str).chain([finding.kind]))
        };
        self.all.into_iter().filter(is_shown).take(view.top.unwrap_or(usize::MAX)).collect()
    }
}

/// Those of the programs that a table shows, by what they save over all steps. The limit is the first program's.
pub(crate) fn in_view(profile: &Profile, view: &View) -> Findings {
    let (mut all, mut limit) = (Vec::new(), None);
    for (module, run) in view.main_runs(profile) {
        let found = of(profile, module, run);
        limit.get_or_insert_with(|| found.limit.clone());
        let in_all_us = |it: &Finding| it.saving_us * it.calls.unwrap_or(run.steps).max(1) as f64;
        all.extend(found.shown(view).into_iter().map(|finding| (in_all_us(&finding), finding)));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    Findings { all: all.into_iter().map(|(_, finding)| finding).collect(), limit: limit.unwrap_or_default() }
}
