//! The command as `cargo install` gives it. `tests/test_command.py` runs real scripts.

mod common;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use common::hloprof;
use flate2::Compression;
use flate2::write::GzEncoder;
use hloprof_profile::Profile;
use tempfile::TempDir;

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p"), include_bytes!("../../profile/tests/fixtures/v1.hloprof")).unwrap();
    fs::write(folder.path().join("job.py"), "print('started')").unwrap();
    folder
}

#[test]
fn report_needs_no_python() {
    let folder = folder();
    let shown = hloprof(&folder, "report p");
    assert_eq!((shown.status, &*shown.stderr), (0, ""));
    assert!(shown.stdout.contains("\n  tanh.5.3 "));
    assert_eq!(hloprof(&folder, "report p --format json -o rows.json").stdout, "");
    let written = fs::read_to_string(folder.path().join("rows.json")).unwrap();
    assert!(written.starts_with('[') && written == hloprof(&folder, "report p --format json").stdout);
}

#[test]
fn each_mistake_has_its_status_and_names_its_cause() {
    let folder = folder();
    for (arguments, status, cause) in [
        ("", 2, "Usage"),
        ("run", 2, "required"),
        ("run --mode fast job.py", 2, "stamp, split"),
        ("run --op a[ job.py", 2, "bad op pattern"),
        ("run -o job.py job.py", 2, "would overwrite the script"),
        ("run -o job.py -m job", 2, "would overwrite the script"),
        ("run -o absent/ job.py", 1, "it is a folder"),
        ("report p -o ./p", 2, "would overwrite the profile"),
        ("run absent.py", 1, "cannot read the script absent.py"),
        ("run -o absent/p job.py", 1, "cannot write absent/p"),
        ("run -o . job.py", 1, "it is a folder"),
        (
            "run job.py",
            1,
            "cannot start /no/python: No such file or directory (os error 2). Set HLOPROF_PYTHON",
        ),
        ("run --steps 0 job.py", 2, "--steps"),
        ("run --seconds nan job.py", 2, "above 0"),
        ("run --module a[ job.py", 2, "--module"),
        ("merge p", 2, "--output"),
        ("merge p -o p", 2, "would overwrite the profile"),
        ("merge p ./p -o all", 2, "./p repeats the figures of p"),
        ("merge p job.py -o all", 1, "job.py: not an hloprof profile"),
        ("report p --by line", 2, "kernel, opcode, scope, source"),
        ("report p --top 0", 2, "above 0"),
        ("report p --depth 2", 2, "roll-up by scope"),
        ("report p --brief --top 3", 2, "cannot be used with"),
        ("report p --by source -o p.html", 2, "only table, json and csv"),
        ("report p --filter absent -o rows.csv", 1, "no op matches `absent`"),
        ("report p --device cuda:7", 1, "The profile has jit_scan_rnn on cuda:0"),
        ("report p -o trace.json.gz", 1, "the profile has no timeline"),
        ("report p --format xplane -o logs/", 1, "the profile has no timeline"),
        ("report p --format html -o .", 1, "it is a folder"),
        ("diff p p --fail-above lots", 2, "such as 5%"),
        ("diff p job.py", 1, "job.py: not an hloprof profile"),
        ("diff - -", 2, "only one profile"),
        ("diff p p -o p", 2, "would overwrite the profile"),
        ("report absent", 1, "cannot read absent"),
        ("report job.py", 1, "job.py: not an hloprof profile"),
        ("report p -o absent/rows", 1, "cannot write absent/rows"),
    ] {
        let outcome = hloprof(&folder, arguments);
        assert_eq!((outcome.status, &*outcome.stdout), (status, ""), "{arguments}");
        assert!(outcome.stderr.contains(cause), "{arguments}: {}", outcome.stderr);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn every_command_has_its_help() {
    for command in ["run", "replay", "instrument", "ops", "report", "diff", "merge", "import", "doctor"] {
        let shown = hloprof(&folder(), &format!("{command} --help"));
        assert!(
            shown.status == 0 && shown.stdout.contains(&format!("Usage: hloprof {command} ")),
            "{command}"
        );
    }
}

#[test]
fn merge_refuses_a_file_that_an_earlier_merge_already_holds() {
    let folder = folder();
    fs::write(folder.path().join("q"), include_bytes!("../../profile/tests/fixtures/v2.hloprof")).unwrap();
    assert!(hloprof(&folder, "merge p q -o all").stderr.contains("cuda:0#2"));
    assert!(hloprof(&folder, "merge all q -o again").stderr.contains("q repeats the figures of all"));
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/fixtures");

fn with_gpt2() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, file) in [
        ("a.hloprof", "v4.hloprof"),
        ("again", "h100/gpt2.again.hloprof.gz"),
        ("slower", "h100/gpt2.tan.hloprof.gz"),
    ] {
        fs::copy(format!("{FIXTURES}/{file}"), folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn diff_fails_only_above_its_limit() {
    let folder = with_gpt2();
    for (arguments, status) in [
        ("a.hloprof again --fail-above 0%", 0),
        ("a.hloprof slower", 0),
        ("a.hloprof slower --fail-above 5%", 1),
        ("a.hloprof slower --fail-above 5 --format json --top 1", 1),
        ("a.hloprof slower --fail-above 20%", 0),
        ("slower a.hloprof --fail-above 5%", 0),
    ] {
        let outcome = hloprof(&folder, &format!("diff {arguments}"));
        assert_eq!((outcome.status, outcome.stderr.contains("slower")), (status, status == 1), "{arguments}");
        assert_eq!(outcome.stdout.contains("tan."), arguments.contains("slower"));
    }
}

#[test]
fn a_lesser_program_that_passes_does_not_open_the_gate_for_other_work() {
    let folder = tempfile::tempdir().unwrap();
    let load = |file: &str| Profile::from_bytes(&fs::read(format!("{FIXTURES}/{file}")).unwrap()).unwrap();
    for (name, file) in [("a", "v4.hloprof"), ("b", "h100/scan_rnn.hloprof.gz")] {
        let (mut profile, mut lesser) = (load(file), load("h100/planted.tame.hloprof.gz").modules.remove(0));
        (lesser.id, lesser.runs[0].steps) = (1000, 1);
        lesser.runs[0].rows.iter_mut().for_each(|row| row.count = row.count.map(|_| 1));
        profile.modules.truncate(1);
        profile.modules.push(lesser);
        fs::write(folder.path().join(name), profile.to_bytes()).unwrap();
    }
    let outcome = hloprof(&folder, "diff a b --all --fail-above 5%");
    assert!(outcome.stdout.contains("no change beyond the error") && outcome.stdout.contains("No verdict"));
    assert!(outcome.status == 1 && outcome.stderr.contains("error: --fail-above cannot judge jit_rnn"));
}

#[test]
fn a_folder_gets_the_files_that_its_tool_looks_for() {
    let folder = with_gpt2();
    for options in ["--format xplane -o logs/", "--format pgle -o costs"] {
        assert_eq!(hloprof(&folder, &format!("report a.hloprof {options}")).status, 0);
    }
    // XProf caches by the run's name, so another profile of the same name must get another.
    let runs = || fs::read_dir(folder.path().join("logs/plugins/profile")).unwrap().flatten();
    assert!(runs().all(|run| run.path().join("hloprof.xplane.pb").is_file()));
    let saved = fs::read_to_string(folder.path().join("a.hloprof")).unwrap();
    let fingerprint = &saved.split_once("fingerprint_before_lhs=\\\"").unwrap().1[..32];
    let costs = fs::read_to_string(folder.path().join(format!("costs/{fingerprint}.pbtxt"))).unwrap();
    assert_eq!(costs, hloprof(&folder, "report a.hloprof --format pgle").stdout);
    fs::copy(folder.path().join("again"), folder.path().join("a.hloprof")).unwrap();
    hloprof(&folder, "report a.hloprof --format xplane -o logs");
    assert_eq!(runs().count(), 2);
}

#[test]
fn a_files_ending_tells_its_format() {
    let folder = with_gpt2();
    for (arguments, file, key) in
        [("report a.hloprof", "trace.json", "traceEvents"), ("diff a.hloprof slower", "d.json", "programs")]
    {
        hloprof(&folder, &format!("{arguments} -o {file}"));
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.path().join(file)).unwrap()).unwrap();
        assert!(json[key].is_array(), "{file}");
    }
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = folder();
    assert_eq!(hloprof(&folder, "--version").stdout, format!("hloprof {}\n", env!("CARGO_PKG_VERSION")));
    let help = hloprof(&folder, "--help").stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect();
    assert!(commands.len() >= 10 && help.contains("Examples:"), "{help}");
    let scripts =
        ["bash", "zsh", "fish"].map(|shell| hloprof(&folder, &format!("completions {shell}")).stdout);
    for command in commands {
        let help = hloprof(&folder, &format!("{command} --help")).stdout;
        let (_, examples) = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("hloprof {command}")), "{help}");
        assert!(scripts.iter().all(|script| script.contains(command) && script.contains("fail-above")));
    }
}

