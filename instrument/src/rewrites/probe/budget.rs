//! Decides which copies are made: first those that explain the most time for what they take to compile.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::alterations::Alteration;
use super::candidates::{Candidate, Observed};
use super::effort::Size;
use super::place::Scratch;
use super::questions::Offer;
use crate::{Cache, CopyKey};

/// A copy of a larger fusion counts as several.
const OPS_IN_A_COPY: usize = 100;
/// About the longest that a device takes to write over its cache.
const FLUSH_US: f64 = 100.0;
/// Where the device states none.
const SLOW_BYTES_PER_US: f64 = 1e4;
/// A loop that updates a slice of a large array would copy all of it in each trip.
const MOST_SCRATCH_US: f64 = 1e6;
/// What XLA does for any module beside compiling its kernels, and the longest that this takes.
const EFFORT_OF_A_MODULE: f64 = 5.0;
const LONGEST_FOR_A_MODULE_S: f64 = 10.0;
/// A short compile tells more of how busy the machine is, so it earns this much effort in any case.
const SHORT_S: f64 = 3.0;
const LEAST_EFFORT: f64 = 120.0;

// What the probes may add to one step. `--op` lifts only the first.
const MOST_US: f64 = 30e6;
const MOST_RUNS: f64 = 400e3;
const MOST_OPS: usize = 500_000;

/// In seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompileTime {
    /// What XLA took to generate code for the module's own kernels.
    pub of_kernels: f64,
    /// What it may take for the copies. A larger [`Budget::copies`] than the default raises it in proportion.
    pub for_copies: f64,
}

/// What a live program knows beyond its [`Budget`], by which that is spent better.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Speeds {
    /// A selection of ops lifts this limit.
    pub compile_time: Option<CompileTime>,
    /// With it, a kernel that runs near the peak gets fewer copies for its ops.
    pub peak_bytes_per_us: Option<f64>,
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

impl Speeds {
    pub(super) fn copying_us(self, bytes: u64) -> f64 {
        2.0 * bytes as f64 / self.peak_bytes_per_us.unwrap_or(SLOW_BYTES_PER_US)
    }
}

/// What a group of identical kernels asks for.
pub(super) struct Bid<'m> {
    pub first: Candidate<'m>,
    pub weight: f64,
    /// The others build on the first.
    pub offers: Vec<Offer>,
    pub size: Size,
    pub key: CopyKey,
    pub scratch: Scratch,
    /// To make it once.
    pub scratch_us: f64,
}

/// What is left of a budget, or what some copies take of it.
struct Amount {
    copies: usize,
    effort: f64,
    us: f64,
    runs: f64,
    ops: usize,
}

impl Budget {
    pub const DEFAULT_COPIES: usize = 800;

    /// How much to write for the cache to hold nothing else.
    pub(super) fn flush_bytes(&self) -> u64 {
        self.cache_bytes.map_or(0, |bytes| bytes + bytes / 2)
    }

