//! `hloprof replay job.hloprof`: probes the fusions of a saved profile, apart from its job.

use hloprof_instrument::Selection;
use hloprof_profile::{ModuleProfile, Profile};

use super::FaultKind::Fatal;
use super::plan::{plan_of, read};
use super::{Fault, Settings, Task, Worker};

/// Each takes a compile.
const MOST_PROGRAMS: usize = 8;

impl<W: Worker> Worker for &mut W {
    fn perform(&mut self, stage: &str, task: &Task) -> Result<serde_json::Value, Fault> {
        (**self).perform(stage, task)
    }
}

/// The patterns that select one of its fusions. `None` if there is nothing to probe in it.
fn patterns_for(module: &ModuleProfile, patterns: &[String]) -> Option<Vec<String>> {
    let fusions = || module.runs.iter().flat_map(|run| run.kernels()).filter(|it| it.row.opcode == "fusion");
    let selects = |pattern: &&String| {
        Selection::new(&[pattern])
            .is_ok_and(|it| fusions().flat_map(|it| it.rows()).any(|row| it.contains(&row.name)))
    };
    let fitting: Vec<_> = patterns.iter().filter(selects).cloned().collect();
    (!module.hlo.is_empty() && fusions().next().is_some() && fitting.is_empty() == patterns.is_empty())
        .then_some(fitting)
}

/// Gives `profile` with the costs of its fused ops.
pub fn probe_saved(
    mut profile: Profile,
    settings: &Settings,
    mut worker: impl Worker,
) -> Result<Profile, Fault> {
    let (asked, set_up) = (&settings.options.ops, profile.set_up());
    let modules = profile.modules.iter().filter(|it| !(asked.is_empty() && set_up.contains(&it.id)));
    let mut chosen: Vec<_> = modules.filter_map(|it| Some((it.clone(), patterns_for(it, asked)?))).collect();
    if let Some(pattern) = asked.iter().find(|it| !chosen.iter().any(|(_, fitting)| fitting.contains(it))) {
        return Err(Fatal.because(format!(
            "no fusion or fused op matches `{pattern}`. `hloprof report --all` lists them, and an op outside a fusion has its time already"
        )));
    }
    if chosen.len() > MOST_PROGRAMS {
        chosen.truncate(MOST_PROGRAMS);
        profile.warn(format!("only the {MOST_PROGRAMS} most expensive programs were probed"));
    }
    let (mut count, mut failures) = (0, Vec::new());
    for (module, ops) in chosen {
        // A profile leaves out large constants.
        let mut settings = Settings { allow_elided_constants: true, ..settings.clone() };
        settings.options.ops = ops;
        match read(module.hlo).and_then(|dump| plan_of(dump, &settings, &mut worker, true)) {
            Ok(replay) => {
                let probed = profile.add_probes(module.id, &replay).map_err(|cause| Fatal.because(cause))?;
                let is_news =
                    |it: &&String| ["failed", "not replayed", "NaN"].iter().any(|word| it.contains(word));
                failures.extend(
                    replay
                        .warnings
                        .iter()
                        .filter(is_news)
                        .map(|it| format!("in the replay of {}, {it}", module.name)),
                );
                count += probed;
            }
            Err(fault) => failures.push(format!("{} was not probed: {}", module.name, fault.cause)),
        }
    }
    if count == 0 {
        let cause = Some(failures.join(". ")).filter(|it| !it.is_empty());
        return Err(
            Fatal.because(cause.as_deref().unwrap_or("it has no fusion that can be probed, or no HLO"))
        );
    }
    failures.into_iter().for_each(|failure| profile.warn(failure));
    Ok(profile)
}
