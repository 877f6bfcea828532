//! Real dumps. `HLOPROF_SHARED` names a folder whose `dumps/` and `corpus/` are not ours to copy.

use std::fs;
use std::path::{Path, PathBuf};

use hlo_parser::{Editor, Module};

fn read(path: &Path) -> Module {
    Module::parse(fs::read_to_string(path).unwrap())
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn shared() -> PathBuf {
    std::env::var_os("HLOPROF_SHARED").expect("HLOPROF_SHARED is not set").into()
}

/// XLA prints one instruction a line, which gives a reading that owes nothing to our grammar.
fn check_dumps_in(folder: &Path) {
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let dumps: Vec<_> =
        files.iter().filter(|path| path.extension().is_some_and(|end| end == "hlo")).collect();
    assert!(!dumps.is_empty());
    for path in dumps {
        let module = read(path);
        let lines: Vec<_> = module.text().lines().filter_map(|line| line.strip_prefix("  ")).collect();
        let spans: Vec<_> = module.instructions().map(|op| &module.text()[op.span().range()]).collect();
        assert!(lines == spans, "{}", path.display());

        let mut editor = Editor::new(&module);
        for (op, line) in module.instructions().zip(lines) {
            editor.replace(op, &[line.to_owned()]);
        }
        assert!(editor.finish().unwrap().to_string() == fs::read_to_string(path).unwrap());
    }
}

#[test]
fn sample_dumps_parse_without_loss() {
    check_dumps_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/dumps"));
}

#[test]
fn a_dump_cut_short_is_an_error() {
    let text = include_str!("../../samples/dumps/planted.hlo").trim_end();
    let end_of_first_computation = text.find("\n}\n").unwrap() + 2;
    let entry = text.find("ENTRY").unwrap();
    for length in (0..text.len()).filter(|length| !(end_of_first_computation..=entry).contains(length)) {
        assert!(Module::parse(&text[..length]).is_err(), "{length}");
    }
}

#[test]
#[ignore = "needs HLOPROF_SHARED"]
fn shared_dumps_parse_without_loss() {
    check_dumps_in(&shared().join("dumps"));
}

#[test]
#[ignore = "needs HLOPROF_SHARED"]
fn the_corpus_has_the_fusions_that_xla_counts() {
    let corpus = shared().join("corpus");
    let manifest = fs::read_to_string(corpus.join("MANIFEST.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = manifest.lines().map(|line| line.split('\t').collect()).collect();
    let column = |name| rows[0].iter().position(|title| *title == name).unwrap();
    let parsed: Vec<_> = rows.iter().filter(|row| row[column("xla_parses")] == "yes").collect();
    assert!(!parsed.is_empty());
    for row in parsed {
        let module = read(&corpus.join(row[0]));
        let fusions = module.instructions().filter(|op| op.fused_computation().is_some()).count();
        assert_eq!(fusions.to_string(), row[column("fusions")], "{}", row[0]);
    }
}
