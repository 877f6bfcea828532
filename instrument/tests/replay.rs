use hlo_parser::Module;
use hloprof_instrument::replay::{Dump, Need};
use hloprof_instrument::{Options, Selection, Target, Timing, stamp, verify};

fn dump(attributes: &str, body: &str) -> Dump {
    Dump::new(&Module::parse(format!("HloModule m, is_scheduled=true{attributes}\n{body}")).unwrap()).unwrap()
}

fn sample(name: &str) -> Dump {
    let path = format!("{}/../samples/dumps/{name}.hlo", env!("CARGO_MANIFEST_DIR"));
    Dump::new(&Module::parse(std::fs::read_to_string(path).unwrap()).unwrap()).unwrap()
}

fn needs(body: &str) -> Vec<Need> {
    dump("", body).inputs().unwrap().iter().map(|input| input.need).collect()
}

fn bounds(body: &str) -> Vec<Option<u64>> {
    needs(body).iter().map(|need| need.below).collect()
}

#[test]
fn tokens_stay_inside_the_vocabulary() {
    for name in ["gpt2_forward", "gpt2_forward.before_optimizations", "flax_gpt2.jax-0.6.2"] {
        let inputs = sample(name).inputs().unwrap();
        assert!(inputs.iter().filter_map(|input| input.need.below).eq([50257]), "{name}");
    }
}

#[test]
fn each_kind_of_index_gets_its_range() {
    let slices = "e { x = f32[10,100] parameter(0)  i = s32[] parameter(1)  j = s32[] parameter(2)
        n = s32[] parameter(3)  eight = s32[] constant(8)  k = s32[] multiply(j, eight)
        s = f32[2,8] dynamic-slice(x, i, k), dynamic_slice_sizes={2,8}
        u = f32[10,100] dynamic-update-slice(x, s, i, i) }";
    assert_eq!(bounds(slices), [None, Some(9), Some(12), None]);
    let previous = "e { x = f32[1000] parameter(0)  i = s32[] parameter(1)  m = s32[] constant(-1)  z = s32[] constant(0)
        n = s32[] constant(999)  j = s32[] add(i, m)  w = s32[] add(i, n)  c = pred[] compare(j, z), direction=LT
        k = s32[] select(c, w, j)  s = f32[1] dynamic-slice(x, k), dynamic_slice_sizes={1} }";
    assert_eq!(bounds(previous), [None, Some(1000)]);
    let pairs = "e { x = f32[4,900] parameter(0)  r = s32[5,1] parameter(1)  c = s32[5,1] parameter(2)
        at = s32[5,2] concatenate(r, c), dimensions={1}
        g = f32[5] gather(x, at), start_index_map={0,1}, slice_sizes={1,1} }";
    assert_eq!(bounds(pairs), [None, Some(4), Some(900)]);
    let scatter = "e { x = f32[7,30] parameter(0)  at = s32[5,1] parameter(1)  u = f32[5,10] parameter(2)
        s = f32[7,30] scatter(x, at, u), update_window_dims={1}, inserted_window_dims={0},
            scatter_dims_to_operand_dims={1} }";
    assert_eq!(bounds(scatter), [None, Some(21), None]);
}

