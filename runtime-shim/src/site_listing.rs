//! Reads the site map that `hloprof instrument --map` writes.

use std::sync::Arc;

use hloprof_model::{OpId, Site, SiteMap};
use serde::Deserialize;

use crate::{Error, Mark};

/// The part of [`SiteMap::to_json`] that names samples.
#[derive(Deserialize)]
struct Json {
    version: u32,
    sites: Vec<Site>,
    ops: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Indexed by site.
pub(crate) fn marks(text: &str) -> Result<Vec<Mark>, Box<dyn std::error::Error>> {
    let text = text.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with('{') {
        return Ok(of_listing(text)?);
    }
    let advice = "Pass what `hloprof instrument --map` wrote";
    Ok(of_json(text).map_err(|cause| format!("the site map is not valid: {cause}. {advice}"))?)
}

fn of_json(text: &str) -> Result<Vec<Mark>, String> {
    let Json { version, sites, ops } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if version != SiteMap::JSON_VERSION {
        return Err(format!("it has version {version}, and this library reads {}", SiteMap::JSON_VERSION));
    }
    let mark = |(number, site): (usize, Site)| {
        let mut unknown = None;
        let mark = site.mark(|id: OpId| {
            unknown = unknown.or((id.index() >= ops.len()).then_some(id.0));
            ops.get(id.index()).map_or_else(Arc::default, |op| op.name.as_str().into())
        });
        unknown.map_or(Ok(mark), |id| Err(format!("site {number} names op {id}, which it lacks")))
    };
    sites.into_iter().enumerate().map(mark).collect()
}

/// What a [`SiteMap`] prints. The lines on ops and probes, which follow the sites, are for people.
fn of_listing(listing: &str) -> Result<Vec<Mark>, Error> {
    let sites = listing.lines().take_while(|line| line.starts_with("site "));
    let marks =
        sites.enumerate().map(|(site, line)| mark(site, line).ok_or(Error::BadSiteMap { line: site + 1 }));
    let marks = marks.collect::<Result<Vec<_>, _>>()?;
    if marks.is_empty() { Err(Error::BadSiteMap { line: 1 }) } else { Ok(marks) }
}

fn mark(site: usize, line: &str) -> Option<Mark> {
    let between = |closes: Option<&str>, opens: Option<&str>| Mark::Between {
        closes: closes.map(Into::into),
        opens: opens.map(Into::into),
    };
    let words: Vec<_> = line.strip_prefix(&format!("site {site}:"))?.split_whitespace().collect();
    Some(match words[..] {
        ["begins", "the", "step"] => Mark::StepBegin,
        ["ends", "the", "step"] => Mark::StepEnd,
        ["baseline,", "opens", op] => Mark::Baseline { opens: op.into() },
        ["late", "baseline"] => Mark::LateBaseline,
        ["precedes", "a", "baseline"] => between(None, None),
        ["opens", op] => between(None, Some(op)),
        ["closes", op] => between(Some(op), None),
        ["closes", closed, "opens", opened] => between(Some(closed), Some(opened)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use hloprof_model::Op;

    use super::*;

    fn map() -> SiteMap {
        let op = |name: &str| Op { name: name.to_owned(), ..Op::default() };
        let (a, b, between) = (Some(OpId(0)), Some(OpId(1)), |closes, opens| Site::Between { closes, opens });
        let mut sites =
            vec![Site::StepBegin, Site::Baseline { opens: OpId(0) }, Site::LateBaseline, Site::StepEnd];
        sites.extend([between(a, b), between(b, None), between(None, None), between(None, a)]);
        SiteMap { ops: vec![op("a"), op("b.1")], sites, probes: Vec::new() }
    }

    #[test]
    fn json_and_the_listing_give_the_same_marks() {
        let read = marks(&map().to_json()).unwrap();
        assert_eq!(read[4], Mark::Between { closes: Some("a".into()), opens: Some("b.1".into()) });
        assert_eq!(read, marks(&map().to_string()).unwrap());
    }

    #[test]
    fn bad_json_gets_its_cause_and_place() {
        let json = map().to_json();
        for (text, cause) in [
            (json[..40].to_owned(), "line 1 column 40"),
            (json.replace(r#""version":1"#, r#""version":2"#), "it has version 2"),
            (json.replace(r#""closes":1"#, r#""closes":7"#), "site 5 names op 7"),
        ] {
            let error = marks(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
