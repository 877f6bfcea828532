//! From a file's bytes to text with plain line ends.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use flate2::read::MultiGzDecoder;
use hlo_parser::MAX_BYTES;

use super::{TRUNCATED, lookalike};
use crate::files::about;
use crate::{Error, files, say};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Enough to tell text from anything else, so that a large binary file is refused unread.
const HEAD_BYTES: u64 = 4096;

fn head_of(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

pub(super) fn text_of(path: &Path) -> Result<String, Error> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => about(path, format!("{TRUNCATED}: its gzip stream ends early")),
        _ => files::cannot_read(path, error),
    };
    let too_large = || about(path, format!("it is larger than the limit of {} GiB", MAX_BYTES >> 30));
    let size =
        path.metadata().ok().filter(|_| !files::is_standard_stream(path)).map_or(0, |found| found.len());
    if size > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let mut reader = files::open(path).map_err(unreadable)?;
    let mut bytes = head_of(&mut reader).map_err(unreadable)?;
    if bytes.starts_with(&GZIP) {
        reader = Box::new(MultiGzDecoder::new(Cursor::new(bytes).chain(reader)));
        bytes = head_of(&mut reader).map_err(unreadable)?;
    }
    if let Some(cause) = lookalike::of_bytes(&bytes, &UTF_8.decode(&bytes).0) {
        return Err(about(path, cause));
    }
    bytes.reserve(size as usize);
    reader.take((MAX_BYTES + 1 - bytes.len()) as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    decoded(path, bytes)
}

/// By its start. A log may hold the control characters that colour or redraw a line.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(HEAD_BYTES as usize)];
    let is_binary =
        |c: char| c.is_ascii_control() && !c.is_whitespace() && !matches!(c, '\x1b' | '\x1a' | '\x08');
    lookalike::of_encoding(head).is_some() || !UTF_8.decode(head).0.contains(is_binary)
}

/// As UTF-8, unless a byte-order mark says UTF-16.
pub(crate) fn decoded(path: &Path, bytes: Vec<u8>) -> Result<String, Error> {
    if let Some(cause) = lookalike::of_encoding(&bytes) {
        return Err(about(path, cause));
    }
    let (text, encoding, has_invalid_bytes) = UTF_8.decode(&bytes);
    // XLA prints ASCII alone, so such bytes are in a log line, a comment or a path, and the rest is of use.
    if has_invalid_bytes {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        let cause = format!("line {line} is not valid {}, so some characters are lost", encoding.name());
        say("warning", &format!("{}: {cause}. Save the file as UTF-8", files::title(path)));
    }
    Ok(with_plain_line_ends(match text {
        // A copy would add a fifth to the time of `instrument`.
        Cow::Borrowed(same) if same.len() == bytes.len() => {
            String::from_utf8(bytes).expect("it was decoded as UTF-8")
        }
        text => text.into_owned(),
    }))
}

fn with_plain_line_ends(text: String) -> String {
    if memchr::memchr(b'\r', text.as_bytes()).is_none() {
        text
    } else if text.contains('\n') {
        // A bare `\r` here is a progress bar's, in a log.
        text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    } else {
        text.replace('\r', "\n")
    }
}
