//! Whose time a trace shows: the ops of the HLO, and an op made up for each name or kernel that it lacks.

use std::collections::{BTreeMap, HashSet};

use hloprof_model::{Op, OpId, Timing};

use super::events::Work;
use super::schedule::{Schedule, Shows, collective};
use crate::{Row, some_of};

const FUSED_NOTE: &str = "fused: a trace has no time for it";
const ABSENT_NOTE: &str = "the trace shows no kernel or copy of it";
const KERNEL_NOTE: &str = "a kernel or a copy whose op is not known";
const GRAPH_NOTE: &str = "a whole CUDA graph, from its first kernel's start to its last one's end";
const SIZES_NOTE: &str = "its kernels or grids differ between runs, so the time is a mean of their medians";
const NAMES_IN_A_NOTE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Owner {
    /// A position in the schedule's ops.
    Op(usize),
    /// An op that the trace names, and no HLO has.
    Named(String),
    /// A kernel's name, with the ops that it may belong to.
    Kernel(String, Vec<usize>),
}

impl Owner {
    pub fn is_kernel(&self) -> bool {
        matches!(self, Self::Kernel(..))
    }

    /// No op of the HLO may be it.
    pub fn is_unknown(&self) -> bool {
        match self {
            Self::Op(_) => false,
            Self::Named(_) => true,
            Self::Kernel(_, ops) => ops.is_empty(),
        }
    }
}

/// What the trace says of an owner beside its time.
pub(super) struct Details {
    pub op: OpId,
    /// How many sets of kernels and grids it ran with.
    pub sizes: usize,
    /// Of one execution.
    pub launches: Vec<Work>,
    /// What the trace calls it.
    pub spelling: Option<String>,
    pub scope: Option<String>,
    pub notes: Vec<String>,
    pub is_whole_graph: bool,
}

pub(super) struct Owners<'s> {
    pub schedule: Option<&'s Schedule>,
    pub ops: Vec<Op>,
    names: HashSet<String>,
    seen: BTreeMap<Owner, Details>,
}

pub(super) fn listed(schedule: &Schedule, ops: &[usize]) -> String {
    let names: Vec<_> = ops.iter().map(|&op| schedule.ops[op].name.as_str()).collect();
    some_of(&names, NAMES_IN_A_NOTE)
}

impl<'s> Owners<'s> {
    pub fn new(schedule: Option<&'s Schedule>) -> Self {
        let stamped = schedule.map_or(&[][..], |schedule| &schedule.ops);
        let traced = |op: &Op| {
            let timing = match op.fusion.map_or(op, |fusion| &stamped[fusion.index()]).timing {
                // An async start stands for what it wraps, which gets no row.
                Timing::Untimed => Timing::Scaffold,
                _ if op.fusion.is_some() => Timing::Untimed,
                _ => Timing::Kernel,
            };
            Op { timing, note: op.fusion.map(|_| FUSED_NOTE.into()), ..op.clone() }
        };
        let ops: Vec<_> = stamped.iter().map(traced).collect();
        let names = ops.iter().filter(|op| !op.timing.is_added()).map(|op| op.name.clone()).collect();
        Self { schedule, ops, names, seen: BTreeMap::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Owner, &Details)> {
        self.seen.iter()
    }

    pub fn entry(&mut self, owner: &Owner) -> &mut Details {
        let mut make_up = |name: &str, opcode: Option<String>| {
            let mut numbered = (1..).map(|n| if n == 1 { name.to_owned() } else { format!("{name} #{n}") });
            let name = numbered.find(|name| self.names.insert(name.clone())).unwrap_or_default();
            self.ops.push(Op { name, opcode: opcode.unwrap_or_default(), ..Op::default() });
            self.ops.len() - 1
        };
        self.seen.entry(owner.clone()).or_insert_with(|| {
            let at = match owner {
                Owner::Op(at) => *at,
                Owner::Named(name) => make_up(name, collective(name)),
                Owner::Kernel(name, _) => make_up(name, None),
            };
            let (sizes, launches, spelling, scope, notes, is_whole_graph) = Default::default();
            Details { op: OpId(at as u32), sizes, launches, spelling, scope, notes, is_whole_graph }
        })
    }

    /// `groups` has each top-level op's row at its id.
    pub fn annotate(&self, groups: &mut [Vec<Row>]) {
        let note = |row: &mut Row, note: &str| row.add_note(&note.replace(Row::NOTE_SEPARATOR, ", "));
        for (owner, details) in &self.seen {
            let Some(row) = groups[details.op.index()].first_mut() else { continue };
            row.set_launches(&details.launches);
            row.alias =
                row.alias.take().or(details.spelling.clone().filter(|spelling| *spelling != row.name));
            row.scope = row.scope.take().or(details.scope.clone());
            let notes =
                details.notes.iter().map(String::as_str).chain((details.sizes > 1).then_some(SIZES_NOTE));
            notes.for_each(|text| note(row, text));
            match (owner, self.schedule) {
                (Owner::Kernel(kernel, ops), Some(schedule)) if !ops.is_empty() => {
                    note(row, &format!("ambiguous: it belongs to one of {}", listed(schedule, ops)));
                    let text = format!("ambiguous: its time may lack that of {kernel}");
                    ops.iter().for_each(|&op| groups[op].iter_mut().take(1).for_each(|row| note(row, &text)));
                }
                _ if details.is_whole_graph => note(row, GRAPH_NOTE),
                (Owner::Kernel(..), _) => note(row, KERNEL_NOTE),
                _ => {}
            }
        }
        for (group, shows) in groups.iter_mut().zip(self.schedule.iter().flat_map(|schedule| &schedule.shows))
        {
            if let Some(row) = group.first_mut().filter(|row| row.time_us.is_none() && row.note.is_none())
                && !matches!(shows, Shows::Control | Shows::Nothing)
            {
                note(row, ABSENT_NOTE);
            }
        }
    }
}
