//! Between Python's exceptions and a session's errors.

use hloprof_session::{Error, ErrorKind};
use pyo3::exceptions::{
    PyAssertionError, PyAttributeError, PyException, PyImportError, PyKeyError, PyNotImplementedError,
    PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

pyo3::create_exception!(
    hloprof,
    HloprofError,
    PyException,
    "A failure of the profiler, with its cause and cure."
);

pub fn failure(cause: impl ToString) -> PyErr {
    HloprofError::new_err(cause.to_string())
}

pub fn wrong_value(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

/// What began as an exception is raised as that very one.
pub fn exception(Error { cause, original, .. }: Error) -> PyErr {
    original.and_then(|original| original.downcast().ok()).map_or_else(|| failure(cause), |raised| *raised)
}

/// Runs Python on behalf of a session, which holds no interpreter lock.
pub fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Error> {
    Python::attach(|py| {
        work(py).map_err(|raised| {
            let text = Some(raised.value(py).to_string()).filter(|text| !text.is_empty());
            let cause = text.unwrap_or_else(|| raised.to_string());
            Error { kind: kind_of(py, &raised, &cause), cause, original: Some(Box::new(raised)) }
        })
    })
}

/// A name or a signature that is not as hloprof knows it raises one of these.
pub fn noting_moved_internals(mut error: Error) -> Error {
    let has_moved = |raised: &PyErr| {
        Python::attach(|py| {
            raised.is_instance_of::<PyAttributeError>(py)
                || raised.is_instance_of::<PyImportError>(py)
                || raised.is_instance_of::<PyKeyError>(py)
                || raised.is_instance_of::<PyTypeError>(py)
                || raised.is_instance_of::<PyNotImplementedError>(py)
        })
    };
    if error.kind != ErrorKind::Interrupt
        && error.original.as_ref().and_then(|it| it.downcast_ref()).is_some_and(has_moved)
    {
        error.kind = ErrorKind::Unsupported;
    }
    error
}

/// XLA raises one class for every status, and for a callback's exception, so only its text tells.
fn kind_of(py: Python<'_>, raised: &PyErr, cause: &str) -> ErrorKind {
    // JAX's checks of a launch's results raise the last three.
    let is_of_a_launch = raised.is_instance_of::<PyRuntimeError>(py)
        || raised.is_instance_of::<PyValueError>(py)
        || raised.is_instance_of::<PyTypeError>(py)
        || raised.is_instance_of::<PyAssertionError>(py);
    if !raised.is_instance_of::<PyException>(py) || is_from_a_handler(py, raised).unwrap_or(false) {
        ErrorKind::Interrupt
    } else if !is_of_a_launch {
        ErrorKind::Other
    } else if cause.to_lowercase().contains("callback") {
        ErrorKind::Callback
    } else if cause.contains("RESOURCE_EXHAUSTED") {
        ErrorKind::OutOfMemory
    } else {
        ErrorKind::Runtime
    }
}

/// A signal handler, such as a timeout's, runs in the middle of whatever Python is doing.
fn is_from_a_handler(py: Python<'_>, raised: &PyErr) -> PyResult<bool> {
    let ask = py.import("hloprof._signals")?.getattr("passes_through_a_handler")?;
    ask.call1((raised.traceback(py),))?.extract()
}
