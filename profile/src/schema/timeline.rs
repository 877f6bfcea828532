//! When each op ran, in the last steps of a run.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hloprof_model::{Op, OpId};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::sources::{Execution, Kind};

/// Of one module on one device. A step counts as one too.
pub const MOST_SLICES: usize = 50_000;

/// One execution of an op. It is stored as a list of its three numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u64, u64)", into = "(u32, u64, u64)")]
pub struct Slice {
    /// A position in [`Timeline::ops`].
    pub op: u32,
    /// From the start of its step.
    pub start_ns: u64,
    pub duration_ns: u64,
}

impl From<(u32, u64, u64)> for Slice {
    fn from((op, start_ns, duration_ns): (u32, u64, u64)) -> Self {
        Self { op, start_ns, duration_ns }
    }
}

impl From<Slice> for (u32, u64, u64) {
    fn from(slice: Slice) -> Self {
        (slice.op, slice.start_ns, slice.duration_ns)
    }
}

impl Slice {
    /// In the middle between `from` and `to`, as two stamps do not tell where in between the op ran.
    fn within(op: OpId, from: u64, to: u64, nanos: f64) -> Self {
        let room = to.saturating_sub(from);
        let duration_ns = (nanos.round() as u64).min(room);
        Self { op: op.0, start_ns: from + (room - duration_ns) / 2, duration_ns }
    }

    pub fn end_ns(self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineStep {
    /// On its device's clock.
    pub start_ns: u64,
    /// With the stamps.
    pub duration_ns: u64,
    /// It ran more ops than a timeline holds, and only the first have slices.
    pub is_cut: bool,
    /// By their start. A loop, branch or call comes before those that lie within it.
    pub slices: Vec<Slice>,
    /// Async ops from start to done, which may overlap anything.
    pub spans: Vec<Slice>,
}

impl TimelineStep {
    /// Until [`Timeline::of`], slices name their ops by id.
    pub(crate) fn add(&mut self, execution: &Execution) {
        let &Execution { op, start, end, duration, position, kind, .. } = execution;
        if position >= MOST_SLICES {
            self.is_cut = true;
            return;
        }
        self.duration_ns = self.duration_ns.max(end).min(u64::MAX - self.start_ns);
        let slice = Slice::within(op, start, end, duration);
        match kind {
            Kind::InLine => self.slices.push(slice),
            Kind::Overlapping => self.spans.push(slice),
            Kind::ControlFlow { .. } => self.slices.push(Slice::within(op, start, end, f64::INFINITY)),
            Kind::AsyncDone { began, .. } => {
                self.slices.push(slice);
                self.spans.push(Slice::within(began.op, began.start, end, f64::INFINITY));
            }
            Kind::Added => {}
        }
    }

    fn weight(&self) -> usize {
        1 + self.slices.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// Names of rows.
    pub ops: Vec<String>,
    pub steps: Vec<TimelineStep>,
}

impl Timeline {
    /// `None` with no step.
    pub(crate) fn of(mut steps: Vec<TimelineStep>, by_id: &[Op]) -> Option<Self> {
        let mut ids = IndexSet::new();
        steps.sort_by_key(|step| step.start_ns);
        for step in &mut steps {
            for slices in [&mut step.slices, &mut step.spans] {
                slices.sort_by_key(|slice| (slice.start_ns, Reverse(slice.duration_ns)));
                slices.iter_mut().for_each(|slice| slice.op = ids.insert_full(slice.op).0 as u32);
            }
        }
        let ops = ids.into_iter().map(|id| by_id[id as usize].name.clone()).collect();
        (!steps.is_empty()).then_some(Self { ops, steps })
    }

    /// What is wrong with one that was read from a file.
    pub(crate) fn fault(&self) -> Option<String> {
        self.steps.iter().zip(1..).find_map(|(step, number)| {
            let mut all = step.slices.iter().chain(&step.spans);
            let fault = if all.clone().any(|slice| slice.op as usize >= self.ops.len()) {
                "names an op that is not listed"
            } else if all.any(|slice| slice.end_ns() > step.duration_ns) {
                "has a slice that ends after it"
            } else {
                step.start_ns.checked_add(step.duration_ns).is_none().then_some("never ends")?
            };
            Some(format!("step {number} of its timeline {fault}"))
        })
    }
}

/// As many as a timeline holds, and at least one.
#[derive(Clone, Debug, Default)]
pub(crate) struct LastSteps {
    steps: VecDeque<TimelineStep>,
    weight: usize,
    is_broken_off: bool,
}

impl LastSteps {
    /// Any later steps take the place of these, as the gap between them is hloprof's doing.
    pub fn break_off(&mut self) {
        self.is_broken_off = true;
    }

    pub fn push(&mut self, step: TimelineStep) {
        if self.is_broken_off {
            *self = Self::default();
        }
        self.weight += step.weight();
        while self.weight > MOST_SLICES
            && let Some(oldest) = self.steps.pop_front()
        {
            self.weight -= oldest.weight();
        }
        self.steps.push_back(step);
    }

    pub fn iter(&self) -> impl Iterator<Item = &TimelineStep> {
        self.steps.iter()
    }
}
