//! The sentences that say what a run's figures are, for the table and the page.

use hloprof_profile::{Access, DeviceProfile, Kernel, MemoryCopy, Mode, ModuleProfile, Profile, Row, Run};
use itertools::Itertools;

use crate::cells::{self, estimate, micros, percent};
use crate::parts::traffic_us;

pub(crate) fn title(profile: &Profile, module: &ModuleProfile, run: &Run) -> String {
    let has_namesake = profile.modules.iter().any(|other| other.name == module.name && other.id != module.id);
    let id = if has_namesake { format!(" (module {})", module.id) } else { String::new() };
    format!("{}{id} on {}, {} mode", module.name, run.device, module.mode)
}

pub(crate) fn note(run: &Run) -> Option<String> {
    run.note.as_ref().map(|note| format!("Note: {note}."))
}

pub(crate) fn of_run(module: &ModuleProfile, run: &Run) -> Vec<String> {
    let note = note(run);
    if module.mode == Mode::Import {
        let steps = cells::counted(run.steps as usize, "step");
        let step =
            run.step.map(|step| format!("Step: {} in kernels and copies, over {steps}.", estimate(step)));
        let has_kernels = run.rows.iter().any(|row| row.kernel_details.is_some());
        let sum = if has_kernels { " An op of several kernels has their sum." } else { "" };
        let method = format!("Times are the tracer's medians, unless a note says otherwise.{sum}");
        return [step, Some(method), note].into_iter().flatten().collect();
    }
    let step = run.step.map(|step| {
        let median = match run.timed_steps {
            0 | 1 => String::new(),
            count if module.mode == Mode::Trace => format!(", the median of {count}"),
            count => format!(", the median of {count} after warm-up"),
        };
        let covered = percent(run.rows.iter().filter_map(|row| row.share).sum());
        format!("Step: {}{median}. The timed ops make up {covered} of it.", estimate(step))
    });
    let overhead = match (module.mode, run.is_on_cpu()) {
        (Mode::Trace, false) => {
            "Times are jax.profiler's medians. An op of several kernels has their sum.".to_owned()
        }
        (Mode::Trace, true) => {
            "Times are jax.profiler's medians. Ops may overlap, and share the cores.".to_owned()
        }
        _ => format!("Times are medians, less about {} µs of stamp overhead.", micros(run.overhead_us)),
    };
    let added = run.added_us.zip(run.step).filter(|(_, step)| step.median_us > 0.0).map(|(us, step)| {
        let (us, share) = (micros(us), percent(us / step.median_us));
        format!("Profiling's own work and waits took {us} µs ({share}) more on the device.")
    });
    let rate = run.sm_clock_mhz.map(|mhz| format!("The SMs ran at {mhz:.0} MHz."));
    let state = [added, rate].into_iter().flatten().reduce(|one, other| one + " " + &other);
    let coverage = coverage(run).filter(|_| module.mode == Mode::Probe || run.was_probed());
    let transfers = run.transfers.as_deref().filter(|all| !all.is_empty()).map(|all| {
        let us = micros(all.iter().map(|copy| copy.time_us).sum());
        format!("Outside its ops, the traced call copied {} in {us} µs.", copies(all))
    });

    let memory = run
        .peak_bytes
        .map(|bytes| format!("It needs {} of device memory (`--by memory`).", cells::count(bytes, "B")));
    let step = [step, memory].into_iter().flatten().reduce(|one, other| one + " " + &other);
    [step, Some(overhead), state, coverage, ownership(run), transfers, note].into_iter().flatten().collect()
}

/// Such as `4.2 MB H2D, 16 B set`.
pub(crate) fn copies(all: &[MemoryCopy]) -> String {
    let mut by_kind = std::collections::BTreeMap::<&str, Option<u64>>::new();
    for copy in all {
        let kind =
            ["Memcpy", "Mem"].iter().find_map(|start| copy.kind.strip_prefix(start)).unwrap_or(&copy.kind);
        let sum = by_kind.entry(kind).or_insert(Some(0));
        *sum = sum.zip(copy.bytes).map(|(sum, bytes)| sum.saturating_add(bytes));
    }
    let part = |(kind, bytes): (&str, Option<u64>)| {
        bytes.map_or(kind.to_owned(), |bytes| format!("{} {kind}", cells::count(bytes, "B")))
    };
    by_kind.into_iter().map(part).join(", ")
}

