//! A kernel's launch, loads and stores, on a simulated GPU that prices each copy by its bytes and its ops.

mod simulation;

use hlo_parser::{Instruction, Module};
use hloprof_instrument::{Budget, Options, Rewrite, Selection, probe, stamp};
use hloprof_profile::{Access, Probes, Profile, Row, WarmUp};
use simulation::{Gpu, module, note, row};

const LAUNCH_US: f64 = 1.0;
/// To load or store a million floats.
const MOVE_US: f64 = 5.0;
const BYTES_PER_US: f64 = 4e6 / MOVE_US;
const ADD_US: f64 = 0.2;

/// A kernel takes as long as its traffic or its arithmetic, whichever is longer.
#[derive(Clone, Copy)]
struct Machine {
    /// What starting the threads of the user's fusion takes. Traffic hides it.
    threads_us: f64,
    /// How many times as long as a copy the user's own kernel takes.
    in_place: f64,
}

const USUAL: Machine = Machine { threads_us: 0.0, in_place: 1.0 };

fn bytes(op: Instruction) -> f64 {
    op.shape().unwrap().byte_size().unwrap() as f64
}

impl Machine {
    fn kernel_us(self, kernel: Instruction) -> f64 {
        let ops = || kernel.fused_computation().into_iter().flat_map(|body| body.instructions());
        let moved = bytes(kernel) + kernel.operands().map(|it| bytes(it.instruction)).sum::<f64>();
        let arithmetic = ops().map(|op| match op.opcode() {
            "tan" => 50.0,
            "exponential" => 2.0,
            "dot" => 30.0,
            "add" | "multiply" => ADD_US,
            _ => 0.0,
        });
        let threads_us = if ops().any(|op| op.opcode() == "add") { self.threads_us } else { 0.0 };
        let us = LAUNCH_US + (moved / BYTES_PER_US).max(arithmetic.sum()).max(threads_us);
        match kernel.opcode() {
            "custom-call" => 100.0,
            _ if kernel.name().starts_with("hloprof") => us,
            _ => us * self.in_place,
        }
    }

    fn run(self, rewrite: &Rewrite) -> Gpu {
        let (mut gpu, mut path, mut work_us) = (Gpu::new(rewrite.map.clone()), Vec::new(), 0.0);
        for op in rewrite.module().unwrap().entry().instructions() {
            if let Some(site) = op.name().strip_prefix("hloprof.stamp.") {
                path.push(((std::mem::take(&mut work_us) * 1e3_f64).round() as u64, site.parse().unwrap()));
            } else if matches!(op.opcode(), "fusion" | "copy" | "custom-call") {
                work_us = self.kernel_us(op);
            }
        }
        (0..6).for_each(|_| gpu.run(&path));
        gpu
    }

    fn profile_with(self, module: &Module, options: &Options) -> Profile {
        let probed = self.run(&probe(module, options).unwrap());
        let probes = Probes::Ran { map: &probed.map, log: &probed.log(), own_steps: 0 };
        let stamped = Gpu { hlo: module.to_string(), ..self.run(&stamp(module, options).unwrap()) };
        stamped.profile_with(WarmUp::Done, probes)
    }

    fn profile(self, module: &Module) -> Profile {
        self.profile_with(module, &Options::default())
    }
}

/// A kernel `k` of `x`, a million floats, and of `y`, as many bf16. In `ops`, `@` is the type of `x`.
fn kernel(ops: &str, result: &str, kind: &str) -> Module {
    let text = format!(
        "f {{ p = @ parameter(0)  q = bf16[1000,1000] parameter(1)  wide = @ convert(q)  {ops} }}
         ENTRY e {{ x = @ parameter(0)  y = bf16[1000,1000] parameter(1)
                    ROOT k = {result} fusion(x, y), kind={kind}, calls=f }}"
    );
    module(&text.replace('@', "f32[1000,1000]"))
}

fn fusion(ops: &str) -> Module {
    kernel(ops, "@", "kLoop")
}

#[track_caller]
fn assert_near(found: impl IntoIterator<Item = Option<f64>>, expected: &[f64]) {
    let found: Vec<_> = found.into_iter().map(Option::unwrap).collect();
    let is_near =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01);
    assert!(is_near, "{found:?} is not {expected:?}");
}

