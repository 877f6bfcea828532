//! Writes the text of new instructions.

use std::fmt::Display;

use hlo_parser::{Attribute, Instruction, Module, Shape, hash_name};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Error;

/// Starts the name of each computation that a rewrite adds, and of each op that stands for none of
/// the user's.
pub(crate) const ADDED: &str = "hloprof.";

pub(crate) fn added(base: &str) -> String {
    format!("{ADDED}{base}")
}

/// Hands out names that nothing else in the module has. XLA would rename a clash silently.
pub(crate) struct Names {
    /// By hash, with whether several instructions have it. A collision only costs a longer name.
    existing: FxHashMap<u64, bool>,
    /// With how often each was asked for again.
    issued: FxHashMap<u64, usize>,
}

impl Names {
    pub fn new(module: &Module) -> Self {
        let count = module.instructions().len() + module.computations().len();
        let mut existing = FxHashMap::with_capacity_and_hasher(count, FxBuildHasher);
        for op in module.instructions() {
            existing.entry(op.name_hash()).and_modify(|is_shared| *is_shared = true).or_insert(false);
        }
        for computation in module.computations() {
            existing.entry(hash_name(computation.name())).or_insert(false);
        }
        Self { existing, issued: FxHashMap::default() }
    }

    /// Whether `op` can keep its name in another computation.
    pub fn is_unique(&self, op: Instruction) -> bool {
        self.existing.get(&op.name_hash()) == Some(&false)
    }

    pub fn fresh(&mut self, base: &str, role: impl Display) -> String {
        let mut name = format!("{base}.{role}");
        let (wanted, length) = (hash_name(&name), name.len());
        while self.existing.contains_key(&hash_name(&name)) || self.issued.contains_key(&hash_name(&name)) {
            let repeats = self.issued.entry(wanted).or_default();
            *repeats += 1;
            name = format!("{}_{repeats}", &name[..length]);
        }
        self.issued.insert(hash_name(&name), 0);
        name
    }

    /// A fresh name that stays so with any of `.0` to `.count` after it.
    pub fn fresh_prefix(&mut self, base: &str, role: impl Display, count: usize) -> String {
        loop {
            let name = self.fresh(base, &role);
            if (0..count).all(|number| !self.existing.contains_key(&hash_name(&format!("{name}.{number}")))) {
                return name;
            }
        }
    }
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().join(", ")
}

/// `ROOT `, for an instruction that takes the place of `old`.
pub(crate) fn root_mark(old: Instruction) -> &'static str {
    if old.is_root() { "ROOT " } else { "" }
}

pub(crate) fn require_shape<'m>(shape: Option<Shape<'m>>, of: Instruction) -> Result<Shape<'m>, Error> {
    shape.ok_or_else(|| Error::NoShape(of.name().to_owned()))
}

/// The attribute, with its comma, or nothing for an empty list.
pub(crate) fn control_predecessors(names: impl IntoIterator<Item = impl Display>) -> String {
    match list(names.into_iter().map(|name| format!("%{name}"))) {
        none if none.is_empty() => none,
        names => format!(", control-predecessors={{{names}}}"),
    }
}

/// The attributes whose keys pass `keep`, each with its comma.
pub(crate) fn attributes<'m>(
    all: impl Iterator<Item = Attribute<'m>>,
    keep: impl Fn(&str) -> bool,
) -> String {
    all.filter(|attribute| keep(attribute.key)).flat_map(|it| [", ", it.key, "=", it.value]).collect()
}

/// The metadata of `op` for an instruction with another name, with its comma.
pub(crate) fn metadata(op: Instruction) -> String {
    let fields =
        op.metadata().into_iter().filter(|(key, _)| !matches!(*key, "scheduling_name" | "deduplicated_name"));
    match fields.map(|(key, value)| format!("{key}={value}")).join(" ") {
        none if none.is_empty() => none,
        fields => format!(", metadata={{{fields}}}"),
    }
}

/// `op` under another name, with other arguments and without its control edges.
pub(crate) fn copy_of(op: Instruction, name: &str, arguments: &str) -> Result<String, Error> {
    let mut text = format!("%{name} = {} {}({arguments})", require_shape(op.shape(), op)?, op.opcode());
    for attribute in op.attributes() {
        match attribute.key {
            "control-predecessors" => {}
            "metadata" => text += &metadata(op),
            key => text.extend([", ", key, "=", attribute.value]),
        }
    }
    Ok(text)
}

/// `op` under its own name with another shape or operation, and those of its attributes that pass `keep`.
pub(crate) fn restated(op: Instruction, shape: &str, operation: &str, keep: fn(&str) -> bool) -> String {
    let root = if op.is_marked_root() { "ROOT " } else { "" };
    format!("{root}%{} = {shape} {operation}{}", op.name(), attributes(op.attributes(), keep))
}

/// The parameters of a new computation: one for each distinct value passed to it.
#[derive(Default)]
pub(crate) struct Parameters {
    /// The values, as the caller refers to them.
    pub passed: Vec<String>,
    /// By value.
    names: FxHashMap<String, String>,
    pub definitions: Vec<String>,
}

impl Parameters {
    /// How the new computation refers to the caller's `value`.
    pub fn receive(&mut self, value: String, shape: &Shape, base: &str, names: &mut Names) -> String {
        let name = self.names.entry(value).or_insert_with_key(|value| {
            let number = self.passed.len();
            let name = names.fresh(base, format_args!("in{number}"));
            self.definitions.push(format!("%{name} = {shape} parameter({number})"));
            self.passed.push(value.clone());
            name
        });
        format!("%{name}")
    }
}
