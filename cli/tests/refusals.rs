//! What each command says of the files in `refusals/`, which it cannot use.

mod common;

use std::fs::{self, File};
use std::io::Write;

use common::hloprof;

#[test]
fn a_refusal_names_its_cause_and_the_next_step() {
    insta::glob!("refusals/*", |path| {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(path, folder.path().join("FILE")).unwrap();
        let said = ["import FILE -o p", "ops FILE", "report FILE"].map(|command| {
            let outcome = hloprof(&folder, command);
            assert!(outcome.status == 0 || outcome.stdout.is_empty());
            format!("$ hloprof {command}\n{}(status {})\n", outcome.stderr, outcome.status)
        });
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        insta::assert_snapshot!("said", said.join("\n"));
    });
}

/// No machine could read these whole. They take no room on its disk.
#[test]
fn a_huge_file_is_refused_by_its_start_or_its_size() {
    for (start, command, cause) in [
        (&b"\0"[..], "report", "not an hloprof profile"),
        (b"{\"traceEvents\": [", "report", "another tool's trace"),
        (b"{\"traceEvents\": [", "import", "larger than the limit of 2 GiB"),
        (b"SQLite format 3\0", "import", "larger than the limit of 32 GiB"),
        (b"NVIDIA Tegra Profiler Report", "import", "nsys export"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut file = File::create(folder.path().join("f")).unwrap();
        file.write_all(start).and_then(|()| file.set_len(1 << 40)).unwrap();
        let said = hloprof(&folder, &format!("{command} f")).stderr;
        assert!(said.contains(cause), "{cause}: {said}");
    }
}
