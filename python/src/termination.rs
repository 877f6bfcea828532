//! Saves a job's profile when a signal ends it.
//!
//! A handler in Python would wait for the main thread, which may hang in a collective. This one needs
//! neither that thread nor, with stamps, the interpreter's lock, and leaves the signal's effect as it was.
//!
//! signal-hook cannot do this: it calls the job's handler before its own actions, when the process may be
//! gone, and it installs its handler once, so a job that sets one later would end the saving.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{mem, ptr, thread};

use hloprof_session::Store;
use libc::{SIG_DFL, SIG_IGN, sighandler_t};
use signal_hook::low_level::signal_name;

const POLL: Duration = Duration::from_millis(20);
/// The interrupted thread waits this long for the save, and no longer: it may hold a lock that that needs.
const POLLS_IN_A_HANDLER: u32 = 100;
/// The job must end even if its GPU no longer answers.
const LONGEST_SAVE: Duration = Duration::from_secs(10);

struct Signal {
    number: c_int,
    /// What it would do without us, and whether that handler takes three arguments.
    earlier: AtomicUsize,
    takes_info: AtomicBool,
    is_caught: AtomicBool,
    /// The save is over, and the signal has been sent again for the job's own handler.
    is_passed_on: AtomicBool,
}

static SIGNALS: [Signal; 2] = [Signal::new(libc::SIGTERM), Signal::new(libc::SIGHUP)];
static WATCHING_PROCESS: AtomicI32 = AtomicI32::new(0);
/// In `trace` mode. The interrupted thread may hold that lock, so it must go on during the save.
static SAVING_NEEDS_PYTHON: AtomicBool = AtomicBool::new(false);

fn action_of(number: c_int) -> libc::sigaction {
    // SAFETY: all zeros are a valid action, and with no new one the call only reads.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action);
        action
    }
}

impl Signal {
    const fn new(number: c_int) -> Self {
        let (takes_info, is_caught) = (AtomicBool::new(false), AtomicBool::new(false));
        Self {
            number,
            earlier: AtomicUsize::new(SIG_DFL),
            takes_info,
            is_caught,
            is_passed_on: AtomicBool::new(false),
        }
    }

    fn is_fatal(&self) -> bool {
        self.earlier.load(SeqCst) == SIG_DFL
    }

    fn name(&self) -> &'static str {
        signal_name(self.number).unwrap_or_default()
    }

    /// Process 1 of a container lives on, as it would without hloprof. signal-hook would abort it.
    fn die(&self) {
        // SAFETY: the calls take plain values, and are allowed in a handler.
        unsafe {
            libc::signal(self.number, SIG_DFL);
            libc::kill(libc::getpid(), self.number);
        }
    }

    /// Puts our handler in front of the present one, if `may_precede` allows it.
    fn catch(&self, may_precede: impl Fn(&libc::sigaction) -> bool) {
        let mut action = action_of(self.number);
        if action.sa_sigaction == SIG_IGN || !may_precede(&action) {
            return;
        }
        self.earlier.store(action.sa_sigaction, SeqCst);
        self.takes_info.store(action.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
        // Python's own handlers rely on interrupting a system call. With none, nothing expects that.
        action.sa_flags |= libc::SA_SIGINFO | if self.is_fatal() { libc::SA_RESTART } else { 0 };
        action.sa_sigaction = on_signal as *const () as sighandler_t;
        let mut replaced = action;
        // SAFETY: the handler has the type that SA_SIGINFO asks for, and the other action is the system's.
        unsafe {
            libc::sigaction(self.number, &action, &mut replaced);
            // The job has set another handler in this very moment.
            if replaced.sa_sigaction != self.earlier.load(SeqCst) {
                libc::sigaction(self.number, &replaced, ptr::null_mut());
            }
        }
    }
}

extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let Some(signal) = SIGNALS.iter().find(|signal| signal.number == number) else { return };
    // A forked child has no thread that watches.
    let is_watched = std::process::id() as i32 == WATCHING_PROCESS.load(SeqCst);
    let saves = is_watched && !signal.is_passed_on.swap(false, SeqCst);
    signal.is_caught.store(saves, SeqCst);
    if saves && SAVING_NEEDS_PYTHON.load(SeqCst) {
        return;
    }
    // The job's own handler may end the process at once.
    (0..POLLS_IN_A_HANDLER).take_while(|_| signal.is_caught.load(SeqCst)).for_each(|_| thread::sleep(POLL));
    // SAFETY: the flag says which type the earlier handler has.
    unsafe {
        match signal.earlier.load(SeqCst) {
            SIG_DFL if is_watched => {}
            SIG_DFL => signal.die(),
            handler if signal.takes_info.load(SeqCst) => {
                mem::transmute::<usize, WithInfo>(handler)(number, info, context)
            }
            handler => mem::transmute::<usize, Plain>(handler)(number),
        }
    }
}

/// Only the first call has an effect.
pub fn save_on_signals(store: Arc<Store>) -> std::io::Result<()> {
    if WATCHING_PROCESS.swap(std::process::id() as i32, SeqCst) == 0 {
        SIGNALS.iter().for_each(|signal| signal.catch(|_| true));
        thread::Builder::new().name("hloprof-signals".to_owned()).spawn(move || watch(&store))?;
    }
    Ok(())
}

/// Ends the process if a fatal signal has come. The job may reach its own end before the watcher wakes.
pub fn die_if_signalled() {
    SIGNALS.iter().filter(|signal| signal.is_caught.load(SeqCst) && signal.is_fatal()).for_each(Signal::die);
}

/// All handlers in Python share one in the interpreter. That of `faulthandler`, where it chains, has SA_NODEFER.
fn is_pythons(action: &libc::sigaction) -> bool {
    // SAFETY: all zeros are a valid `Dl_info`, and the call only looks the address up.
    let object_of = |address: usize| unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        info.dli_fbase
    };
    // Ours is the usual one, and a lookup at each poll would take the loader's lock.
    if action.sa_sigaction == on_signal as *const () as sighandler_t {
        return false;
    }
    let interpreter = object_of(pyo3::ffi::PyErr_CheckSignals as *const () as usize);
    action.sa_flags & libc::SA_NODEFER == 0 && object_of(action.sa_sigaction) == interpreter
}

fn watch(store: &Arc<Store>) {
    for signal in SIGNALS.iter().cycle() {
        thread::sleep(POLL);
        if !signal.is_caught.load(SeqCst) {
            SAVING_NEEDS_PYTHON.store(store.is_tracing(), SeqCst);
            // Any other handler that has replaced ours may call it, and the two would never end.
            signal.catch(|action| action.sa_sigaction == SIG_DFL || is_pythons(action));
        } else if signal.is_fatal() {
            with_time_limit(store, |store| {
                let warning = format!("the job was ended by {}", signal.name());
                if let Err(error) = store.deliver(|| store.snapshot(&warning)) {
                    hloprof_cli::say("error", &error.cause);
                }
            });
            signal.die();
        } else {
            let is_held_back = SAVING_NEEDS_PYTHON.load(SeqCst);
            with_time_limit(store, |store| {
                store.save(&format!(
                    "this was saved when the job got {}, and lacks any later steps",
                    signal.name()
                ));
            });
            signal.is_caught.store(false, SeqCst);
            if is_held_back {
                signal.is_passed_on.store(true, SeqCst);
                // SAFETY: the calls take plain values.
                unsafe { libc::kill(libc::getpid(), signal.number) };
            }
        }
    }
}

fn with_time_limit(store: &Arc<Store>, work: impl FnOnce(&Store) + Send + 'static) {
    let (store, (done, wait)) = (store.clone(), mpsc::channel::<()>());
    let _ = thread::Builder::new().spawn(move || {
        work(&store);
        drop(done);
    });
    let _ = wait.recv_timeout(LONGEST_SAVE);
}