fn parts(kernel: &Row) -> impl Iterator<Item = Option<f64>> {
    kernel.traffic.iter().flatten().map(|it| it.measured_us())
}

fn savings(kernel: &Row, kind: Access) -> impl Iterator<Item = Option<f64>> {
    kernel.traffic.iter().flatten().filter(move |it| it.kind == kind).map(|it| it.marginal_us)
}

#[test]
fn a_memory_bound_kernel_is_its_launch_its_loads_and_its_store() {
    let profile = USUAL.profile(&fusion("r = @ add(p, wide)"));
    let kernel = row(&profile, "k");
    assert_near(parts(kernel), &[MOVE_US, MOVE_US / 2.0, MOVE_US]);
    assert_near(savings(kernel, Access::Load), &[MOVE_US, MOVE_US / 2.0]);
    assert_near([kernel.launch_us, kernel.unexplained_us], &[LAUNCH_US, 0.0]);
}

#[test]
fn a_load_that_arithmetic_hides_has_its_part_and_saves_nothing() {
    let profile = USUAL.profile(&fusion("t = @ tan(p)  r = @ add(t, wide)"));
    assert_near(parts(row(&profile, "k")), &[MOVE_US, MOVE_US / 2.0, MOVE_US]);
    assert_near(savings(row(&profile, "k"), Access::Load), &[0.0, 0.0]);
}

#[test]
fn loads_that_save_less_one_by_one_than_together_are_measured_in_both_orders() {
    let profile = Machine { threads_us: 11.0, ..USUAL }.profile(&fusion("r = @ add(p, wide)"));
    let kernel = row(&profile, "k");
    assert_near(savings(kernel, Access::Load), &[1.5, 1.5]);
    assert_near(parts(kernel).chain([kernel.unexplained_us]), &[3.75, 3.75, MOVE_US, 0.0]);
}

#[test]
fn dropping_one_of_two_results_saves_its_store() {
    let ops = "s = @ add(p, wide)  t = @ multiply(p, wide)  r = (@, @) tuple(s, t)";
    let profile = USUAL.profile(&kernel(ops, "(@, @)", "kLoop"));
    assert_near(savings(row(&profile, "k"), Access::Store), &[MOVE_US, MOVE_US]);
    assert_near(parts(row(&profile, "k")).skip(2), &[MOVE_US, MOVE_US]);
}

#[test]
fn what_a_copy_misses_of_its_kernel_is_unexplained_and_no_part_grows_to_hide_it() {
    let copy_us = LAUNCH_US + 2.5 * MOVE_US;
    for in_place in [1.2, 0.9] {
        let profile = Machine { in_place, ..USUAL }.profile(&fusion("r = @ add(p, wide)"));
        assert_near(parts(row(&profile, "k")), &[MOVE_US, MOVE_US / 2.0, MOVE_US]);
        assert_near([row(&profile, "k").unexplained_us], &[(in_place - 1.0) * copy_us]);
    }
}

#[test]
fn a_copy_far_from_its_kernel_leaves_only_the_kernels_time() {
    let profile = Machine { in_place: 4.0, ..USUAL }.profile(&fusion("t = @ tan(p)  r = @ add(t, wide)"));
    let kernel = row(&profile, "k");
    assert_near([kernel.time_us, kernel.copy_us], &[4.0 * 51.2, 51.2]);
    assert!(parts(kernel).chain([kernel.launch_us, row(&profile, "t").self_us]).all(|it| it.is_none()));
    assert!(note(&profile, "k").contains("by too much") && note(&profile, "t").contains("dropped"));
}

