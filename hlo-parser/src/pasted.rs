//! Mends what happens to HLO on its way through a web page, a chat or a bug report.

/// Text that XLA can read, with the lines that it had.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Mended {
    pub text: String,
    /// Each attribute that was dropped, as `...` stood in it, with its line from 0. `...` itself stands for what had no name.
    pub elided: Vec<(usize, String)>,
}

const ELLIPSES: [&str; 2] = ["...", "…"];
const MAY_BE_EMPTY: [&str; 3] = ["metadata", "backend_config", "frontend_attributes"];

fn plain(c: char) -> Option<char> {
    match c {
        '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' | '\u{ad}' => None,
        '“' | '”' => Some('"'),
        _ if c.is_whitespace() && !c.is_ascii() => Some(' '),
        _ => Some(c),
    }
}

/// Each character of `line`, with its place and whether it is in a string.
fn with_strings(line: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let (mut closer, mut is_escaped) = (None, false);
    line.char_indices().map(move |(at, c)| {
        let is_inside = closer.is_some();
        closer = match (closer, c) {
            (None, '"') => Some('"'),
            (None, '“') => Some('”'),
            (Some(closer), _) if c == closer && !is_escaped => None,
            _ => closer,
        };
        is_escaped = c == '\\' && !is_escaped;
        (at, c, is_inside && closer.is_some())
    })
}

/// The attribute that `text` starts with: its length, its key, and whether it has an ellipsis.
fn attribute(text: &str) -> Option<(usize, &str, bool)> {
    let start = text.trim_start();
    let after_key = start.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-".contains(c));
    let (key, value) = (&start[..start.len() - after_key.len()], after_key.strip_prefix('=')?);
    let (mut depth, mut is_elided, mut end) = (0_usize, false, value.len());
    for (at, c, _) in with_strings(value).filter(|it| !it.2) {
        match c {
            ',' | ' ' | ')' | ']' | '}' if depth == 0 => {
                end = at;
                break;
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => is_elided |= ELLIPSES.iter().any(|it| value[at..].starts_with(it)),
        }
    }
    Some((text.len() - value.len() + end, key, is_elided))
}

/// As [`attribute`], for an ellipsis in place of some.
fn gap(text: &str) -> Option<(usize, &str, bool)> {
    let rest = ELLIPSES.iter().find_map(|it| text.trim_start().strip_prefix(it))?;
    Some((text.len() - rest.len(), "...", true))
}

impl Mended {
    /// `None` if there is nothing to mend. Strings stay as they are, and so does the `{...}` of a literal.
    pub fn of(text: &str) -> Option<Self> {
        let has_dots = |line: &str| memchr::memmem::find(line.as_bytes(), b"...").is_some();
        if text.is_ascii() && !has_dots(text) {
            return None;
        }
        let (mut mended, mut copied, mut end) = (Self::default(), 0, 0);
        for (number, line) in text.split('\n').enumerate() {
            let start = end;
            end += line.len() + 1;
            if let Some(new) = (!line.is_ascii() || has_dots(line))
                .then(|| mended.line(line, number))
                .filter(|new| new != line)
            {
                mended.text.extend([&text[copied..start], &new]);
                copied = start + line.len();
            }
        }
        (copied > 0).then(|| Self { text: mended.text + &text[copied..], ..mended })
    }

    fn line(&mut self, line: &str, number: usize) -> String {
        let plain = |(_, c, is_quoted)| if is_quoted { Some(c) } else { plain(c) };
        let line: String = with_strings(line).filter_map(plain).collect();
        let mut note = |what: &str| self.elided.push((number, what.to_owned()));
        if ELLIPSES.contains(&line.trim()) {
            note("...");
            return String::new();
        }
        let (mut kept, mut copied, mut seen) = (String::new(), 0, 0);
        let is_header = line.contains("HloModule ");
        // An op may go on in a new line, after the comma.
        if let Some((length, key, true)) = attribute(&line).filter(|it| MAY_BE_EMPTY.contains(&it.1)) {
            (kept, copied, seen) = (format!("{key}={{}}"), length, length);
            note(key);
        }
        for (at, ..) in with_strings(&line).filter(|&(_, c, is_quoted)| c == ',' && !is_quoted) {
            let rest = &line[at + 1..];
            let found = || attribute(rest).or_else(|| gap(rest).filter(|_| is_header));
            let Some((length, key, is_elided)) = (at >= seen).then(found).flatten() else { continue };
            seen = at + 1 + length;
            if is_elided && key != "literal" {
                kept += &line[copied..at];
                copied = seen;
                note(key);
            }
        }
        kept += &line[copied..];
        let before = ELLIPSES.iter().find_map(|it| kept.trim_end().strip_suffix(it));
        let before = before.filter(|it| it.ends_with([' ', ',']) && (is_header || it.contains('=')));
        before.inspect(|_| note("...")).map_or(&kept[..], |it| it.trim_end_matches([' ', ','])).to_owned()
    }
}
