//! Protobuf's wire format as it is. prost's messages drop the fields that they do not know, and copy the rest.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

pub(crate) struct Field<'a> {
    pub tag: u32,
    /// With its key.
    pub whole: &'a [u8],
    /// That of a string or a message.
    pub value: Option<&'a [u8]>,
}

/// Takes the first field off `message`.
pub(crate) fn next_field<'a>(message: &mut &'a [u8]) -> Option<Field<'a>> {
    let start = *message;
    let (tag, wire_type) = decode_key(message).ok()?;
    let after_key = *message;
    skip_field(wire_type, tag, message, DecodeContext::default()).ok()?;
    let mut value = &after_key[..after_key.len() - message.len()];
    let is_delimited = wire_type == WireType::LengthDelimited && decode_varint(&mut value).is_ok();
    Some(Field { tag, whole: &start[..start.len() - message.len()], value: is_delimited.then_some(value) })
}

/// `None` if it is no message.
pub(crate) fn fields(mut message: &[u8]) -> Option<Vec<Field<'_>>> {
    std::iter::from_fn(|| (!message.is_empty()).then(|| next_field(&mut message))).collect()
}

pub(crate) fn values(message: &[u8], tag: u32) -> Option<impl Iterator<Item = &[u8]>> {
    Some(fields(message)?.into_iter().filter(move |field| field.tag == tag).filter_map(|field| field.value))
}

pub(crate) fn value(message: &[u8], tag: u32) -> Option<&[u8]> {
    values(message, tag)?.last()
}

/// The messages in the field `tag`, and the rest of `message` decoded.
pub(crate) fn apart<M: prost::Message + Default>(message: &[u8], tag: u32) -> Option<(Vec<&[u8]>, M)> {
    let (mut rest, mut kept, mut decoded) = (message, Vec::new(), M::default());
    while !rest.is_empty() {
        match next_field(&mut rest)? {
            field if field.tag == tag => kept.push(field.value?),
            field => decoded.merge(field.whole).ok()?,
        }
    }
    Some((kept, decoded))
}
