//! `ops` and `instrument`, and how every command reads a dump.

mod common;

use std::fs;
use std::io::Write;

use common::{Outcome, hloprof};
use flate2::write::GzEncoder;
use tempfile::TempDir;

const CLEAN: &str = include_str!("../../samples/dumps/planted.hlo");
const OLD: &str = include_str!("../../samples/dumps/flax_gpt2.jax-0.6.2.hlo");

fn with_files(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    folder
}

fn on(content: impl AsRef<[u8]>, arguments: &str) -> Outcome {
    hloprof(&with_files(&[("m", content.as_ref())]), arguments)
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn on_each_line(prefix: impl Fn(usize) -> String) -> String {
    CLEAN.lines().enumerate().map(|(number, line)| format!("{}{line}\n", prefix(number))).collect()
}

#[test]
fn a_file_as_people_save_it_gives_what_the_clean_one_does() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let (crlf, marked) = (CLEAN.replace('\n', "\r\n"), format!("\u{feff}{CLEAN}"));
    let log =
        "I1225 10:00:00.1 7 dump.cc:5] Dumping HloModule jit_chain to a file\n\x1b[1mloss = 0.3\x1b[0m\n";
    let saved: [(&str, Vec<u8>); 18] = [
        ("a mention", format!("Dumping HloModule jit_f\n{CLEAN}Compiled HloModule jit_f\n").into()),
        ("a stray byte", format!("\x0flog\n{CLEAN}").into()),
        ("cat -n", on_each_line(|n| format!("{:6}\t", n + 1)).into()),
        ("padded", on_each_line(|n| format!("I1225 {:7} a.cc:9] ", 8 + n)).into()),
        ("a chat", format!("```{CLEAN}```").into()),
        ("CRLF", crlf.clone().into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("BOM", marked.clone().into()),
        ("PowerShell", utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("gzip", gzip(CLEAN.as_bytes())),
        ("gzip of UTF-16", gzip(&utf16(&marked, u16::to_le_bytes))),
        ("log", format!("{log}{CLEAN}{log}").into()),
        ("a prefix", format!("INFO:root:The module: {CLEAN}INFO:root:done\n").into()),
        ("glog", on_each_line(|n| format!("I1225 10:00:00.{} 7 pipeline.cc:91] ", 95 + n)).into()),
        ("fences", format!("It's slow:\n```sh\nls\n```\n```hlo\n{CLEAN}```\nWhy? {{ a }}\n").into()),
        ("quoted", format!("> ```\n{}> ```\n", on_each_line(|_| "> ".to_owned())).into()),
        ("a notebook's output", format!("Out[3]: '{}'\n", CLEAN.replace('\n', "\\n")).into()),
    ];
    for arguments in ["ops m --format json", "instrument m --mode split"] {
        let expected = on(CLEAN, arguments).stdout;
        assert!(expected.contains("tan.1.7"));
        for (how, content) in &saved {
            let outcome = on(content, arguments);
            assert!(outcome.stdout == expected && outcome.stderr.is_empty(), "{how}: {}", outcome.stderr);
        }
    }
}

#[test]
fn what_is_no_module_gets_its_cause() {
    let (entry, deep) = (CLEAN.find("ENTRY").unwrap(), format!("e {{ x = {}", "(".repeat(100_000)));
    let zipped = gzip(CLEAN.as_bytes());
    let cases: [(Vec<u8>, &str); 20] = [
        (CLEAN[..26].into(), "truncated"),
        ("HloLiveRange (max 8):".into(), "buffer-assignment"),
        ([CLEAN, CLEAN].concat().into(), "it holds 2 modules, at lines 1, 57"),
        (format!("```\n{CLEAN}```\nand\n```\n{CLEAN}```").into(), "it holds 2 modules"),
        (format!("{CLEAN}log\n{CLEAN}").into(), "it holds 2 modules"),
        ("ENTRY a { x = s32[] iota() }\n// -----\nENTRY b { x = s32[] iota() }".into(), "several modules"),
        (CLEAN[..entry].into(), "truncated: it ends before its ENTRY"),
        (CLEAN[..entry + 150].into(), "truncated: line 52"),
        (CLEAN[..100].into(), "truncated"),
        (zipped[..zipped.len() / 2].into(), "truncated: its gzip stream"),
        ("module @jit_f { func.func public @main() { return } }".into(), "StableHLO"),
        (b"\n\x05jit_f\x12\x06main.1\x1a\x02\x08\x01".into(), "binary proto"),
        ("BufferAssignment:\nallocation 0: size 4, parameter 0".into(), "buffer-assignment"),
        (b"PK\x03\x04\x14\0".into(), "zip archive"),
        (CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16 with no byte-order mark"),
        (b"\xff\xfe\0\0H\0\0\0".into(), "UTF-32"),
        ("\n ".into(), "it is empty"),
        ("Dear colleague,\nsee below.\nThanks".into(), "not HLO text"),
        (deep.into(), "limit of 100 levels"),
        (
            format!("log\n{}", CLEAN.replace("abs(%param_0.16)", "abs(%q)")).into(),
            "line 48, column 38: no instr",
        ),
    ];
    for (content, cause) in cases {
        for command in ["ops m", "instrument m -o out", "replay m"] {
            let folder = with_files(&[("m", &content)]);
            let outcome = hloprof(&folder, command);
            assert_eq!((outcome.status, &*outcome.stdout), (1, ""), "{cause}");
            assert!(outcome.stderr.contains(cause), "{cause}: {}", outcome.stderr);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        }
    }
}

#[test]
fn bytes_that_are_not_utf8_get_a_warning_with_their_line() {
    let outcome = on([b"log\ncaf\xe9\n", CLEAN.as_bytes()].concat(), "ops m");
    assert!(outcome.stderr.contains("m: line 2 is not valid UTF-8"), "{}", outcome.stderr);
    assert_eq!(outcome.stdout, on(CLEAN, "ops m").stdout);
}

#[test]
fn a_trace_in_unmarked_utf16_gets_its_cause() {
    let outcome = on("Name,Time\n".encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "import m");
    assert!(outcome.status == 1 && outcome.stderr.contains("no byte-order mark"), "{}", outcome.stderr);
}

#[test]
fn a_dump_cut_anywhere_is_refused_or_doubted() {
    let old_style = CLEAN.replace("is_scheduled=true, entry_computation_layout", "k");
    for text in [CLEAN.trim_end(), old_style.trim_end()] {
        for length in (10..text.len()).step_by(41).chain(text.find("ENTRY")) {
            let said = on(&text[..length], "ops m").stderr;
            assert!(said.contains("truncated"), "{length}: {said}");
        }
    }
}

#[test]
fn a_header_in_a_comment_is_no_module() {
    assert_eq!(on(format!("/* HloModule old, a=1\n*/\n{CLEAN}"), "ops m").stdout, on(CLEAN, "ops m").stdout);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let folder = with_files(&[]);
    fs::File::create(folder.path().join("m")).unwrap().set_len(hlo_parser::MAX_BYTES as u64 + 1).unwrap();
    assert!(hloprof(&folder, "ops m").stderr.contains("larger than the limit of 2 GiB"));
}

#[test]
fn ops_lists_every_instruction_with_its_fusion() {
    let listed: Vec<serde_json::Value> =
        serde_json::from_str(&on(OLD, "ops m --format json").stdout).unwrap();
    assert_eq!(listed.len(), OLD.matches("\n  ").count());
    let add = listed.iter().find(|op| op["name"] == "add.3.3").unwrap();
    let fields = ["computation", "opcode", "shape", "fusion"].map(|key| add[key].as_str().unwrap());
    assert_eq!(fields, ["fused_multiply.1", "add", "f32[2,128]{1,0}", "loop_multiply_fusion.1"]);
    assert!(listed.last().unwrap()["fusion"].is_null());
    let table = on(OLD, "ops m --op add.3.3").stdout;
    assert!(table.starts_with("In command_buffer:\n") && table.contains("\n  add.3.3 "), "{table}");
    assert!(!table.contains("gemm"));
}

#[test]
fn users_text_stays_text() {
    let module = r#"e { x = s32[] iota(), metadata={source_file="\033[2Jb.py" source_line=1} }"#;
    assert!(on(module, "ops m").stdout.contains(r"\u{1b}[2Jb.py:1"));
}

#[test]
fn instrument_writes_a_module_and_its_map_once_only() {
    let folder = with_files(&[("m", CLEAN.as_bytes())]);
    let outcome = hloprof(&folder, "instrument m --mode stamp -o out --map sites");
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (0, "", ""));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("out").lines().filter(|line| !line.contains("hloprof_stamp")).eq(CLEAN.lines()));
    assert!(read("sites").contains("closes loop_subtract_fusion"));
    assert!(hloprof(&folder, "instrument out").stderr.contains("already instrumented"));
    assert!(hloprof(&folder, "instrument m").stdout.contains("hloprof_mode=\"probe\""));
    assert!(hloprof(&folder, "instrument m --target cpu").stdout.contains(".timed"));
}

#[test]
fn a_map_that_ends_in_json_is_json() {
    let folder = with_files(&[("m", CLEAN.as_bytes())]);
    let outcome = hloprof(&folder, "instrument m --map sites.json");
    assert_eq!(outcome.stdout, hloprof(&folder, "instrument m").stdout);
    let map: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("sites.json")).unwrap()).unwrap();
    assert_eq!((&map["version"], &map["sites"][0]["kind"]), (&1.into(), &"step_begin".into()));
    assert_eq!(map["sites"].as_array().unwrap().len(), outcome.stdout.matches("hloprof_stamp").count());
    let fusion = &map["ops"][map["probes"][0]["fusions"][0].as_u64().unwrap() as usize];
    assert_eq!(
        (&fusion["name"], &fusion["timing"]["kind"]),
        (&"loop_subtract_fusion".into(), &"kernel".into())
    );
    assert!(fusion["work"]["bytes"].as_u64() > Some(0));
}

