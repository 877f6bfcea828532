//! Names the files that people mistake for HLO text.

use hloprof_profile::TraceKind;

pub(super) const USE_THE_TEXT: &str = "Use the dump's file that ends in `after_optimizations.txt`";
const IS_A_TRACE: &str = "it seems to be a profiler's trace, not HLO. Give it to `hloprof import`";
const FROM_JAX: &str = "In JAX, save `jax.jit(f).lower(*args).compile().as_text()`";
const ARCHIVES: [(&str, &[u8]); 3] =
    [("zip", b"PK\x03\x04"), ("zstd", b"\x28\xb5\x2f\xfd"), ("bzip2", b"BZh9")];
/// Of a text with no `HloModule` line, what it is if it holds one of these.
const TEXTS: [(&[&str], &str, &str); 7] = [
    (&["stablehlo.", "mhlo.", "func.func", "module @"], "StableHLO or other MLIR", FROM_JAX),
    (
        &["BufferAssignment", "allocation 0: ", "Total bytes", "HloLiveRange"],
        "a buffer-assignment or memory file",
        USE_THE_TEXT,
    ),
    (&["\"computations\":"], "an HLO proto as JSON", "Use the binary or the text form of the proto"),
    (&["hloprof-profile"], "a profile", "Show it with `hloprof report`"),
    (&["{ lambda "], "a jaxpr", FROM_JAX),
    (&["; ModuleID", "target triple", ".target sm_"], "LLVM IR or PTX", USE_THE_TEXT),
    (&["digraph ", "<html", "<!DOCTYPE"], "a drawing or a page", USE_THE_TEXT),
];

/// For text in an encoding that is not read. The zeros among ASCII give it away.
pub(super) fn of_encoding(head: &[u8]) -> Option<&'static str> {
    match head {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some("it is in UTF-32. Save it as UTF-8"),
        [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..] => {
            Some("it seems to be UTF-16 with no byte-order mark. Save it as UTF-8")
        }
        _ => None,
    }
}

/// Each of XLA's starts with its field 1.
pub(super) fn may_be_proto(head: &[u8]) -> bool {
    head.starts_with(b"\n")
}

/// `head` is the file's start, and `decoded` that as text.
pub(super) fn of_bytes(head: &[u8], decoded: &str) -> Option<String> {
    if let Some(cause) = of_encoding(head) {
        return Some(cause.to_owned());
    }
    let archive = ARCHIVES.iter().find(|(_, magic)| head.starts_with(magic)).map(|(name, _)| *name);
    let is_tar = head.get(257..262) == Some(b"ustar");
    // A log may hold a terminal's colours, and a stray byte or two.
    let controls = decoded.chars().filter(|c| c.is_control() && !"\n\r\t\x08\x1b".contains(*c)).count();
    let is_binary = controls > 2 && controls * 100 > decoded.len();
    Some(match archive.or(is_tar.then_some("tar")) {
        Some(name) => format!(
            "it is a {name} archive. Unpack it first: only gzip and xz are read as they are. `hloprof import` takes the zip of nsys-jax"
        ),
        None if head.starts_with(b"ML\xefR") => format!("it is StableHLO bytecode, not HLO text. {FROM_JAX}"),
        None if is_binary && TraceKind::is_likely(head) => IS_A_TRACE.to_owned(),
        None if is_binary && !may_be_proto(head) => {
            format!("it is a binary file, not HLO text. {USE_THE_TEXT}")
        }
        None => return None,
    })
}

/// For a text in which no module starts. HLO needs no header, and may hold MLIR in its strings.
pub(super) fn of_text(text: &str) -> Option<String> {
    if text.trim().is_empty() {
        return Some("it is empty".to_owned());
    }
    if TraceKind::is_likely(text.as_bytes()) && !text.contains("hloprof-profile") {
        return Some(IS_A_TRACE.to_owned());
    }
    let (_, kind, advice) = TEXTS.iter().find(|(signs, ..)| signs.iter().any(|sign| text.contains(sign)))?;
    hlo_parser::Module::parse_leading(text).is_err().then(|| format!("it is {kind}, not HLO text. {advice}"))
}
