//! All that a session has recorded, and the profile of it.

mod devices;
mod drain;
mod module;
mod steps;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use hlo_parser::Module;
use hloprof_instrument::Miss;
use hloprof_model::{ModuleId, Op};
use hloprof_profile::{ModuleProfile, Profile, WarmUp};

use devices::Calibrations;
pub use devices::{Devices, DrainHold};
pub(crate) use module::LiveModule;
use steps::Steps;
pub use store::{Destination, Store};

use crate::choice::MOST_PROGRAMS;
use crate::{Error, Purpose, Result, Watch, Window};

/// Over all modules. A sample takes about 100 bytes.
const MOST_WAITING: usize = 1 << 19;
/// A set-up module that took less than either has no rows.
const LEAST_SET_UP_SHARE: f64 = 0.01;
const LEAST_SET_UP_US: f64 = 1000.0;
pub(crate) const SAVED_EARLY: &str = "this was saved while the job was running, and lacks any later steps";
const CUT_SHORT: &str =
    "Recorded only for their first calls, as they are tiny un-jitted ops, whose later time counts as idle";
const NAMES_SHOWN: usize = 8;

pub(crate) struct Recording {
    devices: &'static Devices,
    pub modules: Vec<LiveModule>,
    modules_seen: usize,
    steps: Steps,
    watch: Arc<Watch>,
    window: Window,
    unmatched_patterns: Vec<Miss>,
    /// Kernels of a dump that did not run.
    pub left_out: Vec<Op>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// By the names of the programs that ran: why none of that name was recorded.
    passed_over: BTreeMap<String, Option<&'static str>>,
    /// Set-up programs of which only the first calls were recorded.
    cut_short: BTreeSet<String>,
    idle_reason: &'static str,
    warm_up: WarmUp,
    /// Samples have come since the last save.
    is_unsaved: bool,
    /// As soon as the steps that have started have ended.
    pub wants_save: bool,
    is_closed: bool,
}

/// Sorted, and each once.
fn some_of<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect();
    hloprof_profile::some_of(&names, NAMES_SHOWN)
}

impl Recording {
    pub fn new(
        devices: &'static Devices,
        unmatched_patterns: Vec<Miss>,
        purpose: Purpose,
        window: Window,
    ) -> Self {
        let part = (!window.is_everything()).then(|| format!("Recorded of each program: {window}"));
        Self {
            devices,
            modules: Vec::new(),
            modules_seen: 0,
            steps: Steps::default(),
            watch: Arc::default(),
            window,
            unmatched_patterns,
            left_out: Vec::new(),
            warnings: Vec::new(),
            notes: part.into_iter().collect(),
            passed_over: BTreeMap::new(),
            cut_short: BTreeSet::new(),
            idle_reason: purpose.idle_reason(),
            warm_up: WarmUp::FirstStep,
            is_unsaved: false,
            wants_save: false,
            is_closed: false,
        }
    }

    pub fn close(&mut self) {
        (self.modules, self.steps, self.is_closed) = (Vec::new(), Steps::default(), true);
        self.watch.end();
    }

    pub fn module(&mut self, id: ModuleId) -> Option<&mut LiveModule> {
        self.modules.iter_mut().find(|module| module.measured.id == id.0)
    }

