//! Real probed modules, run on a simulated GPU that prices each copy by what is in it.

mod simulation;

use hlo_parser::{Instruction, Module};
use hloprof_instrument::{Budget, Options, Rewrite, probe, stamp};
use hloprof_profile::{Bound, Log, Probes, Profile, WarmUp};
use simulation::{Gpu, module, note, row};

/// Of an array of a million floats, at 80% of the peak bandwidth.
const MOVE_US: f64 = 5.0;
const LAUNCH_US: f64 = 1.0;
/// What the broadcast of an array costs, in moves.
const REREADS: usize = 8;

/// A kernel takes as long as its memory traffic or its arithmetic, whichever is longer.
#[derive(Clone, Copy)]
struct Machine {
    /// Of an `add` or the like.
    cheap_us: f64,
    /// How much of its traffic a kernel still waits for, where the last one used its operands.
    warm: f64,
    /// The same, for the user's kernels.
    in_place: f64,
    /// The most by which a time is off, either way.
    noise_us: f64,
}

const USUAL: Machine = Machine { cheap_us: 0.2, warm: 1.0, in_place: 1.0, noise_us: 0.0 };

/// Whether it comes from a product with the literal 1e9. That makes `tan` take its slow path.
fn is_large(value: Instruction) -> bool {
    value.arguments() == "1e9" || value.operands().any(|operand| is_large(operand.instruction))
}

impl Machine {
    fn kernel_us(&self, fusion: Instruction, traffic: f64) -> f64 {
        let ops = || fusion.fused_computation().unwrap().instructions();
        let is_array = |op: &Instruction| op.shape().unwrap().element_count() != Some(1);
        let loads = ops().filter(|op| op.opcode() == "parameter").filter(is_array).count();
        let arithmetic = ops().map(|op| match op.opcode() {
            "tan" if is_large(op) => 50.0,
            "tan" => 4.0,
            "power" => 30.0,
            "convert" => 10.0,
            "subtract" if ops().count() > 9 => 100.0,
            "add" | "multiply" | "maximum" => self.cheap_us,
            _ => 0.0,
        });
        let spreads = |op: &Instruction| {
            op.opcode() == "broadcast" && op.operands().any(|it| is_array(&it.instruction))
        };
        let moves = loads + 1 + REREADS * ops().filter(spreads).count();
        LAUNCH_US + (traffic * MOVE_US * moves as f64).max(arithmetic.sum())
    }

    fn run(&self, rewrite: &Rewrite, steps: usize) -> Gpu {
        let (mut gpu, mut seed) = (Gpu::new(rewrite.map.clone()), rewrite.map.sites.len() as u64);
        for _ in 0..steps {
            let (mut path, mut work_us, mut is_flushed) = (Vec::new(), 0.0, false);
            for op in rewrite.module().unwrap().entry().instructions() {
                if op.opcode() == "fusion" {
                    let is_copy = op.name().contains('.');
                    let traffic = if !is_copy {
                        self.in_place
                    } else if is_flushed {
                        1.0
                    } else {
                        self.warm
                    };
                    seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                    let noise = ((seed >> 40) as f64 / f64::from(1 << 23) - 1.0) * self.noise_us;
                    (work_us, is_flushed) =
                        (self.kernel_us(op, traffic) + noise, op.name().ends_with("flush"));
                } else if let Some(site) = op.name().strip_prefix("hloprof.stamp.") {
                    path.push(((std::mem::take(&mut work_us) * 1e3).round() as u64, site.parse().unwrap()));
                }
            }
            gpu.run(&path);
        }
        gpu
    }

    fn profile(&self, module: &Module, cache_bytes: Option<u64>) -> Profile {
        let options = Options { budget: Budget { cache_bytes, ..Budget::default() }, ..Options::default() };
        let probed = self.run(&probe(module, &options).unwrap(), 6);
        let probes = Probes::Ran { map: &probed.map, log: &probed.log(), own_steps: 0 };
        self.run(&stamp(module, &options).unwrap(), 20).profile_with(WarmUp::Done, probes)
    }
}

