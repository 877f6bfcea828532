//! The back end that a module is for.

use hlo_parser::{FusionKind, Instruction, Module};
use strum::{EnumString, VariantNames};

/// The back end that will compile the rewritten module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Target {
    /// Runs ops in text order, on a stream.
    #[default]
    Gpu,
    /// Runs each op as soon as its operands are ready.
    Cpu,
}

/// How the names of their libraries' calls and of their custom fusions begin.
const GPU_PREFIXES: [&str; 3] = ["__triton", "__cublas", "__cudnn"];
const CPU_PREFIXES: [&str; 4] = ["__ynn", "__onednn", "__xla_cpu_", "lapack_"];

/// The back end that optimized the module, where its text shows it.
pub fn made_for(module: &Module) -> Option<Target> {
    if module.frontend_attribute("fingerprint_before_lhs").is_some() {
        return Some(Target::Gpu);
    }
    module.instructions().find_map(shown_by)
}

fn shown_by(op: Instruction) -> Option<Target> {
    let (config, call) = (op.backend_config(), op.custom_call_target());
    let name = call.as_deref().or(config.fusion_kind()).unwrap_or_default();
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if op.fusion_kind() == Some(FusionKind::Input)
        || config.operation_queue_id().is_some()
        || is_among(&GPU_PREFIXES)
    {
        return Some(Target::Gpu);
    }
    let is_for_cpu = config.outer_dimension_partitions().is_some()
        || is_among(&CPU_PREFIXES)
        || op.frontend_attribute_keys().any(|key| key.starts_with("xla_cpu_"));
    is_for_cpu.then_some(Target::Cpu)
}
