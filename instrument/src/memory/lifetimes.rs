//! Follows the schedule, and finds from when to when each buffer is needed.

use std::ops::RangeInclusive;

use hlo_parser::{Computation, Instruction, InstructionId, Module, OpClass, Operand, Shape};
use rustc_hash::FxHashMap;

use super::Holding;
use crate::Error;
use crate::body::{destinations, outputs, owner};

const MOST_OPS: usize = 4_000_000;
const DEEPEST: usize = 100;

pub(super) struct Buffer<'m> {
    /// The first op to write it, and which of that op's results it is.
    pub op: Instruction<'m>,
    pub path: Vec<usize>,
    pub bytes: u64,
    pub holding: Holding,
    /// Op `n` reads at the moment `2n`, and writes at `2n + 1`.
    pub life: RangeInclusive<usize>,
    /// For a result in a donated argument's place: the moment at which that argument is last needed.
    pub takes_over: Option<usize>,
    pub is_donated: bool,
}

pub(super) struct Lifetimes<'m> {
    pub buffers: Vec<Buffer<'m>>,
    /// In the order in which they run. A loop's body is listed once.
    pub ops: Vec<Instruction<'m>>,
}

/// The buffer of each array in a value, by its path.
type Value = Vec<(Vec<usize>, usize)>;

fn part(value: &Value, path: &[usize]) -> Value {
    value.iter().filter_map(|(own, buffer)| Some((own.strip_prefix(path)?.to_vec(), *buffer))).collect()
}

fn tuple(parts: &[Value]) -> Value {
    let within = |(at, part): (usize, &Value)| {
        part.iter().map(|(path, buffer)| ([&[at], &path[..]].concat(), *buffer)).collect::<Value>()
    };
    parts.iter().enumerate().flat_map(within).collect()
}

/// The operand, and the path in it, that `op` writes its result at `path` into.
fn destination(op: Instruction, path: &[usize]) -> Option<(usize, Vec<usize>)> {
    let declared = op.aliases().unwrap_or_default().into_iter().find(|alias| alias.output_path == path);
    if let Some(alias) = declared {
        return Some((alias.input, alias.input_path));
    }
    let position = path.first().copied().unwrap_or(0);
    let Some(body) = op.fused_computation() else {
        return (position < destinations(op)).then_some((position, Vec::new()));
    };
    let written = outputs(body);
    let (mut inner, mut position) = match written.get(position) {
        Some(output) if written.len() > 1 => (owner(output.instruction), 0),
        _ => (owner(written.first()?.instruction), position),
    };
    let mut is_in_place = false;
    while position < destinations(inner) {
        (inner, position, is_in_place) = (owner(inner.operands().nth(position)?.instruction), 0, true);
    }
    Some((inner.parameter_number().filter(|_| is_in_place)?, Vec::new()))
}

/// Whether each element of that operand is needed only for the same element of the results.
fn reads_in_step(op: Instruction, operand: usize) -> bool {
    let Some(body) = op.fused_computation() else {
        return op.class() == OpClass::Elementwise || op.opcode() == "sort";
    };
    let mut reached = rustc_hash::FxHashSet::default();
    body.instructions().all(|inner| {
        let is_reached = inner.parameter_number() == Some(operand)
            || inner.operands().any(|it| reached.contains(&it.instruction.id()));
        reached.extend(is_reached.then(|| inner.id()));
        !is_reached || matches!(inner.class(), OpClass::Free | OpClass::Elementwise)
    })
}

#[derive(Default)]
struct Walk<'m> {
    buffers: Vec<Buffer<'m>>,
    /// For each buffer, the one that stands for it.
    joined: Vec<usize>,
    ops: Vec<Instruction<'m>>,
}

impl<'m> Walk<'m> {
    fn now(&self) -> usize {
        2 * self.ops.len() - 1
    }

    fn resolved(&self, mut buffer: usize) -> usize {
        while self.joined[buffer] != buffer {
            buffer = self.joined[buffer];
        }
        buffer
    }

    fn need(&mut self, buffer: usize, moment: usize) {
        let buffer = self.resolved(buffer);
        let life = &mut self.buffers[buffer].life;
        *life = moment.min(*life.start())..=moment.max(*life.end());
    }

