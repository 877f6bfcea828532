//! From the text form of XLA's protos to the binary one.
//!
//! That takes their definitions, which change with each XLA. jaxlib has no call for them, but its library holds them.

use std::fs;
use std::path::Path;

use memchr::memmem;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};

use super::jaxlib;

const HLO: &str = "xla/service/hlo.proto";
/// A file's definitions begin with its name, and end with its syntax.
const LAST_FIELD: &[u8] = b"\x62\x06proto3";

/// By its first field, below any comments.
pub(super) fn message_of(text: &str) -> Option<&'static str> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let (field, rest) = first.split_at(first.find([':', '{', ' '])?);
    let has =
        |field: &str| [" {", ": {", "{"].iter().any(|opening| text.contains(&format!("{field}{opening}")));
    let message = match (field, rest.trim_start_matches([':', ' ']).chars().next()?) {
        ("hlo", '{') => "xla.HloSnapshot",
        ("hlo_module", '{') if has("partitions") => "xla.HloUnoptimizedSnapshot",
        ("hlo_module", '{') => "xla.HloProto",
        ("name" | "entry_computation_name", '"') => "xla.HloModuleProto",
        _ => return None,
    };
    has("computations").then_some(message)
}

fn define(pool: &mut DescriptorPool, name: &str, library: &[u8]) -> Option<()> {
    if pool.get_file_by_name(name).is_some() {
        return Some(());
    }
    let start = [&[b'\n', name.len() as u8], name.as_bytes(), b"\x12"].concat();
    let rest = &library[memmem::find(library, &start)?..];
    let encoded = &rest[..memmem::find(rest, LAST_FIELD)? + LAST_FIELD.len()];
    let file = prost_reflect::prost_types::FileDescriptorProto::decode(encoded).ok()?;
    file.dependency.iter().try_for_each(|name| define(pool, name, library))?;
    pool.add_file_descriptor_proto(file).ok()
}

fn definitions(python: Option<&Path>) -> Result<DescriptorPool, String> {
    let folder = jaxlib::folder(python)?;
    let files = fs::read_dir(&folder).into_iter().flatten().flatten();
    let largest = files.max_by_key(|file| file.metadata().map_or(0, |found| found.len()));
    // The global pool has Google's own types.
    let mut pool = DescriptorPool::global();
    let defined = largest.and_then(|file| define(&mut pool, HLO, &fs::read(file.path()).ok()?));
    defined.map(|()| pool).ok_or_else(|| {
        format!(
            "the jaxlib in {} does not show how XLA's protos are defined. Use the binary form",
            folder.display()
        )
    })
}

/// The library's parser recurses with no limit.
fn nests_too_deep(text: &str) -> bool {
    let (mut depth, mut closer, mut is_escaped) = (0_usize, None, false);
    text.bytes().any(|byte| {
        match (closer, byte) {
            (None, b'"' | b'\'') => closer = Some(byte),
            (None, b'#') => closer = Some(b'\n'),
            (None, b'{' | b'<') => depth += 1,
            (None, b'}' | b'>') => depth = depth.saturating_sub(1),
            _ if closer == Some(byte) && (!is_escaped || byte == b'\n') => closer = None,
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
        depth > hlo_parser::MAX_NESTING
    })
}

pub(super) fn encoded(text: &str, message: &str, python: Option<&Path>) -> Result<Vec<u8>, String> {
    if nests_too_deep(text) {
        return Err(format!("it nests deeper than the limit of {} levels", hlo_parser::MAX_NESTING));
    }
    let kind = definitions(python)?
        .get_message_by_name(message)
        .ok_or_else(|| format!("this jaxlib has no {message}"))?;
    let parsed = DynamicMessage::parse_text_format(kind, text).map_err(|error| {
        format!("it is an {message} in text form that is damaged, cut short, or of another XLA than this jaxlib's: {error}")
    })?;
    Ok(parsed.encode_to_vec())
}
