//! nsys's `nvtx_kern_sum`, in which every range around a kernel counts it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::sheet::{Row, Sheet};
use crate::sources::trace::events::{Amount, Labels, Summary, TraceData};

const MEAN_NOTE: &str = "the time is a mean, as the file has no median for it";
/// For times that were rounded.
const SLACK: f64 = 1.001;
/// A range is looked for in only so many larger ones, which keeps the time linear.
const MOST_COMPARED: usize = 100;
/// The totals of fewer launches are often equal by chance.
const DISTINCTIVE_COUNT: u64 = 5;

/// One kernel's figures within one range.
#[derive(Clone)]
pub(super) struct Line {
    labels: Labels,
    /// Its range's name without the numbers.
    series: String,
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
            series: row.text("NVTX Range").unwrap_or_default().replace(|c: char| c.is_ascii_digit(), ""),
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

    /// Of lines that share no launch.
    fn sum(lines: &[&Self]) -> Option<Self> {
        let [first, more @ ..] = lines else { return None };
        let add = |all: Self, it: &&Self| Self {
            count: all.count.saturating_add(it.count),
            total_ns: all.total_ns + it.total_ns,
            median_ns: None,
            deviation_ns: None,
            least_ns: all.least_ns.min(it.least_ns),
            most_ns: all.most_ns.max(it.most_ns),
            ..all
        };
        Some(more.iter().fold(Self::clone(first), add))
    }

    /// Its range is neither a module's nor an op's.
    fn is_other(&self) -> bool {
        !self.is_outside_ranges && self.labels.module.is_none() && self.labels.leaf_op().is_none()
    }

    fn is_distinctive(&self) -> bool {
        self.count >= DISTINCTIVE_COUNT && self.least_ns < self.most_ns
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
        data.warnings.push(format!("some ranges may lie within others or beside them. The export by `nsys export -t sqlite` would tell. They are taken to lie within, so at most this is left out: {amount}"));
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

/// The ranges that are not XLA's, the largest first. Those that only a number tells apart, as `step 7`, follow each other, and so add up.
fn others(lines: &[Line]) -> Vec<Line> {
    let series = lines.iter().filter(|line| line.is_other()).into_group_map_by(|line| &line.series);
    let all = series.into_iter().sorted_by_key(|it| it.0).filter_map(|(_, lines)| Line::sum(&lines));
    all.sorted_by(|a, b| b.count.cmp(&a.count).then(b.total_ns.total_cmp(&a.total_ns))).collect()
}

/// The launches of `others`, each once. The file does not say which ranges nest, but their figures may rule it out.
fn outermost(others: Vec<Line>, doubtful: &mut Amount) -> Vec<Line> {
    let (mut outer, mut within) = (Vec::<Line>::new(), Vec::new());
    for line in &others {
        let largest = || outer.iter().take(MOST_COMPARED);
        match largest().any(|it| line.may_be_in(it)) {
            true if line.is_distinctive() && largest().any(|it| it.is_same(line)) => {}
            true => within.push(line),
            false => outer.push(line.unnamed()),
        }
    }
    // Parts that add up to the whole are no chance.
    let (parts, whole) = (Line::sum(&within), Line::sum(&outer.iter().collect_vec()));
    if let Some((parts, whole)) = parts.zip(whole)
        && !(within.len() > 1 && parts.count == whole.count && parts.may_be_in(&whole))
    {
        doubtful.add(parts.count, parts.total_ns);
    }
    outer
}

/// The launches in other ranges that XLA's have not `found`. A range that may lie in XLA's is taken to: a library's does.
fn beside_xlas(lines: &[Line], found: &[Summary], doubtful: &mut Amount) -> Vec<Line> {
    let of_xla = lines.iter().filter(|it| !it.is_outside_ranges && !it.is_other()).collect_vec();
    let Some(all) = Line::sum(&of_xla) else { return outermost(others(lines), doubtful) };
    let mut xlas = Amount::default();
    found.iter().for_each(|it| xlas.add(it.count, it.total_ns));
    let whole = Line { count: xlas.launches, total_ns: xlas.nanos, ..all };
    let mut beside = others(lines);
    beside.retain(|it| !it.is_same(&whole) && !it.may_be_in(&whole));
    let around = beside.iter().find(|it| whole.may_be_in(it)).cloned();
    beside.retain(|it| around.as_ref().is_none_or(|around| !it.may_be_in(around)));
    let shares_none = |it: &Line| it.most_ns < whole.least_ns || whole.most_ns < it.least_ns;
    let (apart, unclear): (Vec<_>, Vec<_>) = beside.into_iter().partition(shares_none);
    unclear.iter().for_each(|it| doubtful.add(it.count, it.total_ns));
    let rest = around.and_then(|it| it.without(whole.count, whole.total_ns));
    rest.into_iter().chain(outermost(apart, doubtful)).collect()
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
    } else if let Some(all) = Line::sum(&modules) {
        found.extend(all.without(count(&ops), total_ns(&ops)).as_ref().map(summary));
    }
    (found, has_lost_ops)
}