    fn need_all(&mut self, value: &Value, moment: usize) {
        value.iter().for_each(|&(_, buffer)| self.need(buffer, moment));
    }

    /// `later` is written into the buffers of `first`.
    fn join(&mut self, first: &Value, later: &Value) {
        let by_path: FxHashMap<_, _> = first.iter().map(|(path, buffer)| (path, *buffer)).collect();
        for (&kept, gone) in later.iter().filter_map(|(path, buffer)| Some((by_path.get(path)?, *buffer))) {
            let (kept, gone) = (self.resolved(kept), self.resolved(gone));
            let (kept, gone) = (kept.min(gone), kept.max(gone));
            self.need(kept, *self.buffers[gone].life.end());
            self.joined[gone] = kept;
        }
    }

    fn allocate(&mut self, op: Instruction<'m>, path: &[usize], shape: &Shape) -> usize {
        let is_elsewhere = shape.is_on_host() || op.opcode() == "constant";
        let (bytes, life) =
            (shape.byte_size().filter(|_| !is_elsewhere).unwrap_or(0), self.now()..=self.now());
        let (holding, takes_over, is_donated) = Default::default();
        self.buffers.push(Buffer { op, path: path.to_vec(), bytes, holding, life, takes_over, is_donated });
        self.joined.push(self.joined.len());
        self.joined.len() - 1
    }

    /// With no `arguments`, it is the entry.
    fn run(&mut self, body: Computation<'m>, arguments: &[Value], depth: usize) -> Result<Value, Error> {
        if depth > DEEPEST || self.ops.len() > MOST_OPS {
            let cause = format!("its calls nest deeper than {DEEPEST}, or run over {MOST_OPS} ops");
            return Err(Error::CannotReplay(cause));
        }
        let mut values = FxHashMap::<InstructionId, Value>::default();
        for op in body.instructions() {
            self.ops.push(op);
            let of = |it: Operand| values.get(&it.instruction.id()).map(|value| part(value, it.path));
            let operands: Vec<_> = op.operands().map(|it| of(it).unwrap_or_default()).collect();
            let given = op.parameter_number().and_then(|number| arguments.get(number));
            let value = given.map_or_else(|| self.pass(op, &operands, depth), |it| Ok(it.clone()))?;
            values.insert(op.id(), value);
        }
        let result = values.remove(&body.root().id()).unwrap_or_default();
        self.need_all(&result, self.now());
        Ok(result)
    }

    fn pass(&mut self, op: Instruction<'m>, operands: &[Value], depth: usize) -> Result<Value, Error> {
        let first = operands.first().cloned().unwrap_or_default();
        let result_slot = usize::from(!op.opcode().starts_with("copy-"));
        Ok(match (op.class(), op.opcode()) {
            (_, "tuple") => tuple(operands),
            (_, "get-tuple-element") => part(
                &first,
                &op.numbers("index").unwrap_or_default().iter().map(|&at| at as usize).collect::<Vec<_>>(),
            ),
            (_, "bitcast" | "opt-barrier" | "add-dependency" | "domain") | (OpClass::AsyncUpdate, _) => first,
            (_, "while") => {
                let is_body = |it: &Computation| {
                    op.attribute("body").is_some_and(|name| name.trim_start_matches('%') == it.name())
                };
                for callee in op.callees() {
                    let result = self.run(callee, operands, depth + 1)?;
                    self.join(&first, &if is_body(&callee) { result } else { Value::new() });
                }
                self.need_all(&first, self.now());
                first
            }
            (OpClass::ControlFlow, opcode) => {
                let mut result = None;
                for (number, branch) in op.callees().enumerate() {
                    let arguments =
                        if opcode == "conditional" { operands.get(number + 1..) } else { Some(operands) };
                    let own = self.run(branch, arguments.unwrap_or_default(), depth + 1)?;
                    self.join(result.get_or_insert_with(|| own.clone()), &own);
                }
                result.unwrap_or_default()
            }
            (OpClass::AsyncDone, _) => {
                self.need_all(&first, self.now());
                let has_slots = op.operands().next().and_then(Operand::shape) != op.shape();
                if has_slots { part(&first, &[result_slot]) } else { first }
            }
            (class, _) => {
                // Most starts hand their operands on to their done, in a slot beside that of the result.
                let is_start = class == OpClass::AsyncStart && op.opcode() != "all-reduce-start";
                let handed_on = tuple(operands);
                self.work(op, operands, |path| {
                    let rest = path.strip_prefix(&[1 - result_slot]).filter(|_| is_start)?;
                    handed_on.iter().find(|(own, _)| own == rest || rest.is_empty()).map(|it| it.1)
                })?
            }
        })
    }

