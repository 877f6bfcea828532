//! Groups identical fusions, and decides which groups are worth their copies.

use hlo_parser::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CopyKey;
use crate::{OpId, Work};

/// Identical code that differs by more in time does so through its data, so each gets its own probe.
const ALIKE_FRACTION: f64 = 0.15;
const ALIKE_US: f64 = 1.0;
/// A copy of a larger fusion counts as several.
const OPS_IN_A_COPY: usize = 100;
/// A kernel this long forgets what its predecessor left in the cache.
const LONG_US: f64 = 2_000.0;
const BURST: usize = 4;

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
    /// By name; a fusion that is missing never ran. Without it, the bytes moved rank the fusions.
    pub observed: Option<FxHashMap<String, Observed>>,
    /// Copies that XLA would not compile.
    pub rejected: FxHashSet<CopyKey>,
}

impl Budget {
    pub const DEFAULT_COPIES: usize = 400;
}

impl Default for Budget {
    fn default() -> Self {
        Self { copies: Self::DEFAULT_COPIES, room: None, observed: None, rejected: FxHashSet::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Candidate<'m> {
    pub fusion: Instruction<'m>,
    pub id: OpId,
    pub observed: Option<Observed>,
    pub work: Option<Work>,
}

impl Candidate<'_> {
    fn time_us(&self) -> f64 {
        self.observed.map_or(0.0, |seen| seen.time_us)
    }

    fn weight(&self) -> f64 {
        let bytes = self.work.map_or(0.0, |work| work.bytes as f64);
        self.observed.map_or(bytes, |seen| seen.time_us * seen.runs_in_a_step)
    }

    pub fn burst(&self) -> usize {
        let loops_often = self.observed.is_some_and(|seen| seen.runs_in_a_step > 1000.0);
        if self.time_us() > LONG_US || loops_often { 1 } else { BURST }
    }
}

/// The dearest group first, each led by its most typical member. `identical` has the same code.
pub(super) fn groups(identical: Vec<Vec<Candidate>>) -> Vec<Vec<Candidate>> {
    let mut groups: Vec<Vec<Candidate>> = Vec::new();
    for mut rest in identical {
        rest.sort_by(|a, b| a.time_us().total_cmp(&b.time_us()));
        while let Some(fastest) = rest.first().map(Candidate::time_us) {
            let count = rest.partition_point(|other| other.time_us() <= fastest * (1.0 + ALIKE_FRACTION) + ALIKE_US);
            let mut group: Vec<_> = rest.drain(..count).collect();
            group[..=(count - 1) / 2].rotate_right(1);
            groups.push(group);
        }
    }
    let weight = |group: &[Candidate]| group.iter().map(Candidate::weight).sum::<f64>();
    groups.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    groups
}

/// What is left of a budget.
pub(super) struct Purse {
    copies: Option<usize>,
    us: f64,
    runs: f64,
    ops: usize,
}

impl Purse {
    pub fn new(budget: &Budget, is_lifted: bool) -> Self {
        let us = if is_lifted { f64::INFINITY } else { MOST_US };
        Self { copies: (!is_lifted).then_some(budget.copies), us, runs: MOST_RUNS, ops: MOST_OPS }
    }

    /// Pays for `copies` copies of `ops` instructions each, or says why it cannot.
    pub fn spend(&mut self, leader: &Candidate, copies: usize, ops: usize) -> Result<(), &'static str> {
        let runs = (copies * leader.burst()) as f64 * leader.observed.map_or(1.0, |seen| seen.runs_in_a_step);
        let (price, us) = (copies * ops.div_ceil(OPS_IN_A_COPY), runs * leader.time_us());
        if copies * ops > self.ops {
            Err("its copies would be too large to compile")
        } else if runs > self.runs {
            Err("it runs too often in one step for its copies to be recorded")
        } else if self.copies.is_some_and(|left| price > left) {
            Err("it is outside the budget (choose it with `--op`, or raise `--budget`)")
        } else if us > self.us {
            Err("its copies would make a step too long (choose it with `--op`)")
        } else {
            self.copies = self.copies.map(|left| left - price);
            (self.us, self.runs, self.ops) = (self.us - us, self.runs - runs, self.ops - copies * ops);
            Ok(())
        }
    }
}
