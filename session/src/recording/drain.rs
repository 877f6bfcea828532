//! The thread that empties the devices' buffers while steps run, and keeps a job's file up to date.

use std::sync::Weak;
use std::thread;
use std::time::{Duration, Instant};

use super::{LiveModule, SAVED_EARLY, Store};

/// The host fills its buffer in 0.2 s or more.
const TICK: Duration = Duration::from_millis(20);
/// A GPU takes 2 s or more, and each drain is a kernel beside the program's.
const TICKS_FOR_A_GPU: u32 = 10;
/// A GPU's clock may drift from the host's by 50 µs in a second.
const SYNCHRONIZE_EVERY: Duration = Duration::from_secs(5);
const SAVE_EVERY: Duration = Duration::from_secs(60);

/// Until the recording is closed, or nothing else holds it.
pub(super) fn run(store: &Weak<Store>) {
    let (mut last_save, mut last_synchronized) = (Instant::now(), Instant::now());
    for tick in (0..TICKS_FOR_A_GPU).cycle() {
        thread::sleep(TICK);
        let Some(store) = store.upgrade().filter(|store| !store.recording().is_closed) else { return };
        let devices = store.recording().devices;
        let holds = devices.holds.lock();
        let is_running = store.recording().modules.iter().any(LiveModule::may_be_running);
        if is_running {
            // A device that cannot be read is reported with the profile.
            let _ = devices.recorder.collect_from(|it| (tick == 0 && *holds == 0) || !it.platform.is_gpu());
        }
        if is_running && *holds == 0 && last_synchronized.elapsed() > SYNCHRONIZE_EVERY {
            let used: Vec<_> = store.recording().steps.devices().collect();
            used.into_iter().for_each(|device| devices.synchronize(device));
            last_synchronized = Instant::now();
        }
        let is_due = {
            let mut recording = store.recording();
            recording.gather();
            recording.is_unsaved
                && (last_save.elapsed() > SAVE_EVERY || (recording.wants_save && !is_running))
        };
        if is_due && *holds == 0 {
            store.save(SAVED_EARLY);
            last_save = Instant::now();
        }
    }
}