#[test]
fn a_need_passes_through_loops_and_tuples() {
    let found = needs(
        "b { s = (s32[], f32[6], f32[6]) parameter(0)
             d = f32[1] dynamic-slice(s#1, s#0), dynamic_slice_sizes={1}
             l = f32[6] log(s#1)  q = f32[6] multiply(s#2, s#2)  r = f32[6] sqrt(q)
             ROOT t = (s32[], f32[6], f32[6]) tuple(s#0, s#1, s#2) }
         c { s = (s32[], f32[6], f32[6]) parameter(0)  ROOT no = pred[] constant(false) }
         e { p = (s32[], f32[6], f32[6]) parameter(0)
             w = (s32[], f32[6], f32[6]) while(p), condition=c, body=b }",
    );
    let [index, positive] =
        [(Some(6), false), (None, true)].map(|(below, is_positive)| Need { below, is_positive });
    assert_eq!(found, [index, positive, Need::default()]);
}

#[test]
fn every_kernel_of_the_samples_can_be_cut_out() {
    for name in ["gpt2_forward.dump_to", "flax_gpt2.jax-0.6.2", "scan_rnn", "sampling", "convnet"] {
        let dump = sample(name);
        let kernels = dump.kernels(&Selection::default()).unwrap();
        let all: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        for names in all.chunks(1).chain([all.as_slice()]) {
            let runnable = dump.cut_out(names).unwrap().runnable(Target::Gpu, true).unwrap();
            verify(&runnable.module).unwrap();
            let ops = stamp(&runnable.module, &Options::default()).unwrap().map.ops;
            let timed = ops.iter().filter(|op| op.fusion.is_none() && op.timing != Timing::Scaffold);
            assert!(timed.map(|op| op.name.as_str()).eq(names.iter().copied()), "{name}: {names:?}");
        }
    }
}

#[test]
fn collectives_are_not_cut_out_and_like_kernels_share_a_code() {
    let kernels = sample("collectives.4gpu").kernels(&Selection::default()).unwrap();
    assert_eq!(kernels.iter().filter(|it| it.obstacle == Some("it needs other devices")).count(), 6);
    let three =
        dump("", "e { x = f32[4] parameter(0) a = f32[4] abs(x) b = f32[4] abs(a) c = f32[4] sine(b) }");
    let codes: Vec<_> = three.kernels(&Selection::default()).unwrap().iter().map(|it| it.code).collect();
    assert!(codes[0] == codes[1] && codes[1] != codes[2]);
}

#[test]
fn a_cut_out_update_writes_into_a_copy() {
    let whole = dump(
        "",
        "e { x = f32[8] parameter(0)  n = f32[8] negate(x)  s = f32[2] slice(n), slice={[0:2]}
             i = s32[] constant(3)  u = f32[8] dynamic-update-slice(n, s, i) }",
    );
    insta::assert_snapshot!(whole.cut_out(&["s", "u"]).unwrap().module());
}

#[test]
fn tuples_tokens_layouts_and_aliases_cross_the_boundary() {
    let whole = dump(
        ", input_output_alias={ {1,0}: (1, {1}, may-alias) }",
        "e { k = token[] parameter(0)  p = (s32[], f32[2,3]{0,1}) parameter(1)
             n = f32[2,3]{0,1} negate(p#1)  inner = (f32[2,3]{0,1}) tuple(n)
             ROOT r = (token[], (f32[2,3]{0,1}), s32[]) tuple(k, inner, p#0) }",
    );
    let [donating, copying] =
        [true, false].map(|can_donate| whole.runnable(Target::Gpu, can_donate).unwrap());
    let inputs = donating.inputs.iter().map(|it| (it.name.as_str(), it.donated_to));
    assert!(inputs.eq([("p#0", None), ("p#1", Some(0))]));
    assert_eq!(donating.outputs[0].major_to_minor, [1, 0]);
    insta::assert_snapshot!(format!("{}\n{}", donating.module, copying.module));
}

#[test]
fn a_signature_that_cannot_be_called_is_refused() {
    for (attributes, shape, reason) in [
        ("", "f32[<=4]", "no array of fixed size"),
        ("", "f32[4,4]{0,0}", "no array of fixed size"),
        (", input_output_alias={ {3}: (0, {}) }", "f32[4]", "ill-formed"),
    ] {
        let dump = dump(attributes, &format!("e {{ x = {shape} parameter(0) y = {shape} abs(x) }}"));
        assert!(dump.runnable(Target::Gpu, true).unwrap_err().to_string().contains(reason));
    }
}

#[test]
fn results_of_ops_that_are_left_out_share_a_few_parameters() {
    let layer =
        |n: usize| format!("gone{n} = f32[999999] sine(x{n})  x{} = f32[999999] abs(gone{n})\n", n + 1);
    let whole =
        dump("", &format!("e {{ x0 = f32[999999] parameter(0) {} }}", (0..9).map(layer).collect::<String>()));
    let cut = whole.cut_out(&(1..10).map(|n| format!("x{n}")).collect::<Vec<_>>()).unwrap();
    assert_eq!((cut.inputs().unwrap().len(), cut.module().text().matches(" copy(").count()), (4, 5));
}
