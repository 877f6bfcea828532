//! Groups identical fusions, and decides which groups are worth their copies.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::body::Fusion;
use crate::{Cache, CopyKey, Work, are_alike};

/// A copy of a larger fusion counts as several.
const OPS_IN_A_COPY: usize = 100;
/// A kernel this long forgets what its predecessor left in the cache.
const LONG_US: f64 = 2_000.0;
const VERY_LONG_US: f64 = 100_000.0;
/// Runs of a fusion in one step, from which one run of each copy gives enough samples.
const OFTEN: f64 = 200.0;
/// About the longest that a device takes to write over its cache.
const FLUSH_US: f64 = 100.0;

// What the probes may add to one step. `--op` lifts only the first.
const MOST_US: f64 = 30e6;
const MOST_RUNS: f64 = 400e3;
const MOST_OPS: usize = 500_000;

/// What a fusion took in a run with stamps alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observed {
    pub time_us: f64,
    pub runs_in_a_step: f64,
}

#[derive(Clone, Debug)]
pub struct Budget {
    /// How many copies may be compiled. A selection of ops lifts this limit.
    pub copies: usize,
    /// The bytes that one fusion's copies may take.
    pub room: Option<u64>,
    /// The size of the device's last cache. With it, each copy also runs with that cache cold.
    pub cache_bytes: Option<u64>,
    /// By name; a fusion that is missing never ran. Without it, the bytes moved rank the fusions.
    pub observed: Option<FxHashMap<String, Observed>>,
    /// Copies that XLA would not compile.
    pub rejected: FxHashSet<CopyKey>,
}

impl Budget {
    pub const DEFAULT_COPIES: usize = 500;

    /// How much to write for the cache to hold nothing else.
    pub(super) fn flush_bytes(&self) -> u64 {
        self.cache_bytes.map_or(0, |bytes| bytes + bytes / 2)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            copies: Self::DEFAULT_COPIES,
            room: None,
            cache_bytes: None,
            observed: None,
            rejected: FxHashSet::default(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Candidate<'m> {
    pub fusion: Fusion<'m>,
    pub observed: Option<Observed>,
    pub work: Option<Work>,
    /// Equal for identical fusions.
    pub code: usize,
}

impl Candidate<'_> {
    fn time_us(&self) -> f64 {
        self.observed.map_or(0.0, |seen| seen.time_us)
    }

    fn weight(&self) -> f64 {
        let bytes = self.work.map_or(0.0, |work| work.bytes as f64);
        self.observed.map_or(bytes, |seen| seen.time_us * seen.runs_in_a_step)
    }

    pub fn burst(&self, budget: &Budget) -> &'static [Cache] {
        use Cache::{Cold, Unsettled, Warm};
        match budget.cache_bytes {
            _ if self.time_us() > VERY_LONG_US || self.runs_in_a_step() > OFTEN => &[Warm],
            _ if self.time_us() > LONG_US => &[Warm, Warm, Warm],
            Some(_) => &[Cold, Cold, Unsettled, Warm, Warm],
            None => &[Unsettled, Warm, Warm, Warm],
        }
    }

    fn runs_in_a_step(&self) -> f64 {
        self.observed.map_or(1.0, |seen| seen.runs_in_a_step)
    }
}

/// Identical fusions of alike time: the most expensive group first, and in each its most typical member.
pub(super) fn groups(mut rest: Vec<Candidate>) -> Vec<Vec<Candidate>> {
    rest.sort_by(|a, b| a.code.cmp(&b.code).then(a.time_us().total_cmp(&b.time_us())));
    let (mut rest, mut groups) = (rest.into_iter().peekable(), Vec::new());
    while let Some(fastest) = rest.next() {
        let is_alike = |it: &Candidate| it.code == fastest.code && are_alike(it.time_us(), fastest.time_us());
        let mut group: Vec<_> = [fastest].into_iter().chain(rest.peeking_take_while(is_alike)).collect();
        let middle = (group.len() - 1) / 2;
        group[..=middle].rotate_right(1);
        groups.push(group);
    }
    let weight = |group: &[Candidate]| group.iter().map(Candidate::weight).sum::<f64>();
    groups.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    groups
}

/// What is left of a budget.
pub(super) struct Remaining<'b> {
    budget: &'b Budget,
    copies: Option<usize>,
    us: f64,
    runs: f64,
    ops: usize,
}

impl<'b> Remaining<'b> {
    pub fn new(budget: &'b Budget, is_lifted: bool) -> Self {
        let us = if is_lifted { f64::INFINITY } else { MOST_US };
        Self { budget, copies: (!is_lifted).then_some(budget.copies), us, runs: MOST_RUNS, ops: MOST_OPS }
    }

    /// Pays for `copies` copies of `ops` instructions each, or says why it cannot.
    pub fn spend(&mut self, candidate: &Candidate, copies: usize, ops: usize) -> Result<(), &'static str> {
        let burst = candidate.burst(self.budget);
        let bursts = copies as f64 * candidate.runs_in_a_step();
        let flushes = bursts * burst.iter().filter(|&&cache| cache == Cache::Cold).count() as f64;
        let (price, runs) = (copies * ops.div_ceil(OPS_IN_A_COPY), bursts * burst.len() as f64 + flushes);
        let us = (runs - flushes) * candidate.time_us() + flushes * FLUSH_US;
        if copies * ops > self.ops {
            Err("its copies would be too large to compile")
        } else if runs > self.runs {
            Err("it runs too often in one step for its copies to be recorded")
        } else if self.copies.is_some_and(|left| price > left) {
            Err("it is outside the budget (choose it with `--op`, or see `--budget`)")
        } else if us > self.us {
            Err("its copies would make a step too long (choose it with `--op`)")
        } else {
            self.copies = self.copies.map(|left| left - price);
            (self.us, self.runs, self.ops) = (self.us - us, self.runs - runs, self.ops - copies * ops);
            Ok(())
        }
    }
}
