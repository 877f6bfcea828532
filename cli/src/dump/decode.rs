//! From a file's bytes to text with plain line ends.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::UTF_8;
use hloprof_profile::TraceKind;

use super::lookalike;
use crate::files::about;
use crate::{Error, files, say};

/// By its start. A log may hold the control characters that colour or redraw a line.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(TraceKind::HEAD_BYTES)];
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
