//! Why a module was not rewritten.

use hlo_parser::ParseError;

use crate::VerifyError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module is not scheduled; use the one that XLA dumps after optimizations")]
    Unscheduled,
    #[error("the module already holds hloprof's stamps")]
    AlreadyInstrumented,
    #[error("{place} {problem}; let XLA parse and print the module first")]
    NotAsXlaPrints { place: String, problem: &'static str },
    #[error("no op that does work is selected")]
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
