//! Probes in a module of their own, for a program that cannot run another build.

use hlo_parser::{Instruction, Module};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::replay::Dump;
use crate::text::added;
use crate::{
    Budget, Error, Mode, Observed, Op, OpId, Options, Probe, Rewrite, Site, SiteMap, Speeds, Timing,
    not_probed_notes,
};

/// Of operands, which the host has to make and send.
const MOST_BYTES: u64 = 8 << 30;
const PROBED_APART: &str = "probed apart from its program, on generated operands";
const NO_ROOM: &str =
    "its operands do not fit beside those of more expensive fusions (choose it with `--op`)";

/// Chooses fusions as [`crate::probe`] does, cuts them out, and probes them there.
///
/// The text is that of the fusions alone, and has no collective. In the map, the user's ops have the
/// same ids as in [`crate::stamp`]'s, and only copies are timed. With no probe in it, the text is empty.
pub fn probe_apart(module: &Module, options: &Options) -> Result<Rewrite, Error> {
    probe_apart_at(Speeds::default(), module, options)
}

pub fn probe_apart_at(speeds: Speeds, module: &Module, options: &Options) -> Result<Rewrite, Error> {
    let SiteMap { ops, probes: chosen, .. } = Mode::Probe.rewrite_at(speeds, module, options)?.map;
    let mut map = SiteMap { ops, ..SiteMap::default() };
    let names = that_fit(module, &map, &chosen, &options.budget);
    let mut text = String::new();
    if !names.is_empty() {
        let cut_out = Dump::new(module)?.cut_out(&names)?;
        let copies = chosen.iter().flat_map(|probe| &probe.copies).map(|copy| copy.key).collect();
        let options = for_one_run_of_each(options)?;
        let rewrite = Mode::Probe.rewrite_with(copies, Speeds::default(), cut_out.module(), &options)?;
        adopt(&mut map, &chosen, rewrite.map);
        text = rewrite.text;
    }
    let probed: FxHashSet<_> = map.probes.iter().flat_map(|probe| probe.fusions.clone()).collect();
    let left: FxHashSet<_> = chosen.iter().flat_map(|probe| probe.fusions.clone()).collect();
    let (on_fusion, on_ops) = not_probed_notes(NO_ROOM);
    for (id, op) in (0..).map(OpId).zip(&mut map.ops) {
        match op.fusion {
            None if probed.contains(&id) => op.note = Some(PROBED_APART.into()),
            None if left.contains(&id) => op.note = Some(on_fusion.clone().into()),
            Some(fusion) if left.contains(&fusion) && !probed.contains(&fusion) => {
                op.note = Some(on_ops.clone().into());
            }
            _ => {}
        }
    }
    Ok(Rewrite { text, map })
}

/// The names of the probes' fusions, the most expensive first. All their operands exist at once.
fn that_fit(module: &Module, map: &SiteMap, probes: &[Probe], budget: &Budget) -> Vec<String> {
    let kernels = module.instructions().filter(|&op| super::obstacle::can_be_copied(op));
    let by_name: FxHashMap<_, _> = kernels.map(|op| (op.name(), op)).collect();
    let bytes = |op: &Instruction| {
        let shapes = op.operands().map(|operand| operand.shape());
        shapes.filter_map(|shape| shape?.byte_size()).fold(0, u64::saturating_add)
    };
    // The other half is for results and copies.
    let (room, mut taken) = (budget.room.map_or(u64::MAX, |room| room / 2), 0_u64);
    let mut fits = |name: &&String| {
        let with_it = taken.saturating_add(by_name.get(name.as_str()).map_or(0, bytes));
        let fits = with_it <= room && (with_it <= MOST_BYTES || taken == 0);
        taken = if fits { with_it } else { taken };
        fits
    };
    probes.iter().map(|probe| &map.op(probe.fusions[0]).name).filter(&mut fits).cloned().collect()
}

/// The choice is made, so the budget is lifted.
fn for_one_run_of_each(options: &Options) -> Result<Options, Error> {
    let mut options = Options { ops: options.ops.and_everything()?, ..options.clone() };
    for observed in options.budget.observed.iter_mut().flat_map(|all| all.values_mut()) {
        *observed = Observed { runs_in_a_step: 1.0, ..*observed };
    }
    Ok(options)
}

/// Appends the cut-out's ops to the user's, and gives each of its probes the fusions that it stands for.
fn adopt(map: &mut SiteMap, chosen: &[Probe], cut_out: SiteMap) {
    let first = map.ops.len() as u32;
    let moved = |id: OpId| OpId(first + id.0);
    let groups: FxHashMap<_, _> =
        chosen.iter().map(|it| (&map.op(it.fusions[0]).name, &it.fusions)).collect();
    let mut probes = cut_out.probes;
    for probe in &mut probes {
        let members = probe.fusions.iter().filter_map(|id| groups.get(&cut_out.ops[id.index()].name));
        probe.fusions = members.flat_map(|group| group.iter().copied()).collect();
        probe.copies.iter_mut().for_each(|copy| copy.op = moved(copy.op));
    }
    map.probes = probes;
    map.ops.extend(cut_out.ops.into_iter().map(|op| Op {
        name: added(&format!("apart.{}", op.name)),
        fusion: op.fusion.map(moved),
        timing: if op.timing == Timing::Copy { Timing::Copy } else { Timing::Scaffold },
        work: None,
        ..op
    }));
    map.sites.extend(cut_out.sites.into_iter().map(|site| match site {
        Site::Between { closes, opens } => {
            Site::Between { closes: closes.map(moved), opens: opens.map(moved) }
        }
        Site::Baseline { opens } => Site::Baseline { opens: moved(opens) },
        Site::StepBegin | Site::StepEnd | Site::LateBaseline => site,
    }));
}
