//! Each way in which the host holds a device up. `docs/findings.md` lists them.

use hloprof_profile::{Activity, HostTime};
use itertools::{Itertools, chain};

use super::{LEAST_OF_A_LINE, Period, Proposal, at, size, total_us};
use crate::cells;
use crate::findings::time;

/// Of the programs' time: a host that waits less for them is not held up by them.
const LEAST_WAIT: f64 = 0.1;
/// The most that a later read hides, over the host's work after it. With none, the read is already late.
const WITH_WAKING: f64 = 3.0;
/// A wait with fewer is one for all steps together.
const LEAST_VISITS: u64 = 3;
/// Of the usual period's idle time. Reading late hides no rare long pause.
const MOST_HIDDEN: f64 = 1.5;
/// In one step of so many, or fewer.
const RARE: u64 = 3;
/// A smaller read takes its time in latency, not in copying.
const LEAST_COPIED_BYTES: u64 = 1 << 16;
/// With fewer un-jitted ops in a step there is little to fuse.
const LEAST_EAGER_CALLS: f64 = 8.0;
/// Of their time on the device.
const SAVED_BY_FUSING: f64 = 0.5;

fn idle_us(time: &HostTime) -> f64 {
    time.idle_us
}

fn is_copy(read: &HostTime) -> bool {
    read.bytes.is_some_and(|bytes| bytes >= LEAST_COPIED_BYTES)
}

fn sum(times: &[&HostTime], us: fn(&HostTime) -> f64) -> f64 {
    times.iter().map(|it| us(it)).sum()
}

/// Those that matter, the largest first.
fn largest<'a>(times: &[&'a HostTime], us: fn(&HostTime) -> f64) -> Vec<&'a HostTime> {
    let kept = times.iter().copied().filter(|it| us(it) > LEAST_OF_A_LINE * sum(times, us));
    kept.sorted_by(|a, b| us(b).total_cmp(&us(a))).collect()
}

impl<'a> Period<'a> {
    fn doing(&self, activities: &[Activity]) -> Vec<&'a HostTime> {
        self.steady.host.iter().filter(|it| activities.contains(&it.activity)).collect()
    }

    fn is_rare(&self, time: &HostTime) -> bool {
        time.in_periods.is_some_and(|count| RARE * count <= self.steady.periods)
    }

    /// Empty unless the host waits for the device.
    fn waits(&self) -> Vec<&'a HostTime> {
        let all = self.doing(&[Activity::Read, Activity::Wait]);
        let are_long = sum(&all, |it| it.overlapped_us) > LEAST_WAIT * self.steady.mean.programs_us;
        if are_long { largest(&all, |it| it.overlapped_us) } else { Vec::new() }
    }

    /// `what` is given where the work is, and says what it is.
    fn removing(
        &self,
        names: [&'static str; 2],
        times: &[&'a HostTime],
        what: impl Fn(&str) -> String,
        advice: &str,
    ) -> Proposal<'a> {
        // A host that never waits sets the pace with all of its work, also with that beside a step.
        let counted = if self.waits().is_empty() { total_us } else { idle_us };
        let (all_us, in_gaps_us) = (sum(times, total_us), sum(times, idle_us));
        let rare = largest(times, idle_us).first().copied().filter(|it| self.is_rare(it));
        let spent = match rare.and_then(|it| Some((it.idle_us, it.in_periods?))) {
            Some((us, count)) => format!(
                "That happens in {count} of {} steps, and the device is then idle for {}.",
                self.steady.periods,
                time(us * self.steady.periods as f64 / count as f64)
            ),
            None if in_gaps_us == 0.0 => format!("That takes {} a step.", time(all_us)),
            None if all_us > 1.1 * in_gaps_us => format!(
                "That takes {} a step, and the device is idle for {} of it.",
                time(all_us),
                time(in_gaps_us)
            ),
            None => format!("The device is idle meanwhile, for {} a step.", time(in_gaps_us)),
        };
        Proposal {
            kind: names[0],
            title: names[1],
            observed: format!("{} {spent}", what(&at(times, counted))),
            advice: advice.to_owned(),
            lines: largest(times, counted),
            idle_us: sum(times, counted),
            busy_us: 0.0,
            overlaps: false,
        }
    }

    fn recompile(&self, line: &'a HostTime) -> Proposal<'a> {
        let mut here = self.compiles.iter().filter(|it| it.source == line.source).collect_vec();
        let counts = here.iter().copied().counts_by(|it| &it.module);
        // Others at that line were compiled once, as the job began.
        let most = counts.values().copied().max().unwrap_or(0);
        here.retain(|it| 2 * counts[&it.module] > most);
        let names = here.iter().rev().map(|it| it.module.as_str()).unique().collect_vec();
        let cause = here.iter().rev().find_map(|it| it.cause.as_deref());
        let advice = match cause {
            Some(cause) if cause.contains("static argument") => {
                "Pass that value as an ordinary argument, or give it only a few values."
            }
            Some(cause) if cause.contains("function object") => {
                "Define and `jax.jit` the function once, outside the loop, and pass it what changes."
            }
            Some(cause) if cause.contains(" changed from ") => {
                "Keep the shapes fixed: pad them to a few sizes, or collect results in a list and join them after the loop."
            }
            _ => {
                "Keep its arguments' types and its static values the same from call to call. `--by compile` lists each compile."
            }
        };
        let what = |at: &str| {
            let last = cause.map(|cause| format!(" The last time, {cause}.")).unwrap_or_default();
            format!(
                "JAX compiles {}{at} again and again, {} times so far.{last}",
                hloprof_profile::some_of(&names, 3),
                here.len()
            )
        };
        self.removing(["recompile", "a recompile"], &[line], what, advice)
    }

    fn eager(&self) -> Proposal<'a> {
        let (times, steady) = (self.doing(&[Activity::Eager]), self.steady);
        let fuses = steady.eager_calls >= LEAST_EAGER_CALLS && !times.is_empty();
        let on_device = fuses.then(|| {
            format!(" On the device, {:.0} of them take {}.", steady.eager_calls, time(steady.eager_us))
        });
        let what = |at: &str| format!("Ops{at} run outside `jit`, each as a program of its own.");
        let advice = "Move them into the jitted step, or into a `jax.jit` function of their own. Fused, they may round differently.";
        let mut it = self.removing(["eager", "un-jitted ops"], &times, what, advice);
        it.observed += &on_device.unwrap_or_default();
        it.lines.extend(largest(&times, total_us).into_iter().filter(|_| fuses && it.idle_us == 0.0));
        Proposal { busy_us: if fuses { SAVED_BY_FUSING * steady.eager_us } else { 0.0 }, ..it }
    }

    /// Where the host is too slow ever to wait for a step, a small read still costs its latency.
    fn small_reads(&self) -> Option<Proposal<'a>> {
        let mut reads = self.doing(&[Activity::Read]);
        let is_frequent = |it: &HostTime| it.visits >= LEAST_VISITS && !self.is_rare(it);
        reads.retain(|it| is_frequent(it) && it.bytes.is_some() && !is_copy(it));
        let what = |at: &str| format!("The host reads small results{at}, and waits for each to arrive.");
        let advice = "Read fewer of them, or less often, or do several steps in one call.";
        self.waits()
            .is_empty()
            .then(|| self.removing(["blocking_read", "a blocking read"], &reads, what, advice))
    }

    fn blocking_read(&self) -> Option<Proposal<'a>> {
        let recur = |all: &Vec<&HostTime>| all.iter().any(|it| it.visits >= LEAST_VISITS);
        let waits = Some(self.waits()).filter(recur)?;
        let others =
            self.steady.host.iter().filter(|it| it.source.is_some() && !waits.contains(it)).collect_vec();
        let (others, others_us) = (largest(&others, idle_us), sum(&others, idle_us));
        let part = |it: &&HostTime| {
            format!("{} of {}{}", time(it.idle_us), it.activity, cells::at(it.source.as_deref()))
        };
        let after = Some(others.iter().take(3).map(part).collect_vec()).filter(|it| !it.is_empty());
        let after =
            after.map(|parts| format!(", during {}", super::gain::listed(&parts))).unwrap_or_default();
        Some(Proposal {
            kind: "blocking_read",
            title: "a blocking read",
            observed: format!(
                "The host waits for each step's result{}, and only then prepares the next. So the device is idle for {} a step{after}.",
                at(&waits, |it| it.overlapped_us),
                time(self.steady.mean.idle_us())
            ),
            advice: "Launch the next step first, and read the result after that, or only now and then. If the next step depends on it, do several steps in one call.".to_owned(),
            idle_us: sum(&waits, |it| it.overlapped_us).min(WITH_WAKING * others_us).min(MOST_HIDDEN * self.steady.median_idle_us),
            lines: [waits, others].concat(),
            busy_us: 0.0,
            overlaps: true,
        })
    }
}

