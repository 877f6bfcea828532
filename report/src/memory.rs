//! The arrays that are alive at a program's peak of memory.

use hlo_parser::Module;
use hloprof_instrument::{Holding, LiveArray, MemoryPeak, memory_peak};
use hloprof_profile::{ModuleProfile, rounded};
use itertools::Itertools;
use serde::Serialize;

use crate::arrays::likeness::{common, stem_of_argument};
use crate::cells::{self, count, percent};
use crate::view::View;

/// A line of the roll-up by memory: like arrays of like layers.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Held {
    pub module: String,
    /// Of the first.
    pub name: String,
    pub count: usize,
    pub shape: String,
    /// `argument`, `result` or `temporary`.
    pub kind: &'static str,
    /// Of them all.
    pub bytes: u64,
    /// Of `peak_bytes`.
    pub share: f64,
    pub peak_bytes: u64,
    pub source: Option<String>,
    pub scope: Option<String>,
    pub code: Option<String>,
}

/// A program's memory, for a table or for records.
pub struct Memory {
    pub(crate) name: String,
    pub(crate) about: Vec<String>,
    /// The largest first.
    pub(crate) lines: Vec<Held>,
    /// During each op of the schedule.
    pub(crate) alive_bytes: Vec<u64>,
    /// The op at the peak.
    pub(crate) op: String,
}

fn kind(holding: Holding) -> &'static str {
    match holding {
        Holding::Argument => "argument",
        Holding::Result => "result",
        Holding::Temporary => "temporary",
    }
}

fn about(peak: &MemoryPeak, xlas_bytes: Option<u64>) -> Vec<String> {
    let total = match xlas_bytes {
        Some(bytes) => {
            format!("{} by XLA's count, and {} by the schedule", count(bytes, "B"), count(peak.bytes, "B"))
        }
        None => format!("{}, worked out from the schedule", count(peak.bytes, "B")),
    };
    let of = |holding| {
        peak.arrays
            .iter()
            .filter(|it| it.holding == holding)
            .fold(0, |sum: u64, it| sum.saturating_add(it.bytes))
    };
    let parts = [Holding::Argument, Holding::Result, Holding::Temporary].map(of);
    let [arguments, results, temporary] = parts.map(|bytes| count(bytes, "B"));
    let gaps = 1.0
        - parts.iter().map(|&bytes| bytes as f64).sum::<f64>()
            / xlas_bytes.unwrap_or(peak.bytes).max(1) as f64;
    let gaps = (gaps >= 0.01)
        .then(|| format!(" The other {} is room that no array fills just then.", percent(gaps)));
    vec![
        format!("Peak memory of a step, on one device: {total}."),
        format!(
            "Most is alive during {}{}: {arguments} of arguments, {results} of results and {temporary} of temporary arrays.{}",
            peak.op,
            cells::at(peak.source.as_deref()),
            gaps.unwrap_or_default()
        ),
    ]
}

impl Memory {
    pub fn of_dump(module: &Module) -> Result<Self, hloprof_instrument::Error> {
        Ok(Self::new(module.name(), &memory_peak(module)?, None, |_| None))
    }

    /// `None` without its HLO.
    pub(crate) fn of(module: &ModuleProfile) -> Option<Self> {
        let (peak, xlas_bytes) =
            (memory_peak(&module.parsed()?).ok()?, module.runs.iter().find_map(|it| it.peak_bytes));
        Some(Self::new(&module.name, &peak, xlas_bytes, |place| module.code(place).map(str::to_owned)))
    }

    fn new(
        name: &str,
        peak: &MemoryPeak,
        xlas_bytes: Option<u64>,
        code: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let peak_bytes = xlas_bytes.unwrap_or(peak.bytes);
        let likeness = |it: &&LiveArray| {
            let stem = it.array.is_argument.then(|| stem_of_argument(&it.array.name));
            (kind(it.holding), it.array.shape.clone(), it.array.source.clone(), stem)
        };
        let held = |all: Vec<&LiveArray>| {
            let (first, bytes) =
                (&all[0].array, all.iter().fold(0, |sum: u64, it| sum.saturating_add(it.bytes)));
            Held {
                module: name.to_owned(),
                name: common(all.iter().map(|it| it.array.name.clone()))
                    .filter(|_| first.is_argument)
                    .unwrap_or_else(|| first.name.clone()),
                count: all.len(),
                shape: first.shape.clone(),
                kind: kind(all[0].holding),
                bytes,
                share: rounded(bytes as f64 / peak_bytes.max(1) as f64),
                peak_bytes,
                source: first.source.clone(),
                scope: first.scope.clone(),
                code: first.source.as_deref().and_then(&code),
            }
        };
        let lines = peak.arrays.iter().into_group_map_by(likeness).into_values().map(held);
        let lines = lines
            .sorted_by(|a, b| b.bytes.cmp(&a.bytes).then(a.name.cmp(&b.name)).then(a.shape.cmp(&b.shape)));
        Self {
            name: name.to_owned(),
            about: about(peak, xlas_bytes),
            lines: lines.collect(),
            alive_bytes: peak.alive_bytes.clone(),
            op: peak.op.clone(),
        }
    }

    pub(crate) fn shown(&self, view: &View) -> Vec<&Held> {
        let is_shown = |it: &&Held| {
            view.ops.contains(&it.name)
                && view.finds([&it.name, &it.shape].into_iter().chain(&it.source).chain(&it.scope))
        };
        self.lines.iter().filter(is_shown).collect()
    }

    /// A list with one object for each line.
    pub fn json(&self, view: &View) -> String {
        crate::json(&self.shown(view).into_iter().take(view.top.unwrap_or(usize::MAX)).collect_vec())
    }
}
