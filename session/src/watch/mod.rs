//! Watches the host: its compiles, samples of its stack, and hloprof's own work there.

mod pace;
mod recompiles;
mod stack;
mod threads;

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hloprof_profile::{Activity, Compile, HostLog, Site, Span, StackSample, Upload, rounded};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use self::pace::Pace;
pub use self::recompiles::{Argument, Compiled};
use self::stack::Role;
pub use self::stack::{Code, Folders, users_frame};
pub use self::threads::Threads;

/// Two minutes or more.
const MOST_SAMPLES: usize = 1 << 17;
const MOST_EVENTS: usize = 1 << 14;
/// How long sampling goes on after a window's last call. The device may be far behind the host.
const LINGER: Duration = Duration::from_secs(30);
/// Between the stages of one compile, besides a fifth of the earlier one's time.
const LONGEST_PAUSE_NS: u64 = 20_000_000;
const NO_SITE: u32 = 0;

/// The host's clock.
pub fn now_ns() -> u64 {
    /// A compile is known only at its end, and may have begun long before the first reading.
    const HEAD_START_NS: u64 = 1 << 50;
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    HEAD_START_NS + FIRST.elapsed().as_nanos() as u64
}

fn push_within<T>(most: usize, all: &mut VecDeque<T>, item: T) {
    if all.len() >= most {
        all.pop_front();
    }
    all.push_back(item);
}

#[derive(Default)]
struct State {
    log: HostLog,
    /// By their positions in the log's sites.
    roles: Vec<Role>,
    sites: FxHashMap<(String, String), u32>,
    /// The last compile of each function. One of JAX's own counts for each line.
    compiled: FxHashMap<(String, String, u32), Compiled>,
    /// The functions of the last two entries in the log's `tracing`.
    traced: [String; 2],
    /// For each of the log's `unrecorded`: how many recorded steps had been launched before it.
    launched_before: VecDeque<u64>,
    began: Option<u64>,
    ended: Option<u64>,
}

impl State {
    fn note_upload(&mut self, site: u32, bytes: u64, at: u64) {
        self.note_bytes(site, bytes);
        if bytes >= Upload::LEAST_BYTES {
            self.roles[site as usize].uploads = true;
            push_within(MOST_EVENTS, &mut self.log.uploads, Upload::from(at, bytes, site));
        }
    }

    fn note_bytes(&mut self, site: u32, bytes: u64) {
        let most = &mut self.log.sites[site as usize].bytes;
        *most = (*most).max(Some(bytes).filter(|&bytes| bytes > 0));
    }

    fn note_call(&mut self, site: u32, module: &str, is_library_function: bool) {
        let role = &mut self.roles[site as usize];
        if is_library_function {
            role.activity.get_or_insert(Activity::Eager);
            self.log.eager.insert(module.to_owned());
        } else if site != NO_SITE {
            role.note_call();
        }
    }
}

/// Its lock is never held while Python runs.
pub struct Watch {
    state: Mutex<State>,
    is_routed: AtomicBool,
    launched: AtomicU64,
    wanted_until: AtomicU64,
}

impl Default for Watch {
    fn default() -> Self {
        let mut state = State::default();
        state.log.sites.push(Site::default());
        state.roles.push(Role::default());
        let (is_routed, launched) = Default::default();
        Self { state: Mutex::new(state), is_routed, launched, wanted_until: u64::MAX.into() }
    }
}

/// The time for which it lives is hloprof's.
pub(crate) struct OwnWork<'w>(&'w Watch, u64);

impl Drop for OwnWork<'_> {
    fn drop(&mut self) {
        push_within(MOST_EVENTS, &mut self.0.state.lock().log.own, self.1..now_ns());
    }
}

/// What a [`Watch`] has seen.
pub(crate) struct Seen {
    pub log: HostLog,
    /// The time that the log covers.
    pub span: Span,
    pub launched_before: VecDeque<u64>,
}

