//! Each load is traced to the op that made its array.

use hlo_parser::Module;
use hloprof_instrument::{Access, Options, array_uses, stamp};

/// A line for each kernel, such as `y: 0<x:16 0>y#1:16`.
fn uses(text: &str) -> Vec<String> {
    let module = Module::parse(format!("HloModule m, is_scheduled=true\n{text}")).unwrap();
    let map = stamp(&module, &Options::default()).unwrap().map;
    let mut lines = Vec::new();
    for (kernel, uses) in array_uses(&module).unwrap() {
        let work = map.ops.iter().find(|op| op.name == kernel).unwrap().work;
        assert!(work.is_none_or(|work| work.bytes == uses.iter().map(|it| it.bytes).sum::<u64>()));
        lines.push(uses.iter().fold(format!("{kernel}:"), |line, it| {
            let arrow = if it.kind == Access::Load { '<' } else { '>' };
            let result = it.array.result.map(|at| format!("#{at}")).unwrap_or_default();
            format!("{line} {}{arrow}{}{result}:{}", it.position, it.array.name, it.bytes)
        }));
    }
    lines
}

#[test]
fn views_and_tuples_hand_an_array_on() {
    let found = uses(
        r#"f { p = f32[4] parameter(0)  n = f32[4] negate(p)  h = bf16[4] convert(p)
               ROOT t = (f32[4], bf16[4]) tuple(n, h) }
           ENTRY e { w = f32[4] parameter(0), metadata={op_name="params[\'w\']"}  x = f32[2,2] parameter(1)
               two = (f32[4], bf16[4]) fusion(w), kind=kLoop, calls=f
               both = ((f32[4], bf16[4]), f32[2,2]) tuple(two, x)
               held = ((f32[4], bf16[4]), f32[2,2]) opt-barrier(both)
               g = f32[2,2] get-tuple-element(held), index=1  b = f32[4] bitcast(g)
               ROOT y = f32[4] add(held#0#0, b) }"#,
    );
    assert_eq!(found, ["two: 0<params['w']:16 0>two#0:16 1>two#1:8", "y: 0<two#0:16 1<x:16 0>y:16"]);
}

#[test]
fn a_loop_carries_an_array_or_makes_it_again() {
    let state = "(f32[4], f32[4], pred[])";
    let found = uses(&format!(
        "test {{ s = {state} parameter(0)  ROOT go = pred[] copy(s#2) }}
         trip {{ t = {state} parameter(0)  next = f32[4] add(t#0, t#1)  ROOT r = {state} tuple(next, t#1, t#2) }}
         ENTRY e {{ x = f32[4] parameter(0)  w = f32[4] parameter(1)  c = pred[] parameter(2)
             first = {state} tuple(x, w, c)  last = {state} while(first), condition=test, body=trip
             ROOT y = f32[4] multiply(last#0, last#1) }}"
    ));
    assert_eq!(found, ["go: 0<c:1 0>go:1", "next: 0<next:16 1<w:16 0>next:16", "y: 0<next:16 1<w:16 0>y:16"]);
}

#[test]
fn branches_calls_and_async_ops_are_followed_in_and_out() {
    let found = uses(
        "no { p = f32[4] parameter(0)  ROOT n = f32[4] negate(p) }
         yes { q = f32[4] parameter(0)  ROOT a = f32[4] abs(q) }
         called { r = f32[4] parameter(0)  ROOT s = f32[4] sine(r) }
         wrapped { u = f32[4] parameter(0)  ROOT t = f32[4] tan(u) }
         ENTRY e { x = f32[4] parameter(0)  w = f32[4] parameter(1)  c = pred[] parameter(2)
             either = f32[4] conditional(c, x, w), false_computation=no, true_computation=yes
             called.1 = f32[4] call(either), to_apply=called
             start = ((f32[4]), f32[4]) async-start(called.1), calls=wrapped
             done = f32[4] async-done(start)  ROOT y = f32[4] sqrt(done) }",
    );
    let expected = ["n: 0<w:16 0>n:16", "a: 0<x:16 0>a:16", "s: 0<n:16 0>s:16", "t: 0<s:16 0>t:16"];
    assert_eq!(found, [&expected[..], &["y: 0<t:16 0>y:16"]].concat());
}

#[test]
fn a_destination_and_a_scratch_have_no_entry() {
    let found = uses(
        r#"f { p = f32[64] parameter(0)  u = f32[4] parameter(1)  z = s32[] constant(0)
               ROOT d = f32[64] dynamic-update-slice(p, u, z) }
           ENTRY e { x = f32[64] parameter(0)  w = f32[4] parameter(1)
               call = (f32[4], s8[99]) custom-call(w), custom_call_target="mine"
               ROOT y = f32[64] fusion(x, call#0), kind=kLoop, calls=f }"#,
    );
    assert_eq!(found, ["call: 0<w:16 0>call:16", "y: 1<call:16 0>y:16"]);
}
