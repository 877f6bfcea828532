//! Which line of the user's program an op came from.

use hlo_parser::{Instruction, SourceLine};

/// Packages whose lines say less than their callers'. Any other may be the user's own, installed.
const LIBRARIES: [&str; 23] = [
    "absl",
    "beartype",
    "blackjax",
    "chex",
    "diffrax",
    "distrax",
    "e3nn_jax",
    "einops",
    "einx",
    "equinox",
    "flax",
    "haiku",
    "jax",
    "jaxopt",
    "jaxtyping",
    "keras",
    "lineax",
    "numpyro",
    "opt_einsum",
    "optax",
    "optimistix",
    "tensorflow_probability",
    "typeguard",
];

/// The package that a file belongs to, if it is one of those.
pub fn library_of(file: &str) -> Option<&'static str> {
    let in_packages = file.rsplit_once("-packages/").map_or(file, |(_, rest)| rest);
    let (package, _) = in_packages.split_once('/')?;
    LIBRARIES.into_iter().find(|&library| library == package)
}

/// The calls outside the libraries that made it, the innermost first.
pub fn user_calls(op: Instruction<'_>) -> impl Iterator<Item = SourceLine> {
    op.stack().filter(|call| library_of(&call.file).is_none())
}

/// The innermost call outside the libraries, or else the innermost of all.
pub fn user_line(op: Instruction) -> Option<SourceLine> {
    user_calls(op).next().or_else(|| op.source_line())
}

/// `op`, then the ops fused into it, the last first: where to look for its metadata, as XLA leaves
/// some fusions without any.
pub fn with_stand_ins(op: Instruction<'_>) -> impl Iterator<Item = Instruction<'_>> {
    let fused = op.fused_computation().into_iter().flat_map(|body| body.instructions().rev());
    [op].into_iter().chain(fused)
}
