//! Which programs a session takes, and with what window.

use std::sync::Arc;

use hloprof_instrument::Selection;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::window::Cursor;
use crate::{Host, Options, ProgramInfo, Purpose, Result, Window};

pub(crate) const MOST_PROGRAMS: usize = 1000;
/// The first few are recorded, so that a script of a few eager ops has a profile.
const SET_UP_PROGRAMS_RECORDED: u32 = 8;
/// One that is called more often belongs to the steps.
const SET_UP_CALLS: u64 = 64;
/// How the names of ops and custom calls begin that no mere set-up has.
const REAL_WORK: [&str; 11] = [
    "stablehlo.dot_general",
    "stablehlo.convolution",
    "stablehlo.all_",
    "stablehlo.collective_",
    "stablehlo.reduce_scatter",
    "stablehlo.sort",
    "stablehlo.fft",
    "stablehlo.cholesky",
    "lapack",
    "cusolver",
    "cublas",
];
const RUN_THE_USERS_CODE: [&str; 4] = ["jit_scan", "jit_while", "jit_cond", "jit_call_exported"];

const SET_UP: &str = "they are JAX's own small functions (choose them with `--module`)";
const NOT_NAMED: &str = "no module pattern matches them";
const OUTSIDE: &str = "none of their calls fell in the window";

pub(crate) fn is_named(modules: &Selection, name: &str) -> bool {
    [name, name.strip_prefix("jit_").unwrap_or(name)].iter().any(|it| modules.contains(it))
}

pub(crate) struct Chosen {
    pub cursor: Arc<Mutex<Cursor>>,
    pub is_set_up: bool,
    /// What to say of it, unless a call of it is recorded after all.
    pub why_not_recorded: Option<&'static str>,
}

pub(crate) struct Choice {
    window: Window,
    modules: Selection,
    skips_set_up: bool,
    set_up_allowance: u32,
    /// By name and fingerprint. A program that JAX has dropped and compiled again goes on where it was.
    cursors: FxHashMap<(String, i64), Arc<Mutex<Cursor>>>,
}

impl Choice {
    pub fn new(options: &Options, purpose: Purpose) -> Result<Self> {
        Ok(Self {
            window: options.window,
            modules: Selection::new(&options.modules)?,
            skips_set_up: purpose.follows_a_job() && options.modules.is_empty(),
            set_up_allowance: if options.window.is_everything() { SET_UP_PROGRAMS_RECORDED } else { 0 },
            cursors: FxHashMap::default(),
        })
    }

    pub fn of<H: Host>(
        &mut self,
        host: &H,
        executable: &H::Executable,
        info: &ProgramInfo,
    ) -> Result<Chosen> {
        let name = info.name.as_str();
        let is_real_work = |op: &String| REAL_WORK.iter().any(|start| op.starts_with(start));
        let is_set_up = self.skips_set_up
            && info.is_library_function
            && !RUN_THE_USERS_CODE.contains(&name)
            && !host.operations(executable)?.iter().any(is_real_work);

        let (mut cursor, mut reason) = (Cursor::new(self.window), None);
        if !is_named(&self.modules, name) {
            cursor.end();
            reason = Some(NOT_NAMED);
        } else if is_set_up && self.set_up_allowance > 0 {
            self.set_up_allowance -= 1;
        } else if is_set_up {
            cursor.plain_calls_left = cursor.plain_calls_left.saturating_add(SET_UP_CALLS);
            reason = Some(SET_UP);
            // Its turn would come, with a compile, long after the others' window.
            if self.window.ends() {
                cursor.end();
            }
        }

        let mut cursor = Arc::new(Mutex::new(cursor));
        if !self.window.is_everything() {
            reason = reason.or(Some(OUTSIDE));
            if info.has_source {
                cursor = self.resumed((info.name.clone(), host.fingerprint(executable)?), cursor);
            }
        }
        Ok(Chosen { cursor, is_set_up, why_not_recorded: reason })
    }

    fn resumed(&mut self, key: (String, i64), new: Arc<Mutex<Cursor>>) -> Arc<Mutex<Cursor>> {
        match self.cursors.get(&key) {
            Some(abandoned) if Arc::strong_count(abandoned) == 1 => return abandoned.clone(),
            None if self.cursors.len() >= MOST_PROGRAMS => {}
            _ => drop(self.cursors.insert(key, new.clone())),
        }
        new
    }
}