impl Watch {
    /// Nothing is accounted for before the first call of this, or the first compile.
    pub fn begin(&self) {
        self.state.lock().began.get_or_insert_with(now_ns);
    }

    pub fn end(&self) {
        self.state.lock().ended.get_or_insert_with(now_ns);
        self.wanted_until.store(0, Relaxed);
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().ended.is_some()
    }

    pub fn wants_samples(&self) -> bool {
        now_ns() < self.wanted_until.load(Relaxed)
    }

    /// `source` is `file:line`, and `code` that line.
    pub fn site(&self, source: String, code: String, expression: String) -> u32 {
        let State { log, roles, sites, .. } = &mut *self.state.lock();
        if sites.len() >= MOST_EVENTS {
            return NO_SITE;
        }
        *sites.entry((source, expression)).or_insert_with_key(|(source, expression)| {
            let (code, may_read) = (Some(code).filter(|it| !it.is_empty()), stack::may_read(expression));
            log.sites.push(Site { source: Some(source.clone()), code, bytes: None, may_read });
            roles.push(Role::of_text(expression));
            roles.len() as u32 - 1
        })
    }

    /// `inner` are the frames inside that of `site`. `bytes` are those of an array that is being read.
    pub fn note_sample(
        &self,
        held: Span,
        slept_ns: u64,
        site: Option<u32>,
        inner: &[&Code],
        bytes: u64,
    ) -> Activity {
        let (state, site) = (&mut *self.state.lock(), site.unwrap_or(NO_SITE));
        let role = &mut state.roles[site as usize];
        if site != NO_SITE {
            role.note_frames(inner);
        }
        let activity = stack::activity(inner, *role, self.is_routed.load(Relaxed));
        // The rest of that expression's time passes in C++.
        if site != NO_SITE && matches!(activity, Activity::Read | Activity::Eager) {
            role.activity.get_or_insert(activity);
        }
        match state.log.sites[site as usize].bytes.filter(|_| activity == Activity::Upload) {
            Some(bytes) => state.note_upload(site, bytes, held.end),
            None => state.note_bytes(site, bytes),
        }
        let slept_ns = slept_ns.try_into().unwrap_or(u32::MAX);
        push_within(MOST_SAMPLES, &mut state.log.samples, StackSample { held, slept_ns, site, activity });
        activity
    }

    /// A call that has missed the fast path.
    pub fn note_call(&self, site: Option<u32>, module: &str, is_library_function: bool) {
        self.state.lock().note_call(site.unwrap_or(NO_SITE), module, is_library_function);
    }

    pub fn note_upload(&self, site: Option<u32>, bytes: u64) {
        self.state.lock().note_upload(site.unwrap_or(NO_SITE), bytes, now_ns());
    }

    /// The tracing or the lowering of `function` has just ended.
    pub fn note_tracing(&self, site: Option<u32>, function: &str, took: Duration) {
        let (state, end) = (&mut *self.state.lock(), now_ns());
        let start = end.saturating_sub(took.as_nanos() as u64);
        while state.log.tracing.back().is_some_and(|inner| inner.0.start >= start) {
            state.log.tracing.pop_back();
            state.traced = [String::new(), std::mem::take(&mut state.traced[0])];
        }
        push_within(MOST_EVENTS, &mut state.log.tracing, (start..end, site.unwrap_or(NO_SITE)));
        state.traced = [std::mem::take(&mut state.traced[1]), function.to_owned()];
    }

