//! XLA's own encoding of a module, which XProf needs and which only XLA can make from the text.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use hloprof_instrument::round_trip::LITERAL_TARGET;
use prost::encoding::{WireType, bytes, encode_key, encode_varint, int32};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::file::{gzip, unpacked};
use crate::wire::{Field, fields, value, values};

// Field numbers in `hlo.proto`: of a module, of a computation, and of an instruction.
pub(crate) const COMPUTATIONS: u32 = 3;
pub(crate) const INSTRUCTIONS: u32 = 2;
pub(crate) const NAME: u32 = 1;
const OPCODE: u32 = 2;
const METADATA: u32 = 7;
const LITERAL: u32 = 8;
const CUSTOM_CALL_TARGET: u32 = 28;
/// Of an instruction's metadata.
const STACK_FRAME_ID: u32 = 15;
/// `spmd_output_sharding` and `spmd_parameters_shardings`.
const SHARDINGS: [u32; 2] = [12, 14];
const LARGEST_LITERAL: usize = 256;

/// An `HloModuleProto` without its large constants, packed with gzip and then base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HloProto(String);

impl HloProto {
    /// `None` if `serialized` is no protocol buffer.
    pub fn new(serialized: &[u8]) -> Option<Self> {
        let parts = edited(serialized, COMPUTATIONS, &|it| edited(it, INSTRUCTIONS, &without_large_literal))?;
        Some(Self(BASE64_STANDARD.encode(gzip(&parts.concat()))))
    }

    /// The fields that say how a program's arguments and results lie on its devices, which HLO text lacks.
    /// Appended to another module's bytes, they become that module's.
    pub fn shardings(serialized: &[u8]) -> Option<Vec<u8>> {
        let kept = fields(serialized)?.into_iter().filter(|field| SHARDINGS.contains(&field.tag));
        Some(kept.flat_map(|field| field.whole).copied().collect())
    }

    /// Makes `parsed`, which XLA read from [`hloprof_instrument::round_trip`]'s text, fit for the hook: it
    /// gets the literals of `original`. The module is the concatenation of the parts, which copy no literal.
    pub fn for_the_hook<'a>(parsed: &'a [u8], original: &'a [u8]) -> Option<Vec<Cow<'a, [u8]>>> {
        let mut literals = FxHashMap::default();
        for computation in values(original, COMPUTATIONS)? {
            let place = value(computation, NAME)?;
            for op in values(computation, INSTRUCTIONS)? {
                if let Some(literal) = fields(op)?.into_iter().find(|field| field.tag == LITERAL) {
                    let key = [LITERAL_TARGET.as_bytes(), place, b"/", value(op, NAME)?].concat();
                    literals.insert(key, literal.whole);
                }
            }
        }
        // Of a field that is given twice, the last value holds.
        let (mut no_frame, mut frameless, mut constant) = (Vec::new(), Vec::new(), Vec::new());
        // XLA keeps the stack frames of the module that is replaced, and logs each op that is not in them.
        int32::encode(STACK_FRAME_ID, &0, &mut no_frame);
        bytes::encode(METADATA, &no_frame, &mut frameless);
        bytes::encode(OPCODE, &b"constant".to_vec(), &mut constant);
        let completed = |op: &'a [u8]| {
            let mut parts = vec![op.into(), frameless.clone().into()];
            if let Some(mark) =
                value(op, CUSTOM_CALL_TARGET).filter(|it| it.starts_with(LITERAL_TARGET.as_bytes()))
            {
                parts.extend([constant.clone().into(), Cow::Borrowed(*literals.get(mark)?)]);
            }
            Some(parts)
        };
        edited(parsed, COMPUTATIONS, &|it| edited(it, INSTRUCTIONS, &completed))
    }

    /// `None` if it is damaged.
    pub fn serialized(&self) -> Option<Vec<u8>> {
        unpacked(&BASE64_STANDARD.decode(&self.0).ok()?).ok()?
    }
}

type Parts<'a> = Vec<Cow<'a, [u8]>>;

/// `message` with `edit` applied to each message in its field `tag`.
fn edited<'a>(
    message: &'a [u8],
    tag: u32,
    edit: &dyn Fn(&'a [u8]) -> Option<Parts<'a>>,
) -> Option<Parts<'a>> {
    let mut parts = Parts::new();
    for field in fields(message)? {
        let Some(inner) = field.value.filter(|_| field.tag == tag) else {
            parts.push(field.whole.into());
            continue;
        };
        let (inner, mut head) = (edit(inner)?, Vec::new());
        encode_key(tag, WireType::LengthDelimited, &mut head);
        encode_varint(inner.iter().map(|part| part.len() as u64).sum(), &mut head);
        parts.extend([head.into()].into_iter().chain(inner));
    }
    Some(parts)
}

fn without_large_literal(op: &[u8]) -> Option<Parts<'_>> {
    let is_kept = |field: &Field| field.tag != LITERAL || field.whole.len() <= LARGEST_LITERAL;
    Some(fields(op)?.into_iter().filter(is_kept).map(|field| field.whole.into()).collect())
}
