//! Writes a kernel's copies into the module, just before it.

use std::hash::{DefaultHasher, Hash, Hasher};

use hlo_parser::{Computation, Instruction, OpClass};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::alterations::Alteration;
use super::questions::CopyNumbers;
use super::trial::TRIAL_ANCHOR;
use crate::body::{Body, Draft, Flow, Input, Kernel, Node, NodeId, Type, bare_lines, code_attributes};
use crate::text::{added, control_predecessors, list};
use crate::{Cache, CopyKey, FusionCopy, STAMP_TARGET, Timing};

/// Renewing a destination of over this many elements for each update would take far longer than the scatter.
const SPARSE: u64 = 64;

pub(super) fn key(kernel: Instruction, body: &Body) -> CopyKey {
    let mut hasher = DefaultHasher::new();
    (attributes(kernel, body), body.code()).hash(&mut hasher);
    CopyKey(hasher.finish())
}

/// Those of the fusion that runs `body`. `None` for a lone copy, which XLA runs with no kernel of its own.
fn attributes(kernel: Instruction, body: &Body) -> Option<String> {
    let of_kernel = || kernel.fused_computation().map(|_| code_attributes(kernel));
    body.is_apart.then(|| ", kind=kLoop".to_owned()).or_else(of_kernel)
}

/// An operand that XLA may write into.
#[derive(Clone, Debug, PartialEq)]
struct Written<'m> {
    operand: usize,
    kind: Type<'m>,
    /// The output that then has its buffer: its place, and its type.
    output: Option<(usize, Type<'m>)>,
}

fn written<'m>(body: &Body<'m>) -> Vec<Written<'m>> {
    let first_buffer = |mut id: NodeId| {
        while let [destination] = body.destinations(body.owner(id)) {
            id = *destination;
        }
        body.owner(id)
    };
    let outputs = body.outputs();
    let destinations = (0..body.nodes.len()).flat_map(|id| body.destinations(id));
    let of_destination = |id: NodeId| {
        let Some(Input::Operand(operand)) = body.nodes[id].input else { return None };
        let is_update = |output| body.nodes[body.owner(output)].class() == OpClass::InPlace;
        let update = outputs.iter().find_position(|&&output| is_update(output) && first_buffer(output) == id);
        let output = update.map(|(place, &output)| (place, body.nodes[output].kind.clone()));
        Some(Written { operand, kind: body.nodes[id].kind.clone(), output })
    };
    let found = destinations.copied().map(first_buffer).filter_map(of_destination);
    found.sorted_by_key(|written| written.operand).dedup().collect()
}

/// What a kernel's copies write into, in place of its live operands.
pub(super) struct Scratch {
    pub bytes: u64,
    /// Each run gets a new one. A scatter's atomics are far faster where they change nothing, as in a
    /// destination that already holds the result, or whose sums have grown too large to take more.
    pub is_renewed: bool,
}

impl Scratch {
    pub fn of(kernel: Instruction, body: &Body) -> Self {
        let sizes = written(body)
            .into_iter()
            .filter_map(|it| kernel.operands().nth(it.operand)?.shape()?.byte_size());
        let is_dense = |scatter: &Node| {
            let [destination, updates] =
                [0, scatter.operands.len() - 1].map(|at| &body.nodes[scatter.operands[at]].kind);
            destination.elements() <= updates.elements().saturating_mul(SPARSE)
        };
        let is_renewed = body.nodes.iter().filter(|node| node.opcode == "scatter").any(is_dense);
        Self { bytes: sizes.fold(0, u64::saturating_add), is_renewed }
    }
}