/// A fusion `k` of the arrays `x` and `y`. In `ops`, `@` is their type, and `big` holds 1e9.
fn fusion(ops: &str) -> Module {
    let text = format!(
        "f {{ x = @ parameter(0)  y = @ parameter(1)  c = f32[] constant(1e9)  big = @ broadcast(c), dimensions={{}}  {ops} }}
         ENTRY e {{ a = @ parameter(0)  b = @ parameter(1)  ROOT k = @ fusion(a, b), kind=kLoop, calls=f }}"
    );
    module(&text.replace('@', "f32[1000000]"))
}

fn planted() -> Module {
    fusion("scaled = @ multiply(x, big)  tan = @ tan(scaled)  sum = @ add(tan, y)")
}

fn own(profile: &Profile, name: &str) -> f64 {
    row(profile, name).self_us.unwrap()
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64) {
    assert!((found.unwrap() - expected).abs() < 0.01, "{found:?} is not {expected}");
}

#[test]
fn an_expensive_op_gets_what_it_would_save_and_the_op_that_makes_it_expensive_does_not() {
    let profile = USUAL.profile(&planted(), None);
    let kernel = row(&profile, "k");
    assert_near(kernel.time_us, LAUNCH_US + 50.4);
    assert_near(row(&profile, "tan").self_us, 50.4 - 3.0 * MOVE_US);
    assert_near(kernel.base_us, LAUNCH_US + 3.0 * MOVE_US);
    assert_eq!(
        (kernel.bound, kernel.bound_is_guess, note(&profile, "k")),
        (Some(Bound::Compute), Some(false), "")
    );
    for cheap in ["scaled", "sum"] {
        assert_near(row(&profile, cheap).marginal_us, 0.2);
        assert!(own(&profile, cheap) < row(&profile, cheap).error_us.unwrap());
    }
    assert_eq!(
        (row(&profile, "big").self_us, note(&profile, "big")),
        (None, "a constant, which the compiler works out")
    );
}

#[test]
fn an_op_includes_the_ops_and_loads_that_only_it_needs_and_rows_follow_that_tree() {
    let profile = USUAL.profile(&planted(), None);
    let tan_us = own(&profile, "tan");
    assert_near(row(&profile, "scaled").inclusive_us, MOVE_US);
    assert_near(row(&profile, "tan").inclusive_us, tan_us + MOVE_US);
    assert_near(row(&profile, "sum").inclusive_us, tan_us + 2.0 * MOVE_US);
    let tree: Vec<_> = profile.rows().map(|row| (row.name.as_str(), row.dominator.as_deref())).collect();
    assert_eq!(
        tree,
        [("k", None), ("sum", None), ("tan", Some("sum")), ("scaled", Some("tan")), ("big", Some("scaled"))]
    );
}

#[test]
fn a_load_that_two_ops_need_belongs_to_where_they_meet() {
    let ops = "left = @ multiply(x, y)  right = @ multiply(x, big)  top = @ maximum(left, right)";
    let profile = USUAL.profile(&fusion(ops), None);
    assert_near(row(&profile, "left").inclusive_us, MOVE_US);
    assert_near(row(&profile, "right").inclusive_us, 0.0);
    assert_near(row(&profile, "top").inclusive_us, 2.0 * MOVE_US);
    let kernel = row(&profile, "k");
    assert_eq!(
        (kernel.base_us, kernel.bound, kernel.bytes),
        (kernel.time_us, Some(Bound::Memory), Some(12_000_000))
    );
    assert_near(kernel.bandwidth_share, 0.75);
}

