use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use hlo_parser::Module;
use hloprof_instrument::{
    Error, ModuleGraph, Options, Selection, SiteMap, Target, Timing, probe, restore, split, stamp, verify,
};

fn modules_in(folder: &Path) -> Vec<(PathBuf, Module)> {
    let paths: BTreeSet<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let parse =
        |path: PathBuf| Module::parse(fs::read_to_string(&path).ok()?).ok().map(|module| (path, module));
    paths
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "hlo"))
        .filter_map(parse)
        .collect()
}

fn sample(name: &str) -> Module {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/dumps").join(name);
    Module::parse(fs::read_to_string(path).unwrap()).unwrap()
}

fn scheduled(body: &str) -> Module {
    Module::parse(format!("HloModule m, is_scheduled=true\n{body}")).unwrap()
}

fn has_unique_names(module: &Module) -> bool {
    let mut seen = HashSet::new();
    module.instructions().all(|op| seen.insert(op.name()))
}

/// Its words, apart from a `ROOT` that a rewrite may have had to write.
fn tokens(module: &Module) -> Vec<&str> {
    module.text().split_whitespace().filter(|&word| word != "ROOT").collect()
}

/// Returns how many were rewritten. The rest must be refused for a reason in the input.
/// Takes one module in `every`.
fn rewrite_every_way(folder: &Path, every: usize) -> usize {
    let mut rewritten = HashSet::new();
    for (path, module) in modules_in(folder).into_iter().step_by(every) {
        let names: HashSet<_> = module.instructions().map(|op| op.name()).collect();
        for (target, also_run_whole) in [(Target::Gpu, false), (Target::Gpu, true), (Target::Cpu, true)] {
            let options = Options { target, also_run_whole, ..Options::default() };
            for outcome in [stamp, split, probe].map(|rewrite| rewrite(&module, &options)) {
                let rewrite = match outcome {
                    Err(error @ (Error::OutputDoesNotParse(_) | Error::OutputIllFormed(_))) => {
                        panic!("{}: {error}", path.display())
                    }
                    Err(_) => continue,
                    Ok(rewrite) => rewrite,
                };
                let output = rewrite.module().unwrap();
                if !module.instructions().any(|op| !op.is_named() || !op.computation().is_named()) {
                    let restored = restore(&output).unwrap().unwrap().module;
                    assert!(tokens(&restored) == tokens(&module), "{}", path.display());
                }
                let probed = rewrite.map.probes.iter().flat_map(|probe| {
                    let measured = probe.ops.iter().filter(|op| op.own.is_some());
                    measured.flat_map(|op| {
                        probe.fusions.iter().map(|&fusion| SiteMap::fused(fusion, op.position).0)
                    })
                });
                let probed: HashSet<_> = probed.collect();
                for (op, id) in rewrite.map.ops.iter().zip(0..).filter(|(op, _)| !op.timing.is_added()) {
                    assert!(names.contains(op.name.as_str()) || !has_unique_names(&module), "{}", op.name);
                    assert!(
                        op.timing != Timing::Untimed || op.note.is_some() != probed.contains(&id),
                        "{}",
                        op.name
                    );
                }
                assert!(has_unique_names(&output) || !has_unique_names(&module), "{}", path.display());
                assert_eq!(output.entry().root().name(), module.entry().root().name());
                assert_eq!(rewrite.text.matches("\"hloprof_stamp").count(), rewrite.map.sites.len());
                rewritten.insert(path.clone());
            }
        }
    }
    rewritten.len()
}

#[test]
fn every_sample_dump_rewrites() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/dumps");
    assert_eq!(
        rewrite_every_way(&folder, 1),
        modules_in(&folder).iter().filter(|it| it.1.is_scheduled()).count()
    );
}

#[test]
#[ignore = "needs HLOPROF_SHARED"]
fn the_corpus_rewrites_or_is_refused() {
    let shared = PathBuf::from(std::env::var_os("HLOPROF_SHARED").expect("HLOPROF_SHARED is not set"));
    let every = if std::env::var_os("HLOPROF_ALL").is_some() { 1 } else { 3 };
    assert!(rewrite_every_way(&shared.join("corpus"), every) > 50 / every);
}

