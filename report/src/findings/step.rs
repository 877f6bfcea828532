//! One step as a graph: its kernels with their times, and the arrays between them.

use hlo_parser::{Instruction, Module, OpClass, Shape, bits};
use hloprof_instrument::{ModuleGraph, Widening, widenings, with_stand_ins};
use hloprof_profile::{Access, DeviceProfile, Row, Run, Traffic};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::roof::{Roof, SHORTEST_US};

const FAR_SMALLER: f64 = 16.0;
/// A shorter kernel cannot fill the device.
const TINY_US: f64 = 6.0;

/// A top-level op, with all its executions in one step.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub index: usize,
    pub row: &'a Row,
    /// Those fused into it.
    pub ops: &'a [Row],
    /// `None` without HLO.
    pub hlo: Option<Instruction<'a>>,
    pub runs: f64,
    pub us: f64,
    /// What its own bytes and FLOPs need. It is at most `us`.
    pub least_us: f64,
}

#[derive(Default)]
pub(super) struct Array<'a> {
    /// `None` for an argument or a constant.
    pub maker: Option<(Node<'a>, &'a Traffic)>,
    pub readers: Vec<(Node<'a>, &'a Traffic)>,
    /// It is a result of the program, or of a loop's trip, so it has to be stored.
    pub is_result: bool,
}

pub(super) struct Step<'a> {
    pub run: &'a Run,
    pub module: Option<&'a Module>,
    pub roof: Roof<'a>,
    pub us: f64,
    /// The most expensive first.
    pub nodes: Vec<Node<'a>>,
    pub arrays: IndexMap<(&'a str, Option<u32>), Array<'a>>,
    pub widenings: Vec<Widening>,
    graph: Option<ModuleGraph<'a>>,
    places: FxHashMap<&'a str, usize>,
}

impl<'a> Step<'a> {
    pub fn new(run: &'a Run, module: Option<&'a Module>, device: Option<&'a DeviceProfile>) -> Self {
        let (roof, step_us) = (Roof::new(run, device), run.step.map(|step| step.median_us));
        let by_name: FxHashMap<_, _> =
            module.iter().flat_map(|it| it.instructions()).map(|op| (op.name(), op)).collect();
        let nodes = run.kernels().enumerate().map(|(index, kernel)| {
            let (row, ops, runs) = (kernel.row, kernel.ops, run.per_step(kernel.row));
            let us =
                row.share.zip(step_us).map_or(row.time_us.unwrap_or(0.0) * runs, |(share, us)| share * us);
            let (hlo, least_us) = (
                by_name.get(row.name.as_str()).copied(),
                us.min(runs * (SHORTEST_US + roof.working_us(row))),
            );
            Node { index, row, ops, hlo, runs, us, least_us }
        });
        let nodes = nodes.collect_vec();

        let places = nodes.iter().map(|node| (node.row.name.as_str(), node.index)).collect();
        // What an op reads is not known if a trace lacks its kernel.
        let seen = nodes.iter().filter(|it| it.row.count.is_some() || it.traffic().next().is_none());
        let seen = seen.map(|node| node.row.name.as_str()).collect();
        let results = module.map(|module| results(module, &seen)).unwrap_or_default();
        let mut arrays = IndexMap::<_, Array>::new();
        for (node, traffic) in nodes.iter().flat_map(|&node| node.traffic().map(move |it| (node, it))) {
            let array = arrays.entry((traffic.array.as_str(), traffic.result)).or_default();
            match traffic.kind {
                Access::Load => array.readers.push((node, traffic)),
                Access::Store => {
                    array.maker = Some((node, traffic));
                    array.is_result = results.contains(&(traffic.array.as_str(), traffic.position.into()));
                }
            }
        }
        let us = step_us.unwrap_or_else(|| total_us(&nodes));
        // XLA:CPU widens every matmul of 16 bits itself.
        let widenings = module.filter(|_| !run.is_on_cpu()).map(widenings).unwrap_or_default();
        Self { run, module, roof, us, nodes, arrays, widenings, graph: module.map(ModuleGraph::new), places }
    }

