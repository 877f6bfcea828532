//! The arrays that each kernel loads and stores.

mod makers;

use hlo_parser::{Instruction, Module, Shape};
use rustc_hash::FxHashMap;

pub(crate) use self::makers::Makers;
use self::makers::Value;
use crate::body::{gathers, outputs, owner};
use crate::catalog::Catalog;
use crate::spell_out::{Extent, spell_out};
use crate::text::list;
use crate::work::divided_work_of;
use crate::{Access, Error, Options, user_line, with_stand_ins};

/// An array, described by the op that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Array {
    /// That op's. An argument of the program has the name that JAX gives it.
    pub name: String,
    /// Which of the op's results it is, if the op has several.
    pub result: Option<u32>,
    pub is_argument: bool,
    /// Without its layout.
    pub shape: String,
    pub scope: Option<String>,
    pub source: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayUse {
    pub array: Array,
    pub kind: Access,
    /// Among the kernel's operands for a load, and among its results for a store.
    pub position: u32,
    /// Never 0. Those of a kernel add up to its [`Work::bytes`](crate::Work::bytes).
    pub bytes: u64,
}

/// Each kernel whose shapes tell its bytes, under its name in a site map, with its loads and then its stores.
///
/// ```
/// let module = hlo_parser::Module::parse(
///     r#"HloModule m, is_scheduled=true
///        ENTRY e { p = f32[4] parameter(0), metadata={op_name="params['w']"}
///                  b = f32[2,2] bitcast(p)  ROOT y = f32[2,2] negate(b) }"#,
/// )?;
/// let (kernel, uses) = &hloprof_instrument::array_uses(&module)?[0];
/// assert_eq!((kernel.as_str(), uses[0].array.name.as_str(), uses[0].bytes), ("y", "params['w']", 16));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn array_uses(module: &Module) -> Result<Vec<(String, Vec<ArrayUse>)>, Error> {
    let module = &*spell_out(module, Extent::TopLevel)?;
    let catalog = Catalog::of(module, &Options { skip_descriptions: true, ..Options::default() })?;
    let listed = |op| catalog.id(op).map(|id| &catalog.ops[id.index()]).filter(|op| op.fusion.is_none());
    let ops = module.instructions().filter(|op| !op.class().is_async() || op.fused_computation().is_some());
    let kernels: Vec<_> = ops.filter_map(|op| Some((op, &listed(op)?.name, divided_work_of(op)?))).collect();
    let results: FxHashMap<_, _> = kernels.iter().map(|(op, _, work)| (op.id(), work.stores.len())).collect();
    let (makers, mut described) = (Makers::new(module), FxHashMap::default());
    let mut array = |Value { op, path }| {
        let describe = || {
            let result = path.first().filter(|_| results.get(&op.id()) != Some(&1)).map(|&at| at as u32);
            let name = listed(op).map_or(op.name(), |listed| &listed.name);
            Array { result, ..describe(op, name, &path) }
        };
        described.entry((op.id(), path.clone())).or_insert_with(describe).clone()
    };
    let mut found = Vec::with_capacity(kernels.len());
    for (op, name, work) in kernels {
        let loads = op.operands().map(|operand| makers.of(operand));
        let is_tuple = matches!(result_shape(op), Some(Shape::Tuple(_)));
        let stores = (0..).map(|at| Value { op, path: if is_tuple { vec![at] } else { Vec::new() } });
        let loads = loads.zip(work.loads).zip(0..).map(|it| (Access::Load, it));
        let stores = stores.zip(work.stores).zip(0..).map(|it| (Access::Store, it));
        let uses = loads.chain(stores).filter(|(_, ((_, bytes), _))| *bytes > 0);
        let uses = uses.map(|(kind, ((value, bytes), position))| ArrayUse {
            array: array(value),
            kind,
            position,
            bytes,
        });
        found.push((name.clone(), uses.collect()));
    }
    Ok(found)
}

/// That of an async start also holds its operands.
fn result_shape(op: Instruction<'_>) -> Option<Shape<'_>> {
    op.fused_computation().map_or(op, |body| body.root()).shape()
}

pub(crate) fn describe(op: Instruction, name: &str, path: &[usize]) -> Array {
    let shape = list(result_shape(op).and_then(|shape| Some(format!("{:#}", shape.element(path)?))));
    if op.parameter_number().is_some() {
        let name = op.op_name().filter(|name| !name.is_empty()).unwrap_or_else(|| name.to_owned());
        return Array { name, is_argument: true, shape, ..Array::default() };
    }
    // The results of one fusion may come from different lines.
    let body = op.fused_computation().filter(|body| gathers(body.root()));
    let output = body.and_then(|body| Some(owner(outputs(body).get(*path.first()?)?.instruction)));
    let origins = || output.into_iter().chain(with_stand_ins(op));
    let (scope, source) = (origins().find_map(Instruction::op_name), origins().find_map(user_line));
    Array { name: name.to_owned(), shape, scope, source: source.map(|at| at.to_string()), ..Array::default() }
}
