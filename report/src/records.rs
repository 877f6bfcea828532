//! Rows or a roll-up as records, and JSON that is safe to print.

use hloprof_profile::{Compile, Profile, Row};
use serde::Serialize;
use serde_json::Value;

use crate::arrays::{self, ArrayTotal};
use crate::cells::is_active;
use crate::findings::{self, Finding};
use crate::memory::Held;
use crate::rollup::{self, Total};
use crate::view::{By, View};
use crate::wall_clock::{self, HostLine};

/// One object for each op and device, or for each line of the roll-up.
pub(crate) fn records(profile: &Profile, view: &View) -> Vec<Value> {
    let (mut records, top) = (Vec::new(), view.top.unwrap_or(usize::MAX));
    match view.by {
        Some(By::Finding) => return findings::in_view(profile, view).all.iter().map(value).collect(),
        Some(By::Compile) => {
            return wall_clock::compiles(profile, view).into_iter().take(top).map(value).collect();
        }
        Some(By::Host) => {
            let clocks = wall_clock::in_view(profile, &View { all: true, ..view.clone() }).into_iter();
            return clocks
                .flat_map(|it| wall_clock::host_lines(it, view).into_iter().take(top))
                .map(value)
                .collect();
        }
        Some(By::Memory) => {
            return view
                .memories(profile)
                .iter()
                .flat_map(|it| it.shown(view).into_iter().take(top))
                .map(value)
                .collect();
        }
        _ => {}
    }
    for (module, run) in view.runs(profile) {
        match view.by {
            Some(By::Array) => records.extend(arrays::totals(module, run, view).iter().take(top).map(value)),
            Some(by) => records.extend(rollup::totals(module, run, view, by).iter().take(top).map(value)),
            None => {
                for shown in view.kernels(module, run).into_iter().take(top) {
                    records.extend([shown.kernel.row].into_iter().chain(shown.ops).map(value));
                }
            }
        }
    }
    records
}

fn value(record: impl Serialize) -> Value {
    serde_json::to_value(record).expect("a profile holds only what JSON can")
}

/// Writes the characters for which `is_escaped` holds as `\u…`. They must occur only inside strings.
pub(crate) fn escaped(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if is_escaped(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    text
}

/// Indented, and safe to print: JSON itself escapes only some of what a terminal obeys.
pub fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("a profile holds only what JSON can");
    escaped(&text, |c| c != '\n' && is_active(c)) + "\n"
}

/// The names of a record's fields, which a table with no rows needs too.
pub fn columns(view: &View) -> Vec<String> {
    let blank = match view.by {
        Some(By::Array) => value(ArrayTotal::default()),
        Some(By::Finding) => value(Finding::default()),
        Some(By::Host) => value(HostLine::default()),
        Some(By::Compile) => value(Compile::default()),
        Some(By::Memory) => value(Held::default()),
        Some(_) => value(Total::default()),
        None => value(Row::default()),
    };
    blank.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
}
