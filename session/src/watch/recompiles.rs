//! Why a function was compiled again.

use serde::Deserialize;

const LONGEST_VALUE: usize = 60;
const CONTEXT: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Argument {
    pub name: String,
    /// Its type and shape, or its value if it is static.
    pub value: String,
    pub is_static: bool,
    /// Its sharding, and whether it is committed to that.
    pub placement: String,
}

/// The call that led to a compile.
#[derive(Clone, Debug, Deserialize)]
pub struct Compiled {
    /// Where its function is defined.
    pub definition: String,
    /// Equal for two calls of one function object.
    pub object: u64,
    pub is_library_function: bool,
    pub arguments: Vec<Argument>,
    /// Of the arguments that are NumPy arrays.
    pub host_bytes: u64,
}

/// From a little before the first place where it differs from `other`.
fn short(value: &str, other: &str) -> String {
    let same = value.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if same < LONGEST_VALUE - CONTEXT { 0 } else { same - CONTEXT };
    let mut rest = value.chars().skip(skipped);
    let shown: String = rest.by_ref().take(LONGEST_VALUE).collect();
    format!("{}{shown}{}", if skipped > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
}

/// `None` for another op under the same name of JAX's.
pub(super) fn cause(before: &Compiled, now: &Compiled) -> Option<String> {
    let only_in = |one: &Compiled, other: &Compiled| {
        let names: rustc_hash::FxHashSet<_> = other.arguments.iter().map(|it| &it.name).collect();
        one.arguments.iter().find(|it| !names.contains(&it.name)).map(|it| it.name.clone())
    };
    let pairs = || before.arguments.iter().zip(&now.arguments);
    let mut changed = pairs().filter(|(old, new)| old.value != new.value);
    Some(if let Some(name) = only_in(now, before) {
        format!("the argument `{name}` is new")
    } else if let Some(name) = only_in(before, now) {
        format!("the argument `{name}` is gone")
    } else if let Some((old, new)) = changed.next() {
        let kind = if new.is_static { "static argument" } else { "argument" };
        let more = Some(changed.count())
            .filter(|&count| count > 0)
            .map(|count| format!(", and {count} more changed"));
        let (from, to) = (short(&old.value, &new.value), short(&new.value, &old.value));
        format!("the {kind} `{}` changed from {from} to {to}{}", new.name, more.unwrap_or_default())
    } else if let Some((_, new)) = pairs().find(|(old, new)| old.placement != new.placement) {
        format!("the argument `{}` changed its devices or its sharding", new.name)
    } else if now.is_library_function {
        return None;
    } else if before.object != now.object {
        "`jit` was given a new function object, which has a cache of its own".to_owned()
    } else {
        "no argument's type changed, so a static value's hash, a setting or JAX's cache did".to_owned()
    })
}
