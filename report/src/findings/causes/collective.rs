//! Collectives during which the device computes nothing.

use hlo_parser::OpClass;

use super::{Cure, Gain, Group, Node, Step, at, spent, total_us, whole};

const CURE: Cure = Cure {
    code: Some(r#"jax.jit(step, compiler_options={"xla_gpu_enable_latency_hiding_scheduler": True})"#),
    advice: "Let XLA overlap them, as with {}, or shard so that fewer bytes travel. The time may be a wait for a slower device.",
};

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_collective = |node: Node| {
        let start = node.hlo.filter(|op| op.opcode() == "async-done").and_then(|done| done.operands().next());
        let inside =
            start.and_then(|start| start.instruction.callees().next()).map(|body| body.root().opcode());
        OpClass::is_collective(inside.unwrap_or(&node.row.opcode))
    };
    let nodes: Vec<_> = step.select(|node| !step.run.is_on_cpu() && is_collective(node)).collect();
    let observed = format!("The device waits for collectives{}, for {}.", at(&nodes), spent(&nodes));
    // Only other work can hide them.
    let hidden = ((step.us - total_us(&nodes)) / total_us(&nodes)).clamp(0.0, 1.0);
    vec![Gain::new(observed, CURE, whole(&nodes), [0.0, hidden / 2.0, 1.0])]
}
