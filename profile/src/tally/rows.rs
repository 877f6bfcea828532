//! Turns the executions of ops into rows.

use hloprof_model::{Op, OpId, Timing};

use super::{Executions, Tally};
use crate::attribution::{self, Figure, verdict};
use crate::{Calibration, Estimate, Row, rounded};

const CONTROL_NOTE: &str = "the time is its own control and launches, and the span adds all that it runs";
const PARTIAL_NOTE: &str = "not all that it runs was selected, so it has only a span";
const START_NOTE: &str = "async: the time is how long it held up the next op, the span runs to its done, and the wait is in that done";
const DONE_NOTE: &str = "async: the time is the wait for its start's work";
const WARM_UP_NOTE: &str = "ran only in steps that are not timed, such as the warm-up";
const LATE_NOTE: &str = "a side stamp ran late, or the op ran short, in over a fifth of its executions. The time is that of the others";
const NEVER_NOTE: &str = "never ran";
/// Of the median: how far the mean is from it, or how wide the middle four fifths are, where executions differ.
const SKEWED: f64 = 0.1;
const WIDE: f64 = 0.5;
const LEAST_SPREAD_US: f64 = 1.0;
const LEAST_FOR_A_SPREAD: u64 = 10;

/// All that was seen of one op.
#[derive(Clone, Default)]
struct Seen {
    count: u64,
    /// Those of `count` that were in timed steps.
    timed: u64,
    /// Those of `timed` that have no time, as a side stamp ran late.
    late: u64,
    usual: Executions,
    is_delayed: bool,
    mean_us: Option<f64>,
    /// Empty unless the steps were kept.
    by_step_us: Vec<Option<f64>>,
}

/// The figures of `ops`, from any source.
pub(crate) struct Figures<'a> {
    ops: &'a [Op],
    calibration: &'a Calibration,
    by_op: Vec<Seen>,
    /// Once stamps have seen a whole step, an op that they never saw did not run.
    whole_steps: u64,
    is_gpu: bool,
}

impl<'a> Figures<'a> {
    pub fn new(ops: &'a [Op], calibration: &'a Calibration, timed: &Tally, is_gpu: bool) -> Self {
        let mut by_op = vec![Seen::default(); ops.len()];
        for (op, tally) in &timed.ops {
            let ((usual, is_delayed), count) = (tally.usual(), tally.count());
            let mean_us = tally
                .usual_means()
                .estimate_at(calibration.coarse_step_nanos())
                .map(|mean| mean.widened(0.0).median_us);
            by_op[op.index()] = Seen {
                count,
                timed: count,
                late: tally.late,
                usual,
                is_delayed,
                mean_us,
                by_step_us: Vec::new(),
            };
        }
        Self { ops, calibration, by_op, whole_steps: timed.steps(), is_gpu }
    }

    /// Executions that only count: the warm-up's, and those that probes disturbed.
    pub fn add_untimed(&mut self, counts: impl Iterator<Item = (OpId, u64)>) {
        counts.for_each(|(op, count)| self.by_op[op.index()].count += count);
    }

