//! The map from a rewritten module's stamps back to the user's ops.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Mark, Probe, Work};

/// A position in [`SiteMap::ops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OpId(pub u32);

impl OpId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What passing a stamp means. A step is one execution of the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Site {
    StepBegin,
    StepEnd,
    Between {
        closes: Option<OpId>,
        opens: Option<OpId>,
    },
    /// Opens an op directly after another stamp. The empty interval before it shows what stamps
    /// cost here, which differs from one GPU graph to the next.
    Baseline {
        opens: OpId,
    },
    /// Directly after the stamp that closes a graph's last op: a second look at the last baseline.
    LateBaseline,
}

impl Site {
    pub fn opens(self) -> Option<OpId> {
        match self {
            Self::Baseline { opens } | Self::Between { opens: Some(opens), .. } => Some(opens),
            _ => None,
        }
    }

    /// The same by op name.
    pub fn mark(self, mut name: impl FnMut(OpId) -> Arc<str>) -> Mark {
        match self {
            Self::StepBegin => Mark::StepBegin,
            Self::StepEnd => Mark::StepEnd,
            Self::LateBaseline => Mark::LateBaseline,
            Self::Baseline { opens } => Mark::Baseline { opens: name(opens) },
            Self::Between { closes, opens } => {
                Mark::Between { closes: closes.map(&mut name), opens: opens.map(name) }
            }
        }
    }
}

/// What the time between an op's stamps is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Timing {
    /// Its run, in place.
    #[default]
    Kernel,
    /// Its run, in place. XLA keeps it out of GPU graphs, so it follows a host-wait stamp, which
    /// waits until the host has launched the op.
    #[serde(rename = "host_wait")]
    Gated,
    /// Its run, in place, but XLA may leave it out of a GPU graph even when its stamps are in one.
    OutsideGraph,
    /// A loop, branch or call, with all that it runs. `complete`: all of that has stamps too.
    ControlFlow { complete: bool },
    /// The launch of work that goes on beside later ops.
    AsyncStart,
    /// The wait for that work.
    AsyncDone { start: Option<OpId> },
    /// A fused op, run as a kernel of its own.
    Alone,
    /// No stamps: it is the only op in its fusion that does work, so the fusion's time is its own.
    AsItsFusion,
    /// Auxiliary work that the rewrite added, such as a copy or a cache flush. It is no op of the user's.
    #[serde(rename = "auxiliary")]
    Scaffold,
    /// One of a probe's copies of a fusion.
    Copy,
    /// No stamps. The op's note says why.
    Untimed,
}

impl Timing {
    /// Whether it is one of the user's kernels, or a library call, where it stands.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Kernel | Self::Gated | Self::OutsideGraph)
    }

    /// Whether a GPU graph may end before it, and another begin after it.
    pub fn ends_graph(self) -> bool {
        matches!(self, Self::Gated | Self::OutsideGraph | Self::ControlFlow { .. })
    }

    /// Whether the rewrite added the op, so that it has no row.
    pub fn is_added(self) -> bool {
        matches!(self, Self::Scaffold | Self::Copy)
    }
}

/// An op, named and described as in the module that was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Op {
    pub name: String,
    /// The other name under which tools show an async op.
    pub alias: Option<String>,
    pub opcode: String,
    pub shape: String,
    pub fusion: Option<OpId>,
    /// The loop, branch, call or async start that runs it.
    pub parent: Option<OpId>,
    pub scope: Option<String>,
    pub source: Option<String>,
    pub timing: Timing,
    /// For a kernel whose shapes tell it.
    pub work: Option<Work>,
    pub note: Option<Cow<'static, str>>,
}

impl Op {
    /// The note of a start or a done that XLA leaves out of GPU graphs. A field for it would break the
    /// struct literals of released programs, so ask [`Self::may_wait_for_host`] and [`Self::own_note`].
    pub const HOST_WAIT_NOTE: &str = "ran outside a GPU graph, so the time may hold a wait for the host";

    /// Whether the host may launch it by itself, even when its stamps are in GPU graphs.
    pub fn may_wait_for_host(&self) -> bool {
        self.timing == Timing::OutsideGraph || self.note.as_deref() == Some(Self::HOST_WAIT_NOTE)
    }

    /// Whether the stamps on both sides of it are in one GPU graph.
    pub fn stays_in_graph(&self) -> bool {
        !self.timing.ends_graph() && !self.may_wait_for_host()
    }

    /// Its note, unless that only says that it may wait for the host.
    pub fn own_note(&self) -> Option<&str> {
        self.note.as_deref().filter(|&note| note != Self::HOST_WAIT_NOTE)
    }
}

/// It prints as a listing of sites, ops and probes, one a line.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SiteMap {
    /// The selected ops that do work. Names are unique, and an op comes after its fusion and parent.
    pub ops: Vec<Op>,
    /// By the `site` attribute of their stamps.
    pub sites: Vec<Site>,
    pub probes: Vec<Probe>,
}

impl SiteMap {
    /// The `version` of [`Self::to_json`].
    pub const JSON_VERSION: u32 = 1;

    /// For programs to read: see `docs/other-hosts.md`.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct File<'a> {
            version: u32,
            #[serde(flatten)]
            map: &'a SiteMap,
        }
        let json = serde_json::to_string(&File { version: Self::JSON_VERSION, map: self });
        json.expect("every key is a string") + "\n"
    }

    pub fn op(&self, id: OpId) -> &Op {
        &self.ops[id.index()]
    }

    /// The op at a position among those that do work in `fusion`.
    pub fn fused(fusion: OpId, position: usize) -> OpId {
        OpId(fusion.0 + 1 + position as u32)
    }
}

impl fmt::Display for SiteMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clause =
            |word, id: Option<OpId>| id.map(|id| format!(" {word} {}", self.op(id).name)).unwrap_or_default();
        for (index, site) in self.sites.iter().enumerate() {
            match *site {
                Site::StepBegin => writeln!(f, "site {index}: begins the step"),
                Site::StepEnd => writeln!(f, "site {index}: ends the step"),
                Site::LateBaseline => writeln!(f, "site {index}: late baseline"),
                Site::Baseline { opens } => {
                    writeln!(f, "site {index}: baseline,{}", clause("opens", Some(opens)))
                }
                Site::Between { closes: None, opens: None } => {
                    writeln!(f, "site {index}: precedes a baseline")
                }
                Site::Between { closes, opens } => {
                    writeln!(f, "site {index}:{}{}", clause("closes", closes), clause("opens", opens))
                }
            }?;
        }
        for op in &self.ops {
            let (fusion, parent) = (clause("in", op.fusion), clause("under", op.parent));
            let note = op.own_note().map(|note| format!(" ({note})")).unwrap_or_default();
            writeln!(f, "op {}{fusion}{parent}: {:?}{note}", op.name, op.timing)?;
        }
        self.probes.iter().try_for_each(|probe| probe.describe(self, f))
    }
}
