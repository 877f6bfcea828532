//! Keeps the GPU from running ahead of the host, around an op that runs outside graphs.
//!
//! A host-wait stamp spins until the host has launched its module's next stamp, and so all work
//! before that one. The interval between the two then holds no wait for the host.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::driver::SharedWords;
use crate::{ModuleId, Nanos};

/// The host may itself be waiting for the GPU, so a stamp gives up after this long.
pub const TIMEOUT: Nanos = Nanos(500e3);
/// Each module has its own, so that another thread's program cannot let its stamps go.
pub const WORDS: usize = 512;

pub struct HostWait {
    /// The ticket of each module's last stamp.
    launched: SharedWords,
    issued: AtomicU64,
    /// Whether each module's last stamp waited for the host.
    waited: Vec<AtomicBool>,
}

/// A stamp waits until the word at `address` is above `number`. With no address it does not wait.
#[derive(Clone, Copy, Default)]
pub struct Ticket {
    pub address: u64,
    pub number: u64,
}

impl HostWait {
    pub fn new(launched: SharedWords) -> Self {
        launched.on_host.iter().for_each(|word| word.store(0, Ordering::SeqCst));
        let waited = launched.on_host.iter().map(|_| AtomicBool::new(false)).collect();
        Self { launched, issued: AtomicU64::new(0), waited }
    }

    fn word(&self, module: ModuleId) -> usize {
        module.0 as usize % self.launched.on_host.len()
    }

    /// Call it for every stamp. Says whether this one ends a row of host-wait stamps.
    pub fn ends_row(&self, module: ModuleId, waits: bool) -> bool {
        self.waited[self.word(module)].swap(waits, Ordering::Relaxed) && !waits
    }

    /// Has `launch` launch a stamp, and then lets the module's earlier ones go, even if that failed.
    pub fn pass<T>(&self, module: ModuleId, launch: impl FnOnce(Ticket) -> T) -> T {
        let word = self.word(module);
        let number = self.issued.fetch_add(1, Ordering::Relaxed) + 1;
        let address = self.launched.on_device + (word * size_of::<u64>()) as u64;
        let outcome = launch(Ticket { address, number });
        self.launched.on_host[word].fetch_max(number, Ordering::SeqCst);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::{AtomicU64, HostWait, ModuleId, Ordering, SharedWords};

    #[test]
    fn a_stamp_goes_only_once_its_modules_next_has_been_launched() {
        static WORDS: [AtomicU64; 2] = [AtomicU64::new(99), AtomicU64::new(99)];
        let wait = HostWait::new(SharedWords { on_host: &WORDS, on_device: 80 });
        let first = wait.pass(ModuleId(1), |ticket| ticket);
        let may_go = || WORDS[1].load(Ordering::SeqCst) > first.number;
        wait.pass(ModuleId(2), drop);
        assert!(first.address == 88 && !may_go());
        assert!(!wait.pass(ModuleId(1), |_| may_go()));
        assert!(may_go());
    }

    #[test]
    fn only_the_stamp_after_a_modules_last_wait_ends_the_row() {
        static WORDS: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];
        let wait = HostWait::new(SharedWords { on_host: &WORDS, on_device: 0 });
        let stamps = [(1, false), (1, true), (1, true), (2, false), (1, false), (1, false)];
        let ends = stamps.map(|(module, waits)| wait.ends_row(ModuleId(module), waits));
        assert_eq!(ends, [false, false, false, false, true, false]);
    }
}
