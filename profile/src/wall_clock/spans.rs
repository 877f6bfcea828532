//! Sets of moments.

use std::ops::Range;

use itertools::Itertools;

/// In nanoseconds.
pub type Span = Range<u64>;

pub(crate) fn length(span: &Span) -> u64 {
    span.end.saturating_sub(span.start)
}

/// Sorted and apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spans {
    all: Vec<Span>,
    /// The length of all before each.
    before: Vec<u64>,
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let sorted = spans.into_iter().filter(|it| !it.is_empty()).sorted_unstable_by_key(|it| it.start);
        let join =
            |a: Span, b: Span| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) };
        let all = sorted.coalesce(join).collect_vec();
        let before = all.iter().scan(0, |sum, it| Some(std::mem::replace(sum, *sum + length(it)))).collect();
        Self { all, before }
    }
}

impl Spans {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Span> {
        self.all.iter().cloned()
    }

    fn until(&self, moment: u64) -> u64 {
        let last = self.all.partition_point(|it| it.start < moment).checked_sub(1);
        last.map_or(0, |at| self.before[at] + self.all[at].end.min(moment) - self.all[at].start)
    }

    pub fn total(&self) -> u64 {
        self.until(u64::MAX)
    }

    /// How much of `span` is in the set.
    pub fn within(&self, span: &Span) -> u64 {
        self.until(span.end).saturating_sub(self.until(span.start))
    }

    pub fn holds(&self, moment: u64) -> bool {
        self.within(&(moment..moment.saturating_add(1))) > 0
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for Span { mut start, end } in self.iter() {
            let cuts = other.all[other.all.partition_point(|it| it.end <= start)..].iter();
            for cut in cuts.take_while(|it| it.start < end) {
                left.push(std::mem::replace(&mut start, cut.end)..cut.start);
            }
            left.push(start..end);
        }
        left.into_iter().collect()
    }
}

/// Readings of a device's clock, each with the host's at that moment. The two drift apart.
#[derive(Clone, Debug, Default)]
pub struct ClockPairs(Vec<[u64; 2]>);

impl ClockPairs {
    const MOST: usize = 4096;

    pub fn push(&mut self, device_ns: u64, host_ns: u64) {
        if self.0.len() == Self::MOST {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        if self.0.last().is_none_or(|&[device, host]| device < device_ns && host < host_ns) {
            self.0.push([device_ns, host_ns]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn convert(&self, ns: u64, from: usize) -> u64 {
        let (at, to) = (self.0.partition_point(|pair| pair[from] <= ns), 1 - from);
        let Some(base) = self.0.get(at.saturating_sub(1)) else { return ns };
        let next = self.0.get(at).filter(|_| at > 0);
        let rate = next.map_or(1.0, |next| (next[to] - base[to]) as f64 / (next[from] - base[from]) as f64);
        base[to].saturating_add_signed(((i128::from(ns) - i128::from(base[from])) as f64 * rate) as i64)
    }

    pub fn on_host(&self, span: &Span) -> Span {
        self.convert(span.start, 0)..self.convert(span.end, 0)
    }

    pub fn on_device(&self, span: &Span) -> Span {
        self.convert(span.start, 1)..self.convert(span.end, 1)
    }
}

#[cfg(test)]
mod tests {
    use super::{ClockPairs, Spans};

    #[test]
    fn sets_agree_with_counting_each_moment() {
        let (one, other) = ([5..9, 0..3, 2..4, 20..30, 9..11], [3..6, 8..22, 25..26, 40..50, 7..7]);
        let left = Spans::from_iter(one.clone()).without(&Spans::from_iter(other.clone()));
        let is_in =
            |at: &u64| one.iter().any(|it| it.contains(at)) && !other.iter().any(|it| it.contains(at));
        for (from, to) in itertools::iproduct!(0..32, 0..32) {
            assert_eq!(left.within(&(from..to)), (from..to).filter(is_in).count() as u64, "{from}..{to}");
            assert_eq!(left.holds(from), is_in(&from));
        }
    }

    #[test]
    fn a_clock_from_1970_that_drifts_is_followed() {
        let (mut pairs, epoch) = (ClockPairs::default(), 1_800_000_000_000_000_000);
        pairs.push(epoch, 5_000);
        pairs.push(epoch + 1_000_100, 1_005_000);
        assert_eq!(pairs.on_host(&(epoch - 10..epoch + 500_050)), 4_990..505_000);
        assert_eq!(pairs.on_device(&(1_005_000..1_005_007)), epoch + 1_000_100..epoch + 1_000_107);
    }
}
