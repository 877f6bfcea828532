//! Judges the profile of a small program: two kernels, of which one does thousands of times the other's work.

use hloprof_instrument::Mode;
use hloprof_model::Platform;
use hloprof_profile::{COARSE_TIMER, Profile, Row, WarningKind};

use super::{Finding, Installation};

const ITERATIONS: usize = 10;
const SMALL: u32 = 16;
const CURE: &str = "Unset XLA_FLAGS, stop other work on the device, and try again. If that does not help, \
                    report this output to hloprof";

/// The large one keeps each kind of device busy for a hundred microseconds or more.
pub(super) fn sizes(platform: Platform) -> [u32; 2] {
    [if platform.is_gpu() { 1 << 24 } else { 1 << 17 }, SMALL]
}

pub(super) fn in_mode(jax: &impl Installation, mode: Mode) -> Finding {
    let judged = match jax.measure(mode, ITERATIONS, if mode.changes_schedule() { 1e-5 } else { 0.0 }) {
        Ok((profile, true)) => summary(&profile, mode),
        Ok((_, false)) => Err("the program's results changed".to_owned()),
        Err(error) => Err(error.brief()),
    };
    let cure = judged.is_err().then_some(CURE);
    Finding::judged(&format!("{mode} mode"), judged.unwrap_or_else(|fault| fault), cure)
}

fn summary(profile: &Profile, mode: Mode) -> Result<String, String> {
    let is_throttling = |warning: &str| WarningKind::of(warning) == WarningKind::Throttled;
    if let Some(warning) = profile.warnings.iter().find(|it| !is_throttling(it) && !it.contains(COARSE_TIMER))
    {
        return Err(warning.clone());
    }
    let mut kernels: Vec<_> = profile.rows().filter(|row| row.fusion.is_none()).collect();
    kernels.sort_by_key(|row| row.shape.contains(&format!("[{SMALL}]")));
    let [large, small] = kernels[..] else {
        return Err(format!("the program has two kernels, but the profile has {}", kernels.len()));
    };
    let time_us = |row: &Row| {
        let ran_each_time = row.iterations_us.as_ref().is_some_and(|runs| runs.len() == ITERATIONS);
        let untimed = || format!("{} was not timed in each of {ITERATIONS} runs", row.name);
        row.time_us.filter(|_| ran_each_time).ok_or_else(untimed)
    };
    let (large_us, small_us) = (time_us(large)?, time_us(small)?);
    let mut found = format!("a large kernel took {large_us:.1} µs, and a tiny one {small_us:.1} µs");
    if large_us <= small_us {
        return Err(found);
    }
    let mut clocks =
        profile.modules.iter().flat_map(|module| &module.runs).filter_map(|run| run.sm_clock_mhz);
    if let Some(mhz) = clocks.next().filter(|_| profile.warnings.iter().any(|it| is_throttling(it))) {
        found += &format!(", throttled to {mhz:.0} MHz");
    }
    if !(mode.probes() || mode.changes_schedule()) {
        return Ok(found);
    }
    match profile
        .rows()
        .filter(|row| if mode.probes() { row.self_us } else { row.alone_us }.is_some())
        .count()
    {
        0 => Err("no fused op has a figure".to_owned()),
        figures => Ok(format!("{found}; {figures} fused ops have a figure")),
    }
}
