//! From the times of a fusion's copies to the cost of each op in it.

use hloprof_model::{Contrast, Method, Probe, ProbedOp};

use super::parts::{self, PartsCost};
use crate::{Estimate, Row};

/// Any change to a kernel moves its registers and its schedule, by about this much of its time.
const CODE_ERROR: f64 = 0.01;
/// The launch of one copy differs from another's by about this much of what stamps cost.
const LAUNCH_ERROR: f64 = 0.1;
/// A repeat may cost more or less than the op: the compiler can merge either into a neighbour.
const REPEAT_ERROR: f64 = 0.5;
/// The exact copy stands for the real kernel while it is this close, in proportion or in time.
const CLOSE_FRACTION: f64 = 0.05;
const CLOSE_US: f64 = 0.2;
/// Beyond both of these it is another kernel, and says nothing of the real one.
const FAR_FRACTION: f64 = 0.3;
const FAR_US: f64 = 0.7;
/// What the copies leave in the cache does little for a kernel this long.
const UNCACHED_US: f64 = 200.0;
/// Of the kernel's time. Less than this stays unexplained without a note.
const NOTABLE: f64 = 0.05;

/// What is wrong with the copies that measure an op. It prints as the op's note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub(crate) enum Anomaly {
    #[strum(
        to_string = "one more of it took twice as long as the whole kernel, so that copy compiled differently"
    )]
    CompiledDifferently,
    #[strum(to_string = "the copy that should have been faster was slower")]
    NegativeSaving,
}

/// A time in microseconds. A single sample gives no error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figure {
    pub us: f64,
    pub error: Option<f64>,
}

impl Figure {
    const ZERO: Self = Self { us: 0.0, error: Some(0.0) };

