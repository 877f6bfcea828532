//! Reads the `named_scope`s out of an op's name in JAX, such as `jit(f)/transpose(jvp(h3/mlp))/mul`.

use std::collections::{HashMap, HashSet};

use hloprof_instrument::with_stand_ins;
use hloprof_profile::{ModuleProfile, Row};
use itertools::Itertools;

use crate::callers::Callers;

/// They wrap a scope, and are no scope themselves.
const TRANSFORMS: [&str; 3] = ["jvp(", "transpose(", "vmap("];
/// JAX's own levels.
const PLUMBING: [&str; 7] = [
    "checkpoint",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "eval_jaxpr",
    "jit(main)",
    "shard_map",
];
/// Transforms nest no deeper than this in any real program.
const DEEPEST: usize = 32;

/// The scopes of a program's ops: its own, or if it sets none, the functions that made them.
#[derive(Default)]
pub(crate) struct Scopes {
    callers: Callers,
    drops_jaxs_levels: bool,
}

impl Scopes {
    pub fn of(module: &ModuleProfile) -> Self {
        if sets_scopes(module) {
            Self::default()
        } else {
            Self { callers: Callers::of(module), ..Self::default() }
        }
    }

    /// Of two versions of a program, so that their scopes can be compared. An edit changes JAX's own levels.
    pub fn of_both(one: &ModuleProfile, other: &ModuleProfile) -> [Self; 2] {
        let [mut one, mut other] = [one, other].map(Self::of);
        one.callers.start_alike(&mut other.callers);
        [one, other].map(|scopes| Self { drops_jaxs_levels: true, ..scopes })
    }

    pub fn path<'a>(&'a self, row: &'a Row) -> Vec<&'a str> {
        let (mut path, callers) = (parsed(row.scope.as_deref()), self.callers.of_op(&row.name));
        if !callers.is_empty() {
            path.scopes = callers.iter().map(String::as_str).collect();
        } else if self.drops_jaxs_levels {
            path.scopes.retain(|level| !is_jaxs(level));
        }
        path.with_pass()
    }
}

fn sets_scopes(module: &ModuleProfile) -> bool {
    let (mut scoped, mut bare_lines) = (HashMap::new(), HashSet::new());
    for row in module.runs.iter().flat_map(|run| &run.rows) {
        // A copy of an argument has the argument's name, which may hold a `/`.
        let Some(name) = row.scope.as_deref().filter(|name| is_jit(name)) else { continue };
        match parsed(Some(name)).scopes.into_iter().filter(|level| !is_jaxs(level)).at_most_one() {
            Ok(None) => _ = bare_lines.insert(&row.source),
            Ok(Some(level)) => _ = scoped.insert(row.name.as_str(), (level, name, &row.source)),
            Err(_) => return true,
        }
    }
    // JAX 0.10 puts the calling function's name before the ops that `argmax`, `cumsum` or a random draw become.
    let may_be_so = |(_, name, source): &(&str, &str, _)| {
        bare_lines.contains(source) || name.ends_with("/reduce") || name.contains("/reduce_window")
    };
    if scoped.is_empty() || !scoped.values().all(may_be_so) {
        return !scoped.is_empty();
    }
    let Some(hlo) = module.parsed() else { return true };
    hlo.instructions().any(|op| {
        let mut calls = with_stand_ins(op).flat_map(|op| op.stack());
        scoped
            .get(op.name())
            .is_some_and(|(level, ..)| calls.all(|call| call.function.as_deref() != Some(level)))
    })
}

fn is_jit(level: &str) -> bool {
    level.starts_with("jit(") || level.starts_with("pjit(")
}

/// A level that a program has without asking: an inner `jit`, an einsum's subscripts, or what is left of a loop's name.
fn is_jaxs(level: &str) -> bool {
    let is_subscripts = level.contains("->")
        || (level.contains(',') && level.chars().all(|c| c.is_alphabetic() || ",. ".contains(c)));
    is_jit(level) || is_subscripts || ["while", "cond", "body_pred"].contains(&level)
}

