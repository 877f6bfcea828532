//! Connected kernels that pass each other arrays far larger than what they take in and give out.

use hloprof_profile::{Access, Traffic};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::step::{Array, Node, Step, elements, grouped, size};

/// An array of this fraction of the largest is passed within the group. A smaller one is an input or an output.
const ALIKE: f64 = 0.6;

/// One layer's, or those of several like layers together.
pub(super) struct Group<'a> {
    pub layers: usize,
    pub nodes: Vec<Node<'a>>,
    /// The stores of the arrays that stay inside, the largest first.
    pub passed: Vec<&'a Traffic>,
    /// In one step: of those arrays, and of the inputs and outputs.
    pub passed_bytes: f64,
    pub outer_bytes: f64,
    /// The elements of the largest array inside, over those of the largest input or output.
    pub growth: f64,
}

impl<'a> Group<'a> {
    pub fn matmuls(&self) -> impl Iterator<Item = Node<'a>> {
        self.nodes.iter().copied().filter(|node| node.row.matmul.is_some())
    }

    pub fn has(&self, opcode: &str) -> bool {
        self.nodes.iter().any(|node| node.has(opcode))
    }

    /// What its inputs, its outputs and its FLOPs need.
    pub fn least_us(&self, step: &Step) -> f64 {
        let computing = self.nodes.iter().map(|node| node.runs * step.roof.computing_us(node.row));
        step.roof.moving_us(self.outer_bytes).max(computing.sum())
    }

    fn absorb(mut self, other: Self) -> Self {
        self.layers += other.layers;
        self.nodes.extend(other.nodes);
        self.passed.extend(other.passed);
        self.passed_bytes += other.passed_bytes;
        self.outer_bytes += other.outer_bytes;
        self
    }
}

/// The store of an array that only passes between kernels. A loop hands on what it stacks for the backward pass.
fn passing<'a>(array: &Array<'a>, taken: &FxHashSet<usize>) -> Option<&'a Traffic> {
    let (_, store) = array.maker?;
    let is_stacked = elements(store) < size(&store.shape);
    let is_free = array.maker.iter().chain(&array.readers).all(|(node, _)| !taken.contains(&node.index));
    (is_free && !array.readers.is_empty() && (!array.is_result || is_stacked)).then_some(store)
}

/// Those that grow at all. Like layers are one group.
pub(super) fn of<'a>(step: &Step<'a>) -> Vec<Group<'a>> {
    let (mut taken, mut groups) = (FxHashSet::default(), Vec::new());
    let seeds = step.arrays.values().filter_map(|array| passing(array, &taken));
    for seed in seeds.sorted_by(|a, b| elements(b).total_cmp(&elements(a))) {
        if passing(step.array(seed), &taken).is_some() {
            let group = around(step, seed, &taken);
            taken.extend(group.nodes.iter().map(|node| node.index));
            groups.extend((group.growth > 1.0 / ALIKE).then_some(group));
        }
    }
    let lines = |group: &Group<'a>| group.passed.iter().map(|it| it.source.as_deref()).min();
    let like = grouped(groups, |group| (lines(group), elements(group.passed[0]) as u64));
    like.into_iter().filter_map(|groups| groups.into_iter().reduce(Group::absorb)).collect()
}

fn around<'a>(step: &Step<'a>, seed: &'a Traffic, taken: &FxHashSet<usize>) -> Group<'a> {
    let inside = |it: &'a Traffic| {
        let is_large = |store: &&Traffic| elements(store) >= ALIKE * elements(seed);
        passing(step.array(it), taken).filter(is_large)
    };
    let (mut nodes, mut passed, mut pending) = (IndexMap::new(), IndexMap::new(), vec![seed]);
    while let Some(store) = pending.pop() {
        if passed.insert((&store.array, store.result), store).is_none() {
            let array = step.array(store);
            for &(node, _) in array.maker.iter().chain(&array.readers) {
                if nodes.insert(node.index, node).is_none() {
                    pending.extend(node.traffic().filter_map(inside));
                }
            }
        }
    }
    let (mut passed_bytes, mut outer_bytes, mut largest_outer) = (0.0, 0.0, 1.0_f64);
    let mut counted = IndexSet::new();
    for (node, traffic) in nodes.values().flat_map(|node| node.traffic().map(move |it| (node, it))) {
        let bytes = node.runs * traffic.bytes as f64;
        if inside(traffic).is_some() {
            passed_bytes += bytes;
        } else if counted.insert((&traffic.array, traffic.result, traffic.kind == Access::Load)) {
            (outer_bytes, largest_outer) = (outer_bytes + bytes, largest_outer.max(elements(traffic)));
        }
    }
    let nodes = nodes.into_values().sorted_by_key(|node| node.index).collect();
    let passed = passed.into_values().collect();
    Group { layers: 1, nodes, passed, passed_bytes, outer_bytes, growth: elements(seed) / largest_outer }
}
