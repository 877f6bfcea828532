//! The binary protos in which XLA dumps a module, some of them with its arguments.

use prost::Message;

use crate::schema::hlo_proto::{COMPUTATIONS, INSTRUCTIONS, NAME};
use crate::wire::{fields, value, values};

/// In an `HloProto`, an `HloSnapshot`, an `HloUnoptimizedSnapshot` and its `HloInputs` alike.
const CONTENT: u32 = 1;
const ARGUMENTS: u32 = 2;
// Of a `LiteralProto`. Any other field holds its elements.
const SHAPE: u32 = 1;
const ELEMENTS: u32 = 10;
const NO_DATA: [u32; 4] = [SHAPE, ELEMENTS, 14, 34];
/// Those of `pred` and of 32-bit and 64-bit integers. The rest are packed as they lie in memory.
const VARINTS: [u32; 5] = [2, 4, 5, 6, 7];
// Of `PrimitiveType`.
const TUPLE: i32 = 13;
const TOKEN: i32 = 17;

/// An `HloModuleProto`, an `HloProto`, an `HloSnapshot` or an `HloUnoptimizedSnapshot`.
pub struct ProtoFile<'b> {
    /// A serialized `HloModuleProto`.
    pub module: &'b [u8],
    literals: Vec<&'b [u8]>,
}

/// One array of a snapshot's arguments.
#[derive(Debug, PartialEq, Eq)]
pub struct Argument {
    /// NumPy's name for its type. Raw bytes stand for those that NumPy lacks.
    pub dtype: &'static str,
    pub sizes: Vec<u64>,
    /// Row-major, and little-endian.
    pub bytes: Vec<u8>,
}

#[derive(prost::Message)]
struct Shape {
    #[prost(int32, tag = "2")]
    element_type: i32,
    #[prost(uint64, repeated, tag = "3")]
    sizes: Vec<u64>,
    #[prost(message, optional, tag = "5")]
    layout: Option<Layout>,
}

#[derive(prost::Message)]
struct Layout {
    #[prost(uint64, repeated, tag = "1")]
    minor_to_major: Vec<u64>,
}

/// The messages that wrap a module have the same numbers for other things, so only its content tells.
fn is_module(message: &[u8]) -> bool {
    let is_name = |name: &[u8]| str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
    let has_op = |computation| values(computation, INSTRUCTIONS)?.next().and_then(|op| value(op, NAME));
    value(message, NAME).is_none_or(is_name)
        && value(message, COMPUTATIONS).and_then(has_op).is_some_and(is_name)
}

impl<'b> ProtoFile<'b> {
    /// `None` if it is none of these, or cut short.
    pub fn read(bytes: &'b [u8]) -> Option<Self> {
        if is_module(bytes) {
            return Some(Self { module: bytes, literals: Vec::new() });
        }
        let (content, mut beside) = (value(bytes, CONTENT)?, values(bytes, ARGUMENTS)?);
        if is_module(content) {
            let first_partition = beside.next().and_then(|inputs| values(inputs, CONTENT));
            return Some(Self { module: content, literals: first_partition.into_iter().flatten().collect() });
        }
        value(content, CONTENT)
            .filter(|it| is_module(it))
            .map(|module| Self { module, literals: beside.collect() })
    }

    /// A snapshot's, with tuples flattened and tokens left out. Of several partitions, the first one's.
    pub fn arguments(&self) -> Result<Vec<Argument>, String> {
        let (mut all, mut waiting) = (Vec::new(), self.literals.iter().rev().copied().collect::<Vec<_>>());
        while let Some(literal) = waiting.pop() {
            let unreadable = || format!("its argument {} cannot be read", all.len());
            let shape = value(literal, SHAPE).and_then(|it| Shape::decode(it).ok()).ok_or_else(unreadable)?;
            match shape.element_type {
                TOKEN => {}
                TUPLE => waiting
                    .extend(values(literal, ELEMENTS).into_iter().flatten().collect::<Vec<_>>().iter().rev()),
                _ => all.push(argument(literal, shape).ok_or_else(unreadable)?),
            }
        }
        Ok(all)
    }
}

fn dtype(element_type: i32) -> (&'static str, usize) {
    match element_type {
        1 => ("|b1", 1),
        2 => ("|i1", 1),
        3 => ("<i2", 2),
        4 => ("<i4", 4),
        5 => ("<i8", 8),
        6 => ("|u1", 1),
        7 => ("<u2", 2),
        8 => ("<u4", 4),
        9 => ("<u8", 8),
        10 => ("<f2", 2),
        11 => ("<f4", 4),
        12 => ("<f8", 8),
        15 => ("<c8", 8),
        16 => ("|V2", 2),
        18 => ("<c16", 16),
        _ => ("|V1", 1),
    }
}

fn argument(literal: &[u8], shape: Shape) -> Option<Argument> {
    let ((dtype, width), mut bytes) = (dtype(shape.element_type), Vec::new());
    for field in fields(literal)?.into_iter().filter(|field| !NO_DATA.contains(&field.tag)) {
        let mut data = field.value?;
        while VARINTS.contains(&field.tag) && !data.is_empty() {
            bytes.extend(prost::encoding::decode_varint(&mut data).ok()?.to_le_bytes().get(..width)?);
        }
        bytes.extend(data);
    }
    let count = shape.sizes.iter().try_fold(1_u64, |count, &size| count.checked_mul(size))?;
    if count.checked_mul(width as u64)? != bytes.len() as u64 {
        return None;
    }
    let order = shape.layout.map(|layout| layout.minor_to_major).unwrap_or_default();
    if count > 0 && !order.iter().rev().is_sorted() {
        bytes = row_major(&bytes, width, &shape.sizes, &order)?;
    }
    Some(Argument { dtype, sizes: shape.sizes, bytes })
}

fn row_major(bytes: &[u8], width: usize, sizes: &[u64], minor_to_major: &[u64]) -> Option<Vec<u8>> {
    let (mut strides, mut stride) = (vec![None; sizes.len()], width);
    for &axis in minor_to_major {
        if strides.get_mut(axis as usize)?.replace(stride).is_some() {
            return None;
        }
        stride *= sizes[axis as usize] as usize;
    }
    let strides: Vec<_> = strides.into_iter().collect::<Option<_>>()?;
    let element = |mut number: usize| {
        let mut at = 0;
        for (&size, stride) in sizes.iter().zip(&strides).rev() {
            (at, number) = (at + number % size as usize * stride, number / size as usize);
        }
        &bytes[at..at + width]
    };
    Some((0..bytes.len() / width).flat_map(element).copied().collect())
}
