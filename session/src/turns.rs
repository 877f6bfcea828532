//! Keeps the calls of one program apart when several threads make them.
//!
//! On a GPU each thread launches its own call, graph by graph, onto the one stream. The samples of two calls
//! would mix there, and nothing in them says whose they are.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::ReentrantMutex;

use crate::build::Origin;

/// A launch that hangs must not hold up the other threads for good.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Turns {
    are_taken: bool,
    first_caller: OnceLock<ThreadId>,
    has_several_callers: AtomicBool,
    /// A finalizer may call the program during its launch.
    launching: ReentrantMutex<()>,
}

impl Turns {
    pub fn of(origin: &Origin) -> Self {
        Self {
            // A callback or another process may be waiting for the next call.
            are_taken: origin.platform.is_gpu() && origin.is_pure,
            first_caller: OnceLock::new(),
            has_several_callers: AtomicBool::new(false),
            launching: ReentrantMutex::new(()),
        }
    }

    pub fn take<R>(&self, launch: impl FnOnce() -> R) -> R {
        if !self.are_taken {
            return launch();
        }
        let caller = thread::current().id();
        self.has_several_callers
            .fetch_or(*self.first_caller.get_or_init(|| caller) != caller, Ordering::Relaxed);
        let _turn = self.launching.try_lock_for(PATIENCE);
        launch()
    }

    /// If so, its calls must stay off the fast path, which takes no turns.
    pub fn are_needed(&self) -> bool {
        self.has_several_callers.load(Ordering::Relaxed)
    }
}
