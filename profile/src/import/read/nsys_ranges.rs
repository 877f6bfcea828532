//! nsys's `nvtx_kern_sum`, in which every range around a kernel counts it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::sheet::{Row, Sheet};
use crate::sources::trace::events::{Amount, Labels, Summary, TraceData};

const MEAN_NOTE: &str = "the time is a mean, as the file has no median for it";
/// For times that were rounded.
const SLACK: f64 = 1.001;

/// One kernel's figures within one range.
#[derive(Clone)]
pub(super) struct Line {
    labels: Labels,
    is_outside_ranges: bool,
    range_count: Option<u64>,
    count: u64,
    total_ns: f64,
    median_ns: Option<f64>,
    deviation_ns: Option<f64>,
    least_ns: f64,
    most_ns: f64,
}

impl Line {
    pub fn of(row: &Row, count: &str) -> Result<Self, String> {
        Ok(Self {
            labels: row.text("NVTX Range").map(Labels::of_range).unwrap_or_default(),
            is_outside_ranges: row.text("NVTX Range").is_none(),
            range_count: row.whole("NVTX Inst")?,
            count: row.required(count, Row::whole)?,
            total_ns: row.required("Total Time", Row::nanos)?,
            median_ns: row.nanos("Med")?,
            deviation_ns: row.nanos("StdDev")?,
            least_ns: row.nanos("Min")?.unwrap_or(0.0),
            most_ns: row.nanos("Max")?.unwrap_or(f64::MAX),
        })
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.count, self.total_ns) == (other.count, other.total_ns)
    }

    /// Whether its launches can be some of the `outer` one's.
    fn may_be_in(&self, outer: &Self) -> bool {
        let Some(others) = outer.count.checked_sub(self.count) else { return false };
        let with_others = |each_ns: f64| self.total_ns + others as f64 * each_ns;
        outer.least_ns <= self.least_ns
            && self.most_ns <= outer.most_ns
            && with_others(outer.least_ns) <= outer.total_ns * SLACK
            && outer.total_ns <= with_others(outer.most_ns) * SLACK
    }

    fn unnamed(&self) -> Self {
        Self { labels: Labels { op: None, scope: None, ..self.labels.clone() }, ..self.clone() }
    }

    /// Those of its launches that are not among `count` others of `total_ns`.
    fn without(&self, count: u64, total_ns: f64) -> Option<Self> {
        let count = self.count.checked_sub(count).filter(|&rest| rest > 0)?;
        let total_ns = (self.total_ns - total_ns).max(0.0);
        Some(Self { count, total_ns, median_ns: None, deviation_ns: None, ..self.unnamed() })
    }

    pub fn summary(&self, device: &str, kernel: &str) -> Summary {
        Summary {
            device: device.to_owned(),
            kernel: kernel.to_owned(),
            labels: self.labels.clone(),
            count: self.count,
            op_count: self.range_count.filter(|_| self.labels.op.is_some()),
            steps: self.range_count.filter(|_| self.labels.module.is_some()),
            total_ns: self.total_ns,
            median_ns: self.median_ns.unwrap_or(self.total_ns / self.count.max(1) as f64),
            deviation_ns: self.deviation_ns,
            note: (self.median_ns.is_none() && self.count > 1).then_some(MEAN_NOTE),
        }
    }
}

pub(super) fn by_range(sheet: &Sheet, data: &mut TraceData) -> Result<(), String> {
    let mut by_kernel = BTreeMap::<_, Vec<Line>>::new();
    for row in sheet.rows() {
        let place = (row.whole("PID")?, row.whole("TID")?, row.required("Kernel Name", Row::name)?);
        by_kernel.entry(place).or_default().push(Line::of(&row, "Kern Inst")?);
    }
    let (mut shared, mut strays, mut doubtful) = (BTreeSet::new(), BTreeSet::new(), Amount::default());
    for ((_, thread, kernel), lines) in &by_kernel {
        // The report names no device, but XLA drives each from a thread of its own.
        let device = thread.map_or("cuda".to_owned(), |thread| format!("cuda:thread{thread}"));
        let summary = |line: &Line| line.summary(&device, kernel);
        let (mut found, has_lost_ops) = of_xla(lines, summary);
        let more = beside_xlas(lines, &found, &mut doubtful);
        found.extend(more.iter().chain(lines.iter().filter(|line| line.is_outside_ranges)).map(summary));
        shared.extend(has_lost_ops.then_some(kernel));
        strays.extend(
            found.iter().filter(|it| it.labels.module.is_none()).filter_map(|it| it.labels.op.clone()),
        );
        data.summaries.extend(found);
    }
    if let Some(amount) = doubtful.if_any() {
        data.warnings.push(format!("some ranges may lie within others or beside them. They are taken to lie within, which leaves out at most {amount}. The export by `nsys export -t sqlite` has no such doubt"));
    }
    if let Some(kernel) = shared.first() {
        data.warnings.push(format!("the file does not tell which module's ops ran a kernel that several modules share, such as {kernel}. Each module has it as a row of its own"));
    }
    if let Some(op) = strays.first().filter(|_| data.summaries.iter().any(|it| it.labels.module.is_some())) {
        data.warnings.push(format!("some ops, such as {op}, are in no module's range, so a step may lack them. Is the file cut short?"));
    }
    Ok(())
}

