//! The profile's file: JSON that names its format and version.

use std::io::{self, Read};

use encoding_rs::UTF_8;
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use serde::{Deserialize, Serialize};

use crate::{Profile, Timeline};

const FORMAT: &str = "hloprof-profile";
pub const FORMAT_VERSION: u32 = 6;
pub const LARGEST_UNPACKED: u64 = 1 << 30;
const GZIP: &[u8] = b"\x1f\x8b";
/// Four times the memory that `xz -9` needs to unpack.
const XZ_KIB: u32 = 256 << 10;
const XZ: &[u8] = b"\xfd7zXZ\0";

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("not an hloprof profile; make one with `hloprof run -o FILE`")]
    NotAProfile,
    #[error(
        "the profile has format version {0}, and this hloprof reads up to version {FORMAT_VERSION}; upgrade hloprof"
    )]
    UnknownVersion(u32),
    #[error("the profile is damaged: {0}")]
    Damaged(String),
}

fn damaged(cause: impl ToString) -> FileError {
    FileError::Damaged(cause.to_string())
}

/// What reads `packed` unpacked, if its `head` is that of gzip or xz. Otherwise `packed` itself.
pub fn unpacking<'r>(head: &[u8], packed: Box<dyn Read + 'r>) -> Box<dyn Read + 'r> {
    match head {
        _ if head.starts_with(GZIP) => Box::new(MultiGzDecoder::new(packed)),
        _ if head.starts_with(XZ) => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(io::BufReader::new(packed), true, XZ_KIB))
        }
        _ => packed,
    }
}

/// `None` if it is packed with neither gzip nor xz.
pub fn unpacked(packed: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if !packed.starts_with(GZIP) && !packed.starts_with(XZ) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    unpacking(packed, Box::new(packed)).take(LARGEST_UNPACKED + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_UNPACKED {
        return Err(io::Error::other("it unpacks to more than 1 GiB"));
    }
    Ok(Some(bytes))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed).expect("both are in memory");
    packed
}

#[derive(Serialize)]
struct Envelope<'a> {
    format: &'static str,
    version: u32,
    written_by: &'static str,
    #[serde(flatten)]
    profile: &'a Profile,
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Profile {
    pub fn to_bytes(&self) -> Vec<u8> {
        let written_by = concat!("hloprof ", env!("CARGO_PKG_VERSION"));
        let envelope = Envelope { format: FORMAT, version: FORMAT_VERSION, written_by, profile: self };
        let mut bytes = serde_json::to_vec(&envelope).expect("a profile holds only what JSON can");
        bytes.push(b'\n');
        bytes
    }

    /// Whether a file that begins so, once unpacked, may be one. Another tool may have put its keys in another order.
    pub fn may_begin_with(head: &[u8]) -> bool {
        let (text, keys) =
            (UTF_8.decode(head).0, serde_json::to_value(Self::new(Vec::new())).unwrap_or_default());
        let first_key = || text.trim_start().strip_prefix('{')?.split('"').nth(1);
        first_key()
            .is_some_and(|key| ["format", "version", "written_by"].contains(&key) || keys.get(key).is_some())
    }

    /// It may have been packed with gzip.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let inside = unpacked(bytes).map_err(damaged)?;
        let (text, encoding, has_invalid_bytes) = UTF_8.decode(inside.as_deref().unwrap_or(bytes));
        let begins_as_ours = || text.chars().take(100).collect::<String>().contains(FORMAT);
        match serde_json::from_str::<Header>(&text) {
            Ok(header) if header.format != FORMAT => Err(FileError::NotAProfile),
            Ok(header) if !(1..=FORMAT_VERSION).contains(&header.version) => {
                Err(FileError::UnknownVersion(header.version))
            }
            Ok(_) if has_invalid_bytes => {
                let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
                Err(damaged(format!("it is not valid {} near byte {at}", encoding.name())))
            }
            // Each version has only added fields that may be null, and a missing one reads as null.
            Ok(_) => serde_json::from_str(&text).map_err(damaged).and_then(Self::checked),
            Err(error) if begins_as_ours() => Err(damaged(error)),
            Err(_) => Err(FileError::NotAProfile),
        }
    }

    fn checked(self) -> Result<Self, FileError> {
        for module in &self.modules {
            for run in &module.runs {
                if let Some(fault) = run.timeline.as_ref().and_then(Timeline::fault) {
                    return Err(damaged(format!("{} on {}: {fault}", module.name, run.device)));
                }
            }
        }
        Ok(self)
    }
}
