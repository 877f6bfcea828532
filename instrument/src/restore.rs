//! Takes a rewrite off again.
//!
//! What a rewrite adds has a name that starts with `hloprof.`. What it takes away stays in a comment.

use std::ops::Range;

use hlo_parser::{Computation, Editor, Instruction, Module};

use crate::Error;
use crate::rewrites::stamp::{is_stamp, recorded_call};
use crate::text::ADDED;

const REPLACED: &str = "// hloprof replaced ";
const REMOVED: &str = "// hloprof removed:";
const QUOTED: &str = "// |";

/// A module as it was before a rewrite, and how that was asked for.
#[derive(Clone, Debug)]
pub struct Restored {
    pub module: Module,
    /// `stamp`, `split` or `probe`.
    pub mode: Option<String>,
    pub ops: Vec<String>,
}

fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("{QUOTED}{line}"))
}

/// The last of `instructions` must have the name of `old`.
pub(crate) fn replace<'m>(editor: &mut Editor<'m>, old: Instruction<'m>, instructions: &[String]) {
    let (title, text) = (format!("{REPLACED}{}:", old.name()), editor.module().slice(old.span()));
    let lines: Vec<_> = [title].into_iter().chain(quoted(text)).chain(instructions.iter().cloned()).collect();
    editor.replace(old, &lines);
}

pub(crate) fn remove<'m>(editor: &mut Editor<'m>, old: Computation<'m>) {
    let (module, range) = (editor.module(), old.span().range());
    let lines: String = quoted(module.slice(old.span())).flat_map(|line| ["\n".to_owned(), line]).collect();
    let end = if module.text()[range.end..].starts_with(['\r', '\n']) { "" } else { "\n" };
    editor.replace_range(range, &format!("{REMOVED}{lines}{end}"));
}

/// Gives `None` for a module that holds no stamps. Edits to the module's own ops are kept.
///
/// ```
/// use hlo_parser::Module;
/// use hloprof_instrument::{Options, restore, stamp};
///
/// let text = "HloModule m, is_scheduled=true\nENTRY e {\n  ROOT i = s32[4] iota(), iota_dimension=0\n}";
/// let stamped = stamp(&Module::parse(text)?, &Options::default())?.module()?;
/// assert_eq!(restore(&stamped)?.unwrap().module.text(), text);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn restore(module: &Module) -> Result<Option<Restored>, Error> {
    if !module.instructions().any(is_stamp) {
        return Ok(None);
    }
    let (mut editor, mut seen) = (Editor::new(module), module.header().range().end);
    seen = seen.max(module.frame_tables().range().end);
    for computation in module.computations().filter(|computation| computation.is_named()) {
        let range = computation.span().range();
        while let Some((comment, _, text)) = comment_in(module, seen..range.start, REMOVED) {
            seen = comment.end;
            editor.replace_range(comment, &text);
        }
        if computation.name().starts_with(ADDED) {
            editor.remove(computation);
        } else {
            restore_ops(computation, &mut editor);
        }
        seen = range.end;
    }
    let restored = editor.finish().ok().filter(|restored| !restored.instructions().any(is_stamp));
    let (mode, ops) = recorded_call(module);
    Ok(Some(Restored { module: restored.ok_or(Error::CannotRestore)?, mode, ops }))
}

fn restore_ops<'m>(computation: Computation<'m>, editor: &mut Editor<'m>) {
    let (module, mut seen, mut replaced) = (editor.module(), computation.span().range().start, None);
    for op in computation.instructions().filter(|op| op.is_named()) {
        let range = op.span().range();
        replaced = replaced.or_else(|| comment_in(module, seen..range.start, REPLACED));
        let whole = replaced.take_if(|(_, title, _)| title.strip_suffix(':') == Some(op.name()));
        if replaced.is_none() && op.name().starts_with(ADDED) {
            let start = whole.map_or(range.start, |(comment, ..)| comment.start);
            editor.replace_range(module.text()[..start].trim_ascii_end().len()..range.end, "");
        } else if let Some((comment, _, text)) = whole {
            editor.replace_range(comment.start..range.end, &text);
        }
        seen = range.end;
    }
}

/// The first comment in `gap` that starts with `marker`: its place, the rest of its first line, and
/// the text that it quotes.
fn comment_in<'m>(
    module: &'m Module,
    gap: Range<usize>,
    marker: &str,
) -> Option<(Range<usize>, &'m str, String)> {
    let start = gap.start + module.text().get(gap.clone())?.find(marker)?;
    let mut lines = module.text()[start..gap.end].split('\n');
    let title = lines.next()?;
    let (mut end, mut text) = (start + title.len(), Vec::new());
    for line in lines {
        let Some(quoted) = line.trim_ascii_start().strip_prefix(QUOTED) else { break };
        end += 1 + line.len();
        text.push(quoted.trim_end_matches('\r'));
    }
    let end = module.text()[..end].trim_end_matches('\r').len();
    Some((start..end, title[marker.len()..].trim_ascii_end(), text.join("\n")))
}
