//! The module that all builds of a program start from.

use std::collections::HashMap;

use hlo_parser::{Instruction, Module};
use hloprof_instrument::{Target, round_trip};
use hloprof_model::Platform;
use hloprof_profile::{HloProto, Sources};

use super::parse;
use crate::{Host, ProgramInfo, Result};

/// Passes follow the compiler hook, and autotuning may choose anew, so XLA optimizes a program only once.
pub(crate) struct Origin {
    pub info: ProgramInfo,
    pub platform: Platform,
    pub module: Module,
    /// Kernels to copy, or library calls for which to measure the bandwidth.
    pub can_be_probed: bool,
    /// It has a GPU's matmuls or convolutions, whose tuning takes most of a plain compile.
    pub was_tuned: bool,
    pub has_loops: bool,
    /// Nothing could notice one more step.
    pub is_pure: bool,
    /// The rest goes into the profile.
    pub hlo: String,
    pub proto: Option<HloProto>,
    pub sources: Option<Sources>,
    pub wrapped_ops: HashMap<String, String>,
}

pub(crate) fn target_of(platform: Platform) -> Target {
    if platform.is_gpu() { Target::Gpu } else { Target::Cpu }
}

fn is_tuned(op: Instruction) -> bool {
    let calls = |target: String| ["__cublas$", "__cudnn$"].iter().any(|library| target.starts_with(library));
    op.opcode() == "dot" || op.custom_call_target().is_some_and(calls)
}

impl Origin {
    pub fn new(info: ProgramInfo, module: Module, hlo: String, proto: &[u8]) -> Result<Self> {
        let has = |opcodes: &[&str]| module.instructions().any(|op| opcodes.contains(&op.opcode()));
        let platform: Platform = info.platform.parse()?;
        Ok(Self {
            platform,
            can_be_probed: has(&["fusion", "copy"])
                || (platform.is_gpu() && has(&["custom-call", "fft", "sort"])),
            was_tuned: platform.is_gpu() && module.instructions().any(is_tuned),
            has_loops: has(&["while"]),
            is_pure: !(info.has_effects || info.spans_processes || module.has_side_effects()),
            proto: HloProto::new(proto),
            sources: None,
            wrapped_ops: HashMap::default(),
            info,
            module,
            hlo,
        })
    }

    /// Its large constants stay with the host, and are only marked here.
    pub fn of_live<H: Host>(host: &H, info: &ProgramInfo, plain: &H::Final) -> Result<Self> {
        let (hlo, proto) = host.contents(plain)?;
        let module = round_trip::mark_literals(parse(hlo.clone())?)?;
        let mut sources = Sources::default();
        for (file, wanted) in Sources::wanted(&module) {
            sources.add(&file, &wanted, &host.source_lines(&file)?);
        }
        let wrapped_ops = if module.instructions().any(|op| op.opcode().ends_with("-start")) {
            host.wrapped_ops(plain)?
        } else {
            HashMap::new()
        };
        Ok(Self { sources: Some(sources), wrapped_ops, ..Self::new(info.clone(), module, hlo, &proto)? })
    }
}
