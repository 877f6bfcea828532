//! What part of a profile to show, and in what order.

use std::cmp::Ordering;
use std::collections::HashSet;

use hloprof_instrument::Selection;
use hloprof_profile::{Kernel, ModuleProfile, Profile, Row, Run};
use itertools::{Itertools, chain};
use strum::{Display, EnumString, VariantNames};

use crate::scope::Scopes;
use crate::{Error, Memory, arrays};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Sort {
    /// Over all executions in a step.
    #[default]
    Share,
    /// Of one execution.
    Time,
    /// Of the kernel's most expensive fused op.
    #[strum(serialize = "self")]
    Own,
    Count,
    Bytes,
    Flops,
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum By {
    Kernel,
    Opcode,
    Scope,
    Source,
    /// Loads and stores, by the array that they move.
    Array,
    /// What to change, the largest saving first.
    Finding,
    /// What the host did between the steps, by line.
    Host,
    /// The job's compiles, the longest first.
    Compile,
    /// The arrays that are alive at a program's peak of memory.
    Memory,
}

/// How text meets a terminal. The default suits a pipe: every column with long cells cut, and no colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Screen {
    pub width: Option<usize>,
    pub has_color: bool,
    /// How many kernels a table lists, unless `top` or `all` says otherwise.
    pub usual_top: Option<usize>,
}

impl Screen {
    /// The `width` at which nothing is cut.
    pub const UNLIMITED: usize = usize::MAX;

    pub(crate) fn limit(self) -> Option<usize> {
        self.width.filter(|&width| width != Self::UNLIMITED)
    }

    pub fn is_terminal(self) -> bool {
        self.usual_top.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Also set-up modules, every device, fused ops that have no figure, and the ops of a repeated fusion.
    pub all: bool,
    pub modules: Selection,
    pub device: Option<String>,
    pub ops: Selection,
    /// Words that must all be in an op's name, opcode, shape, scope or source, or in the name of an
    /// argument that it loads, in any case.
    pub filter: Option<String>,
    pub sort: Sort,
    /// How many kernels, or lines of a roll-up, each run shows.
    pub top: Option<usize>,
    pub by: Option<By>,
    /// How many levels of scope a roll-up tells apart.
    pub depth: Option<usize>,
    pub screen: Screen,
}

/// A kernel, and those of its ops that were asked for.
pub(crate) struct Shown<'p> {
    pub kernel: Kernel<'p>,
    pub ops: Vec<&'p Row>,
    /// Those that a filter found themselves.
    pub chosen: Vec<&'p Row>,
    /// The kernel itself was asked for, not just some of its ops.
    pub is_whole: bool,
}

/// The largest first, and last those with no figure.
pub(crate) fn descending(a: Option<f64>, b: Option<f64>) -> Ordering {
    b.unwrap_or(f64::NEG_INFINITY).total_cmp(&a.unwrap_or(f64::NEG_INFINITY))
}

impl View {
    pub(crate) fn filters_ops(&self) -> bool {
        !self.ops.is_everything() || self.filter.is_some()
    }

    pub(crate) fn is_named(&self, module: &str) -> bool {
        self.modules.contains(module)
            || module.strip_prefix("jit_").is_some_and(|bare| self.modules.contains(bare))
    }

    /// Of the programs that a table shows, those that have their HLO.
    pub(crate) fn memories(&self, profile: &Profile) -> Vec<Memory> {
        let modules = self.main_runs(profile).into_iter().map(|it| it.0).unique_by(|module| module.id);
        modules.filter_map(Memory::of).collect()
    }

