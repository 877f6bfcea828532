//! Tells which arrays are those of like layers, and gives them one name.

use hloprof_profile::Traffic;
use itertools::Itertools;

/// Each run of digits, and each run of anything else.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let is_number = rest.chars().next()?.is_ascii_digit();
        let end = rest.find(|c: char| c.is_ascii_digit() != is_number).unwrap_or(rest.len());
        let run;
        (run, rest) = rest.split_at(end);
        Some(run)
    })
}

fn is_number(run: &str) -> bool {
    run.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn without_numbers(text: &str) -> String {
    runs(text).map(|run| if is_number(run) { "*" } else { run }).collect()
}

/// What like arrays share of a name. A number in an argument's last key, as in `['w1']`, is no layer's.
pub(super) fn stem(array: &Traffic) -> String {
    if !array.is_argument {
        return array.array.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()).to_owned();
    }
    stem_of_argument(&array.name())
}

pub(crate) fn stem_of_argument(name: &str) -> String {
    let (path, last) = name.split_at(name.rfind(['[', '.']).unwrap_or(0));
    let is_index = last.starts_with('[') && is_number(last.trim_matches(['[', ']', '\'']));
    without_numbers(path) + &if is_index { without_numbers(last) } else { last.to_owned() }
}

/// The first text, with `*` for each number that differs in another.
pub(crate) fn common(texts: impl Iterator<Item = String>) -> Option<String> {
    let texts = texts.collect_vec();
    let mut shared = runs(texts.first()?).collect_vec();
    for text in &texts {
        shared
            .iter_mut()
            .zip(runs(text))
            .filter(|(a, b)| *a != b && is_number(a))
            .for_each(|(run, _)| *run = "*");
    }
    Some(shared.concat())
}
