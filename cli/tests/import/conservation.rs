//! Every nanosecond of a trace is in a row or in a named remainder, and every row is in every export.

use hlo_parser::Module;
use hloprof_profile::xspace::Space;
use hloprof_profile::{Content, Profile, Row, Schedule, unpacked};
use hloprof_report::{Format, View};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::Value;
use strum::VariantArray;

use crate::files::{Launch, Tool};

/// Its kernels' times. One kernel is a fusion's, and several are a library's.
type Op = Vec<u64>;
/// Their names and times.
type Kernels = Vec<(String, u64)>;

#[derive(Clone, Debug)]
struct Job {
    /// Before a loop, in it, and after it.
    ops: [Vec<Op>; 3],
    trips: u64,
    steps: u64,
    devices: u64,
    /// A library launches the same kernel again and again.
    repeats_kernels: bool,
    overlaps: bool,
    /// After which step a kernel runs once, and whether it bears the module's name.
    stray: Option<(u64, bool)>,
    has_stamps: bool,
    /// XLA makes loops of some ops, whose scopes do not say so.
    names_its_loop: bool,
    /// How many launches the trace lacks at its start and at its end.
    cuts: [usize; 2],
}

fn jobs() -> impl Strategy<Value = Job> {
    let op = || prop_oneof![2 => vec(500..90_000_u64, 1), 1 => vec(500..90_000_u64, 2..5)];
    let ops = (vec(op(), 0..3), vec(op(), 0..3), vec(op(), 0..3), [500..9000_u64, 500..9000, 500..9000]);
    let stray = proptest::option::of((0..3_u64, any::<bool>()));
    let cuts = prop_oneof![Just([0, 0]), [0..4_usize, 0..4]];
    (ops, 2..5_u64, 3..7_u64, 1..3_u64, any::<[bool; 4]>(), stray, cuts).prop_map(
        |((before, inside, after, [first, counter, last]), trips, steps, devices, flags, stray, cuts)| {
            let [repeats_kernels, overlaps, has_stamps, names_its_loop] = flags;
            let inside = if inside.is_empty() { inside } else { [vec![vec![counter]], inside].concat() };
            let ops = [[vec![vec![first]], before].concat(), inside, [after, vec![vec![last]]].concat()];
            Job {
                ops,
                trips,
                steps,
                devices,
                repeats_kernels,
                overlaps,
                stray,
                has_stamps,
                names_its_loop,
                cuts,
            }
        },
    )
}

fn name(part: usize, number: usize, op: &Op) -> String {
    format!("{}.{part}{number}", if op.len() == 1 { "loop_fusion" } else { "library" })
}

impl Job {
    /// Each op's name and its kernels, in the order of one step.
    fn step(&self) -> Vec<(usize, String, Kernels)> {
        let of_part = |part: usize| {
            self.ops[part].iter().enumerate().map(move |(number, op)| {
                let name = name(part, number, op);
                let kernel = |(at, &nanos)| match (op.len(), self.repeats_kernels) {
                    (1, _) => (name.replace('.', "_"), nanos),
                    (_, true) => (format!("gemm{part}{number}"), op[0]),
                    (_, false) => (format!("gemm{part}{number}x{at}"), nanos),
                };
                (part, name.clone(), op.iter().enumerate().map(kernel).collect())
            })
        };
        of_part(0).chain((0..self.trips).flat_map(|_| of_part(1))).chain(of_part(2)).collect()
    }

