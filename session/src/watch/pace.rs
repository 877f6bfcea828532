//! How often the stack is sampled.
//!
//! A sample costs the job nothing while it waits or runs native code for long. While it runs Python or
//! launches programs it must hand over the interpreter's lock, so samples become rarer as more of them find
//! it so. They do so slowly, as a pace that followed the last sample would favour what comes after Python.

use std::time::Duration;

use hloprof_profile::Activity;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(20);
/// A sample that waited longer for the lock has taken it from the job.
const CONTENDED: Duration = Duration::from_micros(50);
const MEMORY: f64 = 64.0;
/// For so many samples, another thread that has moved counts as active.
const ACTIVE_FOR: u32 = 200;

#[derive(Default)]
pub struct Pace {
    contended: f64,
    others: u64,
    still_active: u32,
}

impl Pace {
    /// It varies, so as not to keep time with the steps.
    pub fn sleep(&self) -> Duration {
        (SHORTEST + (LONGEST - SHORTEST).mul_f64(self.contended)).mul_f64(0.5 + fastrand::f64())
    }

    /// `others` stays the same while the job's other threads stand still.
    pub fn note(&mut self, waited: Duration, found: Option<Activity>, others: u64) {
        let is_contended = waited > CONTENDED || matches!(found, Some(Activity::Eager | Activity::Call));
        self.contended += (f64::from(u8::from(is_contended)) - self.contended) / MEMORY;
        let have_moved = std::mem::replace(&mut self.others, others) != others;
        self.still_active = if have_moved { ACTIVE_FOR } else { self.still_active.saturating_sub(1) };
    }

    /// With other threads at work, a shorter switch interval would change how the job runs.
    pub fn is_alone(&self) -> bool {
        self.still_active == 0
    }
}
