//! Which ops the user asked for.

use std::fmt;

use globset::{Glob, GlobSet};
use hlo_parser::{Instruction, Module};
use itertools::Itertools;

use crate::spell_out::{Extent, spell_out};
use crate::{Error, alias};

const SUGGESTIONS: usize = 3;
const LEAST_LIKENESS: f64 = 0.5;
/// Comparing takes the product of two lengths, and no typo is this long.
const LONGEST_COMPARED: usize = 200;

/// Glob patterns over op names. With no pattern, every op is selected.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    patterns: Vec<String>,
    globs: GlobSet,
}

impl Selection {
    /// A leading `%`, as copied from a dump, is dropped.
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, Error> {
        let patterns: Vec<_> =
            patterns.iter().map(|it| it.as_ref().trim_start_matches('%').to_owned()).collect();
        let globs = patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { patterns, globs: GlobSet::new(globs)? })
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn is_everything(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.is_everything() || self.globs.is_match(name)
    }

    /// Selects every op, and still singles out the same ones.
    pub(crate) fn and_everything(&self) -> Result<Self, Error> {
        Self::new(&[&self.patterns[..], &["*".to_owned()]].concat())
    }

    /// Whether a pattern other than `*` matches it.
    pub fn singles_out(&self, name: &str) -> bool {
        !self.is_everything() && self.globs.matches(name).into_iter().any(|at| self.patterns[at] != "*")
    }

    /// By its name or its [`alias`].
    pub fn names(&self, op: Instruction) -> bool {
        self.contains(op.name()) || alias(op).is_some_and(|alias| self.contains(&alias))
    }

    /// One for each pattern, before any name has been seen.
    pub fn misses(&self) -> Vec<Miss> {
        let miss = |pattern: &String| Miss { pattern: pattern.clone(), nearest: Vec::new() };
        self.patterns.iter().map(miss).collect()
    }
}

/// A pattern that matches no op. It prints as a message that suggests the nearest names.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pattern: String,
    nearest: Vec<(f64, String)>,
}

impl Miss {
    /// Looks through a module's names and aliases, and says whether it is still a miss.
    pub fn is_missing_in(&mut self, module: &Module) -> bool {
        let aliases: Vec<_> = module.instructions().filter_map(alias).collect();
        let names = module.instructions().map(Instruction::name);
        self.is_missing_from(names.chain(aliases.iter().map(String::as_str)))
    }

    /// Looks through more names, and says whether it is still a miss.
    pub fn is_missing_from<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) -> bool {
        if Selection::new(&[&self.pattern]).is_ok_and(|one| names.clone().any(|name| one.contains(name))) {
            return false;
        }
        let typed = self.pattern.replace(['*', '?'], "").to_lowercase();
        for name in names.filter(|name| name.len().max(typed.len()) <= LONGEST_COMPARED) {
            let likeness = strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
            // A name that only goes on, as `add.3.3` does from `add`, is a likely one.
            let likeness = if name.starts_with(&typed) { 0.5 + likeness / 2.0 } else { likeness };
            if likeness >= LEAST_LIKENESS && self.nearest.iter().all(|(_, known)| known != name) {
                let place = self.nearest.partition_point(|(better, _)| *better >= likeness);
                self.nearest.insert(place, (likeness, name.to_owned()));
                self.nearest.truncate(SUGGESTIONS);
            }
        }
        true
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no op matches `{}`", self.pattern)?;
        let names = self.nearest.iter().map(|(_, name)| format!("`{name}`")).join(", ");
        if names.is_empty() { Ok(()) } else { write!(f, " (nearest: {names})") }
    }
}

/// Fails if a pattern matches no instruction, and suggests the nearest names.
pub fn require_matches(module: &Module, selection: &Selection) -> Result<(), Error> {
    let module = spell_out(module, Extent::TopLevel)?;
    let mut misses = selection.misses();
    misses.retain_mut(|miss| miss.is_missing_in(&module));
    if misses.is_empty() { Ok(()) } else { Err(Error::NoMatch(misses)) }
}
