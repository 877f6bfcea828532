//! Figures and names as a terminal shows them.

use std::collections::{HashMap, HashSet};

use hloprof_profile::{Estimate, some_of};
use itertools::Itertools;

const WIDEST_SHAPE: usize = 30;

/// What a terminal or an editor would obey: control characters, line breaks, and marks that reorder text.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would obey.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub(crate) fn micros(us: f64) -> String {
    format!("{us:.2}")
}

/// An error is rounded up, so that it never reads as zero.
pub(crate) fn error(us: f64) -> String {
    micros((us * 100.0).ceil() / 100.0)
}

pub(crate) fn estimate(estimate: Estimate) -> String {
    let error = estimate.error_us.map(|us| format!(" ± {}", error(us))).unwrap_or_default();
    format!("{}{error} µs", micros(estimate.median_us))
}

/// A figure below its error is not known to differ from zero, so it prints as no number.
pub(crate) fn figure(us: Option<f64>, error_us: Option<f64>) -> String {
    match (us, error_us) {
        (None, _) => String::new(),
        (Some(us), Some(error_us)) if us < error_us => "< error".to_owned(),
        (Some(us), _) if us < 0.005 => "< 0.01".to_owned(),
        (Some(us), _) => micros(us),
    }
}

/// A time that was worked out, not measured.
pub(crate) fn estimated(us: f64) -> String {
    if us < 0.005 { "~< 0.01".to_owned() } else { format!("~{}", micros(us)) }
}

/// A difference, whose sign matters.
pub(crate) fn signed(us: f64) -> String {
    if us.abs() < 0.005 { micros(0.0) } else { format!("{us:+.2}") }
}

/// How often something happens in the mean step.
pub(crate) fn per_step(times: f64) -> String {
    ((times * 100.0).round() / 100.0).to_string()
}

pub(crate) fn percent(fraction: f64) -> String {
    if fraction < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", fraction * 100.0) }
}

pub(crate) fn whole_percent(fraction: f64) -> String {
    if fraction < 0.005 { "<1%".to_owned() } else { format!("{:.0}%", fraction * 100.0) }
}

/// To two or three figures, for a sentence.
pub(crate) fn rough(figure: f64) -> String {
    format!("{figure:.*}", usize::from(figure < 9.95) + usize::from(figure < 0.995))
}

/// Such as `4.2 ms`.
pub(crate) fn time(us: f64) -> String {
    match us {
        ..999.5 => format!("{} µs", rough(us.abs())),
        ..999_950.0 => format!("{:.1} ms", us / 1e3),
        _ => format!("{:.2} s", us / 1e6),
    }
}

/// Such as `4.2 ± 0.1 ms`.
pub(crate) fn time_with_error(us: f64, error_us: Option<f64>) -> String {
    let (scale, unit) = if us < 999.5 { (1.0, "µs") } else { (1e3, "ms") };
    let error = error_us.map(|us| format!(" ± {}", error(us / scale))).unwrap_or_default();
    format!("{:.2}{error} {unit}", us / scale)
}

/// Such as `1.2 MB`.
pub(crate) fn count(count: u64, unit: &str) -> String {
    let (mut figure, mut prefix) = (count as f64, "");
    for larger in ["k", "M", "G", "T", "P"] {
        if figure >= 999.5 {
            (figure, prefix) = (figure / 1e3, larger);
        }
    }
    let figure = if prefix.is_empty() { count.to_string() } else { rough(figure) };
    format!("{figure} {prefix}{unit}").trim_end().to_owned()
}

pub(crate) fn without_layouts(shape: &str) -> String {
    let mut depth = 0;
    let outside_braces = |&c: &char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0 && c != '}'
    };
    shape.chars().filter(outside_braces).collect()
}

/// Without layouts, and cut short if it is a long tuple.
pub(crate) fn shape(text: &str) -> String {
    let plain: Vec<char> = without_layouts(text).chars().collect();
    if plain.len() <= WIDEST_SHAPE {
        return plain.into_iter().collect();
    }
    plain[..WIDEST_SHAPE - 1].iter().chain(&['…']).collect()
}

pub(crate) fn source(place: &str) -> String {
    place.rsplit('/').next().unwrap_or(place).to_owned()
}

/// For a sentence.
pub(crate) fn at(place: Option<&str>) -> String {
    place.map(|place| format!(" at {}", source(place))).unwrap_or_default()
}

/// Source lines that are shown together. Files of one name keep their folders.
pub(crate) struct Places<'p>(HashMap<&'p str, HashSet<&'p str>>);

impl<'p> Places<'p> {
    fn file_and_name(place: &str) -> (&str, &str) {
        let file = place.rsplit_once(':').map_or(place, |(file, _)| file);
        (file, file.rsplit('/').next().unwrap_or(file))
    }

    pub fn new(places: impl Iterator<Item = &'p str>) -> Self {
        let names_and_files = places.map(Self::file_and_name).map(|(file, name)| (name, file));
        Self(names_and_files.into_grouping_map().collect())
    }

    pub fn short(&self, place: &str) -> String {
        let (file, name) = Self::file_and_name(place);
        let has_namesake = self.0.get(name).is_some_and(|files| files.len() > 1);
        if has_namesake { place } else { &place[file.len() - name.len()..] }.to_owned()
    }
}

/// Such as `1 op` or `3 ops`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most`, and how many more there are.
pub(crate) fn some(all: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let all = all.into_iter().collect_vec();
    some_of(&all.iter().map(AsRef::as_ref).collect_vec(), most)
}