    /// The chosen modules, each with its chosen runs, of which it has at least one.
    pub(crate) fn programs<'p>(&self, profile: &'p Profile) -> Vec<(&'p ModuleProfile, Vec<&'p Run>)> {
        let is_chosen = |run: &&Run| self.device.as_ref().is_none_or(|device| *device == run.device);
        let modules = profile.modules.iter().filter(|module| self.is_named(&module.name));
        let programs = modules.map(|module| (module, module.runs.iter().filter(is_chosen).collect_vec()));
        programs.filter(|(_, runs)| !runs.is_empty()).collect()
    }

    pub(crate) fn runs<'p>(&self, profile: &'p Profile) -> Vec<(&'p ModuleProfile, &'p Run)> {
        let programs = self.programs(profile).into_iter();
        programs.flat_map(|(module, runs)| runs.into_iter().map(move |run| (module, run))).collect()
    }

    /// Whether one run stands for all its module's, as the slowest of several devices does.
    pub(crate) fn compares_devices(&self, run: &Run) -> bool {
        run.rows.iter().any(|row| row.slowest_device.is_some()) && !self.all && self.device.is_none()
    }

    /// Without set-up programs, and without the devices that the slowest stands for.
    pub(crate) fn main_runs<'p>(&self, profile: &'p Profile) -> Vec<(&'p ModuleProfile, &'p Run)> {
        let (set_up, mut runs) = (self.hidden_set_up(profile), self.runs(profile));
        runs.retain(|&(module, run)| {
            let is_slowest = || module.slowest_run().is_some_and(|slowest| std::ptr::eq(slowest, run));
            !set_up.contains(&module.id) && (!self.compares_devices(run) || is_slowest())
        });
        runs
    }

    /// The ids of the modules that a table only names, and that a trace leaves out.
    pub(crate) fn hidden_set_up(&self, profile: &Profile) -> HashSet<u32> {
        let is_chosen = self.all || self.filters_ops() || !self.modules.is_everything();
        if is_chosen { HashSet::new() } else { profile.set_up() }
    }

    /// Fails where a choice leaves nothing, as that is most likely a typo.
    pub(crate) fn check(&self, profile: &Profile) -> Result<(), Error> {
        if self.depth.is_some() && self.by != Some(By::Scope) {
            return Err(Error::WrongCall("a depth is for the roll-up by scope".to_owned()));
        }
        if self.by == Some(By::Finding) && self.sort != Sort::Share {
            return Err(Error::WrongCall("findings are always sorted by their saving".to_owned()));
        }
        let has_own_order = matches!(self.by, Some(By::Host | By::Compile | By::Memory));
        if has_own_order && self.sort != Sort::Share {
            return Err(Error::WrongCall("that roll-up always has the largest first".to_owned()));
        }
        if matches!(self.by, Some(By::Host | By::Compile)) {
            let lack = "the profile has no wall clock: only `run` and `trace` record one, from format 6 on";
            return profile.compiles.as_ref().map(drop).ok_or_else(|| Error::Unfit(lack.to_owned()));
        }
        let is_by_array = self.by == Some(By::Array);
        if self.by.is_some() && (self.sort == Sort::Flops || self.sort == Sort::Bytes && !is_by_array) {
            return Err(Error::WrongCall(format!("a roll-up has no {} to sort by", self.sort)));
        }
        let runs = self.runs(profile);
        if runs.is_empty() && (!self.modules.is_everything() || self.device.is_some()) {
            let all = Self::default().runs(profile).into_iter().take(12);
            let known = all.map(|(module, run)| format!("{} on {}", module.name, run.device)).join(", ");
            return Err(Error::Unfit(format!("no program and device matches. The profile has {known}")));
        }
        if self.by == Some(By::Memory) {
            let has_hlo = runs.iter().any(|(module, _)| !module.hlo.is_empty());
            return if has_hlo {
                Ok(())
            } else {
                Err(Error::Unfit("the profile has no HLO to work that out from".to_owned()))
            };
        }
        let is_empty = |&(module, run): &(&ModuleProfile, &Run)| {
            if is_by_array {
                arrays::totals(module, run, self).is_empty()
            } else {
                self.kernels(module, run).is_empty() && self.by != Some(By::Finding)
            }
        };
        if self.filters_ops() && runs.iter().all(is_empty) {
            let wanted = chain(self.ops.patterns(), &self.filter).map(|text| format!("`{text}`")).join(", ");
            return Err(Error::Unfit(format!(
                "no {} matches {wanted}",
                if is_by_array { "array" } else { "op" }
            )));
        }
        Ok(())
    }

    fn matches(&self, row: &Row, scopes: &Scopes) -> bool {
        let is_named = [&row.name].into_iter().chain(&row.alias).any(|name| self.ops.contains(name));
        let has_words = || {
            let fields = chain!([&row.name, &row.opcode, &row.shape], &row.alias, &row.scope, &row.source);
            let arguments = row.traffic.iter().flatten().filter(|it| it.is_argument).map(|it| &it.array);
            let path = scopes.path(row).join("/");
            self.finds(chain!(fields, arguments, [&path]))
        };
        is_named && (self.filter.is_none() || has_words())
    }

    /// Whether each word of the filter is in one of `fields`.
    pub(crate) fn finds(&self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        let text: String = fields.into_iter().map(|field| field.as_ref().to_lowercase() + " ").collect();
        // `a.py:7` must not find line 70.
        let names_a_line =
            |word: &str| word.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
        let has = |word: &str| {
            if names_a_line(word) { text.contains(&format!("{word} ")) } else { text.contains(word) }
        };
        self.filter.as_deref().unwrap_or_default().to_lowercase().split_whitespace().all(has)
    }

    /// Filtered and sorted, but not cut to `top`.
    pub(crate) fn kernels<'p>(&self, module: &ModuleProfile, run: &'p Run) -> Vec<Shown<'p>> {
        let scopes = if self.filter.is_some() { Scopes::of(module) } else { Scopes::default() };
        let shown = |kernel: Kernel<'p>| {
            let is_whole = self.matches(kernel.row, &scopes);
            let chosen =
                kernel.ops.iter().filter(|op| self.filters_ops() && self.matches(op, &scopes)).collect_vec();
            let ops = if is_whole { kernel.ops.iter().collect() } else { chosen.clone() };
            (is_whole || !ops.is_empty()).then_some(Shown { kernel, ops, chosen, is_whole })
        };
        let figure = |Shown { kernel: Kernel { row, .. }, ops, .. }: &Shown| match self.sort {
            Sort::Share | Sort::Name => None,
            Sort::Time => row.time_us,
            Sort::Own => ops.iter().filter_map(|op| op.self_us.or(op.alone_us)).reduce(f64::max),
            Sort::Count => row.count.map(|count| count as f64),
            Sort::Bytes => row.bytes.map(|bytes| bytes as f64),
            Sort::Flops => row.flops.map(|flops| flops as f64),
        };
        let mut all: Vec<_> = run.kernels().filter_map(shown).collect();
        match self.sort {
            Sort::Name => all.sort_by_key(|shown| &shown.kernel.row.name),
            _ => all.sort_by(|a, b| descending(figure(a), figure(b))),
        }
        all
    }

    /// For a table, which on a terminal has a limit of its own.
    pub(crate) fn table_top(&self) -> usize {
        self.top.or(self.screen.usual_top.filter(|_| !self.all)).unwrap_or(usize::MAX)
    }
}