    fn work(
        &mut self,
        op: Instruction<'m>,
        operands: &[Value],
        handed_on: impl Fn(&[usize]) -> Option<usize>,
    ) -> Result<Value, Error> {
        let (shape, mut value) =
            (op.shape().ok_or_else(|| Error::NoShape(op.name().to_owned()))?, Value::new());
        let mut new_sizes = Vec::new();
        for (path, leaf) in shape.leaves() {
            let in_place = destination(op, &path).and_then(|(at, path)| part(operands.get(at)?, &path).pop());
            let buffer = handed_on(&path).or(in_place.map(|it| it.1)).unwrap_or_else(|| {
                new_sizes.extend(leaf.byte_size().zip(leaf.element_count()));
                self.allocate(op, &path, leaf)
            });
            value.push((path, buffer));
        }
        self.need_all(&value, self.now());
        for (number, (operand, read)) in op.operands().zip(operands).enumerate() {
            // A result may take the place of an operand that nothing else needs.
            let size = operand.shape().and_then(|it| it.byte_size().zip(it.element_count()));
            let gives_way = size.is_some_and(|size| new_sizes.contains(&size)) && reads_in_step(op, number);
            self.need_all(read, self.now() - usize::from(gives_way));
        }
        Ok(value)
    }
}

impl<'m> Lifetimes<'m> {
    pub fn of(module: &'m Module) -> Result<Self, Error> {
        let mut walk = Walk::default();
        let result = walk.run(module.entry(), &[], 0)?;
        let end = walk.now();
        let is_argument = |it: &Buffer| {
            it.op.parameter_number().is_some() && it.op.computation().id() == module.entry().id()
        };
        let mut arguments = FxHashMap::default();
        for (at, buffer) in walk.buffers.iter_mut().enumerate().filter(|(_, it)| is_argument(it)) {
            (buffer.holding, buffer.life) = (Holding::Argument, 0..=*buffer.life.end());
            arguments.insert((buffer.op.parameter_number(), buffer.path.clone()), at);
        }
        let aliases = module.aliases().unwrap_or_default();
        let donors: FxHashMap<_, _> =
            aliases.iter().map(|it| (&it.output_path, (Some(it.input), it.input_path.clone()))).collect();
        for (path, buffer) in &result {
            let buffer = walk.resolved(*buffer);
            if walk.buffers[buffer].holding != Holding::Temporary {
                continue;
            }
            let donor = donors.get(path).and_then(|key| arguments.get(key)).map(|&at| &mut walk.buffers[at]);
            let takes_over = donor.map(|donor| {
                donor.is_donated = true;
                *donor.life.end()
            });
            let buffer = &mut walk.buffers[buffer];
            (buffer.holding, buffer.takes_over) = (Holding::Result, takes_over);
            // XLA has made sure that the two fit in one buffer.
            buffer.life = takes_over.map_or(0, |at| (at + 1).min(end)).max(*buffer.life.start())..=end;
        }
        let Walk { buffers, joined, ops } = walk;
        let kept =
            buffers.into_iter().zip(joined).enumerate().filter(|(at, (it, own))| at == own && it.bytes > 0);
        let held = |mut buffer: Buffer<'m>| {
            if buffer.holding == Holding::Argument && !buffer.is_donated {
                buffer.life = 0..=end;
            }
            buffer
        };
        Ok(Self { buffers: kept.map(|(_, (buffer, _))| held(buffer)).collect(), ops })
    }
}