/// `None` for a run with no fusion.
fn coverage(run: &Run) -> Option<String> {
    let fusions = || run.kernels().map(|kernel| kernel.row).filter(|row| row.opcode == "fusion");
    let probed = || fusions().filter(|row| row.base_us.is_some());
    let share = |rows: &mut dyn Iterator<Item = &Row>| percent(rows.filter_map(|row| row.share).sum());
    let (all, covered) = (share(&mut fusions()), share(&mut probed()));
    Some(match (probed().count(), fusions().count()) {
        (_, 0) => return None,
        (0, _) => "No fusion was probed, and their notes say why.".to_owned(),
        (some, count) => format!(
            "Probes cover {covered} of the step, in {some} of {count} fusions. All fusions make up {all}."
        ),
    })
}

/// `None` unless probes divided a fusion's base.
fn ownership(run: &Run) -> Option<String> {
    let fusions = || run.kernels().filter(|kernel| kernel.row.opcode == "fusion");
    let in_a_step = |kernel: Kernel, us: Option<f64>| us.unwrap_or_default() * run.weight(kernel.row);
    let all_us: f64 = fusions().map(|kernel| in_a_step(kernel, kernel.row.time_us)).sum();
    let divided: Vec<_> = fusions().filter(|kernel| kernel.row.launch_us.is_some() && all_us > 0.0).collect();
    let fraction = |us: fn(Kernel) -> Option<f64>| {
        divided.iter().map(|&kernel| in_a_step(kernel, us(kernel))).sum::<f64>() / all_us
    };
    // One kernel's excess does not make up for another's lack.
    let (probed, unexplained) =
        (fraction(|it| it.row.time_us), fraction(|it| it.row.unexplained_us.map(f64::abs)));
    (!divided.is_empty()).then(|| {
        format!(
            "Of the fusions' time, {} has an owner, {} is unexplained and {} was not divided. Loads take {}, \
             stores {}, ops {} and launches {}.",
            percent(probed - unexplained),
            percent(unexplained),
            percent(1.0 - probed),
            percent(fraction(|it| traffic_us(it.row, |kind| kind == Access::Load))),
            percent(fraction(|it| traffic_us(it.row, |kind| kind == Access::Store))),
            percent(fraction(|it| Some(it.ops.iter().filter_map(|op| op.self_us).sum()))),
            percent(fraction(|it| it.row.launch_us)),
        )
    })
}

pub(crate) fn of_device(device: &DeviceProfile) -> String {
    let clock = device.calibration.map(|it| format!(" Its clock steps by {:.0} ns.", it.timer_step_us * 1e3));
    let peak = device.peak_bytes_per_us.map(|peak| cells::count((peak * 1e6) as u64, "B/s"));
    let peak = peak.map(|peak| format!(" Its memory peaks at {peak}.")).unwrap_or_default();
    let reached = device.measured_bytes_per_us.map(|rate| cells::count((rate * 1e6) as u64, "B/s"));
    let reached = reached.map(|rate| format!(" A plain copy reached {rate}.")).unwrap_or_default();
    let bus = device.pci_bus_id.as_ref().map(|id| format!(" at PCI {id}")).unwrap_or_default();
    let owner = device
        .process
        .map(|index| format!(", process {index} on {}", device.host.as_deref().unwrap_or("its host")));
    let what = format!("{}: {}{bus}{}", device.device, device.model, owner.unwrap_or_default());
    format!("{what}.{}{peak}{reached}", clock.unwrap_or_default())
}

/// Which of several devices is the slowest, and by how much. `None` for one device.
pub(crate) fn spread(module: &ModuleProfile) -> Option<String> {
    let (slowest, count) = (module.slowest_run().filter(|_| module.runs.len() > 1)?, module.runs.len());
    let has_steps = module.runs.iter().all(|run| run.step.is_some());
    let time = |run: &Run| match run.step.filter(|_| has_steps) {
        Some(step) => (step.median_us, step.error_us),
        None => (run.total_us(), None),
    };
    let others = module.runs.iter().filter(|&run| !std::ptr::eq(run, slowest));
    let fastest = others.min_by(|a, b| time(a).0.total_cmp(&time(b).0))?;
    let ((most_us, one), (least_us, other)) = (time(slowest), time(fastest));
    let is_noise = one.zip(other).is_some_and(|(one, other)| most_us - least_us <= one.hypot(other));
    Some(format!(
        "Of {count} devices, {} is the slowest, with {} {}. The fastest, {}, takes {} ({} less{}).",
        slowest.device,
        cells::time(most_us),
        if has_steps { "a step" } else { "in all" },
        fastest.device,
        cells::time(least_us),
        percent(1.0 - least_us / most_us.max(f64::MIN_POSITIVE)),
        if is_noise { ", within the error" } else { "" },
    ))
}
