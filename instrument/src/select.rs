//! Which ops the user asked for.

use globset::{Glob, GlobSet};

use crate::Error;

/// Glob patterns over op names. With no pattern, every op is selected.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    patterns: GlobSet,
}

impl Selection {
    /// A leading `%`, as copied from a dump, is dropped.
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, Error> {
        let globs = patterns.iter().map(|pattern| Glob::new(pattern.as_ref().trim_start_matches('%')));
        Ok(Self { patterns: GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)? })
    }

    pub fn is_everything(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.is_everything() || self.patterns.is_match(name)
    }
}
