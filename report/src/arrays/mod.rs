//! Adds up a run's loads and stores by array. Like arrays of like layers share a line.

pub(crate) mod likeness;

use std::collections::HashMap;

use hloprof_profile::{Access, Kernel, ModuleProfile, Row, Run, Traffic, rounded};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use self::likeness::{common, stem, without_numbers};
use crate::parts::MadeFrom;
use crate::scope;
use crate::view::{Sort, View, descending};

/// Its figures are for one step, and for all its arrays together.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ArrayTotal {
    pub module: String,
    pub module_id: u32,
    pub device: String,
    pub name: String,
    pub count: usize,
    pub shape: String,
    pub source: Option<String>,
    pub scope: Option<String>,
    /// With no source line: the largest array that its kernel loads.
    pub made_from: Option<String>,
    #[serde(skip)]
    pub is_copy: bool,
    pub bytes: u64,
    pub loads: f64,
    pub stores: f64,
    /// Measured.
    pub time_us: Option<f64>,
    pub error_us: Option<f64>,
    pub share: Option<f64>,
    /// Of other loads and stores than those in `time_us`.
    pub estimated_us: Option<f64>,
    /// Those of `bytes` that are in neither time.
    pub untimed_bytes: u64,
    pub arrays: Vec<String>,
    pub code: Option<String>,
}

/// One kernel's load or store.
struct Use<'p> {
    kernel: Kernel<'p>,
    traffic: &'p Traffic,
    made_from: Option<MadeFrom<'p>>,
}

impl Use<'_> {
    fn scope(&self) -> String {
        scope::path(self.traffic.scope.as_deref()).join("/")
    }

    /// Equal for like arrays.
    fn key(&self) -> impl Eq + std::hash::Hash + use<> {
        let Traffic { shape, source, scope, is_argument, .. } = self.traffic;
        let role = scope.as_deref().filter(|_| source.is_some()).map(without_numbers);
        let role = role.unwrap_or_else(|| stem(self.traffic));
        (*is_argument, shape.clone(), source.clone(), role, self.made_from.map(|from| stem(from.load)))
    }

    fn is_shown(&self, view: &View) -> bool {
        let Traffic { array, shape, scope, source, .. } = self.traffic;
        let mut names = self.kernel.rows().map(|row| &row.name).chain([array]);
        let texts = || {
            let own = [self.traffic.name().into_owned(), stem(self.traffic), shape.clone(), self.scope()];
            let made_from = self.made_from.map(|from| from.load.name().into_owned());
            own.into_iter().chain([scope.clone(), source.clone(), made_from].into_iter().flatten())
        };
        names.any(|name| view.ops.contains(name)) && (view.filter.is_none() || view.finds(texts()))
    }
}

fn total(module: &ModuleProfile, run: &Run, uses: &[Use]) -> ArrayTotal {
    let in_a_step = |times: fn(&Run, &Row) -> f64, of_one: &dyn Fn(&Traffic) -> Option<f64>| {
        let parts = uses.iter().filter_map(|it| Some(of_one(it.traffic)? * times(run, it.kernel.row)));
        parts.reduce(|a, b| a + b).map(rounded)
    };
    let sum = |us: &dyn Fn(&Traffic) -> Option<f64>| in_a_step(Run::weight, us);
    let count = |kind| in_a_step(Run::per_step, &|it| (it.kind == kind).then_some(1.0)).unwrap_or_default();
    let bytes = |is_counted: fn(&Traffic) -> bool| {
        in_a_step(Run::per_step, &|it| is_counted(it).then_some(it.bytes as f64)).unwrap_or_default().round()
            as u64
    };
    let share = |Use { kernel: Kernel { row, .. }, traffic, .. }: &Use| {
        Some(row.share? * traffic.measured_us()? / row.time_us.filter(|&us| us > 0.0)?)
    };
    let has_errors =
        uses.iter().all(|it| it.traffic.measured_us().is_none() || it.traffic.error_us.is_some());
    let (first, arrays) =
        (&uses[0], uses.iter().map(|it| it.traffic.name().into_owned()).unique().collect_vec());
    let name = common(arrays.iter().cloned()).filter(|_| first.traffic.is_argument);
    ArrayTotal {
        module: module.name.clone(),
        module_id: module.id,
        device: run.device.clone(),
        name: name.unwrap_or_else(|| arrays[0].clone()),
        count: arrays.len(),
        shape: first.traffic.shape.clone(),
        source: first.traffic.source.clone(),
        scope: common(uses.iter().map(Use::scope)).filter(|scope| !scope.is_empty()),
        made_from: common(uses.iter().filter_map(|it| Some(it.made_from?.load.name().into_owned()))),
        is_copy: first.made_from.is_some_and(|from| from.is_copy),
        bytes: bytes(|_| true),
        loads: count(Access::Load),
        stores: count(Access::Store),
        time_us: sum(&Traffic::measured_us),
        // Not in squares, as identical kernels share their probes.
        error_us: sum(&|it| it.measured_us().and(it.error_us)).filter(|_| has_errors),
        share: uses.iter().filter_map(share).reduce(|a, b| a + b),
        estimated_us: sum(&Traffic::estimated_us),
        untimed_bytes: bytes(|it| it.time_us.is_none()),
        arrays,
        code: first.traffic.source.as_deref().and_then(|place| module.code(place)).map(str::to_owned),
    }
}

/// Sorted, but not cut to `top`.
pub(crate) fn totals(module: &ModuleProfile, run: &Run, view: &View) -> Vec<ArrayTotal> {
    let run = &*module.with_traffic(run);
    let made_from: HashMap<_, _> =
        run.kernels().filter_map(|kernel| Some((&kernel.row.name, MadeFrom::of(kernel)?))).collect();
    let mut alike = IndexMap::<_, Vec<Use>>::new();
    for kernel in run.kernels().filter(|kernel| kernel.row.count > Some(0)) {
        for traffic in kernel.row.traffic.iter().flatten() {
            let made_from = made_from.get(&traffic.array).copied().filter(|_| !traffic.is_argument);
            let one = Use { kernel, traffic, made_from };
            if one.is_shown(view) {
                alike.entry(one.key()).or_default().push(one);
            }
        }
    }
    let mut totals = alike.values().map(|uses| total(module, run, uses)).collect_vec();
    let figure = |total: &ArrayTotal| match view.sort {
        Sort::Name | Sort::Bytes | Sort::Flops => None,
        Sort::Own => total.time_us,
        Sort::Count => Some(total.count as f64),
        Sort::Share | Sort::Time => total.time_us.into_iter().chain(total.estimated_us).reduce(|a, b| a + b),
    };
    match view.sort {
        Sort::Name => totals.sort_by(|a, b| a.name.cmp(&b.name)),
        _ => totals.sort_by(|a, b| descending(figure(a), figure(b)).then(b.bytes.cmp(&a.bytes))),
    }
    totals
}
