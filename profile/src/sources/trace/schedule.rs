//! What a module's HLO says about the kernels that it may launch, and about their order.

use hlo_parser::{Computation, Instruction, Module, OpClass};
use hloprof_instrument::{Options, stamp};
use hloprof_model::{Op, Timing};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::Labels;
use crate::HloProto;
use crate::schema::kernel_facts::KernelFacts;

const MOST_PLACES: usize = 1_000_000;
const DEEPEST: usize = 100;
/// Their calls always launch a kernel. Any other custom call may launch none.
const LIBRARIES: [&str; 4] = ["__cublas", "__cudnn", "cub_", "__cub$"];

/// Such as `all-to-all`, from an opcode or from XLA's own name for the op, sync or async.
pub(super) fn collective(name: &str) -> Option<String> {
    let stem = name.split('.').next()?.replace('_', "-");
    let stem = stem.trim_end_matches("-start");
    (OpClass::is_collective(stem) && !stem.ends_with("-done")).then(|| stem.to_owned())
}

/// What an op shows as in a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Shows {
    /// A kernel that XLA generates and names after it, or after an identical op.
    Generated {
        likeness: usize,
        has_several: bool,
        /// It only moves data, so a copy or a fill may stand for it.
        may_be_copy: bool,
    },
    /// Any number of kernels and copies, under names that tell nothing.
    Library {
        always: bool,
    },
    Collective(String),
    /// A loop or a branch, which reads its predicate.
    Control,
    Nothing,
}

/// A point of the schedule at which an op runs. A computation has its own for each caller.
pub(super) struct Place {
    pub op: usize,
    pub is_in_entry: bool,
    /// Nothing else in its computation launches, so it may follow itself.
    pub is_alone: bool,
}

/// The order of the places.
pub(super) enum Order {
    At(usize),
    InTurn(Vec<Order>),
    OneOf(Vec<Order>),
    Repeated(Box<Order>),
}

/// The kernels that a module may launch, in their order: what a trace is matched against.
pub struct Schedule {
    pub(crate) name: String,
    pub(crate) hlo: String,
    pub(crate) proto: Option<HloProto>,
    /// With the fused ones, as in a site map.
    pub(super) ops: Vec<Op>,
    pub(super) facts: KernelFacts,
    pub(super) shows: Vec<Shows>,
    pub(super) places: Vec<Place>,
    pub(super) order: Order,
    /// By name and by alias.
    pub(super) by_name: FxHashMap<String, usize>,
    /// By the name that its kernel would have.
    by_kernel: FxHashMap<String, usize>,
}