    pub fn note_seen<'a>(&mut self, module: &Module, aliases: impl Iterator<Item = &'a String> + Clone) {
        self.modules_seen += 1;
        let aliases = aliases.map(String::as_str);
        self.unmatched_patterns
            .retain_mut(|miss| miss.is_missing_in(module) && miss.is_missing_from(aliases.clone()));
    }

    pub fn note_passed_over(&mut self, name: &str, reason: &'static str) {
        if self.passed_over.len() < 2 * MOST_PROGRAMS {
            self.passed_over.entry(name.to_owned()).or_insert(Some(reason));
        }
    }

    pub fn note_recorded(&mut self, name: &str) {
        self.passed_over.insert(name.to_owned(), None);
    }

    /// Takes what the recorder has collected. A module whose stamps failed says so in the profile.
    fn gather(&mut self) {
        let samples: usize = self.modules.iter_mut().filter_map(|module| module.gather().ok()).sum();
        self.is_unsaved |= samples > 0;
        self.modules.iter_mut().for_each(|module| module.hand_over_steps(&mut self.steps));
        if self.modules.iter().map(LiveModule::waiting).sum::<usize>() > MOST_WAITING {
            self.modules.iter_mut().for_each(|module| drop(module.digest()));
        }
    }

    /// Empties the devices' buffers first.
    pub fn collect(&mut self) -> Result<()> {
        let outcome = self.devices.recorder.collect();
        self.gather();
        Ok(outcome?)
    }

    /// A module's share of all time recorded so far, and its mean step.
    pub fn weigh(&mut self, id: ModuleId) -> Option<(f64, Duration)> {
        self.collect().ok()?;
        let (time, steps) = self.module(id)?.busy();
        Some((self.share_among(id, |_| true), time.div_f64(steps.max(1) as f64)))
    }

    /// A module's share among the programs that the job has called again and again.
    pub fn share_after_set_up(&mut self, id: ModuleId) -> Result<f64> {
        self.collect()?;
        Ok(self.share_among(id, |it| !it.is_set_up && it.busy().1 > 2))
    }

    fn share_among(&self, id: ModuleId, counts: impl Fn(&LiveModule) -> bool) -> f64 {
        let counted = || self.modules.iter().filter(|it| counts(it));
        let own: Duration = counted().filter(|it| it.measured.id == id.0).map(|it| it.busy().0).sum();
        let all: Duration = counted().map(|it| it.busy().0).sum();
        if all.is_zero() { 0.0 } else { own.div_duration_f64(all) }
    }

    /// Whether a set-up program is too short to go on recording, beside the job's own programs.
    /// Its shortest step decides: one stall of the host would lift the mean.
    pub fn drops_set_up(&mut self, id: ModuleId, least: Duration) -> bool {
        let drops = self.modules.iter().any(|it| !it.is_set_up)
            && self.collect().is_ok()
            && self.module(id).and_then(|it| it.shortest_step()).is_some_and(|step| step < least);
        let name = self.module(id).filter(|_| drops).map(|it| it.measured.name.clone());
        self.cut_short.extend(name);
        drops
    }

    /// Throws away what has been recorded so far. Each later step's figures are also kept on their own.
    pub fn end_warm_up(&mut self) -> Result<()> {
        self.warm_up = WarmUp::Done;
        self.collect()?;
        // Long gaps vary more, which would add to each op's error.
        self.devices.recorder.shorten_launch_gaps()?;
        self.modules.iter_mut().try_for_each(LiveModule::end_warm_up)
    }

    /// `is_idle`: the devices have nothing left to do, so they can be calibrated anew.
    pub fn profile(&mut self, is_idle: bool) -> Result<Profile> {
        let mut calibrations =
            if is_idle { Calibrations::Fresh(BTreeMap::new()) } else { Calibrations::AtOpening };
        let unmatched = self.unmatched_patterns.iter().map(Miss::to_string);
        let mut profile = Profile::new(self.warnings.iter().cloned().chain(unmatched).collect());
        if !self.modules.is_empty()
            && let Err(error) = self.collect()
        {
            profile.warn(format!("the last samples are lost: {error}"));
            calibrations = Calibrations::AtOpening;
        }
        for module in &mut self.modules {
            if let Err(error) = module.add_to(&mut profile, &mut calibrations, self.warm_up) {
                profile.warn(format!("{} has no figures: {error}", module.measured.name));
            }
        }
        if profile.modules.is_empty() {
            return Err(Error::new(format!(
                "no sample was collected: {}",
                self.why_empty(&profile.warnings)
            )));
        }
        profile.add_left_out(&self.left_out);
        if let Some(seen) = self.watch.seen() {
            self.steps.devices().filter(|_| is_idle).for_each(|device| self.devices.synchronize(device));
            self.steps.account(&mut profile, self.devices, seen, self.window);
        }
        let tiny = self.remove_tiny_set_up(&mut profile);
        self.notes
            .iter()
            .cloned()
            .chain(self.passed_over_notes())
            .chain(tiny)
            .for_each(|note| profile.note(note + "."));
        Ok(profile)
    }

    /// Says which they were.
    fn remove_tiny_set_up(&self, profile: &mut Profile) -> Option<String> {
        let is_set_up = |module: &ModuleProfile| {
            self.modules.iter().any(|live| live.is_set_up && live.measured.id == module.id)
        };
        if profile.modules.iter().all(is_set_up) {
            return None;
        }
        let total_us: f64 = profile.modules.iter().map(ModuleProfile::total_us).sum();
        let least_us = (LEAST_SET_UP_SHARE * total_us).max(LEAST_SET_UP_US);
        let tiny = profile.modules.extract_if(.., |module| is_set_up(module) && module.total_us() < least_us);
        let names: Vec<_> = tiny.map(|module| module.name).collect();
        (!names.is_empty()).then(|| format!("Left out as tiny set-up programs: {}", some_of(&names)))
    }

    fn passed_over_notes(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (name, reason) in self.passed_over.iter().filter_map(|(name, reason)| Some((name, (*reason)?))) {
            by_reason.entry(reason).or_default().push(name);
        }
        by_reason
            .into_iter()
            .map(|(why, names)| format!("Not recorded, as {why}: {}", some_of(names)))
            .chain((!self.cut_short.is_empty()).then(|| format!("{CUT_SHORT}: {}", some_of(&self.cut_short))))
            .collect()
    }

    fn why_empty(&self, warnings: &[String]) -> String {
        if self.modules_seen > 0 && self.modules.is_empty() && !self.unmatched_patterns.is_empty() {
            let misses: Vec<_> = self.unmatched_patterns.iter().map(Miss::to_string).collect();
            let cure = "Names are those of the optimized HLO: profile with no pattern to list them";
            format!("{}. {cure}", misses.join("; "))
        } else if warnings.len() > self.unmatched_patterns.len() {
            warnings.join(". ")
        } else if self.passed_over.values().any(Option::is_some) {
            format!("no call was chosen. {}", self.passed_over_notes().join(". "))
        } else if self.modules_seen == 0 {
            self.idle_reason.to_owned()
        } else if self.modules.is_empty() {
            "the compiled programs have no selected op that does work".to_owned()
        } else {
            format!(
                "{} did not run to the end of any op",
                some_of(self.modules.iter().map(|module| &module.measured.name))
            )
        }
    }
}