fn count(lines: &[&Line]) -> u64 {
    lines.iter().fold(0, |sum, line| sum.saturating_add(line.count))
}

fn total_ns(lines: &[&Line]) -> f64 {
    lines.iter().map(|line| line.total_ns).sum()
}

/// The launches in other ranges that XLA's have not `found`. The file does not say which ranges nest, but their figures may rule it out.
fn beside_xlas(lines: &[Line], found: &[Summary], doubtful: &mut Amount) -> Vec<Line> {
    let is_other =
        |it: &&Line| !it.is_outside_ranges && it.labels.module.is_none() && it.labels.leaf_op().is_none();
    let by_size = |a: &&Line, b: &&Line| b.count.cmp(&a.count).then(b.total_ns.total_cmp(&a.total_ns));
    let others = lines.iter().filter(is_other).sorted_by(by_size).dedup_by(|a, b| a.is_same(b)).collect_vec();
    if !found.is_empty() {
        let xlas = found.iter().fold(Amount::default(), |mut all, it| {
            all.add(it.count, it.total_ns);
            all
        });
        let of_xla = || lines.iter().filter(|it| !it.is_outside_ranges && !is_other(it));
        let (least_ns, most_ns) =
            of_xla().fold((f64::MAX, 0.0), |(low, high), it| (it.least_ns.min(low), it.most_ns.max(high)));
        let whole =
            Line { count: xlas.launches, total_ns: xlas.nanos, least_ns, most_ns, ..lines[0].clone() };
        let beside =
            others.into_iter().filter(|it| !it.is_same(&whole) && !it.may_be_in(&whole)).collect_vec();
        let around = beside.iter().find(|it| whole.may_be_in(it));
        let apart = beside.iter().filter(|it| around.is_none_or(|around| !it.may_be_in(around)));
        apart.for_each(|it| doubtful.add(it.count, it.total_ns));
        return around.and_then(|it| it.without(xlas.launches, xlas.nanos)).into_iter().collect();
    }
    let (mut outermost, mut within) = (Vec::<&Line>::new(), Vec::new());
    for line in others {
        if outermost.iter().any(|outer| line.may_be_in(outer)) {
            within.push(line)
        } else {
            outermost.push(line)
        }
    }
    // Parts that add up to the whole are no chance.
    if count(&within) != count(&outermost)
        || (total_ns(&within) / total_ns(&outermost)).ln().abs() > SLACK.ln()
    {
        doubtful.add(count(&within), total_ns(&within));
    }
    outermost.into_iter().map(Line::unnamed).collect()
}

/// A kernel's launches in XLA's ranges, each once: its module's range counts it too, and so does a loop's.
/// Also says whether ops were dropped, as their module is not known.
fn of_xla(lines: &[Line], summary: impl Fn(&Line) -> Summary) -> (Vec<Summary>, bool) {
    let modules: Vec<_> = lines.iter().filter(|line| line.labels.module.is_some()).collect();
    let mut ops: Vec<_> = lines.iter().filter(|line| line.labels.leaf_op().is_some()).collect();
    let is_same = Line::is_same;
    // Two ops' ranges nest, as an async start's around what it wraps, if they hold the same runs.
    if count(&ops) > count(&modules) {
        ops.sort_by(|a, b| a.total_ns.total_cmp(&b.total_ns));
        let is_start = |line: &Line| line.labels.op.as_ref().is_some_and(|op| op.contains("-start"));
        ops.dedup_by(|a, b| is_same(a, b) && (!modules.is_empty() || is_start(a) || is_start(b)));
    }
    let within = |line: &Line, module: &Line| {
        let Labels { op, scope, .. } = line.labels.clone();
        let labels = Labels { op, scope, ..module.labels.clone() };
        Summary { labels, steps: module.range_count, ..summary(line) }
    };
    let only_op_of = |module: &&Line| {
        let op = ops.iter().find(|op| is_same(op, module))?;
        (modules.iter().filter(|other| is_same(other, module)).count() == 1).then(|| within(op, module))
    };
    let mut found: Vec<_> = match (&modules[..], &ops[..]) {
        ([module], _) => ops.iter().map(|op| within(op, module)).collect(),
        // One range's name can stand for an op in each of several modules.
        ([_, _, ..], [op]) if op.count == count(&modules) => {
            let of_module = |module: &&Line| {
                let range_count =
                    op.range_count.and_then(|ranges| ranges.checked_mul(module.count)?.checked_div(op.count));
                within(&Line { labels: op.labels.clone(), range_count, ..(*module).clone() }, module)
            };
            modules.iter().map(of_module).collect()
        }
        ([_, _, ..], _) => {
            let paired = modules.iter().map(only_op_of).collect::<Option<_>>();
            paired.filter(|_| ops.len() == modules.len()).unwrap_or_default()
        }
        ([], _) => ops.iter().map(|op| summary(op)).collect(),
    };
    let has_lost_ops = found.is_empty() && !ops.is_empty();
    if found.is_empty() {
        found.extend(modules.iter().map(|line| summary(&line.unnamed())));
    } else if let Some(&first) = modules.first() {
        let all = Line { count: count(&modules), total_ns: total_ns(&modules), ..first.clone() };
        found.extend(all.without(count(&ops), total_ns(&ops)).as_ref().map(summary));
    }
    (found, has_lost_ops)
}