pub(super) fn all<'a>(period: &Period<'a>) -> Vec<Proposal<'a>> {
    let mut reads = period.doing(&[Activity::Read]);
    reads.retain(|it| is_copy(it));
    let uploads = period.doing(&[Activity::Upload]);
    let mut download = period.removing(
        ["transfer", "a copy to the host"],
        &reads,
        |at| format!("Results are copied to the host{at}{}.", size(&reads)),
        "Reduce them on the device, and read only what is needed, or read them only now and then.",
    );
    // The rest of a read is its wait for the step.
    download.idle_us = sum(&reads, idle_us);
    let fixed = [
        download,
        period.removing(
            ["transfer", "a copy to the device"],
            &uploads,
            |at| format!("Arrays are copied to the device{at}{}.", size(&uploads)),
            "Put what does not change there once, with `jax.device_put`. Send the rest in its smallest type, a step ahead.",
        ),
        period.removing(
            ["host_work", "work on the host"],
            &period.doing(&[Activity::Host]),
            |at| format!("The host works{at} before it can launch the next step, as when it loads data."),
            "Make that faster, do it once before the loop, or have other threads or processes do it ahead.",
        ),
        period.removing(
            ["retrace", "tracing in each step"],
            &period.doing(&[Activity::Trace]),
            |at| format!("JAX traces a function{at} anew in each step."),
            "Put `jax.jit` outermost, around `grad` or `vmap`, and make the function once, outside the loop.",
        ),
        period.removing(
            ["calls", "the cost of a call"],
            &period.doing(&[Activity::Call]),
            |at| format!("Calling a program{at} is slow for the work that it does."),
            "Do several steps in one call, with `jax.lax.scan`, and pass fewer arrays. With Flax NNX, split the model once, and `jax.jit` a function of its state.",
        ),
        period.eager(),
    ];
    let recompiles = period.doing(&[Activity::Compile]).into_iter().map(|line| period.recompile(line));
    chain!(fixed, recompiles, period.blocking_read(), period.small_reads()).collect()
}
