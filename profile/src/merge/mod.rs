//! Joins the profiles of a job's processes.

mod probes;
mod slowest;

use std::collections::BTreeSet;

use crate::{ModuleProfile, Profile};

impl Profile {
    /// Keeps every run. A device whose name an earlier profile has used gets its profile's number,
    /// as in `cuda:0#2`.
    pub fn merged(profiles: Vec<Self>) -> Self {
        // The order of the files, as a shell sorts them, puts process 10 before process 2.
        let mut numbered: Vec<_> = profiles.into_iter().zip(1..).collect();
        numbered.sort_by_key(|(profile, _)| profile.devices.iter().filter_map(|device| device.process).min());

        let mut merged = Self::new(Vec::new());
        for (mut profile, number) in numbered {
            merged.tell_devices_apart(&mut profile, number);
            profile.warnings.into_iter().for_each(|warning| merged.warn(warning));
            profile.notes.into_iter().flatten().for_each(|note| merged.note(note));
            profile
                .wall_clocks
                .into_iter()
                .for_each(|all| merged.wall_clocks.get_or_insert_default().extend(all));
            profile.compiles.into_iter().for_each(|all| merged.compiles.get_or_insert_default().extend(all));
            merged.devices.append(&mut profile.devices);
            merged.join(profile.modules);
        }
        let processes: BTreeSet<_> = merged.devices.iter().filter_map(|device| device.process).collect();
        if let Some((_, missing)) = processes.iter().zip(0..).find(|&(&found, expected)| found != expected) {
            merged.warn(format!("the file of process {missing} was not among those merged"));
        }
        merged.modules.iter_mut().for_each(ModuleProfile::mark_slowest_devices);
        merged.sort_modules();
        merged
    }

    fn tell_devices_apart(&mut self, other: &mut Self, number: usize) {
        for index in 0..other.devices.len() {
            let (old, mut new) = (other.devices[index].device.clone(), other.devices[index].device.clone());
            if self.device(&old).is_none() {
                continue;
            }
            while self.device(&new).or(other.device(&new)).is_some() {
                new += &format!("#{number}");
            }
            self.warn(format!("several files have a {old}, so that of file {number} is called {new}"));
            let runs = other.modules.iter_mut().flat_map(|module| &mut module.runs);
            for run in runs.filter(|run| run.device == old) {
                run.device.clone_from(&new);
                run.rows.iter_mut().for_each(|row| row.device.clone_from(&new));
            }
            let clocks = other.wall_clocks.iter_mut().flatten();
            clocks.filter(|clock| clock.device == old).for_each(|clock| clock.device.clone_from(&new));
            other.devices[index].device = new;
        }
    }

    /// Each of `modules` joins a different one of those that are here, if any has its ops.
    fn join(&mut self, modules: Vec<ModuleProfile>) {
        let mut free: Vec<usize> = (0..self.modules.len()).collect();
        for mut module in modules {
            let alike =
                free.iter().enumerate().filter(|&(_, &at)| is_same_program(&self.modules[at], &module));
            let best = alike.min_by_key(|&(_, &at)| self.modules[at].hlo != module.hlo);
            let known = best.map(|(place, _)| place).map(|place| free.remove(place));
            let unused =
                (module.id..=u32::MAX).chain(0..).find(|&id| self.modules.iter().all(|other| other.id != id));
            module.id = known.map(|at| self.modules[at].id).or(unused).unwrap_or_default();
            module.runs.iter_mut().flat_map(|run| &mut run.rows).for_each(|row| row.module_id = module.id);
            match known {
                Some(at) => self.modules[at].runs.append(&mut module.runs),
                None => self.modules.push(module),
            }
        }
    }
}

/// Their texts may still differ, as in a path or a process's own constant.
fn is_same_program(one: &ModuleProfile, other: &ModuleProfile) -> bool {
    fn ops(module: &ModuleProfile) -> BTreeSet<([&str; 3], Option<u64>, Option<u64>)> {
        let rows = module.runs.iter().take(1).flat_map(|run| &run.rows);
        rows.map(|row| ([&*row.name, &*row.opcode, &*row.shape], row.bytes, row.flops)).collect()
    }
    (&one.name, one.mode) == (&other.name, other.mode) && ops(one) == ops(other)
}
