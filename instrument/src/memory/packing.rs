//! Places buffers as XLA's buffer assignment does.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::Holding;
use super::lifetimes::Buffer;

/// Placing takes the square of their number. Smaller ones are taken to leave no gaps.
const MOST_PLACED: usize = 3000;

fn overlap(one: &RangeInclusive<usize>, other: &RangeInclusive<usize>) -> bool {
    one.start() <= other.end() && other.start() <= one.end()
}

/// The first moment at which the most is alive, and how much that is.
pub(super) fn fullest<'b>(buffers: impl Iterator<Item = &'b Buffer<'b>>) -> (usize, u64) {
    levels(buffers).min_by_key(|&(_, bytes)| Reverse(bytes)).unwrap_or_default()
}

/// What is alive after each change, by its moment.
fn levels<'b>(buffers: impl Iterator<Item = &'b Buffer<'b>>) -> impl Iterator<Item = (usize, u64)> {
    let changes = buffers.flat_map(|it| {
        [(*it.life.start(), i128::from(it.bytes)), (it.life.end() + 1, -i128::from(it.bytes))]
    });
    changes.sorted_unstable().scan(0, |level, (moment, change)| {
        *level += change;
        Some((moment, u64::try_from(*level).unwrap_or(u64::MAX)))
    })
}

/// The most that is alive during each op.
pub(super) fn by_op(buffers: &[Buffer], ops: usize) -> Vec<u64> {
    let (mut levels, mut level) = (levels(buffers.iter()).peekable(), 0);
    let mut at = |moment| {
        level = levels.peeking_take_while(|it| it.0 <= moment).last().map_or(level, |it| it.1);
        level
    };
    (0..ops).map(|op| at(2 * op).max(at(2 * op + 1))).collect()
}

/// The allocation of a result, which a temporary array may use until the result is written.
struct Lent {
    bytes: u64,
    taken: Vec<RangeInclusive<usize>>,
}

/// The start of the smallest gap that holds `buffer`, or else the top.
fn best_fit(buffer: &Buffer, placed: &[(u64, &Buffer)]) -> u64 {
    let (mut top, mut best) = (0_u64, None);
    for &(offset, other) in placed.iter().filter(|(_, other)| overlap(&buffer.life, &other.life)) {
        let gap = offset.saturating_sub(top);
        if gap >= buffer.bytes && best.is_none_or(|(least, _)| gap < least) {
            best = Some((gap, top));
        }
        top = top.max(offset.saturating_add(other.bytes));
    }
    best.map_or(top, |(_, offset)| offset)
}

pub(super) fn allocated(buffers: &[Buffer]) -> u64 {
    let (temporary, lasting): (Vec<_>, Vec<_>) =
        buffers.iter().partition(|it| it.holding == Holding::Temporary);
    let lent = |result: &&Buffer| {
        let taken = [result.life.clone()].into_iter().chain(result.takes_over.map(|until| 0..=until));
        (result.holding == Holding::Result).then(|| Lent { bytes: result.bytes, taken: taken.collect() })
    };
    let mut lent = lasting.iter().filter_map(lent).sorted_by_key(|it| it.bytes).collect_vec();

    let temporary = temporary
        .into_iter()
        .sorted_by_key(|it| Reverse((it.bytes, it.life.end() - it.life.start())))
        .collect_vec();
    let (large, small) = temporary.split_at(temporary.len().min(MOST_PLACED));
    // By their offsets.
    let mut placed = Vec::<(u64, &Buffer)>::new();
    for &buffer in large {
        let fits =
            |it: &&mut Lent| it.bytes >= buffer.bytes && !it.taken.iter().any(|it| overlap(it, &buffer.life));
        if let Some(lender) = lent.iter_mut().find(fits) {
            lender.taken.push(buffer.life.clone());
            continue;
        }
        let offset = best_fit(buffer, &placed);
        placed.insert(placed.partition_point(|it| it.0 < offset), (offset, buffer));
    }
    let heap = placed.iter().map(|(offset, it)| offset.saturating_add(it.bytes)).max().unwrap_or(0);
    let own = lasting.iter().filter(|it| it.takes_over.is_none()).map(|it| it.bytes);
    let all = own.fold(heap.saturating_add(fullest(small.iter().copied()).1), u64::saturating_add);
    all.max(fullest(buffers.iter()).1)
}
