//! Bytes and FLOPs, against figures worked out from the shapes.

use hlo_parser::Module;
use hloprof_instrument::{Options, stamp};

/// Of the last op in the module.
fn work(text: &str) -> Option<(u64, Option<u64>)> {
    let module = Module::parse(format!("HloModule m, is_scheduled=true\n{text}")).unwrap();
    let map = stamp(&module, &Options::default()).unwrap().map;
    let op = map.ops.iter().find(|op| op.name == module.entry().root().name()).unwrap();
    op.work.map(|work| (work.bytes, work.flops))
}

/// `p` is an `f32[100,10]`, and `i` an `s32[4,1]`.
fn fused(shape: &str, body: &str) -> (u64, Option<u64>) {
    let (i, argument) = if body.contains(", i") { ("i = s32[4,1] parameter(1)", ", j") } else { ("", "") };
    work(&format!(
        "sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
         f {{ p = f32[100,10] parameter(0)  {i}  {body} }}
         ENTRY e {{ x = f32[100,10] parameter(0)  j = s32[4,1] parameter(1)
                    ROOT y = {shape} fusion(x{argument}), kind=kLoop, calls=f }}"
    ))
    .unwrap()
}

#[test]
fn a_fusion_counts_only_what_its_outputs_need() {
    let square = "s = f32[100,10] multiply(p, p)";
    for (shape, body, bytes, flops) in [
        ("bf16[100,10]", format!("{square} r = bf16[100,10] convert(s)"), 4000 + 2000, 1000),
        ("f32[5,10]", format!("{square} r = f32[5,10] slice(s), slice={{[0:5], [0:10]}}"), 200 + 200, 50),
        (
            "f32[4,10]",
            format!("{square} r = f32[4,10] gather(s, i), slice_sizes={{1,10}}"),
            160 + 16 + 160,
            40,
        ),
        (
            "f32[100]",
            "z = f32[] constant(0) r = f32[100] reduce(p, z), dimensions={1}, to_apply=sum".into(),
            4400,
            1000,
        ),
        ("f32[3,100,10]", "r = f32[3,100,10] broadcast(p), dimensions={1,2}".into(), 4000 + 12000, 0),
        (
            "f32[100,100]",
            "r = f32[100,100] dot(p, p), lhs_contracting_dims={1}, rhs_contracting_dims={1}".into(),
            44000,
            200_000,
        ),
        (
            "f32[100,10]",
            "z = s32[] constant(0) u = f32[2,10] iota() r = f32[100,10] dynamic-update-slice(p, u, z, z)"
                .into(),
            80,
            0,
        ),
        (
            "(f32[100,10], f32[100,10])",
            format!("{square} n = f32[100,10] negate(s) r = (f32[100,10], f32[100,10]) tuple(s, n)"),
            12000,
            2000,
        ),
    ] {
        assert_eq!(fused(shape, &body), (bytes, Some(flops)), "{body}");
    }
}

#[test]
fn library_calls_leave_out_their_scratch_and_an_unknown_one_has_no_flops() {
    let call = |a: &str, b: &str, result: &str, rest: &str| {
        work(&format!(
            "ENTRY e {{ a = {a} parameter(0)  b = {b} parameter(1)  ROOT c = ({result}, s8[999]) custom-call(a, b), {rest} }}"
        ))
    };
    let gemm = r#"custom_call_target="__cublas$lt$matmul", backend_config={"dot_dimension_numbers":{"lhs_contracting_dimensions":["1"]}}"#;
    assert_eq!(call("bf16[8,16]", "bf16[16,4]", "bf16[8,4]", gemm), Some((448, Some(2 * 8 * 16 * 4))));

    let (input, filter, output) = ("f32[2,8,8,3]", "f32[5,3,3,3]", "f32[2,8,8,5]");
    let convolution =
        |kind: &str| format!("dim_labels=b01f_o01i->b01f, custom_call_target=\"__cudnn$conv{kind}\"");
    let expected = Some((4 * (384 + 135 + 640), Some(2 * 640 * 27)));
    assert_eq!(call(input, filter, output, &convolution("Forward")), expected);
    assert_eq!(call(output, filter, input, &convolution("BackwardInput")), expected);
    assert_eq!(call(input, output, filter, &convolution("BackwardFilter")), expected);

    assert_eq!(call("f32[2]", "pred[3]", "s4[8]", "custom_call_target=\"mine\""), Some((8 + 3 + 4, None)));
}

#[test]
fn a_collective_or_a_dynamic_shape_gets_no_figure() {
    assert_eq!(
        work("ENTRY e { x = f32[4] parameter(0)  ROOT y = f32[8] all-gather(x), dimensions={0} }"),
        None
    );
    assert_eq!(work("ENTRY e { x = f32[<=4] parameter(0)  ROOT y = f32[<=4] abs(x) }"), None);
}
