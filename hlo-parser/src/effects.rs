//! What a module needs of its host, beyond compiling it and passing it arguments.

use crate::{FusionKind, Instruction, Module};

impl Instruction<'_> {
    /// Whether it is a cuDNN graph: a fusion that cuDNN runs, or any call of cuDNN but a convolution.
    pub fn is_cudnn_graph(self) -> bool {
        let is_graph =
            |name: &str| name.strip_prefix("__cudnn$").is_some_and(|call| !call.starts_with("conv"));
        self.custom_call_target().as_deref().is_some_and(is_graph)
            || self.fusion_kind() == Some(FusionKind::Custom)
                && self.backend_config().fusion_kind().is_some_and(is_graph)
    }

    /// Whether running it once more could be told, even if its result is dropped.
    pub fn has_side_effect(self) -> bool {
        self.attribute("custom_call_has_side_effect") == Some("true")
            || matches!(self.opcode(), "infeed" | "outfeed" | "send" | "recv" | "rng-get-and-update-state")
    }
}

impl Module {
    /// XLA compiles such graphs before it schedules the module, so before any hook can replace it.
    pub fn has_cudnn_graphs(&self) -> bool {
        self.instructions().any(Instruction::is_cudnn_graph)
    }

    pub fn has_side_effects(&self) -> bool {
        self.instructions().any(Instruction::has_side_effect)
    }
}
