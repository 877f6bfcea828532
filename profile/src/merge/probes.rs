//! Writes what probes found in a replay into the profile of the job.

use rustc_hash::FxHashMap;

use crate::{Kernel, Profile, Row, Run, Traffic, rounded};

/// Of the job's time, and at least so many microseconds: a kernel that differs more ran under other conditions.
const UNLIKE: f64 = 0.25;
const LEAST_UNLIKE_US: f64 = 1.0;
const UNLIKE_NOTE: &str =
    "it took another time alone than in the job (see `copy_us`), so its parts may be off";

fn scaled(row: &Row, factor: f64) -> Row {
    let mut row = row.clone();
    let traffic = row.traffic.iter_mut().flatten().flat_map(|it| [&mut it.time_us, &mut it.marginal_us]);
    let of_ops = [&mut row.self_us, &mut row.inclusive_us, &mut row.marginal_us];
    let of_kernels = [&mut row.base_us, &mut row.launch_us, &mut row.unexplained_us];
    traffic.chain(of_ops).chain(of_kernels).flatten().for_each(|us| *us = rounded(*us * factor));
    row
}

/// The job's kernel keeps its own time, so what the parts leave of that is unexplained.
fn with_probes(own: &Row, probed: Kernel) -> Option<Vec<Row>> {
    let (time_us, alone_us) = (own.time_us?, probed.row.time_us?);
    let is_unlike = (time_us - alone_us).abs() > (UNLIKE * time_us).max(LEAST_UNLIKE_US);
    // Its parts must not come to more than the kernel took.
    let factor = if is_unlike { (time_us / alone_us).min(1.0) } else { 1.0 };
    let (alone, more_us) = (scaled(probed.row, factor), time_us - factor * alone_us);
    let mut row = Row {
        base_us: Some(rounded(alone.base_us? + more_us)),
        unexplained_us: alone.unexplained_us.map(|us| rounded(us + more_us)),
        traffic: alone.traffic.clone().map(|all| named_as(all, own)),
        launch_us: alone.launch_us,
        launch_error_us: alone.launch_error_us,
        copy_us: alone.copy_us,
        probed_as: alone.probed_as.clone(),
        bound: alone.bound,
        bound_is_guess: alone.bound_is_guess,
        ..own.clone()
    };
    if is_unlike {
        row.add_note(UNLIKE_NOTE);
    }
    let op = |op: &Row| Row {
        module: own.module.clone(),
        module_id: own.module_id,
        device: own.device.clone(),
        parent: own.parent.clone(),
        count: own.count,
        ..scaled(op, factor)
    };
    Some([row].into_iter().chain(probed.ops.iter().map(op)).collect())
}

/// A kernel that was cut out reads parameters where the job's reads other kernels' results.
fn named_as(measured: Vec<Traffic>, own: &Row) -> Vec<Traffic> {
    let named = |it: Traffic| match own
        .traffic
        .iter()
        .flatten()
        .find(|own| (own.kind, own.position) == (it.kind, it.position))
    {
        Some(own) => Traffic {
            time_us: it.time_us,
            error_us: it.error_us,
            marginal_us: it.marginal_us,
            marginal_error_us: it.marginal_error_us,
            is_measured: it.is_measured,
            ..own.clone()
        },
        None => it,
    };
    measured.into_iter().map(named).collect()
}

impl Run {
    fn add_probes(&mut self, probed: &FxHashMap<&str, Kernel>) -> usize {
        let (mut rows, mut count) = (Vec::new(), 0);
        for kernel in self.kernels() {
            let divided = probed.get(kernel.row.name.as_str()).and_then(|&it| with_probes(kernel.row, it));
            count += usize::from(divided.is_some());
            rows.extend(divided.unwrap_or_else(|| kernel.rows().cloned().collect()));
        }
        self.rows = rows;
        count
    }
}

impl Profile {
    /// `replay` is of that module's fusions. Gives the number of those that now have their parts.
    pub fn add_probes(&mut self, module_id: u32, replay: &Self) -> Result<usize, String> {
        let Some((module, (run, device))) = self
            .modules
            .iter_mut()
            .find(|it| it.id == module_id)
            .zip(replay.modules.iter().flat_map(|it| &it.runs).zip(&replay.devices).next())
        else {
            return Ok(0);
        };
        if let Some(own) = module.runs.iter().find(|own| own.is_on_cpu() != run.is_on_cpu()) {
            return Err(format!(
                "{} ran on {}, and JAX runs on {} here. Replay it on a device of its kind",
                module.name, own.device, run.device
            ));
        }
        let probed = run.kernels().map(|kernel| (kernel.row.name.as_str(), kernel)).collect();
        let mut count = 0;
        module.runs = module.runs.iter().map(|own| module.with_traffic(own).into_owned()).collect();
        for own in &mut module.runs {
            count = count.max(own.add_probes(&probed));
        }
        let name = module.name.clone();
        for own in self.devices.iter_mut().filter(|own| own.model == device.model) {
            own.measured_bytes_per_us = own.measured_bytes_per_us.or(device.measured_bytes_per_us);
        }
        if let Some(own) = self.devices.iter().find(|own| own.model != device.model && !run.is_on_cpu()) {
            self.warn(format!(
                "the job ran on {}, and its fusions were probed on {}",
                own.model, device.model
            ));
        }
        self.note(format!("The fusions of {name} were probed in a replay, alone and on generated inputs. Their times are the job's."));
        Ok(count)
    }
}
