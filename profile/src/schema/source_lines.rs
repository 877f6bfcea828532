//! The lines of the user's program that a profile carries, so that it reads the same on any machine.

use std::collections::{BTreeMap, BTreeSet};

use hlo_parser::Module;
use hloprof_instrument::user_line;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// Before and after an op's own line.
const CONTEXT: u32 = 3;
const LONGEST_LINE: usize = 300;

/// By file and by the number of the line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources(pub BTreeMap<String, BTreeMap<u32, String>>);

impl Sources {
    /// By file: each op's own line with those around it, and every call on the way to it.
    pub fn wanted(module: &Module) -> BTreeMap<String, BTreeSet<u32>> {
        let (mut wanted, mut seen) = (BTreeMap::<_, BTreeSet<_>>::new(), FxHashSet::default());
        for op in module.instructions() {
            if !seen.insert(op.stack_key()) {
                continue;
            }
            for call in op.stack() {
                wanted.entry(call.file).or_default().insert(call.line);
            }
            if let Some(own) = user_line(op) {
                let around = own.line.saturating_sub(CONTEXT)..=own.line.saturating_add(CONTEXT);
                wanted.entry(own.file).or_default().extend(around);
            }
        }
        wanted
    }

    /// Keeps the `wanted` ones of a file's lines.
    pub fn add(&mut self, file: &str, wanted: &BTreeSet<u32>, lines: &[String]) {
        for &number in wanted {
            if let Some(line) = (number as usize).checked_sub(1).and_then(|index| lines.get(index)) {
                let text = line.trim_end().chars().take(LONGEST_LINE).collect();
                self.0.entry(file.to_owned()).or_default().insert(number, text);
            }
        }
    }

    /// `place` is a row's `source`.
    pub(crate) fn line(&self, place: &str) -> Option<&str> {
        let (file, number) = place.rsplit_once(':')?;
        self.0.get(file)?.get(&number.parse().ok()?).map(String::as_str)
    }
}