/// Places a copy for each of `alterations`, as one `burst` of runs. Equal ones are placed once.
pub(super) fn copies<'m>(
    kernel: Kernel<'m>,
    flow: &Flow<'_, 'm>,
    alterations: &[Alteration],
    burst: &[Cache],
    draft: &mut Draft<'m>,
) -> (Vec<FusionCopy>, CopyNumbers) {
    let (rejected, allowed) = (&draft.options.budget.rejected, written(flow.body));
    let is_limited = draft.afforded.contains(&key(kernel.op, flow.body));
    let mut placer = Placer::new(kernel, Scratch::of(kernel.op, flow.body).is_renewed, draft);
    // A run that is not counted. It takes the first touch of the copies' output buffer.
    placer.make_scratch(flow.body, "warm");
    let warm_up = placer.run(flow.body, "warm");
    placer.draft.add(&warm_up, kernel, Timing::Scaffold);
    let (mut copies, mut numbers) = (Vec::<FusionCopy>::new(), CopyNumbers::default());
    for alteration in alterations {
        let altered = alteration.apply(flow);
        let key = key(kernel.op, &altered);
        if is_limited && !placer.draft.afforded.contains(&key) {
            continue;
        }
        let number = copies.iter().position(|copy| copy.key == key).unwrap_or(copies.len());
        let number = if rejected.contains(&key) {
            Err("XLA would not compile the copy that measures it")
        } else if written(&altered).iter().any(|it| !allowed.contains(it)) {
            Err("the copy that measures it would write over live data")
        } else {
            Ok(number)
        };
        if number == Ok(copies.len()) {
            copies.push(placer.copy(&altered, key, copies.len(), burst));
        }
        numbers.insert(alteration.clone(), number);
    }
    (copies, numbers)
}

struct Placer<'a, 'm> {
    kernel: Kernel<'m>,
    draft: &'a mut Draft<'m>,
    renews_scratch: bool,
    /// How the kernel's caller refers to each input.
    values: FxHashMap<Input<'m>, String>,
    last_run: Option<String>,
}

impl<'a, 'm> Placer<'a, 'm> {
    fn new(kernel: Kernel<'m>, renews_scratch: bool, draft: &'a mut Draft<'m>) -> Self {
        let values = (0..).map(Input::Operand).zip(kernel.op.operands().map(|it| it.to_string())).collect();
        Self { kernel, draft, renews_scratch, values, last_run: None }
    }

    /// Gives the copies a buffer of their own for each operand that `body` writes into.
    fn make_scratch(&mut self, body: &Body<'m>, role: &str) {
        for Written { operand, kind, .. } in written(body) {
            let live = list(self.kernel.op.operands().nth(operand));
            let name = self.insert_kept(&format!("{role}.scratch{operand}"), &format!("{kind} copy({live})"));
            self.draft.add(&name, self.kernel, Timing::Scaffold);
            self.values.insert(Input::Operand(operand), format!("%{name}"));
        }
    }

    fn insert(&mut self, role: impl std::fmt::Display, definition: &str) -> String {
        let name = self.draft.names.fresh(&added(self.kernel.op.name()), role);
        self.draft.editor.insert_before(self.kernel.op, &format!("%{name} = {definition}"));
        name
    }

    /// Defines the body of a run. `lines` gets its name, which starts the names of its `count` instructions.
    fn define(&mut self, role: &str, count: usize, lines: impl Fn(&str) -> Vec<String>) -> String {
        let callee =
            self.draft.names.fresh_prefix(&added(self.kernel.op.name()), format_args!("{role}.body"), count);
        self.draft.editor.define_before(self.kernel.op.computation(), &callee, &lines(&callee));
        callee
    }

    fn copy(&mut self, body: &Body<'m>, key: CopyKey, number: usize, burst: &[Cache]) -> FusionCopy {
        let mut runs = Vec::new();
        for (run, &cache) in burst.iter().enumerate() {
            let role = if run == 0 { format!("copy{number}") } else { format!("copy{number}run{run}") };
            if self.renews_scratch {
                self.make_scratch(body, &role);
            }
            if cache == Cache::Cold {
                self.flush(&format!("{role}.flush"));
            }
            runs.push(self.run(body, &role));
        }
        let op = self.draft.add(&runs[0], self.kernel, Timing::Copy);
        let (computations, calls) = self.on_its_own(body, &runs[0]);
        runs.into_iter().for_each(|name| self.draft.catalog.stamped.insert(self.kernel.op, name, op));
        FusionCopy { op, key, computations, calls }
    }

    /// Fills a buffer. A write leaves the cache as a real kernel's predecessor does at worst: dirty.
    fn flush(&mut self, role: &str) {
        let shape = format!("f32[{},1024]{{1,0}}", self.draft.options.budget.flush_bytes().div_ceil(4096));
        let callee = self.define(role, 2, |callee| {
            let fill = format!("ROOT %{callee}.1 = {shape} broadcast(%{callee}.0), dimensions={{}}");
            vec![format!("%{callee}.0 = f32[] constant(1)"), fill]
        });
        let name = self.insert_kept(role, &format!("{shape} fusion(), kind=kLoop, calls=%{callee}"));
        self.draft.add(&name, self.kernel, Timing::Scaffold);
    }

