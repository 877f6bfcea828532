//! What a reader makes of another tool's file, before any op is known.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashSet;

pub(crate) use crate::schema::launch::Work;
use crate::{DeviceProfile, HloProto, Span, rounded};

/// What XLA said of a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Labels {
    pub module: Option<String>,
    /// Tells apart modules of one name.
    pub program_id: Option<u64>,
    pub op: Option<String>,
    pub scope: Option<String>,
}

impl Labels {
    /// From a range such as `TSL:Thunk:#name=jit(f)/add,hlo_op=add.3#`.
    pub fn of_range(range: &str) -> Self {
        let pairs = range.split_once('#').map_or("", |(_, pairs)| pairs.trim_end().trim_end_matches('#'));
        let value = |key: &str| {
            let value = pairs.rsplit(',').find_map(|pair| pair.strip_prefix(key))?;
            (!value.is_empty()).then(|| value.to_owned())
        };
        let scope =
            pairs.strip_prefix("name=").and_then(|rest| rest.split_once(",hlo_op=")).map(|(scope, _)| scope);
        Self {
            module: value("hlo_module="),
            program_id: value("program_id=").and_then(|id| id.parse().ok()),
            op: value("hlo_op="),
            scope: scope.filter(|scope| !scope.is_empty()).map(str::to_owned),
        }
    }

    /// Those of a range that lies in one with these.
    pub fn around(&self, inner: Self) -> Self {
        match inner {
            Self { module: Some(_), .. } => inner,
            Self { op: Some(_), .. } => {
                Self { module: self.module.clone(), program_id: self.program_id, ..inner }
            }
            _ => self.clone(),
        }
    }

    /// `op`, unless that only runs other ops.
    pub fn leaf_op(&self) -> Option<&str> {
        self.op.as_deref().filter(|op| !is_container(op))
    }
}

/// What ran, apart from when. A long trace repeats a few of these, so its events share them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Launch {
    pub device: String,
    pub stream: u64,
    /// With no time.
    pub work: Work,
    pub labels: Labels,
    /// It stands for all the kernels of a GPU graph, which the trace does not show.
    pub is_whole_graph: bool,
}

impl Launch {
    pub fn new(device: impl Into<String>, work: Work, labels: Labels) -> Self {
        Self { device: device.into(), stream: 0, work, labels, is_whole_graph: false }
    }

    pub fn of_whole_graph(device: impl Into<String>, labels: Labels) -> Self {
        let work = Work::kernel(&format!("graph {}", labels.op.as_deref().unwrap_or("of unknown name")));
        Self { is_whole_graph: true, ..Self::new(device, work, labels) }
    }
}

impl Eq for Launch {}

impl Hash for Launch {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let size = match &self.work {
            Work::Kernel(launch) => (launch.grid, launch.block, launch.dynamic_shared_bytes),
            Work::Copy(copy) => (None, None, copy.bytes),
        };
        (&self.device, self.stream, self.work.name(), size, &self.labels).hash(state);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct When {
    pub start_ns: u64,
    pub nanos: f64,
    /// The same for all that one op, or one graph, launched at one time.
    pub call: Option<u64>,
    /// The same for all that one call of a module launched.
    pub step: Option<u64>,
}

/// One kernel or copy, as it ran.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub launch: Arc<Launch>,
    pub when: When,
}

impl std::ops::Deref for Event {
    type Target = Launch;

    fn deref(&self) -> &Launch {
        &self.launch
    }
}

impl Event {
    pub fn span(&self) -> Span {
        let When { start_ns, nanos, .. } = self.when;
        start_ns..start_ns.saturating_add(nanos.round() as u64)
    }

    pub fn timed_work(&self) -> Work {
        self.work.clone().lasting(rounded(self.when.nanos / 1e3))
    }
}

/// Some launches, for a message that says what is in no row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub launches: u64,
    pub nanos: f64,
}

impl Amount {
    pub fn add(&mut self, launches: u64, nanos: f64) {
        (self.launches, self.nanos) = (self.launches.saturating_add(launches), self.nanos + nanos);
    }

    pub fn of<'e>(events: impl IntoIterator<Item = &'e Event>) -> Self {
        let mut all = Self::default();
        events.into_iter().for_each(|event| all.add(1, event.when.nanos));
        all
    }

    pub fn if_any(self) -> Option<Self> {
        (self.launches > 0).then_some(self)
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ending = if self.launches == 1 { "" } else { "es" };
        write!(f, "{} µs in {} launch{ending}", self.nanos.round() / 1e3, self.launches)
    }
}

/// All runs of one kernel under one op, from a file that has only their statistics.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub device: String,
    pub kernel: String,
    pub labels: Labels,
    pub count: u64,
    /// How often its op ran, and its module.
    pub op_count: Option<u64>,
    pub steps: Option<u64>,
    pub total_ns: f64,
    pub median_ns: f64,
    pub deviation_ns: Option<f64>,
    pub note: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct TraceData {
    pub events: Vec<Event>,
    pub summaries: Vec<Summary>,
    pub devices: BTreeMap<String, DeviceProfile>,
    /// By program id.
    pub protos: BTreeMap<u64, HloProto>,
    pub warnings: Vec<String>,
    pub source: Source,
    launches: FxHashSet<Arc<Launch>>,
}

/// What a kind of file cannot show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Whole,
    /// A report of nsys, which lacks the kernels of GPU graphs without a word, unless it was asked for them.
    NsysReport,
    /// Its events are ops, each from its first kernel's start to its last one's end.
    ProjectedRanges,
}

impl TraceData {
    pub fn add(&mut self, mut launch: Launch, when: When) {
        launch.work.take_driver_kernel_as_copy();
        let launch = self.shared(launch);
        self.events.push(Event { launch, when });
    }

    fn shared(&mut self, launch: Launch) -> Arc<Launch> {
        self.launches.get(&launch).cloned().unwrap_or_else(|| {
            self.device(&launch.device);
            let launch = Arc::new(launch);
            self.launches.insert(launch.clone());
            launch
        })
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().map(AsRef::as_ref)
    }

    /// Has `change` edit each distinct launch once.
    pub fn edit(&mut self, mut change: impl FnMut(&mut Launch)) {
        let (old, mut new) = (std::mem::take(&mut self.launches), rustc_hash::FxHashMap::default());
        for launch in &old {
            let mut edited = Launch::clone(launch);
            change(&mut edited);
            new.insert(Arc::as_ptr(launch), self.shared(edited));
        }
        self.events.iter_mut().for_each(|event| event.launch = new[&Arc::as_ptr(&event.launch)].clone());
    }

    /// Gives the device's entry, which it adds if it is new.
    pub fn device(&mut self, name: &str) -> &mut DeviceProfile {
        self.devices.entry(name.to_owned()).or_insert_with(|| DeviceProfile {
            device: name.to_owned(),
            model: "unnamed GPU".to_owned(),
            ..DeviceProfile::default()
        })
    }
}

pub(crate) fn is_command_buffer(op: &str) -> bool {
    op.starts_with("command_buffer")
}

/// Whether the name is that of something which only runs other ops, by XLA's own naming.
pub(crate) fn is_container(op: &str) -> bool {
    let stem = op.split('.').next().unwrap_or(op);
    is_command_buffer(op) || ["while", "cond", "conditional", "call"].contains(&stem)
}

pub(crate) fn mixed_compiles(module: &str) -> String {
    format!(
        "{module} seems to be several compiles, whose times are mixed, as the trace has no program ids. An xplane.pb has them"
    )
}