    pub fn node(&self, name: &str) -> Option<Node<'a>> {
        Some(self.nodes[*self.places.get(name)?])
    }

    /// The kernels and loops that take its results, also those that only write into them.
    pub fn users(&self, node: Node<'a>) -> Vec<Node<'a>> {
        let (mut pending, mut seen, mut found) = (Vec::from_iter(node.hlo), FxHashSet::default(), Vec::new());
        while let Some((op, graph)) = pending.pop().zip(self.graph.as_ref()) {
            for user in graph.users(op).filter(|user| seen.insert(user.id())) {
                match self.node(user.name()) {
                    Some(node) => found.push(node),
                    None => pending.push(user),
                }
            }
        }
        found
    }

    /// Those that store what `node` loads, and those that load what it stores.
    pub fn neighbours(&self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        self.makers(node).chain(self.readers(node).map(|(reader, _)| reader))
    }

    pub fn array(&self, traffic: &'a Traffic) -> &Array<'a> {
        &self.arrays[&(traffic.array.as_str(), traffic.result)]
    }

    /// The kernels that store what `node` loads.
    pub fn makers(&self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        node.loads().filter_map(|load| Some(self.array(load).maker?.0))
    }

    /// The loads of what `node` stores.
    pub fn readers(&self, node: Node<'a>) -> impl Iterator<Item = (Node<'a>, &'a Traffic)> {
        let readers = node.stores().flat_map(|store| self.array(store).readers.iter().copied());
        readers.filter(move |(reader, _)| reader.index != node.index)
    }

    /// What a step spends on one load or store of `node`: as probes measured it, or else by its bytes.
    pub fn traffic_us(&self, node: Node, traffic: &Traffic) -> f64 {
        let by_bytes = || match self.roof.bytes_per_us {
            Some(rate) => node.runs * traffic.bytes as f64 / rate,
            None => node.us * traffic.bytes as f64 / node.row.bytes.unwrap_or(0).max(1) as f64,
        };
        let hidden_by = node.runs * self.roof.computing_us(node.row);
        let us = traffic.marginal_us.or(traffic.measured_us()).map_or_else(by_bytes, |us| us * node.runs);
        us.min(node.us - hidden_by).max(0.0)
    }

    /// What a step needs for the bytes and FLOPs of `node`, without its launches. It is at most its time.
    pub fn working_us(&self, node: Node) -> f64 {
        node.us.min(node.runs * self.roof.working_us(node.row))
    }

    pub fn select(&self, test: impl Fn(Node<'a>) -> bool) -> impl Iterator<Item = Node<'a>> {
        self.nodes.iter().copied().filter(move |&node| node.us > 0.0 && test(node))
    }

    /// The kernels that pass `test`, with those of one source line together, as like layers are.
    pub fn by_line(&self, test: impl Fn(Node<'a>) -> bool) -> Vec<Vec<Node<'a>>> {
        grouped(self.select(test), |node| node.row.source.as_deref())
    }
}

/// In the order in which their keys first come.
pub(super) fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values().collect()
}

/// The ops whose arrays end a computation, or go to an op that `--op` left with no row. Each has the place
/// of the array among its results.
fn results<'a>(module: &'a Module, rows: &FxHashSet<&str>) -> FxHashSet<(&'a str, u64)> {
    let unlisted =
        module.instructions().filter(|op| op.class() != OpClass::Free && !rows.contains(op.name()));
    let taken = unlisted.flat_map(|op| op.operands().map(|operand| operand.instruction));
    let mut pending =
        module.computations().map(|body| body.root()).chain(taken).map(|op| (op, 0)).collect_vec();
    let mut found = FxHashSet::default();
    while let Some((op, place)) = pending.pop() {
        if found.insert((op.name(), place)) && op.class() == OpClass::Free {
            let place = op.numbers("index").and_then(|index| index.first().copied()).unwrap_or(0);
            pending.extend(op.operands().map(|operand| (operand.instruction, place)));
        }
    }
    found
}

impl<'a> Node<'a> {
    pub fn traffic(self) -> impl Iterator<Item = &'a Traffic> {
        self.row.traffic.iter().flatten()
    }

    pub fn loads(self) -> impl Iterator<Item = &'a Traffic> {
        self.traffic().filter(|it| it.kind == Access::Load)
    }

    pub fn stores(self) -> impl Iterator<Item = &'a Traffic> {
        self.traffic().filter(|it| it.kind == Access::Store)
    }

    /// The fused ops, or else the op itself.
    pub fn work(self) -> impl Iterator<Item = &'a Row> {
        self.ops.iter().chain(self.ops.is_empty().then_some(self.row))
    }

    /// The op and those fused into it, as the HLO has them.
    pub fn instructions(self) -> impl Iterator<Item = Instruction<'a>> {
        self.hlo.into_iter().flat_map(with_stand_ins)
    }

    pub fn is_backward(self) -> bool {
        self.row.scope.as_deref().is_some_and(|scope| scope.contains("transpose("))
    }

    pub fn op(self, opcode: &str) -> Option<&'a Row> {
        self.work().find(|op| op.opcode == opcode)
    }

    pub fn has(self, opcode: &str) -> bool {
        self.op(opcode).is_some()
    }

    pub fn does(self, words: &str) -> bool {
        self.row.does.as_deref().is_some_and(|does| does.split(", ").any(|it| it == words))
    }

    /// It converts or moves its results, and computes only what is far smaller, such as indices.
    pub fn only_moves(self) -> bool {
        let smallest = self.stores().map(elements).reduce(f64::min).unwrap_or(0.0);
        let moves = |op: &Row| match OpClass::of(&op.opcode) {
            OpClass::Movement | OpClass::InPlace => {
                !matches!(op.opcode.as_str(), "gather" | "scatter" | "iota")
            }
            OpClass::Elementwise | OpClass::Reduction => {
                op.opcode == "convert" || FAR_SMALLER * size(&op.shape) <= smallest
            }
            _ => false,
        };
        self.work().all(moves) && self.loads().next().is_some()
    }

    /// It writes into an operand, or is a loop, which may.
    pub fn updates(self) -> bool {
        ["dynamic-update-slice", "scatter", "while"].iter().any(|opcode| self.has(opcode))
    }

    pub fn is_tiny(self) -> bool {
        self.us < TINY_US * self.runs
    }

    /// Its time above its roof.
    pub fn gap_us(self) -> f64 {
        self.us - self.least_us
    }
}

