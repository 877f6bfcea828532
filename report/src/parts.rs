//! What a kernel's time holds beside its fused ops: loads, stores, the launch, and what is left.

use hloprof_profile::{Access, Kernel, Row, Traffic, rounded};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Kind {
    Load,
    Store,
    Launch,
    Unexplained,
    /// All the others, where probes have not told them apart.
    Base,
}

#[derive(Clone, Copy)]
pub(crate) struct Part<'p> {
    pub kind: Kind,
    pub time_us: Option<f64>,
    pub error_us: Option<f64>,
    pub traffic: Option<&'p Traffic>,
}

impl Part<'_> {
    /// Such as `load params['w']`, `store #1` or `(launch)`.
    pub fn name(self) -> String {
        match (self.traffic, self.kind) {
            (Some(traffic), Kind::Load) => format!("load {}", traffic.name()),
            (Some(Traffic { result: Some(result), .. }), _) => format!("store #{result}"),
            (Some(_), _) => "store".to_owned(),
            (None, kind) => format!("({kind})"),
        }
    }

    pub fn is_estimate(self) -> bool {
        self.traffic.is_some_and(|traffic| traffic.estimated_us().is_some())
    }

    pub fn measured_us(self) -> Option<f64> {
        self.time_us.filter(|_| !self.is_estimate())
    }
}

/// The measured ones add up to the kernel's `base_us`.
pub(crate) fn of(kernel: &Row) -> Vec<Part<'_>> {
    let traffic = kernel.traffic.iter().flatten().map(|traffic| Part {
        kind: if traffic.kind == Access::Load { Kind::Load } else { Kind::Store },
        time_us: traffic.time_us,
        error_us: traffic.error_us,
        traffic: Some(traffic),
    });
    let rest = [
        (Kind::Launch, kernel.launch_us, kernel.launch_error_us),
        (Kind::Unexplained, kernel.unexplained_us, None),
        (Kind::Base, kernel.base_us.filter(|_| kernel.launch_us.is_none()), kernel.error_us),
    ];
    let rest = rest.map(|(kind, time_us, error_us)| Part { kind, time_us, error_us, traffic: None });
    traffic.chain(rest.into_iter().filter(|part| part.time_us.is_some())).collect()
}

/// What its loads or its stores were measured to take. `None` if none was.
pub(crate) fn traffic_us(kernel: &Row, is_wanted: impl Fn(Access) -> bool) -> Option<f64> {
    let wanted = kernel.traffic.iter().flatten().filter(|traffic| is_wanted(traffic.kind));
    wanted.filter_map(Traffic::measured_us).reduce(|a, b| a + b)
}

pub(crate) fn estimated_traffic_us(kernel: &Row) -> Option<f64> {
    kernel.traffic.iter().flatten().filter_map(Traffic::estimated_us).reduce(|a, b| a + b).map(rounded)
}

/// What names a kernel that XLA added, and that so has no source line.
#[derive(Clone, Copy)]
pub(crate) struct MadeFrom<'p> {
    /// The largest of its loads.
    pub load: &'p Traffic,
    pub is_copy: bool,
}

impl<'p> MadeFrom<'p> {
    pub fn of(Kernel { row, ops }: Kernel<'p>) -> Option<Self> {
        let loads = row.traffic.iter().flatten().filter(|it| row.source.is_none() && it.kind == Access::Load);
        let is_copy = row.opcode == "copy" || matches!(ops, [only] if only.opcode == "copy");
        loads.rev().max_by_key(|load| load.bytes).map(|load| Self { load, is_copy })
    }

    /// For the place of a source line.
    pub fn label(is_copy: bool, name: &str) -> String {
        format!("{} {name}", if is_copy { "copy of" } else { "from" })
    }
}