pub(crate) fn kernel_name(op: &str) -> String {
    op.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn is_library(op: Instruction) -> bool {
    op.class() == OpClass::Other && op.opcode() != "sort"
}

/// Arithmetic on one element is that of an offset.
fn only_moves(op: Instruction) -> bool {
    matches!(op.class(), OpClass::Free | OpClass::Movement)
        || op.fused_computation().is_some()
        || op.opcode() == "dynamic-update-slice"
        || (!op.is_root() && op.shape().and_then(|shape| shape.element_count()) == Some(1))
}

fn shows(op: Instruction, likenesses: &mut IndexSet<String>) -> Shows {
    let wrapped = op.callees().next().filter(|_| op.opcode() == "async-start").map_or(op, Computation::root);
    let body = || wrapped.fused_computation().into_iter().flat_map(Computation::instructions);
    if let Some(kind) = collective(wrapped.opcode()) {
        return Shows::Collective(kind);
    }
    match op.class() {
        OpClass::ControlFlow => Shows::Control,
        OpClass::AsyncDone | OpClass::AsyncUpdate => Shows::Nothing,
        _ if is_library(wrapped) || body().any(is_library) || wrapped.is_cudnn_graph() => {
            let target = wrapped.custom_call_target().unwrap_or_default();
            Shows::Library {
                always: wrapped.opcode() != "custom-call"
                    || LIBRARIES.iter().any(|name| target.contains(name)),
            }
        }
        _ => {
            let all = || [wrapped].into_iter().chain(body());
            let parts =
                all().map(|it| [it.opcode(), it.shape_text().unwrap_or_default()]).sorted().collect_vec();
            Shows::Generated {
                likeness: likenesses.insert_full(parts.concat().concat()).0,
                may_be_copy: all().all(only_moves),
                has_several: parts.iter().any(|[opcode, _]| ["sort", "scatter"].contains(opcode)),
            }
        }
    }
}

impl Schedule {
    /// Fails for a module that XLA has not scheduled.
    pub fn new(module: &Module) -> Result<Self, String> {
        let ops = stamp(module, &Options::default()).map_err(|error| error.to_string())?.map.ops;
        let top_level = || ops.iter().enumerate().filter(|(_, op)| op.fusion.is_none());
        // The alias goes last, so that an async start stands for the op that it wraps.
        let names = top_level().map(|(at, op)| (op.name.clone(), at));
        let by_name: FxHashMap<_, _> =
            names.chain(top_level().filter_map(|(at, op)| Some((op.alias.clone()?, at)))).collect();
        // A fusion around a sort names its kernels after the sort.
        let sorts = ops.iter().filter(|op| op.opcode == "sort");
        let sorts = sorts.filter_map(|op| Some((kernel_name(&op.name), op.fusion?.index())));
        let mut schedule = Self {
            name: module.name().to_owned(),
            hlo: module.short_text(),
            facts: KernelFacts::of(module.text()),
            shows: vec![Shows::Nothing; ops.len()],
            proto: None,
            places: Vec::new(),
            order: Order::InTurn(Vec::new()),
            by_kernel: sorts.chain(by_name.iter().map(|(name, &at)| (kernel_name(name), at))).collect(),
            by_name,
            ops,
        };
        schedule.order = schedule.walk(module.entry(), 0, &mut IndexSet::new())?;
        Ok(schedule)
    }

    fn walk(
        &mut self,
        computation: Computation,
        depth: usize,
        likenesses: &mut IndexSet<String>,
    ) -> Result<Order, String> {
        if depth > DEEPEST || self.places.len() > MOST_PLACES {
            return Err(format!("its calls nest deeper than {DEEPEST}, or run over {MOST_PLACES} ops"));
        }
        let listed: Vec<_> =
            computation.instructions().filter_map(|op| Some((op, *self.by_name.get(op.name())?))).collect();
        let mut steps = Vec::new();
        for &(op, at) in &listed {
            self.shows[at] = shows(op, likenesses);
            let place = |schedule: &mut Self| {
                schedule.places.push(Place { op: at, is_in_entry: depth == 0, is_alone: listed.len() == 1 });
                Order::At(schedule.places.len() - 1)
            };
            let callee = |key| {
                let name = op.attribute(key)?.trim_start_matches('%');
                op.callees().find(|it| it.name() == name)
            };
            if let ("while", Some(condition), Some(body)) = (op.opcode(), callee("condition"), callee("body"))
            {
                // With a known number of trips, XLA runs no condition.
                let mut test = |schedule: &mut Self| -> Result<_, String> {
                    let condition = schedule.walk(condition, depth + 1, likenesses)?;
                    let optional = Order::OneOf(vec![condition, Order::InTurn(Vec::new())]);
                    Ok(Order::InTurn(vec![optional, place(schedule)]))
                };
                let (first, again) = (test(self)?, test(self)?);
                let trip = Order::InTurn(vec![self.walk(body, depth + 1, likenesses)?, again]);
                steps.extend([first, Order::Repeated(Box::new(trip))]);
            } else if op.class() == OpClass::ControlFlow {
                steps.extend((op.opcode() != "call").then(|| place(self)));
                // A command buffer of an older XLA is a call, whose ops run as the caller's do.
                let inner = depth + usize::from(op.opcode() != "call" || depth > 0);
                let bodies = op.callees().map(|body| self.walk(body, inner, likenesses));
                steps.push(Order::OneOf(bodies.try_collect()?));
            } else {
                steps.push(place(self));
            }
        }
        Ok(Order::InTurn(steps))
    }

    /// The entry's places that must launch a kernel.
    pub(super) fn needed_places(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.places.iter().positions(|place| {
            let shows = &self.shows[place.op];
            place.is_in_entry
                && matches!(
                    shows,
                    Shows::Generated { may_be_copy: false, .. } | Shows::Library { always: true }
                )
        })
    }

    /// The module's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Keeps XLA's own encoding of the module, a serialized `HloModuleProto`, which XProf needs.
    pub fn with_proto(self, serialized: &[u8]) -> Self {
        Self { proto: HloProto::new(serialized), ..self }
    }

    /// The op that the trace names.
    pub(crate) fn op_of(&self, labels: &Labels) -> Option<usize> {
        self.by_name.get(labels.op.as_ref()?).copied()
    }

    /// Whether a trace may call the op by a name that is not in the text.
    pub(super) fn hides_a_name(&self, op: usize) -> bool {
        self.ops[op].timing == Timing::AsyncStart || matches!(self.shows[op], Shows::Collective(_))
    }

    /// The op after which a generated kernel is named.
    pub(crate) fn namesake(&self, kernel: &str) -> Option<usize> {
        let is_generated = |&at: &usize| matches!(self.shows[at], Shows::Generated { .. });
        let has_several = |&at: &usize| matches!(self.shows[at], Shows::Generated { has_several: true, .. });
        let stems = std::iter::successors(Some(kernel), |name| {
            let (stem, number) = name.rsplit_once('_')?;
            number.bytes().all(|digit| digit.is_ascii_digit()).then_some(stem)
        });
        let of = |name: &str| self.by_kernel.get(name).copied();
        of(kernel).filter(is_generated).or_else(|| stems.take(4).filter_map(of).find(has_several))
    }

    /// For each op that names one of `kernels`: the ops that may run it. Those are itself, and the
    /// identical ones that have no kernel of their own.
    pub(super) fn sharers<'k>(&self, kernels: impl Iterator<Item = &'k str>) -> FxHashMap<usize, Vec<usize>> {
        let namesakes: FxHashSet<_> = kernels.unique().filter_map(|kernel| self.namesake(kernel)).collect();
        let likeness = |at: usize| match self.shows[at] {
            Shows::Generated { likeness, .. } => Some(likeness),
            _ => None,
        };
        let borrowers =
            (0..self.ops.len()).filter(|at| !namesakes.contains(at)).into_group_map_by(|&at| likeness(at));
        let of = |at| {
            [at].into_iter().chain(borrowers.get(&likeness(at)).into_iter().flatten().copied()).collect()
        };
        namesakes.into_iter().map(|at| (at, of(at))).collect()
    }

    /// The collectives that a trace may mean by `op`, a name that the text does not have: XLA prints an
    /// async one without the name of the op that it wraps.
    pub(super) fn collectives_like(&self, op: Option<&str>) -> Vec<usize> {
        let kind = op.and_then(collective);
        let fits = |&at: &usize| matches!(&self.shows[at], Shows::Collective(own) if kind.as_ref().is_none_or(|kind| kind == own));
        (0..self.ops.len()).filter(fits).collect()
    }
}

pub(super) fn is_collective_kernel(kernel: &str) -> bool {
    ["nccl", "rccl", "mscclKernel"]
        .iter()
        .any(|library| kernel.starts_with(library) || kernel.contains(&format!(" {library}")))
}
