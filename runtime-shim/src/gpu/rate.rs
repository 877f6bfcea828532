//! Measures the length of a tick against the host, for a driver that does not tell.

use std::time::{Duration, Instant};

use crate::{Error, Nanos, Ticks};

/// The most by which the result may be off, as a fraction of it.
const TOLERANCE: f64 = 1e-3;
const SHORTEST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(10);
const TRIES: usize = 16;

/// The device's clock showed `ticks` within `margin` of `at`.
#[derive(Clone, Copy)]
struct Observation {
    ticks: Ticks,
    at: Instant,
    margin: Duration,
}

/// `read` runs a kernel that reads the clock, and waits for it.
pub fn measure_tick(mut read: impl FnMut() -> Result<Ticks, Error>) -> Result<Nanos, Error> {
    let mut once = || {
        let (before, ticks) = (Instant::now(), read()?);
        let margin = before.elapsed() / 2;
        Ok::<_, Error>(Observation { ticks, at: before + margin, margin })
    };
    let mut sharpest = || {
        (1..TRIES).try_fold(once()?, |best, _| {
            once().map(|next| std::cmp::min_by_key(best, next, |seen| seen.margin))
        })
    };
    let (began, mut first) = (Instant::now(), sharpest()?);
    while began.elapsed() < LONGEST {
        let last = sharpest()?;
        let span = last.at - first.at;
        if span >= SHORTEST && first.margin + last.margin <= span.mul_f64(TOLERANCE) {
            let ticks = last.ticks.since(first.ticks).filter(|ticks| ticks.0 > 0);
            return Ok(Nanos(span.as_nanos() as f64 / ticks.ok_or(Error::ClockStopped)?.0 as f64));
        }
        if 4 * last.margin < first.margin {
            first = last; // The device was busy then.
        }
    }
    Err(Error::Driver {
        action: "measure the rate of the GPU's clock",
        cause: "the GPU is too slow to answer".to_owned(),
        cure: "Stop other work on it, and try again",
    })
}