    /// For each step that was kept: the ops that ran, how often, and their median times.
    pub fn add_iterations<'s>(&mut self, steps: impl ExactSizeIterator<Item = &'s [(OpId, u64, f64)]>) {
        for seen in self.by_op.iter_mut().filter(|seen| seen.timed > 0) {
            seen.by_step_us = vec![None; steps.len()];
        }
        for (index, ops) in steps.enumerate() {
            for &(op, _, nanos) in ops {
                if let Some(figure) = self.by_op[op.index()].by_step_us.get_mut(index) {
                    *figure = Some(rounded(nanos.max(0.0) / 1e3));
                }
            }
        }
    }

    /// Against the sum of the totals, not the median step, which may never take an expensive branch.
    fn add_shares(&self, groups: &mut [Vec<Row>], rest_us: f64) {
        let cost = |(group, tally): (&Vec<Row>, &Seen)| {
            Some(group.first()?.mean_or_median_us()? * tally.timed as f64)
        };
        let costs: Vec<_> = groups.iter().zip(&self.by_op).map(cost).collect();
        let total = costs.iter().flatten().sum::<f64>() + rest_us;
        for (group, cost) in groups.iter_mut().zip(costs) {
            cost.filter(|_| total > 0.0).inspect(|cost| group[0].share = Some(cost / total));
        }
    }

    /// At each top-level op's id, its row and then those of its fused ops. `blank` names module and device.
    /// `rest_us` is what all timed steps spent outside the ops. Without it there are no shares.
    pub fn groups(&self, blank: &Row, rest_us: Option<f64>) -> Vec<Vec<Row>> {
        let mut groups: Vec<Vec<Row>> = vec![Vec::new(); self.ops.len()];
        for (index, op) in self.ops.iter().enumerate().filter(|(_, op)| !op.timing.is_added()) {
            groups[op.fusion.map_or(index, |fusion| fusion.index())].push(self.row(index, op, blank));
        }
        rest_us.inspect(|&us| self.add_shares(&mut groups, us));
        self.fill_wrapped_ops(&mut groups);
        groups
    }

    /// An op inside an `async-start` has no stamps of its own, and the start's span is its time.
    fn fill_wrapped_ops(&self, groups: &mut [Vec<Row>]) {
        for (index, op) in self.ops.iter().enumerate() {
            if let Some(start) =
                op.parent.filter(|&start| self.ops[start.index()].alias.as_ref() == Some(&op.name))
                && let Some(start) = groups[start.index()].first().cloned()
                && let Some(row) = groups[index].first_mut()
            {
                (row.count, row.span_us, row.wait_us) = (start.count, start.span_us, start.wait_us);
                row.alias = Some(start.name);
            }
        }
    }

    fn row(&self, index: usize, op: &Op, blank: &Row) -> Row {
        let (tally, was_stamped) = match (op.timing, op.fusion) {
            (Timing::Untimed | Timing::AsItsFusion, Some(fusion)) => {
                (&self.by_op[fusion.index()], self.ops[fusion.index()].timing != Timing::Untimed)
            }
            (timing, _) => (&self.by_op[index], timing != Timing::Untimed),
        };
        let (stamps, coarse_step) = (tally.usual.stamps(), self.calibration.coarse_step_nanos());
        let widened = |time: Option<Estimate>, taken_off| {
            Some(time?.widened(self.calibration.error_us(stamps, taken_off, self.whole_steps)))
        };
        // Only what the row shows: each untimed fused op would sort its fusion's durations again.
        let own = || widened(tally.usual.time(coarse_step), tally.usual.most_taken_off);
        let time = has_time(op.timing).then(own).flatten();
        let time =
            time.map(|time| time.widened(self.calibration.library_error_us(&op.opcode, time.median_us)));
        let alone = matches!(op.timing, Timing::Alone | Timing::AsItsFusion).then(own).flatten();
        let span = || widened(tally.usual.span.estimate_at(coarse_step), tally.usual.most_taken_off_span);
        let span = op.fusion.is_none().then(span).flatten();
        let mean_us = time.and(tally.mean_us);
        let spread = time.and_then(|time| spread_us(&tally.usual, time.median_us, mean_us, coarse_step));
        Row {
            mean_us,
            min_us: spread.map(|it| it[0]),
            max_us: spread.map(|it| it[1]),
            // In a step that was cut short, an op that was not seen to end may still have run.
            count: (was_stamped && (tally.count > 0 || self.whole_steps > 0)).then_some(tally.count),
            time_us: time.map(|time| time.median_us),
            span_us: span.map(|span| span.median_us),
            wait_us: span
                .and_then(|_| widened(tally.usual.wait.estimate_at(coarse_step), 0.0))
                .map(|wait| wait.median_us),
            iterations_us: time.or(alone).map(|_| tally.by_step_us.clone()).filter(|all| !all.is_empty()),
            alone_us: alone.map(|alone| alone.median_us),
            error_us: time.or(alone).or(span).and_then(|main| main.error_us),
            stamps: time.or(alone).or(span).and(stamps),
            note: self.note(op, tally),
            ..described(op, self.ops, blank)
        }
    }

    fn note(&self, op: &Op, tally: &Seen) -> Option<String> {
        let of_timing = match op.timing {
            Timing::Untimed => None,
            _ if tally.count == 0 => (self.whole_steps > 0).then_some(NEVER_NOTE),
            _ if tally.timed == 0 => Some(WARM_UP_NOTE),
            Timing::ControlFlow { complete: true } => Some(CONTROL_NOTE),
            Timing::ControlFlow { complete: false } => Some(PARTIAL_NOTE),
            Timing::AsyncStart => Some(START_NOTE),
            Timing::AsyncDone { .. } => Some(DONE_NOTE),
            _ => None,
        };
        let has_own_time = !matches!(op.timing, Timing::Untimed | Timing::ControlFlow { .. });
        let delayed = (self.is_gpu && has_own_time && tally.is_delayed).then_some(Op::HOST_WAIT_NOTE);
        let late = (has_own_time && 5 * tally.late > tally.timed).then_some(LATE_NOTE);
        let notes: Vec<_> = op.own_note().into_iter().chain(of_timing).chain(delayed).chain(late).collect();
        (!notes.is_empty()).then(|| notes.join(Row::NOTE_SEPARATOR))
    }
}

