//! Turns the executions of ops into rows.

use hloprof_instrument::{Op, SiteMap, Timing};

use crate::timeline::Step;
use crate::{Calibration, Estimate, Row};

const HOST_DELAY_NOTE: &str = "ran outside a GPU graph, so the time may hold a wait for the host";
const CONTROL_NOTE: &str = "the time is its own control and launches, and the span adds all that it runs";
const PARTIAL_NOTE: &str = "not all that it runs was selected, so it has only a span";
const START_NOTE: &str = "async: the time is its launch, and the span runs to its done, beside other ops";
const DONE_NOTE: &str = "async: the time is the wait for its start's work";
const WARM_UP_NOTE: &str = "ran only during the warm-up";
const NEVER_NOTE: &str = "never ran";

/// All that was seen of one op.
#[derive(Clone, Default)]
struct Tally {
    count: u64,
    own: Vec<f64>,
    span: Vec<f64>,
    most_taken_off: f64,
    most_taken_off_span: f64,
    outside_graph: bool,
}

pub(crate) struct Tallies<'a> {
    map: &'a SiteMap,
    calibration: &'a Calibration,
    by_op: Vec<Tally>,
    timed_steps: usize,
}

impl<'a> Tallies<'a> {
    pub fn new(map: &'a SiteMap, calibration: &'a Calibration, warm_up: &[Step], timed: &[Step]) -> Self {
        let mut by_op = vec![Tally::default(); map.ops.len()];
        for execution in warm_up.iter().chain(timed).flat_map(|step| &step.executions) {
            by_op[execution.op.index()].count += 1;
        }
        for execution in timed.iter().flat_map(|step| &step.executions) {
            let tally = &mut by_op[execution.op.index()];
            tally.own.push(execution.own);
            tally.span.extend(execution.span);
            tally.most_taken_off = tally.most_taken_off.max(execution.taken_off);
            tally.most_taken_off_span = tally.most_taken_off_span.max(execution.taken_off_span);
            tally.outside_graph |= !execution.in_graph;
        }
        Self { map, calibration, by_op, timed_steps: timed.len() }
    }

    /// The dearest top-level op first, each followed by its fused ops. `blank` names module and device.
    pub fn rows(&self, blank: &Row, step: Option<Estimate>) -> Vec<Row> {
        let mut groups: Vec<Vec<Row>> = vec![Vec::new(); self.map.ops.len()];
        for (index, op) in self.map.ops.iter().enumerate().filter(|(_, op)| op.timing != Timing::Scaffold) {
            groups[op.fusion.map_or(index, |fusion| fusion.index())].push(self.row(index, op, blank, step));
        }
        groups.retain(|group| !group.is_empty());
        for group in &mut groups {
            group[1..].sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        }
        let group_weight = |group: &[Row]| match group[0].time_us {
            Some(_) => weight(&group[0]),
            None => group.iter().map(weight).sum(),
        };
        groups.sort_by(|a, b| group_weight(b).total_cmp(&group_weight(a)));
        groups.concat()
    }

    fn row(&self, index: usize, op: &Op, blank: &Row, step: Option<Estimate>) -> Row {
        let name_of = |id: Option<_>| id.map(|id| self.map.op(id).name.clone());
        let (tally, was_stamped) = match (op.timing, op.fusion) {
            (Timing::Untimed | Timing::AsItsFusion, Some(fusion)) => {
                (&self.by_op[fusion.index()], self.map.op(fusion).timing != Timing::Untimed)
            }
            (timing, _) => (&self.by_op[index], timing != Timing::Untimed),
        };
        let estimate =
            |nanos, taken_off| Some(Estimate::of(nanos)?.widened(self.calibration.floor_us(taken_off)));
        let own = estimate(&tally.own, tally.most_taken_off);
        let span = estimate(&tally.span, tally.most_taken_off_span);
        let (time, alone, span) = match op.timing {
            Timing::Untimed => (None, None, None),
            Timing::Alone | Timing::AsItsFusion => (None, own, None),
            Timing::ControlFlow { complete: false } => (None, None, span),
            _ => (own, None, span),
        };
        let per_step = tally.own.len() as f64 / self.timed_steps as f64;
        let step_us = step.map(|step| step.median_us).filter(|&us| us > 0.0);
        Row {
            name: op.name.clone(),
            opcode: op.opcode.clone(),
            shape: op.shape.clone(),
            fusion: name_of(op.fusion),
            parent: name_of(op.parent),
            scope: op.scope.clone(),
            source: op.source.clone(),
            count: was_stamped.then_some(tally.count),
            time_us: time.map(|time| time.median_us),
            span_us: span.map(|span| span.median_us),
            share: time.zip(step_us).map(|(time, step_us)| time.median_us * per_step / step_us),
            alone_us: alone.map(|alone| alone.median_us),
            error_us: time.or(alone).or(span).and_then(|main| main.error_us),
            note: self.note(op, tally, step.is_some()),
            ..blank.clone()
        }
    }

    fn note(&self, op: &Op, tally: &Tally, has_whole_step: bool) -> Option<String> {
        let has_graphs = self.calibration.in_graph.is_some();
        let of_timing = match op.timing {
            Timing::Untimed => None,
            _ if tally.count == 0 => has_whole_step.then_some(NEVER_NOTE),
            _ if tally.own.is_empty() => Some(WARM_UP_NOTE),
            Timing::ControlFlow { complete: true } => Some(CONTROL_NOTE),
            Timing::ControlFlow { complete: false } => Some(PARTIAL_NOTE),
            Timing::AsyncStart => Some(START_NOTE),
            Timing::AsyncDone { .. } => Some(DONE_NOTE),
            _ => (has_graphs && tally.outside_graph).then_some(HOST_DELAY_NOTE),
        };
        let notes: Vec<_> = op.note.as_deref().into_iter().chain(of_timing).collect();
        (!notes.is_empty()).then(|| notes.join(Row::NOTE_SEPARATOR))
    }
}

fn weight(row: &Row) -> f64 {
    row.time_us.or(row.alone_us).unwrap_or_default() * row.count.unwrap_or_default() as f64
}