#[test]
fn on_a_gpu_stamping_only_adds_lines() {
    let module = sample("scan_rnn.hlo");
    let stamped = stamp(&module, &Options::default()).unwrap().module().unwrap();
    let rest = stamped.text().lines().filter(|line| !line.starts_with("  %hloprof.stamp."));
    assert!(rest.eq(module.text().lines()));
}

#[test]
fn a_fused_op_of_a_real_dump_selects_its_fusion() {
    let options = Options { ops: Selection::new(&["%add.3.3"]).unwrap(), ..Options::default() };
    let map = split(&sample("flax_gpt2.jax-0.6.2.hlo"), &options).unwrap().map;
    let top_level: Vec<_> = map.ops.iter().filter(|op| op.fusion.is_none()).map(|op| &op.name).collect();
    assert_eq!(top_level, ["call", "loop_multiply_fusion.1"]);
    let add = map.ops.iter().find(|op| op.name == "add.3.3").unwrap();
    assert_eq!(add.timing, Timing::Alone);
    assert_eq!(add.source.as_deref(), Some("site-packages/flax/linen/normalization.py:201"));
}

#[test]
fn probes_leave_the_users_lines_and_the_ids_of_their_ops_alone() {
    let module = sample("scan_rnn.hlo");
    let [stamped, probed] = [stamp, probe].map(|rewrite| rewrite(&module, &Options::default()).unwrap());
    let mut lines = probed.text.lines();
    assert!(module.text().lines().all(|line| lines.any(|other| other == line)));
    assert!(stamped.map.ops.iter().zip(&probed.map.ops).all(|(a, b)| a.name == b.name));
    assert!(probed.map.ops.len() > stamped.map.ops.len());
}

#[test]
fn new_names_avoid_the_users() {
    let module = scheduled("e { hloprof.stamp.0 = f32[] parameter(0) ROOT y = f32[] abs(hloprof.stamp.0) }");
    assert!(has_unique_names(&stamp(&module, &Options::default()).unwrap().module().unwrap()));
}

#[test]
fn a_name_that_two_ops_have_stamps_the_right_ones() {
    let module = scheduled(
        "r { a = f32[] parameter(0) b = f32[] parameter(1) ROOT y = f32[] add(a, b) }
         f { y = f32[4] iota() }
         e { x = f32[4] call(), to_apply=f  z = f32[] constant(0)  y = f32[] reduce(x, z), to_apply=r }",
    );
    let rewrite = stamp(&module, &Options::default()).unwrap();
    assert!(rewrite.map.ops.iter().map(|op| &op.name).eq(["x", "y", "y.f"]));
    assert_eq!(rewrite.text.lines().nth(1), module.text().lines().nth(1));
}

#[test]
fn a_missing_shape_stops_only_what_needs_it() {
    let module = scheduled(
        "f { p = f32[4] parameter(0) n = negate(p) ROOT a = f32[4] abs(n) }
         e { x = f32[4] parameter(0) y = f32[4] fusion(x), kind=kLoop, calls=f  z = abs(y) }",
    );
    for rewrite in [split, probe] {
        let map = rewrite(&module, &Options::default()).unwrap().map;
        assert!(map.ops[0].note.as_ref().unwrap().contains("leaves out a shape"));
    }
    let error = stamp(&module, &Options { target: Target::Cpu, ..Options::default() }).unwrap_err();
    assert!(error.to_string().contains("`z` has no shape"));
}

#[test]
fn a_rewrite_comes_off_byte_for_byte_and_keeps_later_edits() {
    let (module, patterns) = (sample("scan_rnn.hlo"), ["loop_*", "a\\\"b é"]);
    for target in [Target::Gpu, Target::Cpu] {
        let options = Options { target, ops: Selection::new(&patterns).unwrap(), ..Options::default() };
        for (mode, rewrite) in ["stamp", "split", "probe"].into_iter().zip([stamp, split, probe]) {
            let edit = |text: &str| text.replace("\"n\":\"64\"", "\"n\":\"8\"");
            let edited = edit(&rewrite(&module, &options).unwrap().text);
            let restored = restore(&Module::parse(edited).unwrap()).unwrap().unwrap();
            assert!(restored.module.text() == edit(module.text()) && edit(module.text()) != module.text());
            assert_eq!(
                (restored.mode.as_deref(), restored.ops),
                (Some(mode), patterns.map(String::from).into())
            );
        }
    }
    assert!(restore(&module).unwrap().is_none());
}

