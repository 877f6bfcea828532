//! Names and describes the ops of a catalog.

use std::borrow::Cow;

use hlo_parser::{Instruction, OpClass};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::text::list;
use crate::work::work_of;
use crate::{Op, user_line, with_stand_ins};

/// Text that XLA did not print may give one name to several ops. Later ones add that of their place.
pub(crate) fn make_names_unique(ops: &mut [Op], listed: &[Instruction]) {
    let mut hashes = FxHashSet::with_capacity_and_hasher(ops.len(), FxBuildHasher);
    if listed.iter().all(|op| hashes.insert(op.name_hash())) {
        return;
    }
    let mut taken = FxHashSet::with_capacity_and_hasher(ops.len(), FxBuildHasher);
    let repeats: Vec<_> =
        (0..ops.len()).filter(|&index| !taken.insert(Cow::Borrowed(listed[index].name()))).collect();
    for index in repeats {
        let place = ops[index].fusion.map_or(listed[index].computation().name(), |id| &ops[id.index()].name);
        let mut name = format!("{}.{place}", ops[index].name);
        while !taken.insert(Cow::Owned(name.clone())) {
            name.push('_');
        }
        ops[index].name = name;
    }
}

/// The other name under which tools show an async op: for a start, that of the op that it wraps. For a
/// collective that XLA made synchronous again, that of the start that it had.
pub fn alias(op: Instruction) -> Option<String> {
    match op.class() {
        OpClass::AsyncStart if op.opcode() == "async-start" => {
            op.callees().next().map(|body| body.root().name().to_owned())
        }
        OpClass::Other => op.scheduling_name().filter(|name| name.contains("-start") && name != op.name()),
        _ => None,
    }
}

pub(crate) fn describe(op: &mut Op, instruction: Instruction) {
    op.alias = alias(instruction);
    op.shape = list(instruction.shape());
    op.scope = with_stand_ins(instruction).find_map(Instruction::op_name);
    op.source = with_stand_ins(instruction).find_map(user_line).map(|at| at.to_string());
    op.work = op.timing.is_in_place().then(|| work_of(instruction)).flatten();
}