    pub fn widened(self, by: f64) -> Self {
        Self { error: self.error.map(|error| error.hypot(by)), ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { us: self.us + other.us, error: self.error.zip(other.error).map(|(a, b)| a.hypot(b)) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { us: self.us * factor, error: self.error.map(|error| error * factor) }
    }

    pub fn within(self, most: f64) -> Self {
        Self { us: self.us.clamp(0.0, most), ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OpCost {
    pub marginal: Option<Figure>,
    pub own: Option<Figure>,
    pub inclusive: Option<Figure>,
    pub anomaly: Option<Anomaly>,
}

#[derive(Clone, Debug)]
pub(crate) struct FusionCost {
    pub base_us: f64,
    /// What all its ops cost together, those without a figure of their own included.
    pub total: Option<Figure>,
    /// In the order of [`Probe::ops`].
    pub ops: Vec<OpCost>,
    pub parts: Option<PartsCost>,
    pub notes: Vec<&'static str>,
}

/// The counted runs of a probe's copies, in nanoseconds. Runs at one place in the lists are neighbours.
pub(crate) struct Runs {
    pub warm: Vec<Vec<f64>>,
    /// With no run in it where the device's cache cannot be emptied.
    pub cold: Vec<Vec<f64>>,
    /// The kernel that they stand beside, in the same steps.
    pub kernel: Vec<f64>,
    pub timer_step_us: f64,
    pub overhead_us: f64,
    /// Of one copy's time. In a difference it cancels.
    pub stamp_error_us: f64,
}

/// What one probe says of a fusion that takes `time` in place.
pub(crate) struct Measurement<'a> {
    probe: &'a Probe,
    pub runs: &'a Runs,
    pub time: Figure,
    /// Where the real kernel lies between the exact copy with a warm cache, 0, and with a cold one, 1.
    coldness: f64,
    coldness_error: f64,
    pub copy_us: f64,
    /// The error of a difference between two copies that no number of runs averages away.
    pub systematic_us: f64,
}

/// Run by run, so that a drift of the clock rate cancels.
fn weighted(terms: &[(usize, f64)], runs: &[Vec<f64>]) -> Option<Figure> {
    let count = terms.iter().map(|&(copy, _)| runs[copy].len()).min()?;
    let sum = |run: usize| terms.iter().map(|&(copy, weight)| weight * runs[copy][run]).sum();
    let estimate = Estimate::of(&(0..count).map(sum).collect::<Vec<f64>>())?;
    Some(Figure { us: estimate.median_us, error: estimate.error_us })
}

impl<'a> Measurement<'a> {
    /// `None` if the exact copy never ran.
    pub fn new(probe: &'a Probe, runs: &'a Runs, time: Figure) -> Option<Self> {
        let warm_us = weighted(&[(0, 1.0)], &runs.warm)?.us.max(0.0);
        let systematic_us =
            runs.timer_step_us.hypot(LAUNCH_ERROR * runs.overhead_us).hypot(CODE_ERROR * warm_us);
        let rise_us = weighted(&[(0, 1.0)], &runs.cold).map(|cold| cold.us - warm_us);
        let unsure_us = systematic_us.hypot(time.error.unwrap_or_default());
        let (coldness, coldness_error) = match rise_us {
            None => (0.0, 0.0),
            // A kernel that hides its loads behind arithmetic does not show how long they took.
            Some(rise_us) if rise_us.abs() < 2.0 * systematic_us => (0.5, 0.5),
            Some(rise_us) => {
                let coldness = ((time.us - warm_us) / rise_us).clamp(0.0, 1.0);
                (coldness, (unsure_us / rise_us.abs()).min(coldness.max(1.0 - coldness)))
            }
        };
        let copy_us = (warm_us + coldness * rise_us.unwrap_or_default()).max(0.0);
        Some(Self { probe, runs, time, coldness, coldness_error, copy_us, systematic_us })
    }

    /// By what fraction of its time the exact copy differs from the kernel.
    pub fn mismatch(&self) -> f64 {
        (self.time.us - self.copy_us).abs() / self.copy_us.max(self.time.us).max(f64::MIN_POSITIVE)
    }

    /// Whether the kernel took as long as its copy while both ran, so that only its data has changed since.
    fn has_drifted(&self) -> bool {
        let beside_us = Estimate::of(&self.runs.kernel).map(|it| it.median_us);
        beside_us.is_some_and(|us| us > UNCACHED_US && (us - self.copy_us).abs() < CLOSE_FRACTION * us)
    }

    /// Why its copies say nothing of the kernel.
    pub fn why_unlike(&self) -> Option<&'static str> {
        let apart_us = (self.time.us - self.copy_us).abs();
        let is_far = apart_us > FAR_US + self.time.error.unwrap_or_default();
        // The parts of a slower copy would not fit, whatever the cause.
        let is_excused = self.copy_us < self.time.us && self.has_drifted();
        (is_far && apart_us > FAR_FRACTION * self.time.us && !is_excused).then_some(
            if self.copy_us < self.time.us {
                "its copies ran faster than it does, by too much to say anything of it"
            } else {
                "its copies ran slower than it does, by too much to say anything of it"
            },
        )
    }

    /// With a warm cache, whatever the real kernel finds.
    pub fn warm(&self, Contrast(terms): &Contrast) -> Option<Figure> {
        Some(weighted(terms, &self.runs.warm)?.widened(self.runs.timer_step_us))
    }

    pub fn of(&self, Contrast(terms): &Contrast) -> Option<Figure> {
        let mut figure = weighted(terms, &self.runs.warm)?;
        if let Some(cold) = weighted(terms, &self.runs.cold) {
            let warmth = 1.0 - self.coldness;
            // Between the two, a straight line is only a guess.
            let model_error = self.coldness_error.max(self.coldness * warmth) * (cold.us - figure.us).abs();
            figure = figure.times(warmth).plus(cold.times(self.coldness)).widened(model_error);
        }
        let largest_weight = terms.iter().map(|(_, weight)| weight.abs()).fold(0.0, f64::max);
        Some(figure.widened(largest_weight * self.systematic_us))
    }

    fn marginal(&self, method: Method, contrast: &Contrast, is_saving: bool) -> OpCost {
        let Some(figure) = self.of(contrast) else { return OpCost::default() };
        let slack = figure.error.unwrap_or(f64::INFINITY) + self.copy_us * NOTABLE;
        if method != Method::Removed && figure.us > 2.0 * self.copy_us + slack {
            return OpCost { anomaly: Some(Anomaly::CompiledDifferently), ..OpCost::default() };
        }
        let model_error = if is_saving { 0.0 } else { REPEAT_ERROR * figure.us.max(0.0) };
        let anomaly = (figure.us < -slack).then_some(Anomaly::NegativeSaving);
        let marginal = Some(figure.widened(model_error).within(self.copy_us));
        OpCost { marginal, anomaly, ..OpCost::default() }
    }

    /// `rows` are those of the fusion's ops, in text order.
    pub fn cost(&self, rows: &[Row]) -> FusionCost {
        let time = self.time;
        // A broadcast is removed from the memory-only copy, where nothing hides it.
        let is_saving = |op: &ProbedOp| {
            matches!(op.own, Some((Method::Removed, _))) && rows[op.position].opcode != "broadcast"
        };
        let marginal = |op: &ProbedOp| match &op.own {
            Some((method, contrast)) => self.marginal(*method, contrast, is_saving(op)),
            None => OpCost::default(),
        };
        let mut ops: Vec<_> = self.probe.ops.iter().map(marginal).collect();
        // The total repeats ops too, so it shares that fault.
        let is_sound = ops.iter().all(|op| op.anomaly != Some(Anomaly::CompiledDifferently));
        let measured_total = self.probe.total.as_ref().filter(|_| is_sound).and_then(|total| self.of(total));
        let total =
            measured_total.unwrap_or(Figure { us: self.copy_us, ..Figure::ZERO }).within(self.copy_us);
        let shares = shares(self.probe.ops.iter().map(is_saving), &ops, total.us);

        // A slower copy is scaled to the kernel. A faster one waited less for memory, and the real
        // kernel may hide as much work as the difference behind its loads.
        let scale = if self.copy_us > time.us { time.us / self.copy_us } else { 1.0 };
        let hidden = (time.us - self.copy_us - time.error.unwrap_or_default()).max(0.0);
        for (op, share) in ops.iter_mut().zip(shares) {
            op.own = op.marginal.map(|marginal| {
                let us = share * scale;
                let of_total = if us > 0.0 { us / total.us * total.error.unwrap_or_default() } else { 0.0 };
                Figure { us, ..marginal }
                    .widened((marginal.us - us) / 2.0)
                    .widened(of_total)
                    .widened(hidden.min(us))
            });
            op.marginal = op.marginal.map(|marginal| marginal.within(time.us));
        }
        let attributed: f64 = ops.iter().filter_map(|op| Some(op.own?.us)).sum();
        let room_us = self.copy_us - if measured_total.is_some() { total.us } else { attributed };
        // On the CPU, even a far slower copy gets here. Its parts would be more than the whole kernel.
        let fits = self.copy_us < time.us || self.why_unlike().is_none();
        let parts =
            self.probe.parts.as_ref().filter(|_| fits).and_then(|it| parts::divide(self, it, room_us));
        let core = parts.as_ref().and_then(|parts| parts.core);
        let core = core.map(|(op, own)| (op, own.within((time.us - attributed).max(0.0))));
        core.inspect(|&(op, own)| ops[op].own = Some(own));
        let base_us = (time.us - attributed - core.map_or(0.0, |(_, own)| own.us)).max(0.0);
        let of_loads = parts.as_ref().map_or(scale, |parts| parts.of_loads);
        self.add_inclusive(&mut ops, measured_total.and_then(|total| total.error), of_loads, base_us);

        let mut notes = Vec::new();
        if (time.us - self.copy_us).abs()
            > (CLOSE_FRACTION * time.us).max(CLOSE_US).max(time.error.unwrap_or_default())
        {
            notes.push(if self.has_drifted() {
                "its copies ran as fast as it did in the steps with probes, but its time has changed since, as with its data"
            } else if self.copy_us < time.us {
                "its copies ran faster than it does: it waits longer for memory, which may hide more of its ops"
            } else {
                "its copies ran slower than it does, so its ops' figures are scaled down to it"
            });
        }
        let unexplained = total.us * scale - attributed - total.error.unwrap_or_default();
        if measured_total.is_some() && unexplained > NOTABLE * time.us {
            notes.push(
                "its ops cost more together than their figures add up to, and the difference is unexplained",
            );
        }
        let total = measured_total.map(|_| total.times(scale).widened(hidden.min(total.us)));
        FusionCost { base_us, total, ops, parts, notes }
    }

    /// An op's own cost, that of the ops below it, and the loads that only they need.
    fn add_inclusive(&self, ops: &mut [OpCost], total_error: Option<f64>, of_loads: f64, base_us: f64) {
        let all = ops.iter().filter_map(|op| op.own).fold(Figure::ZERO, Figure::plus);
        let mut below: Vec<Option<Figure>> = vec![None; ops.len()];
        let mut least_loads = vec![0.0_f64; ops.len()];
        for (index, probed) in self.probe.ops.iter().enumerate() {
            let mut work = ops[index].own.into_iter().chain(below[index]).reduce(Figure::plus);
            let loads = probed.loads.as_ref().and_then(|loads| self.of(loads));
            // They include the loads below and are part of the base, whatever the noise says.
            let loads_us = loads.map_or(0.0, |loads| loads.us * of_loads).clamp(least_loads[index], base_us);
            if let Some(above) = probed.dominator {
                below[above] = below[above].into_iter().chain(work).reduce(Figure::plus);
                least_loads[above] = least_loads[above].max(loads_us);
            }
            // The sum of most of a fusion's ops is known from the total better than from its terms.
            if let (Some(Figure { error: Some(error), .. }), Some(of_all), Some(of_total), true) =
                (&mut work, all.error, total_error, below[index].is_some())
            {
                *error = error.min((of_all.powi(2) - error.powi(2)).max(0.0).sqrt().hypot(of_total));
            }
            let sum =
                work.into_iter().chain(loads.map(|loads| Figure { us: 0.0, ..loads })).reduce(Figure::plus);
            ops[index].inclusive = sum.map(|sum| Figure { us: sum.us + loads_us, ..sum });
        }
    }
}

/// Each op's part of `total_us`. A saving that was seen in the whole kernel has the first claim. The other
/// figures only show what an op costs when nothing hides it, so they share what is left.
fn shares(is_saving: impl Iterator<Item = bool>, ops: &[OpCost], total_us: f64) -> Vec<f64> {
    let marginals = ops.iter().map(|cost| cost.marginal.map_or(0.0, |figure| figure.us));
    let claims: Vec<_> = is_saving.zip(marginals).collect();
    let of_kind = |saving: bool| claims.iter().filter(move |claim| claim.0 == saving).map(|claim| claim.1);
    let overlap = overlap(of_kind(true).collect(), total_us);
    let (left, wanted) = ((total_us - of_kind(true).sum::<f64>()).max(0.0), of_kind(false).sum::<f64>());
    let granted = if wanted > left { left / wanted } else { 1.0 };
    claims.iter().map(|&(saving, us)| if saving { (us - overlap).max(0.0) } else { us * granted }).collect()
}

/// What to take off every saving, none going below zero, for them to add up to no more than `total`.
///
/// They overlap where memory traffic hides work: either of two ops may save all that there is.
fn overlap(mut savings: Vec<f64>, total: f64) -> f64 {
    savings.sort_by(|a, b| b.total_cmp(a));
    let sums = savings.iter().scan(0.0, |sum, us| {
        *sum += us;
        Some(*sum)
    });
    sums.zip(1..).map(|(sum, count)| (sum - total) / f64::from(count)).fold(0.0, f64::max)
}
