//! Which of XLA's emitters gets the kernel of one op.

use hlo_parser::{FusionKind, Instruction, OpClass};

use crate::Target;
use crate::body::is_kind;

// XLA:GPU's reduction emitter aborts the process on a reduction that one block of threads cannot
// finish (`ReductionIsRaceFree`). Triton and loop fusions can hold longer ones.
const LONGEST_ROW: u64 = 16_384;
const MOST_ROWS_SUMMED: u64 = 8;
const LONGEST_COLUMN: u64 = 4_096;

/// The kernel's `kind`, and its `backend_config` with a leading comma. `None` if no emitter is safe.
pub(super) fn choose(op: Instruction, fusion: Instruction, target: Target) -> Option<(&'static str, String)> {
    match (target, op.opcode()) {
        (Target::Cpu, _) => Some(("kLoop", cpu_threads(op, fusion).unwrap_or_default())),
        (Target::Gpu, "reduce") if !fits_one_block(op)? => Some(("kCustom", triton_reduction(op, fusion)?)),
        (Target::Gpu, "reduce" | "transpose" | "scatter") => Some(("kInput", String::new())),
        (Target::Gpu, _) => Some(("kLoop", String::new())),
    }
}

/// An op as large as its fusion is spread over as many threads.
fn cpu_threads(op: Instruction, fusion: Instruction) -> Option<String> {
    let (part, whole) = (op.shape()?, fusion.shape()?);
    let alike = part.sizes()? == whole.sizes()? && part.minor_to_major() == whole.minor_to_major();
    let config =
        fusion.attribute("backend_config").filter(|_| fusion.fusion_kind() == Some(FusionKind::Loop))?;
    (alike && op.class() != OpClass::InPlace).then(|| format!(", backend_config={config}"))
}

fn fits_one_block(reduce: Instruction) -> Option<bool> {
    let input = reduce.operands().next()?.shape()?;
    let (sizes, reduced) = (input.sizes()?, reduce.numbers("dimensions")?);
    let (mut row, mut rest, mut in_row) = (1_u64, 1_u64, true);
    for dimension in input.minor_to_major()? {
        let size = *sizes.get(dimension as usize)?;
        match (reduced.contains(&dimension), in_row) {
            (true, true) => row = row.saturating_mul(size),
            (true, false) => rest = rest.saturating_mul(size),
            (false, _) => in_row &= size == 1,
        }
    }
    Some(if row > 1 { row <= LONGEST_ROW && rest <= MOST_ROWS_SUMMED } else { rest <= LONGEST_COLUMN })
}

/// Triton ran the reduction in the fusion, so it can alone, with one block for each output.
fn triton_reduction(reduce: Instruction, fusion: Instruction) -> Option<String> {
    let warps = fusion.backend_config().num_warps().filter(|_| is_kind(fusion, "__triton"))?;
    let tile = vec!["\"1\""; reduce.shape()?.sizes()?.len()].join(",");
    Some(format!(
        ", backend_config={{\"fusion_backend_config\":{{\"kind\":\"__triton\",\"block_level_fusion_config\":\
         {{\"output_tiles\":[{{\"sizes\":[{tile}]}}],\"num_warps\":\"{warps}\",\"num_ctas\":1,\"num_stages\":1}}}}}}"
    ))
}
