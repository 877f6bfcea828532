//! Numbers as a spreadsheet may have written them again.
//!
//! Libraries parse the numbers of a locale that they are told, and these files name none.

const MARKS: [char; 2] = ['.', ','];

fn without_spaces(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '\'' | '’' | '"' | '='))
        .map(|c| if c == '−' { '-' } else { c })
        .collect()
}

/// The decimal mark that a number shows itself to use. `1,234` shows none.
pub(super) fn decimal_mark(text: &str) -> Option<char> {
    let text =
        without_spaces(Some(text).filter(|it| it.contains(MARKS) && !it.starts_with(char::is_alphabetic))?);
    let digits = text
        .split(['e', 'E'])
        .next()
        .filter(|it| it.chars().all(|c| c.is_ascii_digit() || MARKS.contains(&c)))?;
    let mark = digits.chars().rfind(|c| MARKS.contains(c))?;
    let (whole, fraction) = digits.rsplit_once(mark)?;
    let could_group = fraction.len() == 3 && digits.len() == text.len() && !whole.starts_with('0');
    match () {
        () if whole.contains(mark) => MARKS.into_iter().find(|&other| other != mark),
        () if whole.contains(MARKS) || !could_group || !(1..=3).contains(&whole.len()) => Some(mark),
        () => None,
    }
}

/// With a point for its decimal mark and no grouping. `mark` is the file's, if any of its numbers shows one.
pub(super) fn plain(text: &str, mark: Option<char>) -> Result<String, &'static str> {
    let bare = without_spaces(text);
    if !bare.contains(MARKS) {
        return Ok(bare);
    }
    let mark = decimal_mark(text).or(mark).ok_or(
        "may have a decimal mark or a thousands separator. Save the file without thousands separators",
    )?;
    let (whole, fraction) = bare.split_once(mark).unwrap_or((&bare, ""));
    if whole.split(MARKS).skip(1).any(|group| !(2..=3).contains(&group.len())) {
        return Err("is no number");
    }
    Ok(format!("{}.{fraction}", whole.replace(MARKS, "")).trim_end_matches('.').to_owned())
}

/// A [`plain`] number without its positive exponent, if it has a digit for every place up to the point.
pub(super) fn written_out(plain: String) -> Result<String, &'static str> {
    let parts = plain.split_once(['e', 'E']).filter(|_| plain.parse::<f64>().is_ok());
    let Some((digits, Ok(exponent))) = parts.map(|(digits, exponent)| (digits, exponent.parse::<usize>()))
    else {
        return Ok(plain);
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (moved, rest) = fraction.split_at_checked(exponent).ok_or(
        "has lost digits, as a spreadsheet rounds long numbers. Import the file as the profiler wrote it",
    )?;
    Ok(format!("{whole}{moved}.{rest}"))
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn marks_are_told_apart_or_refused() {
        for (text, mark, expected) in [
            ("1888,0", None, Some("1888.0")),
            ("1.852.954,5", None, Some("1852954.5")),
            ("1,852,954", None, Some("1852954")),
            ("1 888,25", None, Some("1888.25")),
            ("0,125", None, Some("0.125")),
            ("1,55E+15", None, Some("1.55E+15")),
            ("1,888", Some('.'), Some("1888")),
            ("1,888", Some(','), Some("1.888")),
            ("1,888", None, None),
            ("1.2.3", None, None),
        ] {
            assert_eq!(plain(text, mark).ok().as_deref(), expected, "{text}");
        }
    }
}
