//! What a stamp records.

use std::sync::Arc;

use crate::Ticks;

/// The `module` attribute of a module's stamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u32);

/// Which stamp ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    pub module: ModuleId,
    pub site: u32,
}

/// A stamp reads the clock twice, so that its own work lies in no op's interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub enter: Ticks,
    pub leave: Ticks,
    /// The multiprocessor's cycle counter. Only readings with one `multiprocessor` compare. On gfx11
    /// it has 20 bits.
    pub cycles: Option<u64>,
    pub multiprocessor: Option<u16>,
    /// The stamp ran as a node of a GPU graph.
    pub in_graph: bool,
    /// When it left, the host had launched the next stamp and all before that.
    pub host_was_ahead: bool,
    /// Tells apart executions that overlap on one device. 0 where a stream keeps them in order.
    pub run: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawSample {
    pub tag: Tag,
    pub reading: Reading,
}

/// What passing a site means, by op name. A step is one execution of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    StepBegin,
    StepEnd,
    Between {
        closes: Option<Arc<str>>,
        opens: Option<Arc<str>>,
    },
    /// Nothing ran between the stamp before and this one.
    Baseline {
        opens: Arc<str>,
    },
    /// The same, at the end of the last baseline's graph.
    LateBaseline,
    /// No stamp: here the device's buffer was full. It dropped samples of this module or of any other.
    Gap {
        dropped: u64,
    },
}

impl Mark {
    /// The op that ends here, and the one that begins.
    pub fn closes_and_opens(&self) -> [Option<&str>; 2] {
        match self {
            Self::Between { closes, opens } => [closes.as_deref(), opens.as_deref()],
            Self::Baseline { opens } => [None, Some(opens)],
            _ => [None, None],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub mark: Mark,
    pub reading: Reading,
}
