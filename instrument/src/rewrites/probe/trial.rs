//! A module of copies alone, for finding those that XLA rejects.

use crate::FusionCopy;

/// In a trial module, every copy has a control edge from this op, so that XLA keeps it.
pub(super) const TRIAL_ANCHOR: &str = "anchor";

/// A scheduled module of the copies alone, to find out whether XLA compiles them. It is not for
/// running: the operands hold no data. It takes nothing, and returns an `f32[]`.
pub fn trial_module(name: &str, copies: &[&FusionCopy]) -> String {
    let computations: String = copies.iter().map(|copy| copy.computations.as_str()).collect();
    let calls: String = copies.iter().map(|copy| copy.calls.as_str()).collect();
    format!(
        "HloModule {name}, is_scheduled=true\n{computations}ENTRY %main {{\n\
         %zero = f32[] constant(0)\n%{TRIAL_ANCHOR} = f32[] copy(%zero)\n{calls}ROOT %result = f32[] copy(%{TRIAL_ANCHOR})\n}}\n"
    )
}
