//! Measures the bandwidth that the device reaches, for the kernels that are not probed.

use super::alterations::traffic::fills;
use crate::body::{Draft, Kernel};
use crate::text::{added, control_predecessors};
use crate::{Timing, Work};

/// The array is this many times as large as the cache, which then saves next to nothing.
const CACHES: u64 = 4;
const RUNS: usize = 3;

/// Negates a large array a few times, before the step's first op. The map lists that as a copy that has `work`.
pub(super) fn place(draft: &mut Draft) -> Option<()> {
    let budget = &draft.options.budget;
    let bytes = budget
        .cache_bytes?
        .checked_mul(CACHES)
        .filter(|&it| budget.room.is_none_or(|room| 2 * it <= room))?;
    let mut ops = draft.editor.module().entry().instructions();
    let first = ops.find_map(|op| Some(Kernel { op, id: draft.catalog.stamped.get(op)? }))?;

    let array = fills(1, bytes / 4);
    let (kind, mut last, mut timed) = (&array.nodes[array.root()].kind, None::<String>, None);
    for run in 0..=RUNS {
        let callee = draft.names.fresh_prefix(&added("bandwidth"), format_args!("run{run}.body"), 2);
        let lines = match last {
            None => array.lines(&callee, &|_| String::new()),
            Some(_) => vec![
                format!("%{callee}.0 = {kind} parameter(0)"),
                format!("ROOT %{callee}.1 = {kind} negate(%{callee}.0)"),
            ],
        };
        draft.editor.define_before(first.op.computation(), &callee, &lines);
        let name = draft.names.fresh(&added("bandwidth"), format_args!("run{run}"));
        let operand = last.as_ref().map(|last| format!("%{last}")).unwrap_or_default();
        let control = control_predecessors(last.replace(name.clone()));
        let call = format!("%{name} = {kind} fusion({operand}), kind=kLoop, calls=%{callee}{control}");
        draft.editor.insert_before(first.op, &call);
        match timed {
            Some(id) => draft.catalog.stamped.insert(first.op, name, id),
            None if run == 0 => drop(draft.add(&name, first, Timing::Scaffold)),
            None => timed = Some(draft.add(&name, first, Timing::Copy)),
        }
    }
    let work = Work { bytes: 2 * bytes, ..Work::default() };
    draft.catalog.ops[timed?.index()].work = Some(work);
    Some(())
}