    /// For each bid, the copies that it gets, or why it gets none.
    pub(super) fn spend(
        &self,
        bids: &[Bid],
        speeds: Speeds,
        is_lifted: bool,
    ) -> Vec<Result<Vec<Alteration>, &'static str>> {
        let mut left = Amount {
            copies: usize::MAX,
            effort: f64::INFINITY,
            us: f64::INFINITY,
            runs: MOST_RUNS,
            ops: MOST_OPS,
        };
        if !is_lifted {
            left = Amount { copies: self.copies, effort: self.effort(bids, speeds), us: MOST_US, ..left };
        }
        let mut granted: Vec<Result<Vec<Alteration>, _>> =
            bids.iter().map(|bid| self.obstacle(bid, is_lifted).map_or(Ok(Vec::new()), Err)).collect();
        for (at, place) in ranked(bids) {
            let Ok(known) = &mut granted[at] else { continue };
            let new =
                bids[at].offers[place].alterations.iter().filter(|it| !known.contains(it)).collect_vec();
            match left.pay(&self.price(&bids[at], &new, place == 0)) {
                Ok(()) => known.extend(new.into_iter().cloned()),
                Err(reason) if place == 0 => granted[at] = Err(reason),
                Err(_) => {}
            }
        }
        granted
    }

    fn effort(&self, bids: &[Bid], speeds: Speeds) -> f64 {
        let Some(CompileTime { of_kernels, for_copies }) = speeds.compile_time else { return f64::INFINITY };
        let own = bids.iter().unique_by(|bid| bid.first.code).map(|bid| bid.size.effort(&Alteration::NONE));
        let of_module = EFFORT_OF_A_MODULE * (LONGEST_FOR_A_MODULE_S / of_kernels).min(1.0);
        let effort = for_copies / of_kernels * (own.sum::<f64>() + of_module);
        let least = LEAST_EFFORT / (of_kernels / SHORT_S).max(1.0);
        effort.max(least) * (self.copies as f64 / Self::DEFAULT_COPIES as f64).max(1.0)
    }

    fn obstacle(&self, bid: &Bid, is_lifted: bool) -> Option<&'static str> {
        let result = bid.first.kernel.op.shape().and_then(|shape| shape.byte_size()).unwrap_or(0);
        let fills = bid.offers[0]
            .alterations
            .iter()
            .map(|it| if let Alteration::Fill(floats) = it { 4 * floats } else { 0 });
        let bytes = [bid.scratch.bytes, fills.fold(result, u64::max)]
            .into_iter()
            .fold(self.flush_bytes(), u64::saturating_add);
        if self.rejected.contains(&bid.key) {
            Some("XLA would not compile a copy of it")
        } else if !is_lifted && bid.scratch_us * bid.first.runs_in_a_step() > MOST_SCRATCH_US {
            Some("copying the array that it updates would make a step too long (choose it with `--op`)")
        } else {
            self.room
                .filter(|&room| bytes > room)
                .map(|_| "the device has too little free memory for its copies")
        }
    }

    fn price(&self, bid: &Bid, copies: &[&Alteration], is_first: bool) -> Amount {
        let (burst, bursts) = (bid.first.burst(self), copies.len() as f64 * bid.first.runs_in_a_step());
        let runs = bursts * burst.len() as f64;
        let flushes = bursts * burst.iter().filter(|&&cache| cache == Cache::Cold).count() as f64;
        let scratches =
            if bid.scratch.is_renewed { runs } else { f64::from(is_first) * bid.first.runs_in_a_step() };
        let sizes = copies.iter().map(|it| bid.size.instructions(it));
        Amount {
            copies: sizes.clone().map(|size| size.div_ceil(OPS_IN_A_COPY)).sum(),
            effort: copies.iter().map(|it| bid.size.effort(it)).sum(),
            us: runs * bid.first.time_us() + flushes * FLUSH_US + scratches * bid.scratch_us,
            runs: runs + flushes + if bid.scratch.is_renewed { runs } else { 0.0 },
            ops: sizes.sum(),
        }
    }
}

/// Every offer, by the places of its bid and of it there: the best first, but none before its bid's first.
fn ranked(bids: &[Bid]) -> impl Iterator<Item = (usize, usize)> {
    let mut all = Vec::new();
    for (at, bid) in bids.iter().enumerate() {
        let rank = |offer: &Offer, known: &[Alteration]| {
            let new = offer.alterations.iter().filter(|it| !known.contains(it));
            bid.weight * offer.worth / new.fold(0.0, |sum, it| sum + bid.size.effort(it))
        };
        let first = rank(&bid.offers[0], &[]);
        let ranks = bid.offers.iter().map(|offer| rank(offer, &bid.offers[0].alterations).min(first));
        all.extend(ranks.enumerate().map(|(place, rank)| (rank, at, place)));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().map(|(_, at, place)| (at, place))
}

impl Amount {
    fn pay(&mut self, price: &Self) -> Result<(), &'static str> {
        if price.ops > self.ops {
            Err("its copies would be too large to compile")
        } else if price.runs > self.runs {
            Err("it runs too often in one step for its copies to be recorded")
        } else if price.copies > self.copies || price.effort > self.effort {
            Err("it is outside the budget (choose it with `--op`, or see `--budget`)")
        } else if price.us > self.us {
            Err("its copies would make a step too long (choose it with `--op`)")
        } else {
            (self.copies, self.effort) = (self.copies - price.copies, self.effort - price.effort);
            (self.us, self.runs, self.ops) =
                (self.us - price.us, self.runs - price.runs, self.ops - price.ops);
            Ok(())
        }
    }
}