#[test]
fn of_two_ops_of_one_opcode_the_one_with_the_large_argument_is_expensive() {
    let side_by_side =
        "s = @ multiply(x, big)  expensive = @ tan(s)  mild = @ tan(y)  r = @ add(expensive, mild)";
    let in_a_chain =
        "mild = @ tan(x)  s = @ multiply(mild, big)  expensive = @ tan(s)  r = @ add(expensive, y)";
    for ops in [side_by_side, in_a_chain] {
        let profile = USUAL.profile(&fusion(ops), None);
        assert!(own(&profile, "expensive") > 37.0 && own(&profile, "mild") <= 4.0, "{ops}");
    }
}

#[test]
fn savings_that_overlap_are_cut_alike_until_they_add_up() {
    let profile = USUAL.profile(
        &fusion("s = @ multiply(x, big)  tan = @ tan(s)  pow = @ power(y, y)  r = @ add(tan, pow)"),
        None,
    );
    // Together they save 65.4 of 80.4; alone, 50 and 30 less the add that stands in for the power.
    assert_near(row(&profile, "tan").marginal_us, 50.0);
    assert_near(row(&profile, "pow").marginal_us, 29.8);
    assert_near(row(&profile, "tan").self_us, 42.8);
    assert_near(row(&profile, "pow").self_us, 22.6);
    assert!(row(&profile, "pow").error_us.unwrap() > 3.6);
}

#[test]
fn where_nothing_hides_them_cheap_ops_have_a_cost_although_none_can_be_taken_out() {
    let profile = Machine { cheap_us: 20.0, ..USUAL }
        .profile(&fusion("s = @ multiply(x, y)  m = @ maximum(s, y)  r = @ add(m, x)"), None);
    for op in ["s", "m", "r"] {
        assert_near(row(&profile, op).self_us, 20.0);
    }
}

#[test]
fn a_trip_through_another_type_costs_its_converts_and_is_no_part_of_the_base() {
    let ops = "whole = s32[1000000] convert(x)  back = @ convert(whole)  r = @ add(back, y)";
    let profile = USUAL.profile(&fusion(ops), None);
    assert_near(row(&profile, "k").base_us, LAUNCH_US + 3.0 * MOVE_US);
    assert!(own(&profile, "whole") > 2.0 && own(&profile, "back") > 2.0);
}

#[test]
fn a_broadcast_has_no_first_claim_as_nothing_hides_it_where_it_is_measured() {
    let ops = "v = f32[1000] slice(y), slice={[0:1000]}  wide = f32[1000,1000] broadcast(v), dimensions={1}
               flat = @ bitcast(wide)  m = @ maximum(flat, x)  r = @ maximum(m, x)";
    let machine = Machine { cheap_us: 30.0, ..USUAL };
    let profile = machine.profile(&fusion(ops), None);
    let granted = |op| own(&profile, op) / row(&profile, op).marginal_us.unwrap();
    assert!(granted("wide") < 0.99);
    assert_near(Some(granted("wide")), granted("m"));
    assert!(row(&profile, "wide").error_us > row(&profile, "wide").marginal_us.map(|us| us / 2.0));
}

#[test]
fn the_figures_are_those_for_the_cache_that_the_real_kernel_finds() {
    for (in_place, tan_us) in [(1.0, 35.4), (0.6, 41.4), (0.2, 47.4)] {
        let machine = Machine { warm: 0.2, in_place, ..USUAL };
        let memory_bound = machine.profile(&fusion("s = @ multiply(x, big)  r = @ add(s, y)"), Some(1 << 20));
        assert_near(row(&memory_bound, "s").inclusive_us, in_place * MOVE_US);
        assert_eq!(row(&memory_bound, "k").copy_us, row(&memory_bound, "k").time_us);
        // A compute-bound kernel's own time does not tell, so its error must span both.
        let profile = machine.profile(&planted(), Some(1 << 20));
        let tan = row(&profile, "tan");
        assert!((tan.self_us.unwrap() - tan_us).abs() <= tan.error_us.unwrap(), "{tan:?}");
    }
}