/// `None` unless the executions differ by more than a clock's noise.
fn spread_us(
    executions: &Executions,
    median_us: f64,
    mean_us: Option<f64>,
    coarse_step: Option<f64>,
) -> Option<[f64; 2]> {
    let (ends, width_nanos) = executions.spread_nanos()?;
    let is_skewed =
        mean_us.is_some_and(|mean| (mean - median_us).abs() > (SKEWED * median_us).max(LEAST_SPREAD_US));
    let is_wide = executions.count() >= LEAST_FOR_A_SPREAD
        && (width_nanos - coarse_step.unwrap_or(0.0)) / 1e3 > (WIDE * median_us).max(LEAST_SPREAD_US);
    (is_skewed || is_wide).then(|| ends.map(|nanos| rounded(nanos.max(0.0) / 1e3)))
}

/// A row with no figure. `op` refers to its fusion and its parent by their places in `ops`.
pub(crate) fn described(op: &Op, ops: &[Op], blank: &Row) -> Row {
    let name_of = |id: Option<OpId>| id.map(|id| ops[id.index()].name.clone());
    Row {
        name: op.name.clone(),
        alias: op.alias.clone(),
        opcode: op.opcode.clone(),
        shape: op.shape.clone(),
        fusion: name_of(op.fusion),
        parent: name_of(op.parent),
        scope: op.scope.clone(),
        source: op.source.clone(),
        note: op.note.as_ref().map(|note| note.replace(Row::NOTE_SEPARATOR, ", ")),
        ..blank.clone()
    }
}

pub(crate) fn has_time(timing: Timing) -> bool {
    use Timing::{AsyncDone, AsyncStart, ControlFlow};
    timing.is_in_place() || matches!(timing, ControlFlow { complete: true } | AsyncStart | AsyncDone { .. })
}

fn weight(row: &Row) -> f64 {
    row.mean_or_median_us().or(row.alone_us).unwrap_or_default() * row.count.unwrap_or_default() as f64
}

/// Gives each kernel its verdict, and puts the most expensive first, each followed by its fused ops.
/// `totals` has what probes say those cost, at their fusion's id.
pub(crate) fn finished(
    mut groups: Vec<Vec<Row>>,
    ops: &[Op],
    totals: &[Option<Figure>],
    peak_bytes_per_us: Option<f64>,
) -> Vec<Row> {
    for (index, (group, op)) in groups.iter_mut().zip(ops).enumerate() {
        let total = totals.get(index).copied().flatten();
        op.work.inspect(|&work| verdict::fill(group, work, total, peak_bytes_per_us));
    }
    groups.retain(|group| !group.is_empty());
    for group in &mut groups {
        if group[0].base_us.is_some() {
            let ops = attribution::as_tree(group.split_off(1));
            group.extend(ops);
        } else {
            group[1..].sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        }
    }
    let group_weight = |group: &[Row]| match group[0].time_us {
        Some(_) => weight(&group[0]),
        None => group.iter().map(weight).sum(),
    };
    groups.sort_by(|a, b| group_weight(b).total_cmp(&group_weight(a)));
    groups.concat()
}
