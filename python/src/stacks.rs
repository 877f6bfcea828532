//! Reads Python's stacks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use hloprof_session::Watch;
use hloprof_session::watch::{Code, Folders, users_frame};
use pyo3::prelude::*;
use pyo3::{ffi, intern};

const DEEPEST: usize = 300;
/// A job that makes functions without end must not fill the memory.
const MOST_KNOWN: usize = 1 << 14;

/// By the addresses of code objects, which are kept alive.
#[derive(Default)]
struct Known {
    codes: HashMap<usize, (Py<PyAny>, Arc<Code>)>,
    /// With the offset of an instruction.
    sites: HashMap<(usize, i64), u32>,
}

pub struct Stacks {
    folders: Folders,
    /// Gives the `file:line`, the line and the expression at an instruction.
    describe: Py<PyAny>,
    /// It is never held while Python runs.
    known: Mutex<Known>,
}

pub struct Stack {
    pub site: Option<u32>,
    /// The frames inside the user's, the innermost first.
    pub inner: Vec<Arc<Code>>,
    /// Of an array that is being read.
    pub bytes: u64,
}

/// A collection runs Python, and so lets the other threads go on. Before 3.12, any allocation may start
/// one, even while CPython makes the object for a frame, which its thread may then free. In some
/// versions, one during `sys._current_frames` deadlocks.
pub fn without_collection<T>(_: Python<'_>, read: impl FnOnce() -> T) -> T {
    // SAFETY: this thread holds the interpreter's lock, here and below.
    let was_enabled = unsafe { ffi::PyGC_Disable() } != 0;
    let result = read();
    if was_enabled {
        // SAFETY: as above.
        unsafe { ffi::PyGC_Enable() };
    }
    result
}

impl Stacks {
    pub fn new(folders: Folders, describe: Py<PyAny>) -> Self {
        Self { folders, describe, known: Mutex::default() }
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn code(&self, object: &Bound<'_, PyAny>) -> PyResult<Arc<Code>> {
        if let Some((_, code)) = self.known().codes.get(&(object.as_ptr() as usize)) {
            return Ok(code.clone());
        }
        let text = |name| PyResult::Ok(object.getattr(name)?.str()?.to_string_lossy().into_owned());
        let code = Arc::new(Code::new(text("co_filename")?, text("co_name")?, &self.folders));
        self.known().codes.insert(object.as_ptr() as usize, (object.clone().unbind(), code.clone()));
        Ok(code)
    }

    /// The frames are read and let go before any Python runs. Their thread might go on meanwhile, and a
    /// frame that was held would keep its locals alive.
    pub fn read(&self, frame: Bound<'_, PyAny>, watch: &Watch) -> PyResult<Stack> {
        let (py, mut codes) = (frame.py(), Vec::<Arc<Code>>::new());
        let (place, array_type) = without_collection(py, || {
            let (mut frame, mut frames) = (frame, Vec::new());
            while !(frame.is_none()
                || codes.len() == DEEPEST
                || codes.last().is_some_and(|it| it.ends_the_walk()))
            {
                let (object, outer) =
                    (frame.getattr(intern!(py, "f_code"))?, frame.getattr(intern!(py, "f_back"))?);
                codes.push(self.code(&object)?);
                frames.push((std::mem::replace(&mut frame, outer), object));
            }
            let users = users_frame(&codes.iter().map(Arc::as_ref).collect::<Vec<_>>());
            codes.truncate(users.unwrap_or(usize::MAX));
            let place = |(frame, code): &(Bound<'_, PyAny>, Bound<'_, PyAny>)| {
                let (offset, line) =
                    (frame.getattr(intern!(py, "f_lasti"))?, frame.getattr(intern!(py, "f_lineno"))?);
                PyResult::Ok((code.clone().unbind(), offset.extract()?, line.extract()?))
            };
            let type_of = |at: usize| frames[at].0.getattr("f_locals")?.get_item("self")?.getattr("aval");
            let reading = codes.iter().position(|it| it.reads());
            PyResult::Ok((
                users.map(|at| place(&frames[at])).transpose()?,
                reading.and_then(|at| type_of(at).ok()),
            ))
        })?;
        let site = place.map(|place| self.site(py, place, watch)).transpose()?;
        let bytes = |it: Bound<'_, PyAny>| {
            it.getattr("size")?.mul(it.getattr("dtype")?.getattr("itemsize")?)?.extract()
        };
        let bytes = array_type.and_then(|it| bytes(it).ok()).unwrap_or(0);
        let mut known = self.known();
        let forgotten = (known.codes.len() >= MOST_KNOWN).then(|| std::mem::take(&mut *known));
        drop((known, forgotten));
        Ok(Stack { site, inner: codes, bytes })
    }

    fn site(&self, py: Python<'_>, place: (Py<PyAny>, i64, Option<i64>), watch: &Watch) -> PyResult<u32> {
        let key = (place.0.as_ptr() as usize, place.1);
        if let Some(&site) = self.known().sites.get(&key) {
            return Ok(site);
        }
        let (source, line, expression) = self.describe.call1(py, place)?.extract(py)?;
        let site = watch.site(source, line, expression);
        self.known().sites.insert(key, site);
        Ok(site)
    }
}
