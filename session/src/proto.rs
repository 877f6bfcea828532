//! The few names that are read from XLA's `HloModuleProto`. The field numbers are those of `hlo.proto`.

use prost::Message;
use rustc_hash::FxHashMap;

#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct Module {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
}

#[derive(Message)]
struct Computation {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<Instruction>,
    #[prost(int64, tag = "5")]
    id: i64,
    #[prost(int64, tag = "6")]
    root_id: i64,
}

#[derive(Message)]
struct Instruction {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    opcode: String,
    #[prost(int64, tag = "35")]
    id: i64,
    #[prost(int64, repeated, tag = "38")]
    called_computation_ids: Vec<i64>,
}

/// XLA's own parser would log warnings of an autotuner's trial module.
pub fn module_name(proto: &[u8]) -> String {
    Named::decode(proto).unwrap_or_default().name
}

/// For each async start, the op in it.
pub(crate) fn wrapped_ops(proto: &[u8]) -> FxHashMap<String, String> {
    let computations = Module::decode(proto).unwrap_or_default().computations;
    let by_id: FxHashMap<_, _> = computations.iter().map(|it| (it.id, it)).collect();
    let wrapped = |start: &Instruction| {
        let callee = by_id.get(start.called_computation_ids.first()?)?;
        let root = callee.instructions.iter().find(|op| op.id == callee.root_id)?;
        Some((start.name.clone(), root.name.clone()))
    };
    let ops = computations.iter().flat_map(|computation| &computation.instructions);
    ops.filter(|op| op.opcode == "async-start").filter_map(wrapped).collect()
}
