//! A [`Profile`](hloprof_profile::Profile) in each output [`Format`], a diff, and the listing of a dump.

mod arrays;
mod breakdown;
mod callers;
mod cells;
mod comparison;
mod findings;
mod formats;
mod listing;
mod loops;
mod memory;
mod parts;
mod records;
mod rollup;
mod scope;
mod scope_tree;
mod slices;
mod summary;
mod view;
mod wall_clock;

pub use cells::inert;
pub use comparison::{Comparison, Fate, FindingChange, ProgramComparison, Saving, TotalChange};
pub use findings::findings;
pub use formats::html::{comparison_frame, comparison_page, frame};
pub use formats::table::{brief, comparison_table, diff_table, table};
pub use formats::{Format, Report};
pub use listing::{listing_json, listing_table};
pub use memory::Memory;
pub use records::{columns, json};
pub use view::{By, Screen, Sort, View};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options do not go together.
    #[error("{0}")]
    WrongCall(String),
    /// The profile lacks what was asked for.
    #[error("{0}")]
    Unfit(String),
}
