//! The records as a table for a spreadsheet.

use csv::Writer;
use hloprof_profile::Profile;
use serde_json::Value;

use super::Spec;
use crate::View;
use crate::cells::{inert, is_active};
use crate::records::{columns, escaped, records};

pub(super) const SPEC: Spec =
    Spec { picks_rows: true, ..Spec::new(&[".csv"], |profile, view, _| Ok(csv(profile, view))) };

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let text = inert(text);
            // A spreadsheet would run it as a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
        }
        other => escaped(&other.to_string(), is_active),
    }
}

fn csv(profile: &Profile, view: &View) -> Vec<u8> {
    let (columns, records) = (columns(view), records(profile, view));
    let mut writer = Writer::from_writer(Vec::new());
    let cells = records.iter().map(|record| columns.iter().map(|column| cell(&record[column])).collect());
    for line in [columns.clone()].into_iter().chain(cells) {
        writer.write_record::<Vec<String>, _>(line).expect("it writes to memory");
    }
    writer.into_inner().expect("it writes to memory")
}
