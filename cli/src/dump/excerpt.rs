//! Finds a module among log lines and Markdown.

use memchr::memmem;

const HEADER: &str = "HloModule";
/// More than any logger puts before a line. A header further right is inside some other text.
const LONGEST_PREFIX: usize = 1000;
/// Comments may stand between a header and its first computation.
const LINES_TO_A_BODY: usize = 200;

/// A place where a module's header stands.
pub(super) struct Start {
    /// Counted from 1.
    pub line: usize,
    line_offset: usize,
    offset: usize,
}

/// Leaves out comments, and prose that only mentions `HloModule`.
pub(super) fn module_starts(text: &str) -> Vec<Start> {
    let (mut starts, mut line, mut line_offset, mut seen) = (Vec::new(), 1, 0, 0);
    let comments = hlo_parser::leading_comments(text).len();
    for offset in memmem::find_iter(text.as_bytes(), HEADER).filter(|&offset| offset >= comments) {
        for (at, _) in text[seen..offset].match_indices('\n') {
            (line, line_offset) = (line + 1, seen + at + 1);
        }
        seen = offset;
        let (before, after) = (&text[line_offset..offset], &text[offset + HEADER.len()..]);
        if before.len() <= LONGEST_PREFIX
            && !before.trim_start().starts_with("//")
            && !before.ends_with(is_in_name)
            && names_a_module(after)
        {
            starts.push(Start { line, line_offset, offset });
        }
    }
    starts
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-%".contains(c)
}

/// Whether `after` is a name, and then what follows one in a header.
fn names_a_module(after: &str) -> bool {
    let name = after.trim_start_matches([' ', '\t']);
    let rest = name.trim_start_matches(is_in_name);
    let has_name = rest.len() < name.len() && name.len() < after.len();
    let rest = rest.trim_start_matches([':', ' ', '\t']);
    let first_key = rest.strip_prefix(',').map(|key| key.trim_start().trim_start_matches(is_in_name));
    let next_lines = || rest.lines().filter(|line| !line.trim().is_empty()).take(LINES_TO_A_BODY);
    // With no attributes it may be a log's mention of a module, unless one follows.
    let opens_body = |line: &str| line.contains("FileNames") || line.contains('{');
    let goes_on = || next_lines().take_while(|line| !line.contains(HEADER)).any(opens_body);
    let is_bare = ["\n", "\\n", "ENTRY ", "%", "//", "/*"].iter().any(|next| rest.starts_with(next))
        || rest.trim_start_matches(is_in_name).starts_with(" {");
    has_name && (first_key.is_some_and(|key| key.starts_with('=')) || is_bare && goes_on())
}

/// The text from a module's start. What follows its end may still be there.
pub(super) struct Excerpt {
    pub text: String,
    /// How many lines and columns were dropped before it.
    pub origin: (usize, usize),
    pub has_modules_after: bool,
}

impl Excerpt {
    pub fn of(text: String, start: Option<&Start>) -> Self {
        let (from, prefix) = match start {
            Some(start) if start.offset == hlo_parser::leading_comments(&text).len() => (0, ""),
            Some(start) => (start.line_offset, &text[start.line_offset..start.offset]),
            None => (fence_in(&text).map_or(0, |fence| fence.end), ""),
        };
        // The header may stand on the line of the opening fence.
        let inside = start.map_or(from, |start| start.offset);
        let end = fence_in(&text[inside..]).map_or(text.len(), |fence| inside + fence.start);
        let lines_before = text[..from].matches('\n').count();
        let has_modules_after = !module_starts(&text[end..]).is_empty();
        if (from, end, prefix) == (0, text.len(), "") {
            return Self { text, origin: (0, 0), has_modules_after };
        }
        let (text, columns) = without_prefix(&text[from..end], prefix);
        Self { text, origin: (lines_before, columns), has_modules_after }
    }
}

/// The first line that opens or closes a block of code in Markdown.
fn fence_in(text: &str) -> Option<std::ops::Range<usize>> {
    ["```", "~~~"].iter().find_map(|fence| memmem::find(text.as_bytes(), fence.as_bytes()))?;
    let mut end = 0;
    text.split_inclusive('\n').find_map(|line| {
        end += line.len();
        let bare = line.trim_start_matches([' ', '\t', '>']);
        (bare.starts_with("```") || bare.starts_with("~~~")).then(|| end - line.len()..end)
    })
}

/// A logger marks the first line, or every line. Gives the length of what the later ones lost.
fn without_prefix(text: &str, prefix: &str) -> (String, usize) {
    let (first, rest) = text[prefix.len()..].split_once('\n').unwrap_or((&text[prefix.len()..], ""));
    if prefix.ends_with(['\'', '"']) && first.contains("\\n") {
        return (unescaped(first), 0);
    }
    // The first line may have a message of its own between the logger's prefix and the module.
    let next: Vec<_> = rest.lines().filter(|line| !line.trim().is_empty()).take(3).collect();
    let word_ends = prefix.match_indices([' ', '\t']).map(|(at, _)| at + 1).chain([prefix.len()]);
    let mut candidates = word_ends.rev().map(|end| &prefix[..end]);
    let shared =
        candidates.find(|prefix| next.iter().all(|line| after(line, prefix).is_some())).unwrap_or_default();
    let mut stripped = format!("{first}\n");
    for line in rest.split_inclusive('\n') {
        stripped += after(line, shared).unwrap_or(line);
    }
    (stripped, shared.chars().count())
}

/// What follows a prefix like `prefix` in `line`. Its numbers, such as the time, may differ.
fn after<'a>(mut line: &'a str, mut prefix: &str) -> Option<&'a str> {
    let is_digit = |c: char| c.is_ascii_digit();
    while let Some(expected) = prefix.chars().next() {
        // A number may be padded on its left.
        let (found, due) = (line.trim_start_matches(' '), prefix.trim_start_matches(' '));
        if due.starts_with(is_digit) && found.starts_with(is_digit) {
            (line, prefix) = (found.trim_start_matches(is_digit), due.trim_start_matches(is_digit));
        } else if prefix.trim().is_empty() && matches!(line, "" | "\n") {
            break;
        } else {
            (line, prefix) = (line.strip_prefix(expected)?, &prefix[expected.len_utf8()..]);
        }
    }
    Some(line)
}

/// A notebook shows a string as a literal, unless it is printed. serde_json lacks Python's `\'`.
fn unescaped(literal: &str) -> String {
    let (mut text, mut chars) = (String::with_capacity(literal.len()), literal.chars());
    while let Some(c) = chars.next() {
        text.push(match (c == '\\').then(|| chars.next()).flatten() {
            Some('n') => '\n',
            Some('t') => '\t',
            escaped => escaped.unwrap_or(c),
        });
    }
    text
}

/// People paste a fusion's computation with the line that calls it, whose operands are missing. That line becomes empty.
pub(super) fn without_callers(text: String) -> String {
    if text.contains(HEADER) || !text.lines().any(|line| line.trim_end().ends_with('{')) {
        return text;
    }
    let mut is_inside = false;
    let kept = text.split_inclusive('\n').map(|line| {
        is_inside = (is_inside || line.trim_end().ends_with('{')) && !line.trim_start().starts_with('}');
        if !is_inside && line.contains(" fusion(") && line.contains("calls=") && !line.contains("ENTRY") {
            "\n"
        } else {
            line
        }
    });
    kept.collect()
}
