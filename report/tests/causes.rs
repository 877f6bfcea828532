//! Each cause of a finding, in a small module whose kernels are given their times.

mod common;

use common::{fixture, number, records};
use hlo_parser::Module;
use hloprof_instrument::{Options, stamp};
use hloprof_profile::{Estimate, Profile, Row};
use hloprof_report::{By, View};
use serde_json::Value;

/// The step on an H100 has this much more, in a kernel that nothing is known of.
const REST_US: f64 = 1000.0;

/// `@7` in `hlo` gives an op line 7 of `a.py`. Each of `times` is a kernel's name, its µs and its runs in a step.
fn profile(hlo: &str, times: &[(&str, f64, u64)]) -> Profile {
    let at_line = |word: &str| match word.strip_prefix('@') {
        Some(line) => format!(r#", metadata={{source_file="a.py" source_line={line}}}"#),
        None => word.to_owned(),
    };
    let words: Vec<_> = hlo.split_whitespace().map(at_line).collect();
    let hlo = format!("HloModule m, is_scheduled=true\n{}", words.join(" "));
    let ops = stamp(&Module::parse(hlo.as_str()).unwrap(), &Options::default()).unwrap().map.ops;
    let mut profile = fixture("planted");
    profile.modules.truncate(1);
    let module = &mut profile.modules[0];
    let row = |op: &hloprof_instrument::Op| {
        let timed = times.iter().find(|it| it.0 == op.name);
        Row {
            name: op.name.clone(),
            opcode: op.opcode.clone(),
            shape: op.shape.clone(),
            fusion: op.fusion.map(|id| ops[id.index()].name.clone()),
            parent: op.parent.map(|id| ops[id.index()].name.clone()),
            scope: op.scope.clone(),
            source: op.source.clone(),
            time_us: timed.map(|it| it.1),
            count: timed.map(|it| it.2),
            bytes: op.work.map(|work| work.bytes),
            flops: op.work.and_then(|work| work.flops),
            ..Row::default()
        }
    };
    let median_us = REST_US + times.iter().map(|it| it.1 * it.2 as f64).sum::<f64>();
    let run = &mut module.runs[0];
    (run.steps, run.step) = (1, Some(Estimate { median_us, error_us: None }));
    (run.rows, module.hlo) = (ops.iter().map(row).collect(), hlo);
    profile
}

fn found(hlo: &str, times: &[(&str, f64, u64)]) -> Vec<Value> {
    records(&profile(hlo, times), &View { by: Some(By::Finding), ..View::default() })
}

/// The first finding has this kind, names this line, and saves between these many µs.
#[track_caller]
fn assert_first(found: &[Value], kind: &str, line: u32, saving_us: std::ops::Range<f64>) {
    let first = found.first().expect("a finding");
    assert_eq!(first["kind"], kind, "{found:#?}");
    assert!(first["sources"].as_array().unwrap().contains(&format!("a.py:{line}").into()), "{first:#}");
    assert!(saving_us.contains(&number(first, "saving_us")), "{first:#}");
}

fn has(found: &[Value], kind: &str) -> bool {
    found.iter().any(|it| it["kind"] == kind)
}

const DOT: &str = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";

#[test]
fn a_copied_argument_is_to_be_donated_unless_it_is() {
    let hlo = r#"ENTRY e { c = f32[8192,8192] parameter(0), metadata={op_name="state['cache']"}
        new = f32[1,8192] parameter(1)  i = s32[] parameter(2)  copied = f32[8192,8192] copy(c)
        ROOT u = f32[8192,8192] dynamic-update-slice(copied, new, i, i) @5 }"#;
    let times = [("copied", 180.0, 1), ("u", 2.0, 1)];
    let all = found(hlo, &times);
    assert_first(&all, "donation", 5, 179.0..181.0);
    assert!(all.len() == 1 && all[0]["text"].as_str().unwrap().starts_with("`state` is not donated"));

    let mut donated = profile(hlo, &times);
    let text = &mut donated.modules[0].hlo;
    *text = text.replace("is_scheduled=true", "is_scheduled=true, input_output_alias={ {}: (0, {}) }");
    assert!(!has(&records(&donated, &View { by: Some(By::Finding), ..View::default() }), "donation"));
}