#[test]
fn open_hands_the_page_to_a_browser() {
    let folder = with_gpt2();
    let open = |arguments: &str, browser: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hloprof"));
        command.args(arguments.split(' ')).current_dir(&folder).env("TMPDIR", folder.path());
        command.env("BROWSER", folder.path().join(browser)).output().unwrap()
    };
    // Reading the pipe waits for the browser, which the command does not.
    let (browser, pipe) = (folder.path().join("browser"), folder.path().join("opened"));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fs::write(&browser, format!("#!/bin/sh\ncat \"$1\" > {}\n", pipe.display())).unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();
    for (arguments, sign) in
        [("report a.hloprof --open", "fusion.46"), ("diff a.hloprof slower --open -o d", "tan.")]
    {
        assert!(open(arguments, "browser").status.success());
        let page = fs::read_to_string(&pipe).unwrap();
        assert!(page.starts_with("<!doctype html>") && page.contains(sign));
    }
    let failed = open("report a.hloprof --open -o kept.html", "absent");
    let said = String::from_utf8(failed.stderr).unwrap();
    assert!(said.contains("the page is in kept.html") && said.contains("cannot open a browser"), "{said}");
    assert!(!failed.status.success() && folder.path().join("kept.html").exists());
}

#[test]
fn the_first_screens_command_keeps_its_choices() {
    let shown = hloprof(&folder(), "report p --brief --module scan* --device cuda:0").stdout;
    assert!(shown.contains("More: hloprof report p --module 'scan*' --device cuda:0 --open"), "{shown}");
}

#[test]
fn a_packed_profile_opens_whatever_key_an_edit_put_first() {
    let folder = folder();
    let edited =
        fs::read_to_string(folder.path().join("p")).unwrap().replacen('{', r#"{"comment": "mine","#, 1);
    let mut packed = GzEncoder::new(fs::File::create(folder.path().join("q")).unwrap(), Compression::fast());
    packed.write_all(edited.as_bytes()).unwrap();
    packed.finish().unwrap();
    assert_eq!(hloprof(&folder, "report q").stdout, hloprof(&folder, "report p").stdout);
}
