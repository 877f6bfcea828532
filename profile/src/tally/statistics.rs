//! The median of some durations, and how well they fix it.

use serde::{Deserialize, Serialize};

pub(crate) const Z_95: f64 = 1.96;
/// Student's t at 95%, for two to five values.
const T_95: [f64; 4] = [12.706, 4.303, 3.182, 2.776];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub median_us: f64,
    /// Half the width of the 95% interval. One value has none.
    pub error_us: Option<f64>,
}

impl Estimate {
    pub(crate) const ZERO: Self = Self { median_us: 0.0, error_us: Some(0.0) };

    /// From durations in nanoseconds.
    pub(crate) fn of(nanos: &[f64]) -> Option<Self> {
        let mut sorted = nanos.to_vec();
        sorted.sort_by(f64::total_cmp);
        Self::of_ranked(sorted.len() as u64, 0, |rank| sorted[rank as usize])
    }

    /// `nanos_at` gives the duration of a rank, from 0. It may be that of a rank `rank_error` away.
    pub(crate) fn of_ranked(count: u64, rank_error: u64, nanos_at: impl Fn(u64) -> f64) -> Option<Self> {
        let at = |rank| nanos_at(rank) / 1e3;
        let median_us = (at(count.checked_sub(1)? / 2) + at(count / 2)) / 2.0;
        let error_us = match count {
            1 => None,
            // Too few for any two of them to bracket the median 19 times in 20, so this assumes a bell curve.
            2..=5 => {
                let squares: f64 = (0..count).map(|rank| (at(rank) - median_us).powi(2)).sum();
                Some(T_95[count as usize - 2] * (squares / (count * (count - 1)) as f64).sqrt())
            }
            // Ranks from the binomial distribution, which holds however skewed the durations are.
            _ => {
                let rank = ((count as f64 - Z_95 * (count as f64).sqrt() + 1.0) / 2.0).floor() as u64;
                let rank = rank.saturating_sub(rank_error).max(1);
                Some((median_us - at(rank - 1)).max(at(count - rank) - median_us))
            }
        };
        Some(Self { median_us, error_us })
    }

    /// Adds `times` of `other`. The errors add in full, as they need not be independent.
    pub(crate) fn plus(self, times: f64, other: Self) -> Self {
        let error_us = self.error_us.zip(other.error_us).map(|(sum, us)| sum + times * us);
        Self { median_us: self.median_us + times * other.median_us, error_us }
    }

    pub(crate) fn median_nanos(self) -> f64 {
        self.median_us * 1e3
    }

    /// Adds an independent error. Noise can push a duration below zero, which it cannot be.
    pub(crate) fn widened(self, by_us: f64) -> Self {
        let error_us = self.error_us.map(|error| rounded(error.hypot(by_us)));
        Self { median_us: rounded(self.median_us.max(0.0)), error_us }
    }
}

/// Half the width of the 95% interval on the mean of `values`. One value has none.
pub(crate) fn mean_error(values: &[f64]) -> Option<f64> {
    let (count, factor) = (values.len() as f64, *T_95.get(values.len().checked_sub(2)?).unwrap_or(&Z_95));
    let mean = values.iter().sum::<f64>() / count;
    Some(factor * (values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt())
}

/// To four places, which is finer than any clock and keeps the file short.
pub fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn few_values() {
        assert_eq!(Estimate::of(&[]), None);
        assert_eq!(Estimate::of(&[5e3]), Some(Estimate { median_us: 5.0, error_us: None }));
        assert_eq!(Estimate::of(&[6e3, 4e3]), Some(Estimate { median_us: 5.0, error_us: Some(12.706) }));
    }

    #[test]
    fn an_outlier_moves_neither_figure() {
        let mut values: Vec<_> = (1..=21).map(|value| f64::from(value) * 1e3).collect();
        let before = Estimate::of(&values);
        values[20] = 1e9;
        assert_eq!(Estimate::of(&values), before);
        assert_eq!(before, Some(Estimate { median_us: 11.0, error_us: Some(5.0) }));
    }

    #[test]
    fn the_interval_holds_the_true_median_of_skewed_durations_19_times_in_20() {
        let mut state = 1_u64;
        let mut exponential = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            -1e3 * (((state >> 11) + 1) as f64 / (1_u64 << 53) as f64).ln()
        };
        for count in [6, 9, 20, 200] {
            let held = (0..2000).filter(|_| {
                let estimate = Estimate::of(&(0..count).map(|_| exponential()).collect::<Vec<_>>()).unwrap();
                (estimate.median_us - 2_f64.ln()).abs() <= estimate.error_us.unwrap()
            });
            let held = held.count();
            assert!((1880..2000).contains(&held), "{count} values: {held} of 2000");
        }
    }
}