#[test]
fn a_product_that_only_another_shrinks_is_reordered_unless_something_lies_between() {
    let hlo = |between: &str| {
        format!(
            "ENTRY e {{ a = bf16[8192,64] parameter(0)  b = bf16[64,8192] parameter(1)  c = bf16[8192,64] parameter(2)
               ab = bf16[8192,8192] dot(a, b), {DOT} @3  x = bf16[8192,8192] {between}(ab) @4
               ROOT abc = bf16[8192,64] dot(x, c), {DOT} @3 }}"
        )
    };
    assert_first(
        &found(&hlo("bitcast"), &[("ab", 50.0, 1), ("abc", 50.0, 1)]),
        "product_order",
        3,
        90.0..100.0,
    );
    let all = found(&hlo("tanh"), &[("ab", 50.0, 1), ("x", 95.0, 1), ("abc", 50.0, 1)]);
    assert_first(&all, "intermediates", 4, 20.0..100.0);
}

#[test]
fn a_stored_repeat_costs_its_kernel_and_most_of_its_readers_load() {
    let hlo = "ENTRY e { k = bf16[4096,8192] parameter(0)  q = bf16[4,4096,8192] parameter(1)
        r = bf16[4,4096,8192] broadcast(k), dimensions={1,2} @2  ROOT s = bf16[4,4096,8192] multiply(r, q) @3 }";
    assert_first(&found(hlo, &[("r", 115.0, 1), ("s", 275.0, 1)]), "repeat", 2, 150.0..185.0);
}

#[test]
fn a_state_that_is_shifted_for_a_new_row_is_written_whole() {
    let hlo = "f { c = f32[8192,8192] parameter(0)  n = f32[1,8192] parameter(1)
          old = f32[8191,8192] slice(c), slice={[0:8191], [0:8192]}
          ROOT all = f32[8192,8192] concatenate(n, old), dimensions={0} }
        ENTRY e { cache = f32[8192,8192] parameter(0)  new = f32[1,8192] parameter(1)
          shifted = f32[8192,8192] fusion(cache, new), kind=kLoop, calls=f @6  ROOT back = f32[8192,8192] copy(shifted) }";
    assert_first(&found(hlo, &[("shifted", 200.0, 1), ("back", 180.0, 1)]), "rewrite", 6, 350.0..380.0);
}

#[test]
fn a_mask_is_no_update_and_sliced_weights_are_no_cache() {
    let masked = "f { x = f32[8192,8192] parameter(0)  m = pred[8192] parameter(1)  z = f32[] constant(0)
          all = pred[8192,8192] broadcast(m), dimensions={0}  zeros = f32[8192,8192] broadcast(z), dimensions={}
          ROOT s = f32[8192,8192] select(all, x, zeros) }
        ENTRY e { a = f32[8192,8192] parameter(0)  b = pred[8192] parameter(1)
          ROOT y = f32[8192,8192] fusion(a, b), kind=kLoop, calls=f @2 }";
    assert_eq!(found(masked, &[("y", 185.0, 1)]), Vec::<Value>::new());
    let body = "one = f32[1,4096,4096] dynamic-slice(x, i, i, i), dynamic_slice_sizes={1,4096,4096}
        used = f32[1,4096,4096] tanh(one)  y = f32[8,4096,4096] bitcast(x)";
    let times = [("w", 4.0, 1), ("one", 46.0, 8), ("used", 46.0, 8)];
    assert!(!has(&found(&looping("f32[8,4096,4096]", body), &times), "loop_copy"));
}

#[test]
fn a_repeat_in_a_reduction_costs_what_that_takes_above_its_roof() {
    let hlo = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
        f { k = f32[8192,8192] parameter(0)  r = f32[8192,4,8192] broadcast(k), dimensions={0,2} @2
          zero = f32[] constant(0)  ROOT s = f32[8192,4] reduce(r, zero), dimensions={2}, to_apply=add }
        ENTRY e { keys = f32[8192,8192] parameter(0)  ROOT y = f32[8192,4] fusion(keys), kind=kInput, calls=f @3 }";
    assert_first(&found(hlo, &[("y", 190.0, 1)]), "repeat", 2, 50.0..100.0);
    assert!(!has(&found(hlo, &[("y", 95.0, 1)]), "repeat"));
}

#[test]
fn a_product_of_which_one_row_is_read_is_unused() {
    let hlo = |rows: u32| {
        format!(
            "ENTRY e {{ x = bf16[8192,1024] parameter(0)  w = bf16[1024,8192] parameter(1)
               y = bf16[8192,8192] dot(x, w), {DOT} @2
               ROOT last = bf16[{rows},8192] slice(y), slice={{[0:{rows}], [0:8192]}} @3 }}"
        )
    };
    let times = [("y", 190.0, 1), ("last", 2.0, 1)];
    assert_first(&found(&hlo(1), &times), "unused", 3, 160.0..190.0);
    assert!(!has(&found(&hlo(4096), &times), "unused"));

    // `--op` has left out another reader.
    let mut partial =
        profile(&hlo(1).replace("ROOT last", "all = bf16[8192,8192] negate(y)  ROOT last"), &times);
    partial.modules[0].runs[0].rows.retain(|row| row.name != "all");
    assert!(!has(&records(&partial, &View { by: Some(By::Finding), ..View::default() }), "unused"));
}

