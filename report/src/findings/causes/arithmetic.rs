//! An op of many instructions, which probes have measured.

use hlo_parser::Effort;
use hloprof_profile::Row;

use super::{Cure, Gain, Group, Node, Step, grouped};
use crate::cells::{at, percent, rough};

const POWER: Cure = Cure {
    code: Some("jax.lax.integer_pow(x, 3)"),
    advice: "Write a whole exponent as an `int`, which gives {}, and a half with `jnp.sqrt`. That rounds differently.",
};
const ANGLE: Cure = Cure {
    code: Some("jnp.remainder(x, 2 * jnp.pi)"),
    advice: "Work it out once if it does not change. It is slowest for large arguments, so keep them small, as {} does at a loss of precision.",
};
const DIVISION: Cure = Cure {
    code: Some("x * (1 / scale)"),
    advice: "Divide by a constant, or by one reciprocal for many floats, as in {}. That rounds differently.",
};
const OTHER: Cure = Cure {
    code: None,
    advice: "Apply it to fewer elements, or use a cheaper approximation, which changes the results.",
};
/// Of what removing it saves: at least, most likely, at most. Few programs can do without an `exp` or a `tanh`.
const IF_AVOIDABLE: [f64; 3] = [0.3, 0.9, 1.2];
const OTHERWISE: [f64; 3] = [0.0, 0.25, 1.0];

pub(super) fn find<'a>(step: &Step<'a>, _: &[Group<'a>]) -> Vec<Gain<'a>> {
    let is_clear =
        |op: &&Row| Effort::is_routine(&op.opcode) && op.error_us.is_some() && op.self_us > op.error_us;
    let all =
        step.select(|_| true).flat_map(|node| node.ops.iter().filter(is_clear).map(move |op| (node, op)));
    let gain = |ops: Vec<(Node<'a>, &'a Row)>| {
        let in_a_step =
            |&(node, op): &(Node<'a>, &Row)| Some((node, node.us * op.self_us? / node.row.time_us?));
        let stakes: Vec<_> = ops.iter().filter_map(in_a_step).collect();
        let (kernel, op) = (ops[0].0.row, ops[0].1);
        let others = if ops.len() > 1 { format!(", with {} like it", ops.len() - 1) } else { String::new() };
        let observed = format!(
            "`{}`{} ({}) is {} ± {} µs of the {} µs kernel {}: {} of the step{others}.",
            op.opcode,
            at(op.source.as_deref()),
            op.name,
            rough(op.self_us.unwrap_or_default()),
            rough(op.error_us.unwrap_or_default()),
            rough(kernel.time_us.unwrap_or_default()),
            kernel.name,
            percent(stakes.iter().map(|stake| stake.1).sum::<f64>() / step.us)
        );
        let (cure, saved) = match op.opcode.as_str() {
            "power" => (POWER, IF_AVOIDABLE),
            "sine" | "cosine" | "tan" => (ANGLE, IF_AVOIDABLE),
            "divide" | "remainder" if op.shape.starts_with(['s', 'u']) => (DIVISION, IF_AVOIDABLE),
            "divide" => (DIVISION, OTHERWISE),
            _ => (OTHER, OTHERWISE),
        };
        Gain::new(observed, cure, stakes, saved).at(op.source.as_deref())
    };
    grouped(all, |(_, op)| (&op.opcode, &op.source)).into_iter().map(gain).collect()
}