/// How many elements a shape has, or its largest array.
pub(super) fn size(shape: &str) -> f64 {
    let largest = |(shape, _): (Shape, _)| shape.leaves().iter().filter_map(|it| it.1.element_count()).max();
    Shape::parse_leading(shape).and_then(largest).unwrap_or(0) as f64
}

pub(super) fn element_type(traffic: &Traffic) -> &str {
    Shape::parse_leading(&traffic.shape).and_then(|(shape, _)| shape.element_type()).unwrap_or_default()
}

/// How many elements it moves.
pub(super) fn elements(traffic: &Traffic) -> f64 {
    traffic.bytes as f64 * 8.0 / f64::from(bits(element_type(traffic)).unwrap_or(8))
}

pub(super) fn total_us<'a>(nodes: impl IntoIterator<Item = &'a Node<'a>>) -> f64 {
    nodes.into_iter().map(|node| node.us).sum()
}

pub(super) fn total_least_us(nodes: &[Node]) -> f64 {
    nodes.iter().map(|node| node.least_us).sum()
}

/// Each once, in the order in which they first come.
pub(super) fn distinct<'a>(nodes: impl IntoIterator<Item = Node<'a>>) -> Vec<Node<'a>> {
    nodes.into_iter().unique_by(|node| node.index).collect()
}
