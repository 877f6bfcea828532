//! Why a module was not rewritten.

use hlo_parser::ParseError;
use itertools::Itertools;

use crate::{Miss, VerifyError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the module is not scheduled, so XLA has not finished optimizing it. Use the file that ends in \
         `after_optimizations.txt`, or the text of `.compile().as_text()`"
    )]
    Unscheduled,
    #[error("the module is already instrumented: it holds hloprof's stamps. Start from the original")]
    AlreadyInstrumented,
    #[error(
        "the module is instrumented, but has lost the comments that say what hloprof replaced. Use the original"
    )]
    CannotRestore,
    #[error("`{0}` has no shape; let XLA parse and print the module first")]
    NoShape(String),
    #[error("{0}")]
    CannotReplay(String),
    #[error("{}", .0.iter().join("; "))]
    NoMatch(Vec<Miss>),
    #[error(
        "no op that does work is selected: parameters, constants, tuples and the ops of reducers have no time"
    )]
    NothingToTime,
    #[error("bad op pattern: {0}")]
    Pattern(#[from] globset::Error),
    #[error("the module is ill-formed: {0}")]
    IllFormed(VerifyError),
    #[error("bug in hloprof: the rewritten module does not parse: {0}")]
    OutputDoesNotParse(#[from] ParseError),
    #[error("bug in hloprof: the rewritten module is ill-formed: {0}")]
    OutputIllFormed(VerifyError),
}
