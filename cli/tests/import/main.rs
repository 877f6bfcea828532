//! `hloprof import`.

#[path = "../common/mod.rs"]
mod common;
mod conservation;
mod diff;
mod files;
mod jax;
mod nsys;
mod real_nsys;
mod rocprof;
mod steps;

use std::fs;
use std::path::PathBuf;

use hloprof_profile::{Profile, Row};
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A folder that holds `files`, and has the repository as `repo`.
fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(ROOT, folder.path().join("repo")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// An error is what the command said.
fn import(files: &[(&str, &[u8])], arguments: &str) -> Result<Profile, String> {
    let outcome = common::hloprof(&folder(files), &format!("import {arguments} -o -"));
    match outcome.status {
        0 => Ok(Profile::from_bytes(outcome.stdout.as_bytes()).unwrap()),
        1 => Err(outcome.stderr),
        _ => panic!("{}", outcome.stderr),
    }
}

fn import_text(text: &str, options: &str) -> Result<Profile, String> {
    import(&[("trace.csv", text.as_bytes())], &format!("trace.csv {options}"))
}

/// The name, count and time of each row that has a time, by name.
fn times(profile: &Profile) -> Vec<(&str, u64, f64)> {
    let mut all: Vec<_> =
        profile.rows().filter_map(|row| Some((&*row.name, row.count?, row.time_us?))).collect();
    all.sort_by_key(|&(name, ..)| name);
    all
}

fn row<'p>(profile: &'p Profile, name: &str) -> &'p Row {
    profile.rows().find(|row| row.name == name).unwrap_or_else(|| panic!("no {name} in {:?}", times(profile)))
}

/// The text of a trace that is not ours to copy.
fn outside(name: &str) -> String {
    let shared = PathBuf::from(std::env::var_os("HLOPROF_SHARED").expect("HLOPROF_SHARED is not set"));
    fs::read_to_string(shared.join("traces").join(name)).unwrap()
}

#[test]
fn what_is_no_trace_is_refused_with_its_cause() {
    let whole = fs::read(format!("{ROOT}/samples/traces/gpt2_forward.graphs.xplane.pb")).unwrap();
    for (bytes, cause) in [
        (&b""[..], "no GPU events"),
        (b"{\"traceEvents\": []}", "no GPU events"),
        (b"{\"traceEvents\": [", "damaged"),
        (b"a,b,c\n1,2,3\n", "no GPU events in any form"),
        (b"SQLite format 3\0\0\0", "nsys stats"),
        (&whole[..whole.len() / 2], "cut short"),
    ] {
        let folder = folder(&[("trace", bytes)]);
        let outcome = common::hloprof(&folder, "import trace -o p");
        assert!(outcome.status == 1 && outcome.stderr.contains(cause), "{cause}: {}", outcome.stderr);
        assert!(!folder.path().join("p").exists());
    }
}
