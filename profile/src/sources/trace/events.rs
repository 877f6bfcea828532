//! What a reader makes of another tool's file, before any op is known.

use std::collections::BTreeMap;

pub(crate) use crate::schema::launch::Work;
use crate::{DeviceProfile, HloProto, Span};

/// What XLA said of a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    /// `op`, unless that only runs other ops.
    pub fn leaf_op(&self) -> Option<&str> {
        self.op.as_deref().filter(|op| !is_container(op))
    }
}

/// One kernel or copy, as it ran.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub device: String,
    pub start_ns: u64,
    pub nanos: f64,
    pub work: Work,
    pub labels: Labels,
    /// The same for all that one op, or one graph, launched at one time.
    pub call: Option<u64>,
}

impl Event {
    pub fn span(&self) -> Span {
        self.start_ns..self.start_ns.saturating_add(self.nanos.round() as u64)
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
}

impl TraceData {
    /// Gives the device's entry, which it adds if it is new.
    pub fn device(&mut self, name: &str) -> &mut DeviceProfile {
        self.devices.entry(name.to_owned()).or_insert_with(|| DeviceProfile {
            device: name.to_owned(),
            model: "unnamed GPU".to_owned(),
            ..DeviceProfile::default()
        })
    }
}

/// Whether the name is that of something which only runs other ops, by XLA's own naming.
pub(crate) fn is_container(op: &str) -> bool {
    let stem = op.split('.').next().unwrap_or(op);
    stem.starts_with("command_buffer") || ["while", "cond", "conditional", "call"].contains(&stem)
}

pub(crate) fn mixed_compiles(module: &str) -> String {
    format!(
        "{module} seems to be several compiles, whose times are mixed, as the trace has no program ids. An xplane.pb has them"
    )
}
