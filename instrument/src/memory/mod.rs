//! How much device memory a step needs, and which arrays hold it, from the schedule alone.

mod lifetimes;
mod packing;

use hlo_parser::Module;
use itertools::Itertools;

use self::lifetimes::{Buffer, Lifetimes};
use crate::arrays::describe;
use crate::{Array, Error, user_line, with_stand_ins};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holding {
    Argument,
    Result,
    #[default]
    Temporary,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveArray {
    pub array: Array,
    pub holding: Holding,
    pub bytes: u64,
}

/// On one device, and without constants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPeak {
    /// What XLA would allocate: the arguments, the results that share no buffer with one, and a heap for the rest.
    pub bytes: u64,
    /// The op during which the most is alive, and its line.
    pub op: String,
    pub source: Option<String>,
    /// Those that are alive then, the largest first. They leave gaps, so they add up to at most `bytes`.
    pub arrays: Vec<LiveArray>,
    /// The most that is alive during each op, in their order.
    pub alive_bytes: Vec<u64>,
}

/// ```
/// let module = hlo_parser::Module::parse(
///     "HloModule m, is_scheduled=true
///      ENTRY e { p = f32[] parameter(0)  wide = f32[1024] broadcast(p), dimensions={}
///                ROOT first = f32[1] slice(wide), slice={[0:1]} }",
/// )?;
/// let peak = hloprof_instrument::memory_peak(&module)?;
/// assert_eq!((peak.bytes, peak.arrays[0].array.name.as_str()), (4104, "wide"));
/// assert_eq!(peak.alive_bytes[1..], [4100, 4104]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn memory_peak(module: &Module) -> Result<MemoryPeak, Error> {
    if !module.is_scheduled() {
        return Err(Error::Unscheduled);
    }
    let Lifetimes { buffers, ops } = Lifetimes::of(module)?;
    let (moment, _) = packing::fullest(buffers.iter());
    let live = |buffer: &Buffer| {
        let result = buffer.path.first().map(|&at| at as u32);
        let array = Array { result, ..describe(buffer.op, buffer.op.name(), &buffer.path) };
        LiveArray { array, holding: buffer.holding, bytes: buffer.bytes }
    };
    let alive = buffers.iter().filter(|buffer| buffer.life.contains(&moment));
    let op = ops[moment / 2];
    Ok(MemoryPeak {
        bytes: packing::allocated(&buffers),
        op: op.name().to_owned(),
        source: with_stand_ins(op).find_map(user_line).map(|line| line.to_string()),
        arrays: alive.sorted_by_key(|buffer| std::cmp::Reverse(buffer.bytes)).map(live).collect(),
        alive_bytes: packing::by_op(&buffers, ops.len()),
    })
}