#[test]
fn a_sort_needs_no_more_than_is_read_of_it() {
    let hlo = |from: u32, kept: u32| {
        format!(
            "less {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }}
             ENTRY e {{ x = f32[64,65536] parameter(0)  s = f32[64,65536] sort(x), dimensions={{1}}, to_apply=less @2
               ROOT top = f32[64,{kept}] slice(s), slice={{[0:64], [{from}:{}]}} @3 }}",
            from + kept
        )
    };
    let times = [("s", 700.0, 1), ("top", 2.0, 1)];
    let first = |kept| found(&hlo(0, kept), &times).remove(0);
    assert!(first(1)["cure"].as_str().unwrap().contains("argmax"));
    assert!(
        first(10)["cure"].as_str().unwrap().contains("top_k") && number(&first(10), "saving_low_us") > 0.0
    );
    assert_eq!(number(&first(65536), "saving_low_us"), 0.0);
    assert!(!has(&found(&hlo(32768, 1), &times), "sort"), "a median is no maximum");
}

/// A loop at line 2 whose trips run `body` on `x`, giving `y`.
fn looping(shape: &str, body: &str) -> String {
    format!(
        "test {{ t = (s32[], {shape}) parameter(0)  ROOT go = pred[] constant(true) }}
         body {{ p = (s32[], {shape}) parameter(0)  i = s32[] get-tuple-element(p), index=0
           x = {shape} get-tuple-element(p), index=1  next = s32[] add(i, i) @2  {body}
           ROOT r = (s32[], {shape}) tuple(next, y) }}
         ENTRY e {{ s = (s32[], {shape}) parameter(0)  ROOT w = (s32[], {shape}) while(s), condition=test, body=body @2 }}"
    )
}

#[test]
fn a_loop_is_unrolled_only_if_its_kernels_are_tiny() {
    let times = |us| [("w", 400.0, 1), ("next", 1.0, 400), ("y", us, 400)];
    let all = found(&looping("f32[64]", "y = f32[64] negate(x) @3"), &times(1.0));
    assert_first(&all, "tiny_loop", 2, 800.0..1100.0);
    assert!(all[0]["text"].as_str().unwrap().contains("400 trips of 2 kernels in 1.2 ms. Each takes 3.0 µs"));
    let large = looping("f32[8192,8192]", "y = f32[8192,8192] negate(x) @3");
    assert_eq!(found(&large, &times(185.0)), Vec::<Value>::new());
}

#[test]
fn a_copy_in_each_trip_names_its_loop() {
    let body = "c = f32[8192,8192] copy(x)  y = f32[8192,8192] add(c, x) @3";
    let all = found(&looping("f32[8192,8192]", body), &[("w", 4.0, 1), ("c", 185.0, 8), ("y", 275.0, 8)]);
    assert_first(&all, "loop_copy", 2, 1200.0..1480.0);
}

#[test]
fn work_that_no_trip_changes_belongs_before_the_loop() {
    let times = [("w", 4.0, 1), ("same", 100.0, 8), ("y", 275.0, 8)];
    let body = |from| {
        format!(
            "k = f32[] constant(2)  fixed = f32[8192,8192] broadcast(k), dimensions={{}} @3
        same = f32[8192,8192] negate({from}) @4  y = f32[8192,8192] add(same, x) @5"
        )
    };
    let times = [&times[..], &[("fixed", 50.0, 8)]].concat();
    assert_first(&found(&looping("f32[8192,8192]", &body("fixed")), &times), "invariant", 4, 1049.0..1051.0);
    let changing = found(&looping("f32[8192,8192]", &body("x")), &times);
    assert!(changing.iter().all(|it| it["kind"] != "invariant" || it["ops"] == serde_json::json!(["fixed"])));
}

#[test]
fn a_wider_type_that_enters_a_loop_is_named_before_it() {
    let hlo = looping("f32[4096,4096]", &format!("y = f32[4096,4096] dot(x, x), {DOT} @3")).replace(
        "s = (s32[], f32[4096,4096]) parameter(0)",
        "n = s32[] parameter(0)  h = bf16[4096,4096] parameter(1)  c = f32[4096,4096] parameter(2)
         wide = f32[4096,4096] convert(h)  z = f32[4096,4096] multiply(wide, c) @9  s = (s32[], f32[4096,4096]) tuple(n, z)",
    );
    assert_first(&found(&hlo, &[("w", 4.0, 1), ("y", 350.0, 8)]), "wide_type", 9, 1100.0..1500.0);
}

