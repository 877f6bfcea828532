//! Checks the rules of XLA's parser and verifier that a rewrite could break.
//!
//! XLA aborts the process on some of them, so they are checked before it gets the module.
//!
//! The user's module may come from a newer XLA, with other rules. It is therefore held only to the
//! `structure` that the rewrites rely on. Any other rule counts against a rewrite only where the
//! module kept that rule before.
//!
//! A rule gives the problem that it finds. `None` also stands for "cannot tell": a shape is left out or
//! dynamic, or a value has an unknown syntax.

/// Ends a rule with a problem, unless the condition holds.
macro_rules! require {
    ($holds:expr, $($problem:tt)+) => {
        if !$holds {
            return Some(format!($($problem)+));
        }
    };
}

mod aliases;
mod asynchronous;
mod calls;
mod declared;
mod facts;
mod findings;
mod results;
mod shapes;
mod structure;

use hlo_parser::{Instruction, Module};

use self::facts::Facts;
use self::findings::Findings;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` {problem}")]
pub struct VerifyError {
    /// The instruction at fault.
    pub name: String,
    pub problem: String,
}

fn fault(at: Instruction, problem: String) -> VerifyError {
    VerifyError { name: if at.is_named() { at.name() } else { at.opcode() }.to_owned(), problem }
}

/// Checks parameter numbers, tuples, and that fusions and calls agree with their bodies.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    structure::check(&Facts::of(module))
}

/// Beyond [`verify`], checks opcodes, attributes, operand counts, shapes, async pairs and aliases by
/// the rules of the XLA in JAX 0.11. Another version may accept what this refuses.
pub fn verify_strictly(module: &Module) -> Result<(), VerifyError> {
    findings(module)?.first()
}

/// For a module with stamps, which holds its own original.
pub(crate) fn rewritten(module: &Module) -> Result<(), VerifyError> {
    let found = findings(module)?;
    if found.is_empty() {
        return Ok(());
    }
    // Without the original, nothing can be laid at the rewrite's door.
    let Ok(Some(original)) = crate::restore(module) else { return Ok(()) };
    found.beyond(&findings(&original.module)?.without_repairable()).first()
}

pub(crate) fn made_from(module: &Module, original: &Module) -> Result<(), VerifyError> {
    let found = findings(module)?;
    if found.is_empty() { Ok(()) } else { found.beyond(&findings(original)?).first() }
}

fn findings(module: &Module) -> Result<Findings<'_>, VerifyError> {
    let facts = Facts::of(module);
    structure::check(&facts)?;
    Ok(Findings::of(&facts))
}
