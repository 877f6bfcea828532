//! Tests of a device's clock, for `hloprof doctor`. `docs/doctor.md` gives the limits.

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::clock::median;
use crate::{Clock, EmptyIntervals, Error, Nanos, SERIES, Ticks, backend};

/// The subject of the finding on the timer's resolution.
pub const TIMER_STEP: &str = "timer step";
const COARSEST_STEP_US: f64 = 5.0;
const SLOWEST_STAMP_US: f64 = 100.0;
const ORDER_SERIES: usize = 16;
const KNOWN_LENGTH: Nanos = Nanos(100e6);
const LENGTH_TOLERANCE: f64 = 0.01;
/// A busy host sees a kernel's end late, so one try that agrees is enough.
const LENGTH_TRIES: usize = 8;

const REPORT_IT: &str = "Times from this device cannot be trusted. Update the driver, and if that does \
                         not help, report this output to hloprof";

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub subject: &'static str,
    pub found: String,
    /// What to do about it. `None` if all is well.
    pub cure: Option<&'static str>,
}

pub fn check_up(clock: &dyn Clock) -> Result<Vec<Finding>, Error> {
    let intervals = clock.calibrate()?;
    let step = timer_step(clock, intervals.timer_step);
    Ok(vec![step, stamp_cost(clock, intervals)?, order(clock)?, known_length(clock)?])
}

fn finding(subject: &'static str, found: String, is_well: bool, cure: &'static str) -> Finding {
    Finding { subject, found, cure: (!is_well).then_some(cure) }
}

fn timer_step(clock: &dyn Clock, step: Ticks) -> Finding {
    let info = clock.info();
    let step = info.nanos(step).0;
    let found = format!("{step:.0} ns, of a clock that counts at {:.2} MHz", 1e3 / info.tick.0);
    let cure = "That is too coarse for a kernel. Trust only ops that are many steps long";
    finding(TIMER_STEP, found, step <= COARSEST_STEP_US * 1e3, cure)
}

fn stamp_cost(clock: &dyn Clock, intervals: EmptyIntervals) -> Result<Finding, Error> {
    let (subject, samples) = ("stamp", clock.series(Nanos(0.0), SERIES)?);
    let dwells = samples.iter().filter_map(|sample| sample.reading.leave.since(sample.reading.enter));
    let median_us = |ticks| median(clock, ticks).map(|nanos| nanos.0 / 1e3);
    let Some((own, gap)) = median_us(dwells.collect()).zip(median_us(intervals.outside_graph)) else {
        return Ok(finding(subject, "no two readings were in order".to_owned(), false, REPORT_IT));
    };
    let in_graph = median_us(intervals.in_graph).map(|gap| format!(", or {gap:.2} µs in a graph"));
    let found = format!("{own:.2} µs, and {gap:.2} µs until the next{}", in_graph.unwrap_or_default());
    let cure = "Stop other work on the device, and unset what slows launches, such as CUDA_LAUNCH_BLOCKING \
                or AMD_SERIALIZE_KERNEL";
    Ok(finding(subject, found, own + gap <= SLOWEST_STAMP_US, cure))
}

fn order(clock: &dyn Clock) -> Result<Finding, Error> {
    let (subject, mut readings) = ("order", Vec::new());
    for _ in 0..ORDER_SERIES {
        let samples = clock.series(Nanos(0.0), SERIES)?;
        if !samples.iter().map(|sample| sample.tag.site).eq(0..SERIES as u32) {
            let found = format!("{SERIES} stamps left {} samples, not one each in turn", samples.len());
            return Ok(finding(subject, found, false, REPORT_IT));
        }
        readings.extend(samples.iter().map(|sample| sample.reading));
    }
    let times: Vec<_> = readings.iter().flat_map(|reading| [reading.enter, reading.leave]).collect();
    let backwards = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let places = match BTreeSet::from_iter(readings.iter().filter_map(|reading| reading.multiprocessor)).len()
    {
        0 => String::new(),
        count => format!(", on {count} of its processors"),
    };
    let how_often = if backwards == 0 {
        "never ran backwards".to_owned()
    } else {
        format!("ran backwards {backwards} times")
    };
    let found = format!("time {how_often} in {} stamps{places}", readings.len());
    Ok(finding(subject, found, backwards == 0, REPORT_IT))
}

/// The device's time for one long stamp, and the host's for the same, in nanoseconds.
fn timed_by_both(clock: &dyn Clock) -> Result<(f64, f64), Error> {
    // The time of day, as the CPU's own stamps read the monotonic clock.
    let began = SystemTime::now();
    let reading = clock.series(KNOWN_LENGTH, 1)?.first().ok_or(Error::NoSample)?.reading;
    let on_host = began.elapsed().unwrap_or_default().as_nanos() as f64;
    Ok((clock.info().nanos(reading.leave.since(reading.enter).unwrap_or_default()).0, on_host))
}

fn known_length(clock: &dyn Clock) -> Result<Finding, Error> {
    let apart = |(on_device, on_host): (f64, f64)| (on_device / on_host - 1.0).abs();
    let mut best = timed_by_both(clock)?;
    for _ in 1..LENGTH_TRIES {
        if apart(best) <= LENGTH_TOLERANCE {
            break;
        }
        best = std::cmp::min_by(best, timed_by_both(clock)?, |&a, &b| apart(a).total_cmp(&apart(b)));
    }
    let found = format!("a kernel of {:.2} ms took {:.2} ms by the host's clock", best.0 / 1e6, best.1 / 1e6);
    let cure = backend(clock.info().device.platform).wrong_rate_advice;
    Ok(finding("known length", found, apart(best) <= LENGTH_TOLERANCE, cure))
}