    fn launches(&self) -> Vec<Launch> {
        let of_device = |device| {
            let (mut all, mut call) = (Vec::new(), 0);
            for step in 0..self.steps {
                let module = Some("jit_f".to_owned());
                for (part, op, kernels) in self.step() {
                    call += 1;
                    let scope = Some(
                        if part == 1 && self.names_its_loop { "jit(f)/while/body" } else { "jit(f)" }
                            .to_owned(),
                    );
                    let base = Launch {
                        device,
                        module: module.clone(),
                        op: Some(op),
                        scope,
                        call,
                        step,
                        ..Launch::default()
                    };
                    all.extend(kernels.into_iter().map(|(kernel, nanos)| Launch {
                        kernel,
                        nanos,
                        ..base.clone()
                    }));
                }
                let extra = |kernel: &str, module| Launch {
                    device,
                    kernel: kernel.into(),
                    nanos: 777_000,
                    module,
                    step,
                    ..Launch::default()
                };
                all.extend(
                    self.stray
                        .filter(|it| it.0 == step && device == 0)
                        .map(|it| extra("stray", module.filter(|_| it.1))),
                );
                all.extend(self.has_stamps.then(|| extra("hloprof_stamp", None)));
            }
            let mut now = 0;
            for launch in &mut all {
                launch.start = now;
                now += if self.overlaps { launch.nanos - 300 } else { launch.nanos + 300 };
            }
            all[self.cuts[0].min(all.len() / 3)..all.len() - self.cuts[1].min(all.len() / 3)].to_vec()
        };
        (0..self.devices).flat_map(of_device).collect()
    }

    fn hlo(&self) -> Schedule {
        let (mut bodies, mut parts) = (String::new(), [(); 3].map(|()| String::new()));
        for (part, ops) in self.ops.iter().enumerate() {
            for (number, op) in ops.iter().enumerate() {
                let (name, shape) = (name(part, number, op), format!("f32[{part}{number}1]"));
                bodies += &format!(
                    "{name}.body {{ ROOT {name}.op = {shape} exponential({shape} iota(), iota_dimension=0) }}\n"
                );
                parts[part] += &match op.len() {
                    1 => format!("{name} = {shape} fusion(), kind=kLoop, calls={name}.body\n"),
                    _ => format!("{name} = {shape} custom-call(), custom_call_target=\"__cublas$gemm\"\n"),
                };
            }
        }
        let ([before, inside, after], bodies) =
            (parts, bodies.replace(", iota_dimension=0", "").replace("iota()", "constant(0)"));
        let text = format!(
            "HloModule jit_f, is_scheduled=true\n{bodies}
            body {{ ROOT p = pred[] parameter(0)\n{inside} }}
            again {{ ROOT q = pred[] parameter(0) }}
            ENTRY e {{ x = pred[] parameter(0)\n{before} ROOT w = pred[] while(x), condition=again, body=body\n{after} }}"
        );
        Schedule::new(&Module::parse(text).unwrap()).unwrap()
    }
}

fn timed(profile: &Profile) -> impl Iterator<Item = (&Row, f64)> {
    profile.rows().filter_map(|row| Some((row, row.time_us? * row.count? as f64)))
}

/// A warning ends in what it leaves out.
fn remainder_us(warning: &str) -> Option<f64> {
    warning.split_once("left out: ")?.1.split_once(" µs in ")?.0.parse().ok()
}