#[test]
fn many_tiny_kernels_of_one_line_are_batched() {
    let names: Vec<_> = (0..400).map(|at| format!("k{at}")).collect();
    let ops: String = names.iter().map(|name| format!("{name} = f32[64] negate(x) @4 ")).collect();
    let hlo = format!("ENTRY e {{ x = f32[64] parameter(0) {ops} }}");
    let times: Vec<_> = names.iter().map(|name| (name.as_str(), 1.5, 1)).collect();
    assert_first(&found(&hlo, &times), "launches", 4, 400.0..600.0);
    assert!(!has(&found(&hlo, &times[..100]), "launches"));
}

#[test]
fn a_matmul_at_the_highest_precision_or_of_an_odd_size_is_slow() {
    let hlo = |n: u32, more: &str| {
        format!(
            "ENTRY e {{ a = f32[4096,4096] parameter(0)  b = f32[4096,{n}] parameter(1)
               ROOT y = f32[4096,{n}] dot(a, b), {DOT}{more} @2 }}"
        )
    };
    let precise = found(&hlo(4096, ", operand_precision={highest,highest}"), &[("y", 2700.0, 1)]);
    assert_first(&precise, "matmul", 2, 2200.0..2400.0);
    let odd = found(&hlo(4097, ""), &[("y", 900.0, 1)]);
    assert_first(&odd, "matmul", 2, 450.0..550.0);
    assert!(odd[0]["text"].as_str().unwrap().contains("4096×4097×4096 f32 has the size 4097"));
    // A program that is all f32 has no narrower type of its own.
    assert_eq!(found(&hlo(4096, ""), &[("y", 350.0, 1)]), Vec::<Value>::new());
}

#[test]
fn a_wider_type_is_named_where_it_starts_unless_it_is_narrowed_again() {
    let hlo = |kind: &str| {
        format!(
            "ENTRY e {{ x = bf16[4096,4096] parameter(0)  w = {kind}[4096,4096] parameter(1)  c = f32[4096,4096] parameter(2)
               wide = f32[4096,4096] convert(x) @1  sum = f32[4096,4096] add(wide, c) @2
               z = {kind}[4096,4096] convert(sum) @3  ROOT y = {kind}[4096,4096] dot(z, w), {DOT} @4 }}"
        )
    };
    let times = [("wide", 35.0, 1), ("sum", 70.0, 1), ("z", 45.0, 1), ("y", 350.0, 1)];
    let all = found(&hlo("f32"), &times);
    assert_first(&all, "wide_type", 2, 170.0..280.0);
    assert_eq!(all[0]["sources"][0], "a.py:2");
    assert!(!has(&found(&hlo("bf16"), &times), "wide_type"));
}

#[test]
fn a_gather_a_transpose_a_collective_and_a_repeat_of_work_each_have_a_cause() {
    let gather = "gather(x, i), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1} @2";
    let again =
        r#"negate(x), metadata={op_name="jit(f)/rematted_computation/neg" source_file="a.py" source_line=2}"#;
    for (kind, op, us) in [
        ("gather", gather, 400.0),
        ("layout", "reverse(x), dimensions={0} @2", 50.0),
        ("collective", "all-gather(x), dimensions={0} @2", 400.0),
        ("recomputation", again, 50.0),
        ("slow_kernel", "tan(x) @2", 400.0),
    ] {
        let hlo = format!(
            "ENTRY e {{ x = f32[16777216] parameter(0)  i = s32[16777216] parameter(1)  ROOT y = f32[16777216] {op} }}"
        );
        assert_first(&found(&hlo, &[("y", us, 1)]), kind, 2, us / 4.0..us);
    }
}

#[test]
fn no_kernel_is_promised_twice_and_small_gains_are_left_out() {
    // The one kernel has an odd size, the highest precision, and is far below its roof.
    let hlo = format!(
        "ENTRY e {{ a = f32[4096,4096] parameter(0)  b = f32[4096,4097] parameter(1)  t = f32[4096,4096] copy(a) @1
           ROOT y = f32[4096,4097] dot(t, b), {DOT}, operand_precision={{highest,highest}} @2 }}"
    );
    let all = found(&hlo, &[("t", 45.0, 1), ("y", 9000.0, 1)]);
    assert_eq!(all.len(), 1, "{all:#?}");
    assert!(number(&all[0], "saving_us") < 9000.0 - 340.0);
}