#[test]
fn a_split_that_has_lost_its_comments_is_not_restored() {
    let text = split(&sample("planted.hlo"), &Options::default()).unwrap().text;
    let bare: Vec<_> = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
    assert!(matches!(restore(&Module::parse(bare.join("\n")).unwrap()), Err(Error::CannotRestore)));
}

#[test]
fn a_huge_fusion_is_not_probed() {
    let chain: String = (0..5001).map(|n| format!("v{} = f32[4] tan(v{n})\n", n + 1)).collect();
    let entry = "e { x = f32[4] parameter(0) y = f32[4] fusion(x), kind=kLoop, calls=f }";
    let module = scheduled(&format!("f {{ v0 = f32[4] parameter(0) {chain} }} {entry}"));
    assert!(
        probe(&module, &Options::default()).unwrap().map.ops[0].note.as_ref().unwrap().contains("over 5000")
    );
}

#[test]
fn refusals_give_their_reason() {
    let stamped = stamp(&sample("planted.hlo"), &Options::default()).unwrap().module().unwrap();
    for (module, reason) in [
        (Module::parse("e { x = f32[] iota() }").unwrap(), "not scheduled"),
        (stamped, "already instrumented"),
        (scheduled("e { x = f32[] parameter(0) }"), "no op that does work"),
        (scheduled("e { x = f32[] parameter(1) y = f32[] abs(x) }"), "ill-formed"),
    ] {
        let error = split(&module, &Options::default()).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_verifier_finds_each_fault() {
    let fused = "f { p = f32[4] parameter(0) ROOT n = f32[4] negate(p) }";
    let unused = "f { p = f32[4] parameter(0) ROOT n = f32[4] iota() }";
    for (callee, last, problem) in [
        (fused, "y = f32[4] parameter(2)", "should be parameter 1"),
        (fused, "y = f32[4] fusion(x, x), calls=f", "passes 2 operands to 1"),
        (fused, "y = f32[5] fusion(x), calls=f", "result f32[5] where f32[4]"),
        (fused, "z = s32[4] convert(x) y = f32[4] call(z), to_apply=f", "operand s32[4] where f32[4]"),
        (fused, "y = f32[4] fusion(x)", "must name one computation"),
        (unused, "y = f32[4] fusion(x), calls=f", "never uses its parameter `p`"),
        (fused, "y = (f32[4]) tuple(x, x)", "where (f32[4], f32[4])"),
        (fused, "t = (f32[4]) tuple(x) y = f32[4] get-tuple-element(t), index=1", "the tuple lacks"),
        (fused, "t = (f32[4]) tuple(x) y = f32[4] abs(t#1)", "`%t#1`, which the tuple lacks"),
    ] {
        let error =
            verify(&scheduled(&format!("{callee} e {{ x = f32[4] parameter(0) {last} }}"))).unwrap_err();
        assert_eq!(error.name, "y");
        assert!(error.problem.contains(problem), "{error}");
    }
}

#[test]
fn the_graph_keeps_the_three_kinds_of_edge_apart() {
    let module = scheduled(
        "f { i = f32[] iota() }
         e { x = f32[] call(), to_apply=f  y = f32[] abs(x)  z = f32[] iota(), control-predecessors={x} }",
    );
    let (graph, x) = (ModuleGraph::new(&module), module.entry().instructions().next().unwrap());
    assert!(graph.users(x).map(|op| op.name()).eq(["y"]));
    assert!(graph.control_successors(x).map(|op| op.name()).eq(["z"]));
    assert!(graph.callers(x.callees().next().unwrap()).map(|op| op.name()).eq(["x"]));
}

#[test]
fn a_chosen_op_at_the_start_of_a_later_graph_has_a_late_baseline() {
    let module = Module::parse(include_str!("cases/outside_graphs.hlo")).unwrap();
    let options = Options { ops: Selection::new(&["between"]).unwrap(), ..Options::default() };
    let map = stamp(&module, &options).unwrap().map.to_string();
    assert!(map.contains("site 3: closes between\nsite 4: late baseline\n"), "{map}");
}