    /// XLA has just compiled `function`, which JAX calls such as `jit(f)`. `call` is `None` ahead of time.
    pub fn note_compile(&self, site: Option<u32>, function: &str, took: Duration, call: Option<Compiled>) {
        let (state, site, end) = (&mut *self.state.lock(), site.unwrap_or(NO_SITE), now_ns());
        let mut start = end.saturating_sub(took.as_nanos() as u64);
        for traced in std::mem::take(&mut state.traced).iter().rev() {
            let leads_to_it = |(span, _): &&(Span, u32)| {
                !traced.is_empty()
                    && function.contains(traced)
                    && start.saturating_sub(span.end) < LONGEST_PAUSE_NS + (span.end - span.start) / 5
            };
            let Some((span, _)) = state.log.tracing.back().filter(leads_to_it) else { break };
            start = span.start;
            state.log.tracing.pop_back();
        }
        state.began.get_or_insert(start);
        if state.log.compiles.len() >= MOST_EVENTS {
            return;
        }
        let module = module_of(function);
        let cause = call.and_then(|call| {
            state.note_call(site, &module, call.is_library_function);
            state.note_upload(site, call.host_bytes, end);
            let key = (
                module.clone(),
                call.definition.clone(),
                if call.is_library_function { site } else { NO_SITE },
            );
            let cause = state.compiled.get(&key).and_then(|before| recompiles::cause(before, &call));
            state.compiled.insert(key, call);
            cause
        });
        let (time_us, source) =
            (rounded((end - start) as f64 / 1e3), state.log.sites[site as usize].source.clone());
        state.log.compiles.push((start..end, Compile { module, time_us, source, cause, process: None }));
    }

    /// It has just ended.
    pub fn note_own_work(&self, took: Duration) {
        drop(OwnWork(self, now_ns().saturating_sub(took.as_nanos() as u64)));
    }

    pub(crate) fn own_work(&self) -> OwnWork<'_> {
        OwnWork(self, now_ns())
    }

    pub(crate) fn set_routed(&self, is_routed: bool) {
        self.is_routed.store(is_routed, Relaxed);
    }

    /// With `false`, samples are taken only for a while after each [`Self::note_launch`].
    pub(crate) fn sample_always(&self, is_always: bool) {
        self.wanted_until.store(if is_always { u64::MAX } else { 0 }, Relaxed);
    }

    /// Of a recorded step.
    pub(crate) fn note_launch(&self) {
        self.launched.fetch_add(1, Relaxed);
        self.wanted_until.fetch_max(now_ns() + LINGER.as_nanos() as u64, Relaxed);
    }

    /// `is_last_seen`: its later calls take the fast path, and nothing will tell of them.
    pub(crate) fn note_unrecorded(&self, module: &str, is_last_seen: bool) {
        let (state, now) = (&mut *self.state.lock(), now_ns());
        let span = now..if is_last_seen { u64::MAX } else { now + 1 };
        push_within(MOST_EVENTS, &mut state.log.unrecorded, (module.to_owned(), span));
        push_within(MOST_EVENTS, &mut state.launched_before, self.launched.load(Relaxed));
    }

    /// The part of the time since `from` in which XLA compiled for the job.
    pub(crate) fn compiling_ns(&self, from: u64) -> u64 {
        let state = self.state.lock();
        let since = state.log.compiles.iter().rev().take_while(|it| it.0.end > from);
        since.map(|(span, _)| span.end - span.start.max(from)).sum()
    }

    /// `None` if it never began.
    pub(crate) fn seen(&self) -> Option<Seen> {
        let state = self.state.lock();
        let (mut log, mut span) = (state.log.clone(), state.began?..state.ended.unwrap_or_else(now_ns));
        if log.samples.len() == MOST_SAMPLES {
            span.start = log.samples[0].held.start;
        }
        // hloprof compiles through JAX too.
        let is_own = |at: &Span| state.log.own.iter().any(|own| own.start <= at.start && at.end <= own.end);
        log.compiles.retain(|(at, _)| at.start < span.end && !is_own(at));
        Some(Seen { log, span, launched_before: state.launched_before.clone() })
    }
}

/// As JAX names the module of `jit(<lambda>)`: `jit__lambda`.
fn module_of(function: &str) -> String {
    let name: String = function
        .chars()
        .map(|it| if it.is_alphanumeric() || "._-".contains(it) { it } else { '_' })
        .collect();
    name.trim_end_matches('_').to_owned()
}
