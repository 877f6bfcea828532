//! A failure of hloprof's or of its host's.

use std::any::Any;
use std::fmt;

const LONGEST_CAUSE: usize = 400;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Ctrl-C, or what a signal handler of the job's raised. It always reaches the caller.
    Interrupt,
    OutOfMemory,
    /// XLA refused or failed a step, or JAX its results. One of hloprof's builds may be the cause.
    Runtime,
    /// A callback of the program's raised, which is its own affair.
    Callback,
    /// The host's internals are not as hloprof knows them.
    Unsupported,
    Other,
}

#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    /// The host's own exception, which the program must get as it is.
    pub original: Option<Box<dyn Any + Send + Sync>>,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self { kind: ErrorKind::Other, cause: cause.to_string(), original: None }
    }

    /// The cause on one line, and short enough for a warning. An interrupt is no mere warning.
    pub(crate) fn for_warning(self) -> Result<String> {
        if self.kind == ErrorKind::Interrupt { Err(self) } else { Ok(self.brief()) }
    }

    pub(crate) fn brief(&self) -> String {
        let line = self.cause.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(LONGEST_CAUSE) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        }
    }
}

/// For what may fail without a word. An interrupt still reaches the caller.
pub(crate) fn unless_failed<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| error.for_warning().map(|_| None))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}