fn check_exports(profile: &Profile, has_timeline: bool) -> Result<(), TestCaseError> {
    let (view, rows_us) = (View { all: true, ..View::default() }, timed(profile).map(|it| it.1).sum::<f64>());
    let render = |format: Format| format.render(profile, &view).unwrap().content;
    let of_timeline = [Format::Perfetto, Format::Xplane].into_iter().filter(|_| has_timeline);
    for format in [Format::Table, Format::Json, Format::Csv].into_iter().chain(of_timeline) {
        let bytes = render(format);
        let bytes = unpacked(&bytes).unwrap().unwrap_or(bytes);
        let text = String::from_utf8_lossy(&bytes);
        prop_assert_eq!(
            timed(profile).map(|it| &it.0.name).find(|name| !text.contains(*name)),
            None,
            "{:?}",
            format
        );
        let exported_us: f64 = match format {
            Format::Xplane => {
                let lines =
                    Space::decode(&bytes[..]).unwrap().planes.into_iter().flat_map(|plane| plane.lines);
                lines.flat_map(|line| line.events).map(|event| event.duration_ps as f64 / 1e6).sum()
            }
            Format::Perfetto => {
                let trace: Value = serde_json::from_str(&text).unwrap();
                let ops = trace["traceEvents"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["args"]["hlo_op"].is_string());
                ops.filter_map(|it| it["dur"].as_f64()).sum()
            }
            _ => continue,
        };
        prop_assert!((exported_us - rows_us).abs() < 0.01, "{format:?} has {exported_us} µs of {rows_us}");
    }
    // These hold one program each.
    for module in &profile.modules {
        let view =
            View { modules: hloprof_instrument::Selection::new(&[&module.name]).unwrap(), ..view.clone() };
        for format in [Format::Pgle, Format::Html] {
            let text = String::from_utf8(format.render(profile, &view).unwrap().content).unwrap();
            let own = timed(profile).filter(|it| it.0.module_id == module.id);
            prop_assert_eq!(
                own.map(|it| &it.0.name).find(|name| !text.contains(*name)),
                None,
                "{:?}",
                format
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config {
        cases: if std::env::var_os("HLOPROF_ALL").is_some() { 5000 } else { 200 },
        rng_seed: RngSeed::Fixed(21),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_time_is_lost_or_made_up(job in jobs(), tool in proptest::sample::select(Tool::VARIANTS), has_hlo: bool) {
        let mut launches = job.launches();
        launches.retain(|it| it.op.is_some() || tool != Tool::NsysProjected);
        let (bytes, schedules) = (tool.write(&launches), Vec::from_iter(has_hlo.then(|| job.hlo())));
        let is_text = !matches!(tool, Tool::Xplane | Tool::NsysExport | Tool::Rocpd);
        let content = if is_text { Content::Text(str::from_utf8(&bytes).unwrap()) } else { Content::Binary(&bytes) };
        let profile = Profile::imported(content, None, &schedules).map_err(TestCaseError::fail)?;

        let is_summary = matches!(tool, Tool::NsysRanges | Tool::NsysUserRanges);
        let traced_us = launches.iter().map(|it| it.nanos).sum::<u64>() as f64 / 1e3;
        let rows_us: f64 = timed(&profile).map(|it| it.1).sum();
        let left_out_us: f64 = profile.warnings.iter().filter_map(|it| remainder_us(it)).sum();
        prop_assert!((rows_us + left_out_us - traced_us).abs() < 0.01, "{rows_us} + {left_out_us} of {traced_us}");
        check_exports(&profile, !is_summary)?;

        // A sum could be right with every figure wrong.
        let is_whole = job.cuts == [0, 0];
        // A stray is told by the whole steps that lack it.
        if (is_whole || (!is_summary && job.steps > 4)) && (tool.names_ops() || (has_hlo && !is_summary)) {
            let step_us = job.step().iter().flat_map(|it| &it.2).map(|it| it.1).sum::<u64>() as f64 / 1e3;
            let module = profile.modules.iter().find(|it| it.name == "jit_f").unwrap();
            prop_assert_eq!(module.runs.len() as u64, job.devices);
            for run in &module.runs {
                let lost = job.steps.checked_sub(run.steps).filter(|&lost| lost <= if is_whole { 0 } else { 2 });
                let off_us = run.step.map(|step| (step.median_us - step_us).abs());
                prop_assert!(lost.is_some() && off_us.is_some_and(|us| us < 1e-3), "{} steps of {:?}", run.steps, run.step);
            }
            for (_, op, kernels) in job.step().into_iter().filter(|_| tool.names_ops()) {
                let us = kernels.iter().map(|it| it.1).sum::<u64>() as f64 / 1e3;
                prop_assert!(timed(&profile).any(|it| it.0.name == op && (it.0.time_us.unwrap() - us).abs() < 1e-3), "{op}");
            }
        }
    }
}