#[derive(Default)]
struct Path<'n> {
    scopes: Vec<&'n str>,
    /// How many scopes lie outside the backward pass.
    backward_from: Option<usize>,
    is_recomputed: bool,
}

impl<'n> Path<'n> {
    fn add(&mut self, part: &'n str, depth: usize) {
        let inside = TRANSFORMS.iter().find_map(|start| part.strip_prefix(start)?.strip_suffix(')'));
        if let Some(inside) = inside.filter(|_| depth < DEEPEST) {
            if part.starts_with("transpose(") {
                self.backward_from = Some(self.scopes.len());
            } else if let Some(outside) =
                self.backward_from.filter(|_| depth == 0 && part.starts_with("jvp("))
            {
                // A checkpoint's backward pass says its scopes again.
                self.scopes.truncate(outside);
            }
            return levels(inside).into_iter().for_each(|part| self.add(part, depth + 1));
        }
        match (self.scopes.last(), part) {
            (_, "rematted_computation") => self.is_recomputed = true,
            (Some(&"while"), "body" | "cond") => drop(self.scopes.pop()),
            (Some(&"cond"), _) if part.starts_with("branch_") => drop(self.scopes.pop()),
            _ if PLUMBING.contains(&part) => {}
            _ => self.scopes.push(part),
        }
    }

    fn with_pass(self) -> Vec<&'n str> {
        let pass =
            if self.is_recomputed { Some("(recomputed)") } else { self.backward_from.map(|_| "(backward)") };
        self.scopes.into_iter().chain(pass).collect()
    }
}

/// Without the program and the primitive. The pass comes last, so that a scope holds all passes.
pub(crate) fn path(op_name: Option<&str>) -> Vec<&str> {
    parsed(op_name).with_pass()
}

fn parsed(op_name: Option<&str>) -> Path<'_> {
    // XLA joins the names of ops that it has merged.
    let mut parts = levels(op_name.unwrap_or_default().split(";jit(").next().unwrap_or_default());
    // A fusion may carry only the part that its ops' names share.
    parts.pop_if(|last| !last.ends_with(')'));
    let has_program = parts.first().is_some_and(|first| is_jit(first));
    let mut path = Path::default();
    parts[usize::from(has_program)..].iter().for_each(|part| path.add(part, 0));
    path
}

/// At each `/` outside parentheses, unless a scope's own name has unbalanced them.
pub(crate) fn levels(text: &str) -> Vec<&str> {
    let (mut depth, is_balanced) = (0_usize, text.matches('(').count() == text.matches(')').count());
    let is_separator = |c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        c == '/' && (depth == 0 || !is_balanced)
    };
    text.split(is_separator).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_users_scopes_are_left() {
        for (name, expected) in [
            ("jit(f)/transpose(jvp(h3/mlp))/mul", "h3|mlp|(backward)"),
            ("jit(f)/jit(main)/jvp(Model)/Dense_0/dot_general", "Model|Dense_0"),
            ("jit(f)/vmap(jvp(a))/jit(_where)/select_n;jit(f)/b/add", "a|jit(_where)"),
            ("jit(f)/jvp(M)/while/body/closed_call/layer/cond/branch_1_fun/tanh", "M|layer"),
            ("jit(f)/a/transpose(jvp(M))/jvp(M)/checkpoint/rematted_computation/b/exp", "a|M|b|(recomputed)"),
            ("jit(f)/transpose(jvp(M))/b/jvp(M)/b/checkpoint/c/mul", "M|b|c|(backward)"),
            ("jit(f)/jvp(h0/attn)", "h0|attn"),
            ("jit(f)/a;b/loss (train/add", "a;b|loss (train"),
            ("jit(f)/add", ""),
            ("params['w']", ""),
        ] {
            assert_eq!(super::path(Some(name)).join("|"), expected, "{name}");
        }
    }
}
