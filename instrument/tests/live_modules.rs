//! What only a live program needs: the check of its build, and probes apart from it.

use hlo_parser::Module;
use hloprof_instrument::{Budget, Options, Rewrite, changes, probe, probe_apart, stamp};

const SHARDED: &str = "HloModule m, is_scheduled=true, num_partitions=2
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    wide { p = f32[4096] parameter(0)  sine = f32[4096] sine(p)  ROOT tan = f32[4096] tan(sine) }
    slim { q = f32[16] parameter(0)  exp = f32[16] exponential(q)  ROOT log = f32[16] log(exp) }
    ENTRY e {
      x = f32[4096] parameter(0)
      y = f32[16] parameter(1)
      total = f32[4096] all-reduce(x), replica_groups={}, to_apply=sum
      expensive = f32[4096] fusion(total), kind=kLoop, calls=wide
      cheap = f32[16] fusion(y), kind=kLoop, calls=slim
      ROOT both = (f32[4096], f32[16]) tuple(expensive, cheap)
    }";

fn note<'r>(rewrite: &'r Rewrite, name: &str) -> &'r str {
    rewrite.map.ops.iter().find(|op| op.name == name).unwrap().note.as_deref().unwrap_or_default()
}

#[test]
fn an_op_that_xla_adds_drops_or_moves_is_named() {
    let changed = |text: String| changes(&Module::parse(SHARDED).unwrap(), &Module::parse(text).unwrap());
    let cheap = "cheap = f32[16] fusion(y), kind=kLoop, calls=slim";
    let early = SHARDED.replace(cheap, "").replace("total =", &format!("{cheap}\ntotal ="));
    assert_eq!(changed(SHARDED.replace("both", "renamed")), None);
    assert_eq!(
        changed(SHARDED.replace("expensive", "expensive.remat")).unwrap(),
        "added expensive.remat; dropped expensive"
    );
    assert_eq!(changed(early).unwrap(), "moved cheap");
}

#[test]
fn probes_apart_have_no_collective_and_keep_the_ids_of_the_programs_ops() {
    let (module, options) = (Module::parse(SHARDED).unwrap(), Options::default());
    let (apart, stamped) = (probe_apart(&module, &options).unwrap(), stamp(&module, &options).unwrap());
    assert!(apart.module().unwrap().instructions().all(|op| op.opcode() != "all-reduce"));
    assert!(stamped.map.ops.iter().zip(&apart.map.ops).all(|(a, b)| a.name == b.name));
    let probed: Vec<_> = apart.map.probes.iter().map(|it| &apart.map.op(it.fusions[0]).name).collect();
    assert_eq!(probed, ["expensive", "cheap"]);
    assert_eq!(note(&apart, "expensive"), "probed apart from its program, on generated operands");
}

#[test]
fn a_fusion_whose_operands_no_longer_fit_is_not_cut_out() {
    let text = SHARDED.replace("[16]", "[4000]");
    let options =
        Options { budget: Budget { room: Some(60_000), ..Budget::default() }, ..Options::default() };
    let apart = probe_apart(&Module::parse(text).unwrap(), &options).unwrap();
    assert_eq!(apart.map.probes.len(), 1);
    assert!(note(&apart, "cheap").contains("its operands do not fit"), "{}", note(&apart, "cheap"));
}

#[test]
fn a_fused_op_that_lacks_an_operand_is_not_probed() {
    let module = Module::parse(SHARDED.replace("tan(sine)", "gather(sine)")).unwrap();
    let rewrite = probe(&module, &Options::default()).unwrap();
    assert!(note(&rewrite, "expensive").contains("its `gather` has the wrong number of operands"));
}
