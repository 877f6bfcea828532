//! The user's functions through which each op was made, which stand in for scopes where a program sets none.

use std::collections::{HashMap, HashSet};

use hlo_parser::{Instruction, SourceLine};
use hloprof_instrument::{user_calls, with_stand_ins};
use hloprof_profile::ModuleProfile;
use indexmap::IndexMap;
use itertools::Itertools;

/// Its file, and its qualified name.
type Function = (String, String);

#[derive(Default)]
pub(crate) struct Callers {
    /// Each has the outermost function first.
    stacks: Vec<Vec<String>>,
    stack_of: HashMap<String, usize>,
    /// How many functions begin every stack, and so tell nothing.
    shared: usize,
}

impl Callers {
    pub fn of(module: &ModuleProfile) -> Self {
        let Some(parsed) = module.parsed() else { return Self::default() };
        let names: HashSet<_> = module.runs.iter().flat_map(|run| &run.rows).map(|row| &*row.name).collect();
        let (mut stacks, mut stack_of) = (IndexMap::new(), HashMap::new());
        for op in parsed.instructions().filter(|op| names.contains(op.name())) {
            if let Some(origin) = with_stand_ins(op).find(|op| op.source_line().is_some()) {
                let entry = stacks.entry(origin.stack_key());
                stack_of.insert(op.name().to_owned(), entry.index());
                entry.or_insert_with(|| functions(origin));
            }
        }
        let stacks = completed(&stacks.into_values().collect_vec());
        let mut known = stacks.iter().filter(|stack| !stack.is_empty());
        let shared = known.next().map_or(0, |first| {
            let in_common = |stack: &Vec<String>| first.iter().zip(stack).take_while(|(a, b)| a == b).count();
            known.map(in_common).fold(first.len(), usize::min)
        });
        Self { stacks, stack_of, shared }
    }

    pub fn of_op(&self, name: &str) -> &[String] {
        self.stack_of.get(name).and_then(|&index| self.stacks[index].get(self.shared..)).unwrap_or_default()
    }

    fn left_out(&self) -> &[String] {
        self.stacks.iter().find(|stack| !stack.is_empty()).map_or(&[], |stack| &stack[..self.shared])
    }

    /// One op that an edit adds to an outer function must not rename every scope.
    pub fn start_alike(&mut self, other: &mut Self) {
        let (mine, theirs) = (self.left_out(), other.left_out());
        if !self.stacks.is_empty() && !other.stacks.is_empty() && mine.iter().zip(theirs).all(|(a, b)| a == b)
        {
            let least = self.shared.min(other.shared);
            (self.shared, other.shared) = (least, least);
        }
    }
}

fn functions(op: Instruction) -> Vec<Function> {
    // `<module>`, `<lambda>` and `<genexpr>` name nothing.
    let named = |call: SourceLine| Some((call.file, call.function.filter(|name| !name.ends_with('>'))?));
    let calls = user_calls(op).filter_map(named).collect_vec();
    // In a loop or an inner `jit`, an op's own stack follows that of the call, and repeats it.
    calls.into_iter().rev().unique().collect()
}

/// JAX may cut off a stack's outer calls. Other stacks tell who called its first function.
fn completed(stacks: &[Vec<Function>]) -> Vec<Vec<String>> {
    let mut caller_of = HashMap::new();
    for (caller, called) in stacks.iter().flat_map(|stack| stack.iter().tuple_windows()) {
        caller_of.entry(called).or_insert(caller);
    }
    let complete = |stack: &Vec<Function>| {
        let mut all = stack.iter().collect_vec();
        while let Some(&caller) =
            all.first().and_then(|first| caller_of.get(first)).filter(|it| !all.contains(it))
        {
            all.insert(0, caller);
        }
        all.into_iter().map(|(_, name)| short(name).to_owned()).collect()
    };
    stacks.iter().map(complete).collect()
}

fn short(name: &str) -> &str {
    let own = name.rsplit("<locals>.").next().unwrap_or(name);
    own.strip_suffix(".__call__").unwrap_or(own)
}