#[test]
fn copies_unlike_the_kernel_leave_a_note_and_the_figures_still_add_up() {
    for (warm, in_place, word) in [(1.0, 5.0, "faster"), (5.0, 1.0, "slower")] {
        let profile = Machine { warm, in_place, ..USUAL }.profile(&planted(), None);
        assert!(note(&profile, "k").contains(&format!("its copies ran {word}")));
        let total = profile.rows().filter_map(|row| row.self_us.or(row.base_us)).sum();
        assert_near(row(&profile, "k").time_us, total);
    }
}

#[test]
fn noise_stays_below_the_error_and_a_real_cost_within_it() {
    let noisy = Machine { noise_us: 2.0, ..USUAL };
    let quiet = noisy.profile(&fusion("s = @ multiply(x, big)  t = @ tan(y)  m = @ maximum(s, t)"), None);
    assert!(["s", "t", "m"].iter().all(|op| own(&quiet, op) < row(&quiet, op).error_us.unwrap()));
    let profile = noisy.profile(&planted(), None);
    assert!((own(&profile, "tan") - 35.4).abs() < row(&profile, "tan").error_us.unwrap());
}

#[test]
fn steps_with_probes_count_but_neither_they_nor_the_next_are_timed() {
    let (module, options) = (planted(), Options::default());
    let probed = Machine { in_place: 9.0, ..USUAL }.run(&probe(&module, &options).unwrap(), 6);
    let mut plain = Gpu::new(stamp(&module, &options).unwrap().map);
    let mut log = Log::default();
    for nanos in [99_000, 51_400, 77_000] {
        if nanos == 77_000 {
            log.distrust_next_step();
        }
        plain.run(&[(0, 0), (0, 1), (nanos, 2), (0, 3)]);
        log.extend(std::mem::take(&mut plain.samples));
    }
    let probes = Probes::Ran { map: &probed.map, log: &probed.log(), own_steps: 4 };
    let profile = plain.profile_of(&log, WarmUp::FirstStep, probes);
    assert_eq!((row(&profile, "k").time_us, row(&profile, "k").count), (Some(51.4), Some(7)));
    assert_eq!((row(&profile, "tan").count, profile.modules[0].runs[0].steps), (Some(7), 7));
}

#[test]
fn without_probes_the_rows_say_why_and_the_verdict_is_a_guess() {
    let plain = USUAL.run(&stamp(&planted(), &Options::default()).unwrap(), 3);
    let profile = plain.profile_with(WarmUp::Done, Probes::Missing("it rained"));
    assert_eq!(
        (note(&profile, "k"), note(&profile, "tan")),
        ("not probed: it rained", "its fusion was not probed: it rained")
    );
    let kernel = row(&profile, "k");
    assert_eq!(
        (kernel.base_us, kernel.bound, kernel.bound_is_guess),
        (None, Some(Bound::Compute), Some(true))
    );
}

#[test]
fn probes_too_noisy_to_decide_leave_the_verdict_a_guess() {
    let slow = Machine { warm: 4.0, in_place: 4.0, ..USUAL };
    for (noise_us, is_guess) in [(0.0, false), (40.0, true)] {
        let profile = Machine { noise_us, ..slow }.profile(&fusion("r = @ add(x, y)"), None);
        assert_eq!(
            (row(&profile, "k").bound, row(&profile, "k").bound_is_guess),
            (Some(Bound::Memory), Some(is_guess))
        );
    }
}

#[test]
fn a_repeat_that_compiles_to_another_kind_of_kernel_gives_no_figure() {
    let profile = USUAL.profile(&fusion("s = @ subtract(x, y)  r = @ tan(s)"), None);
    assert!(row(&profile, "s").self_us.is_none() && note(&profile, "s").contains("compiled differently"));
    assert!(row(&profile, "r").self_us.is_some());
    assert!(!note(&profile, "k").contains("together"));
}
