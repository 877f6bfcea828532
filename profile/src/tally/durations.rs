//! Any number of durations, in bounded memory.
//!
//! A t-digest crate would not say by how many ranks a median may be off, which its error needs.

use std::ops::Range;

use itertools::Itertools;

use super::statistics::Z_95;
use crate::Estimate;

/// Up to this many are kept as they are.
const MOST_GROUPS: usize = 2048;
/// Beyond it, neighbours merge into groups of at most one part in this many.
const PARTS: u64 = 512;

#[derive(Clone, Debug, Default)]
pub(crate) struct Durations {
    /// A mean in nanoseconds, and how many it stands for.
    groups: Vec<(f64, u64)>,
    count: u64,
    /// By how many ranks merging may have moved a value.
    rank_error: u64,
}

impl Durations {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, nanos: f64) {
        self.add((nanos, 1));
    }

    /// Never merges, so memory grows with their number.
    pub fn push_exact(&mut self, nanos: f64) {
        self.groups.push((nanos, 1));
        self.count += 1;
    }

    pub fn absorb(&mut self, other: &Self) {
        self.rank_error += other.rank_error;
        other.groups.iter().for_each(|&group| self.add(group));
        self.rank_error = self.rank_error.min(self.count / PARTS);
    }

    fn add(&mut self, (nanos, count): (f64, u64)) {
        self.count += count;
        match self.groups.last_mut() {
            Some(last) if last.0 == nanos => last.1 += count,
            _ => {
                if self.groups.len() >= MOST_GROUPS {
                    self.compact();
                }
                self.groups.push((nanos, count));
            }
        }
    }

    fn compact(&mut self) {
        let (largest, rank_error) = (self.count / PARTS, &mut self.rank_error);
        self.groups.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        self.groups.dedup_by(|next, kept| {
            let (count, is_equal) = (kept.1 + next.1, kept.0 == next.0);
            if !is_equal && count > largest {
                return false;
            }
            *rank_error = if is_equal { *rank_error } else { largest };
            *kept = (kept.0 + (next.0 - kept.0) * next.1 as f64 / count as f64, count);
            true
        });
    }

    /// Each group's mean and its ranks, in their order.
    fn ranked(&self) -> impl Iterator<Item = (f64, Range<u64>)> {
        let sorted = self.groups.iter().sorted_unstable_by(|a, b| a.0.total_cmp(&b.0));
        sorted.scan(0, |passed, &(nanos, count)| {
            *passed += count;
            Some((nanos, *passed - count..*passed))
        })
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let groups = self.ranked().collect_vec();
        let at = |rank| groups.iter().find(|(_, ranks)| ranks.contains(&rank)).map_or(0.0, |group| group.0);
        Estimate::of_ranked(self.count, self.rank_error, at)
    }

    /// The same, or with the step of a coarse timer their mean, as a median would be a multiple of that step.
    /// Each execution meets the timer at a random phase, so the mean is not. It leaves out stalls.
    pub fn estimate_at(&self, coarse_step: Option<f64>) -> Option<Estimate> {
        let Some(step) = coarse_step else { return self.estimate() };
        let [low, high] = self.quantiles([0.25, 0.75])?;
        let usual = || self.groups.iter().filter(|it| (low - 1.5 * step..high + 1.5 * step).contains(&it.0));
        let count = usual().map(|it| it.1).sum::<u64>() as f64;
        let mean = usual().map(|&(nanos, times)| nanos * times as f64).sum::<f64>() / count;
        let variance =
            usual().map(|&(nanos, times)| (nanos - mean).powi(2) * times as f64).sum::<f64>() / count;
        // A few readings can all be equal by chance.
        let deviation = variance.sqrt().max(step / 2.0);
        let error_us = (self.count > 1).then(|| Z_95 * deviation / count.sqrt() / 1e3);
        Some(Estimate { median_us: mean / 1e3, error_us })
    }

    pub fn quantiles<const N: usize>(&self, fractions: [f64; N]) -> Option<[f64; N]> {
        let (groups, last) = (self.ranked().collect_vec(), self.count.checked_sub(1)? as f64);
        Some(
            fractions.map(|it| {
                groups[groups.partition_point(|group| group.1.end <= (it * last).round() as u64)].0
            }),
        )
    }

    /// The mean of the middle half. Unlike the median, it is finer than the timer's step.
    pub fn middle_mean_nanos(&self) -> Option<f64> {
        let (from, to) = (self.count / 4, self.count - self.count / 4);
        let in_the_middle = |ranks: Range<u64>| ranks.end.clamp(from, to) - ranks.start.clamp(from, to);
        let sum: f64 = self.ranked().map(|(nanos, ranks)| nanos * in_the_middle(ranks) as f64).sum();
        (to > from).then(|| sum / (to - from) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::{Durations, Estimate, MOST_GROUPS};

    /// Skewed, and drifting upwards as a job's may.
    fn values(count: u64) -> Vec<f64> {
        let scattered = |n: u64| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64 / (1_u64 << 53) as f64;
        (1..=count).map(|n| 5e3 - 1e3 * scattered(n).ln() + 500.0 * n as f64 / count as f64).collect()
    }

    fn summary(values: &[f64], at_once: usize) -> Durations {
        let mut all = Durations::default();
        for part in values.chunks(at_once) {
            let mut some = Durations::default();
            part.iter().for_each(|&nanos| some.push(nanos));
            all.absorb(&some);
        }
        all
    }

    #[test]
    fn few_are_exact() {
        for count in [0, 1, 2, 5, 6, MOST_GROUPS as u64] {
            assert_eq!(summary(&values(count), 3).estimate(), Estimate::of(&values(count)));
        }
    }

    #[test]
    fn the_middle_mean_lies_between_two_ticks_and_ignores_a_stall() {
        let ticks = [32.0, 64.0, 32.0, 32.0, 9e3, 64.0, 32.0, 32.0];
        assert_eq!(summary(&ticks, 3).middle_mean_nanos(), Some(40.0));
        assert_eq!(Durations::default().middle_mean_nanos(), None);
    }

    #[test]
    fn a_million_take_no_more_room_and_the_error_covers_what_merging_lost() {
        let values = values(1_000_000);
        let exact = Estimate::of(&values).unwrap();
        for at_once in [1, 50_000, values.len()] {
            let all = summary(&values, at_once);
            let Estimate { median_us, error_us } = all.estimate().unwrap();
            assert!(all.groups.capacity() <= MOST_GROUPS && all.count() == 1_000_000);
            assert!((median_us - exact.median_us).abs() <= error_us.unwrap(), "{median_us} {exact:?}");
            assert!((exact.error_us.unwrap()..0.005 * median_us).contains(&error_us.unwrap()));
        }
    }
}
