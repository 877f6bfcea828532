//! Finds the same source line in two profiles, although an edit has shifted its number.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Pair;
use super::matching::{Matches, result};
use crate::ModuleProfile;

#[derive(Clone, Copy)]
struct Line<'p> {
    module: &'p ModuleProfile,
    place: &'p str,
    file: &'p str,
    number: u32,
}

impl<'p> Line<'p> {
    fn new(module: &'p ModuleProfile, place: &'p str) -> Self {
        let (file, number) = place.rsplit_once(':').unwrap_or((place, ""));
        Self { module, place, file, number: number.parse().unwrap_or_default() }
    }

    /// Two checkouts differ in their folders.
    fn file_name(self) -> &'p str {
        self.file.rsplit('/').next().unwrap_or(self.file)
    }

    fn code(self, offset: i32) -> Option<&'p str> {
        self.module.code(&format!("{}:{}", self.file, self.number.checked_add_signed(offset)?))
    }

    fn ops(self) -> BTreeSet<(&'p str, &'p str)> {
        let rows = self.module.runs.iter().take(1).flat_map(|run| &run.rows);
        let own = rows.filter(|row| row.source.as_deref() == Some(self.place));
        own.filter_map(|row| Some((row.scope.as_deref()?, result(row)))).collect()
    }

    fn neighbours(self) -> Option<[&'p str; 2]> {
        Some([self.code(-1)?, self.code(1)?]).filter(|both| both.iter().any(|code| !code.is_empty()))
    }
}

impl<'p> Pair<'p> {
    /// Pairs rows' `source`s of the first program with those of the second. One that is gone or new stands alone.
    pub fn same_lines<'a>(
        &self,
        before: &[&'a str],
        after: &[&'a str],
    ) -> Vec<(Option<&'a str>, Option<&'a str>)>
    where
        'p: 'a,
    {
        let [old, new] =
            [(self.before.module, before), (self.after.module, after)].map(|(module, places)| {
                let lines = places.iter().unique().map(|place| Line::new(module, place));
                lines.sorted_by_key(|line| (line.file, line.number)).collect_vec()
            });
        let matches = Matches::new(old, new)
            .by(|line| Some((line.file_name(), line.code(0)?, line.neighbours()?)))
            .by(|line| Some((line.file_name(), line.code(0)?)))
            .by(|line| line.code(0))
            // Without the same text: a line that makes the same ops, or one that was edited where it stands.
            .by(|line| Some(line.ops()).filter(|ops| !ops.is_empty()))
            .by(Line::neighbours);
        // A number counts only where one of the profiles lacks the text.
        let left = matches.removed.iter().chain(&matches.added);
        let bare = left.filter(|line| line.code(0).is_none()).map(|line| line.file_name()).counts();
        let matches = matches
            .by(|line| bare.contains_key(line.file_name()).then_some(line.place))
            .by(|line| bare.contains_key(line.file_name()).then(|| (line.file_name(), line.number)));
        matches.into_sides().map(|(old, new)| (old.map(|it| it.place), new.map(|it| it.place))).collect()
    }
}