#[test]
fn instrument_says_what_it_left_alone() {
    assert!(on(OLD, "instrument m --mode split").stderr.contains("and 1 more: not split: it holds a matmul"));
    let outcome = on(
        "HloModule m, is_scheduled=true ENTRY e { c = f32[99] constant({...}) n = f32[99] abs(c) }",
        "instrument m",
    );
    assert!(outcome.status == 0 && outcome.stderr.contains("--xla_dump_large_constants"));
}

#[test]
fn each_mistake_has_its_status() {
    for (arguments, status, cause) in [
        ("instrument m --op add.33", 1, "no op matches `add.33` (nearest: `add.3.3`"),
        ("ops m --op Add.3.3", 1, "(nearest: `add.3.3`"),
        ("instrument m --op p.3", 1, "no op that does work"),
        ("instrument m -o m", 2, "would overwrite the dump"),
        ("instrument m -o a --map ./a", 2, "both go to"),
        ("replay m --results m", 2, "would overwrite the dump"),
        ("replay m --inputs absent.npz", 1, "cannot read absent.npz"),
        ("replay m --iterations 0", 2, "iterations"),
        ("replay m", 1, "cannot start /no/python"),
    ] {
        let outcome = on(OLD, arguments);
        assert!(
            outcome.status == status && outcome.stderr.contains(cause),
            "{arguments}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn a_folder_gives_its_optimized_module_or_the_choices() {
    let mut files = vec![
        ("module_1.jit_f.before_optimizations.txt", OLD.as_bytes()),
        ("module_1.jit_f.sm_9.0_gpu_after_optimizations.txt", CLEAN.as_bytes()),
        ("module_1.jit_f.sm_9.0_gpu_after_optimizations-buffer-assignment.txt", b"allocation 0: "),
    ];
    assert_eq!(hloprof(&with_files(&files), "ops .").stdout, on(CLEAN, "ops m").stdout);
    files.push(("module_2.jit_g.cpu_after_optimizations.txt", OLD.as_bytes()));
    let listed = hloprof(&with_files(&files), "ops .");
    let lines: Vec<_> = listed.stderr.lines().collect();
    assert!(listed.status == 1 && lines.len() == 3 && lines[1].contains("module_2"), "{}", listed.stderr);
    assert!(hloprof(&with_files(&files), "ops . --op add.3.3").stdout.contains("add.3.3"));
    assert!(hloprof(&with_files(&[]), "ops .").stderr.contains("no HLO text"));
}

#[test]
fn what_was_pasted_lists_the_ops_of_the_clean_text() {
    let listed = |text: &str| {
        let outcome = on(text, "ops m --format json");
        let ops: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        (
            Vec::from_iter(ops.iter().map(|op| [&op["name"], &op["shape"]].map(ToString::to_string))),
            outcome.stderr,
        )
    };
    let (header, rest) = CLEAN.split_once('\n').unwrap();
    let cut = |line: &str, end: &str| {
        line.split_once(", metadata=").map_or(line.to_owned(), |it| it.0.to_owned() + end) + "\n"
    };
    let each_cut = |end: &str| CLEAN.lines().map(|line| cut(line, end)).collect::<String>();
    let notebook = serde_json::json!({ "cells": [{ "cell_type": "code", "outputs": [{ "text": Vec::from_iter(CLEAN.split_inclusive('\n')) }] }] });
    for (text, elided) in [
        (
            CLEAN
                .replace("\n  ", "\n\u{a0}\u{a0}")
                .replace(" = ", "\u{a0}=\u{200b} ")
                .replace("HloModule ", "HloModule\u{202f}"),
            "",
        ),
        (CLEAN.replace("f32[", "f32[/*rows, first*/"), ""),
        (CLEAN.replace("op_name=\"", "op_name=\"a, b=..., ..."), ""),
        (notebook.to_string(), ""),
        (format!("HloModule m, ...\n{rest}"), "other text"),
        (
            format!("HloModule m, entry_computation_layout={{(f32[8], ...)->…}}, is_scheduled=true\n{rest}"),
            "entry_computation_layout",
        ),
        (format!("{header}\n...\n{rest}"), "other text"),
        (each_cut(", metadata={...}"), "metadata"),
        (each_cut(", metadata={op_name=“jit(f)” …}"), "metadata"),
        (each_cut(", ..."), "other text"),
        (each_cut(",\n    metadata={...}"), "metadata"),
        (format!("HloModule m, ..., is_scheduled=true\n{rest}"), "other text"),
        (format!("...\nloading, path=...\n{CLEAN}loss = 3 ...\n"), ""),
        (format!("\n\x07log\n{CLEAN}"), ""),
    ] {
        let (ops, said) = listed(&text);
        assert_eq!(
            (ops, said.trim_end().split("leaves out: ").last()),
            (listed(CLEAN).0, Some(elided)),
            "{text}"
        );
    }
}

#[test]
fn line_separators_are_escaped() {
    let module = r#"e { x = s32[] iota(), metadata={source_file="a\342\200\250b.py" source_line=1} }"#;
    assert!(on(module, "ops m").stdout.contains(r"a\u{2028}b.py:1"));
}

#[test]
fn a_pasted_fusion_may_come_with_its_calling_line() {
    let body = include_str!("cases/lone_computation.hlo");
    let caller =
        "  %f = f32[256,768]{1,0} fusion(%a, %b), kind=kLoop, calls=%fused_scale, metadata={op_name=\"f\"}\n";
    let expected = on(body, "ops m").stdout;
    for text in [format!("{body}{caller}"), format!("{caller}\n{body}")] {
        let outcome = on(text, "ops m");
        assert_eq!((&outcome.stdout, &*outcome.stderr), (&expected, ""));
    }
    assert!(on(body.split_once('\n').unwrap().1, "ops m").stderr.contains("computation whole"));
    assert!(
        on(body.replace("fused_scale", "other") + body, "ops m").stderr.contains("`fused_scale` is taken")
    );
}
