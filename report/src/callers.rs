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
        let stacks = completed(&within_program(stacks.into_values().collect(), &module.name));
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
    let (mut stack, mut is_repeat) = (Vec::new(), false);
    for (index, function) in calls.iter().enumerate().rev() {
        // A trace that JAX has cached comes by the way that it first took, which need not be this op's.
        let is_detour = is_repeat && stack.last().is_some_and(|last| calls[..index].contains(last));
        is_repeat = is_detour || stack.contains(function);
        stack.extend((!is_repeat).then(|| function.clone()));
    }
    stack
}

/// Without the callers of the jitted function: XLA may put them straight before an inner function's stack.
fn within_program(mut stacks: Vec<Vec<Function>>, module: &str) -> Vec<Vec<Function>> {
    let is_program = |(_, name): &Function| name.rsplit('.').next() == module.strip_prefix("jit_");
    let outer = stacks.iter().filter_map(|stack| Some(&stack[..stack.iter().position(is_program)?]));
    let outer: HashSet<_> = outer.flatten().cloned().collect();
    for stack in &mut stacks {
        stack.drain(..stack.iter().take_while(|function| outer.contains(function)).count());
    }
    stacks
}

/// JAX may cut off a stack's outer calls. Other stacks tell who called its first function.
fn completed(stacks: &[Vec<Function>]) -> Vec<Vec<String>> {
    let calls = stacks.iter().flat_map(|stack| stack.iter().tuple_windows());
    let callers_of = calls.map(|(caller, called)| (called, caller)).unique().into_group_map();
    let complete = |stack: &Vec<Function>| {
        let mut all = stack.iter().collect_vec();
        while let Some(callers) = all.first().and_then(|first| callers_of.get(first))
            && let Some(&caller) = callers.iter().find(|caller| !all.contains(caller))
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