#[test]
fn a_kernel_that_matched_its_copies_and_then_slowed_keeps_their_figures_and_says_so() {
    let tans = "t = @ tan(p)  u = @ tan(t)  v = @ tan(u)  w = @ tan(v)  r = @ tan(w)";
    let (module, options) = (fusion(tans), Options::default());
    let probed = USUAL.run(&probe(&module, &options).unwrap());
    let slowed = Machine { in_place: 2.0, ..USUAL };
    let later = Gpu { hlo: module.to_string(), ..slowed.run(&stamp(&module, &options).unwrap()) };
    let probes = Probes::Ran { map: &probed.map, log: &probed.log(), own_steps: 0 };
    let profile = later.profile_with(WarmUp::Done, probes);
    assert_near([row(&profile, "k").launch_us, row(&profile, "r").marginal_us], &[LAUNCH_US, 50.0]);
    assert!(row(&profile, "k").unexplained_us > Some(250.0) && note(&profile, "k").contains("changed since"));
    assert!(note(&slowed.profile(&module), "k").contains("by too much"));
}

#[test]
fn a_kernel_that_ran_only_in_its_warm_up_keeps_the_figures_of_its_copies() {
    let (module, options) = (fusion("r = @ tan(p)"), Options::default());
    let probed = USUAL.run(&probe(&module, &options).unwrap());
    let mut once = Machine { in_place: 5.0, ..USUAL }.run(&stamp(&module, &options).unwrap());
    once.samples.truncate(once.samples.len() / 6);
    let probes = Probes::Ran { map: &probed.map, log: &probed.log(), own_steps: 0 };
    let profile = once.profile_with(WarmUp::FirstStep, probes);
    assert!(row(&profile, "r").self_us > Some(30.0) && note(&profile, "k").contains("warm-up"));
}

#[test]
fn a_matmul_has_what_its_kernel_takes_beyond_its_traffic() {
    let product = "d = @ dot(p, q), lhs_contracting_dims={1}, rhs_contracting_dims={0}  e = @ exponential(d)";
    let triton =
        r#"kCustom, backend_config={"fusion_backend_config":{"kind":"__triton_nested_gemm_fusion"}}"#;
    let profile = USUAL.profile(&kernel(product, "@", triton));
    assert_near(parts(row(&profile, "k")), &[MOVE_US, MOVE_US / 2.0, MOVE_US]);
    assert_near(["d", "e"].map(|op| row(&profile, op).self_us), &[30.0 - 2.5 * MOVE_US, 2.0]);
}

#[test]
fn a_lone_copy_is_measured_and_a_library_call_is_estimated() {
    let text = r#"ENTRY e { x = @ parameter(0)  k = @ copy(x)  ROOT c = @ custom-call(k), custom_call_target="__cublas$gemm" }"#;
    let options = Options {
        budget: Budget { cache_bytes: Some(100_000_000), ..Budget::default() },
        ..Options::default()
    };
    let profile = USUAL.profile_with(&module(&text.replace('@', "f32[1000000]")), &options);
    assert_near(parts(row(&profile, "k")), &[MOVE_US, MOVE_US]);
    assert_near([profile.devices[0].measured_bytes_per_us.map(|it| it / BYTES_PER_US)], &[1.0]);
    let call = row(&profile, "c");
    assert_near(call.traffic.iter().flatten().map(|it| it.estimated_us()), &[MOVE_US, MOVE_US]);
    assert_eq!((call.launch_us, call.unexplained_us), (None, None));
}

#[test]
fn a_chosen_op_has_its_cost_although_the_loads_hide_all_of_it() {
    let options = Options { ops: Selection::new(&["e", "r"]).unwrap(), ..Options::default() };
    let profile = USUAL
        .profile_with(&fusion("m = @ multiply(p, p)  e = @ exponential(m)  r = @ add(e, wide)"), &options);
    let [e, r, m] = ["e", "r", "m"].map(|op| row(&profile, op));
    assert_near([e.marginal_us, r.marginal_us, r.unhidden_us], &[0.0, 0.0, ADD_US]);
    assert!((e.unhidden_us.unwrap() - 2.0).abs() <= e.unhidden_error_us.unwrap().max(2.0 * ADD_US), "{e:?}");
    assert_eq!((m.unhidden_us, note(&profile, "r")), (None, ""));
}

#[test]
fn repeats_that_never_show_leave_a_note() {
    let options = Options { ops: Selection::new(&["r"]).unwrap(), ..Options::default() };
    let profile = Machine { threads_us: 1e3, ..USUAL }.profile_with(&fusion("r = @ add(p, wide)"), &options);
    assert!(note(&profile, "r").contains("may be higher"));
}