    /// XLA drops a fusion whose result nothing reads, unless it has a control edge.
    fn insert_kept(&mut self, role: &str, definition: &str) -> String {
        let control = control_predecessors(self.last_run.take());
        let name = self.insert(role, &format!("{definition}{control}"));
        self.last_run.insert(name).clone()
    }

    /// `define` gives the name of the computation, if one is needed.
    fn call(
        kernel: Instruction,
        body: &Body,
        operands: &[String],
        define: impl FnOnce() -> String,
    ) -> String {
        let (shape, operands) = (&body.nodes[body.root()].kind, list(operands));
        match attributes(kernel, body) {
            Some(attributes) => format!("{shape} fusion({operands}), calls=%{}{attributes}", define()),
            None => format!("{shape} copy({operands})"),
        }
    }

    fn run(&mut self, body: &Body<'m>, role: &str) -> String {
        let mut operands = Vec::new();
        for (input, kind) in body.inputs() {
            if !self.values.contains_key(input) {
                let definition = match input {
                    Input::Opaque { literal, .. } => format!("{kind} constant({literal})"),
                    Input::Operand(number) | Input::Reshaped(number, _) => {
                        format!("{kind} bitcast({})", self.values[&Input::Operand(*number)])
                    }
                };
                let name = self.insert(format_args!("input{}", self.values.len()), &definition);
                self.values.insert(input.clone(), format!("%{name}"));
            }
            operands.push(self.values[input].clone());
        }
        // XLA gives each fusion a computation of its own.
        let lines = |callee: &str| body.lines(callee, &|reducer| reducer.name().to_owned());
        let call = Self::call(self.kernel.op, body, &operands, || self.define(role, body.nodes.len(), lines));
        let name = self.insert_kept(role, &call);
        if !self.renews_scratch {
            self.pass_on_scratch(&name, role, body);
        }
        name
    }

    /// The next run writes into this one's result, as the buffer that it was given is used up.
    fn pass_on_scratch(&mut self, run: &str, role: &str, body: &Body<'m>) {
        for Written { operand, kind, output } in written(body) {
            let Some((place, output_kind)) = output else { continue };
            let mut name = run.to_owned();
            if body.nodes[body.root()].opcode == "tuple" {
                let element = format!("{output_kind} get-tuple-element(%{name}), index={place}");
                name = self.insert(format_args!("{role}.out{place}"), &element);
            }
            if output_kind != kind {
                name =
                    self.insert(format_args!("{role}.scratch{operand}"), &format!("{kind} bitcast(%{name})"));
            }
            self.values.insert(Input::Operand(operand), format!("%{name}"));
        }
    }

    /// The computations of a copy, and the instructions that call it on operands out of nowhere.
    fn on_its_own(&self, body: &Body<'m>, name: &str) -> (String, String) {
        let define = |name: &str, lines: Vec<String>| format!("%{name} {{\n{}\n}}\n", lines.join("\n"));
        let reducer_name = |reducer: Computation| format!("{name}.reducer{}", reducer.id().index());
        let reducers = body.nodes.iter().filter_map(|node| node.reducer).sorted_by_key(|it| it.id());
        let reducers = reducers.unique_by(|it| it.id());
        let mut computations: String = reducers.map(|it| define(&reducer_name(it), bare_lines(it))).collect();

        let (mut calls, mut operands) = (String::new(), Vec::new());
        for (number, (_, kind)) in body.inputs().enumerate() {
            calls += &format!(
                "%{name}.in{number} = {kind} custom-call(), custom_call_target=\"{STAMP_TARGET}\", \
                 api_version=API_VERSION_TYPED_FFI\n"
            );
            operands.push(format!("%{name}.in{number}"));
        }
        let call = Self::call(self.kernel.op, body, &operands, || {
            let callee = format!("{name}.body");
            computations += &define(&callee, body.lines(&callee, &reducer_name));
            callee
        });
        let control = control_predecessors([TRIAL_ANCHOR]);
        (computations, calls + &format!("%{name} = {call}{control}\n"))
    }
}
