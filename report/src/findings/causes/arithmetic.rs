//! An op of many instructions, which probes have measured.

use hlo_parser::Effort;
use hloprof_profile::Row;

use super::{Cure, Gain, Group, Node, Step, grouped, size};
use crate::cells::{at, percent, rough};

const POWER: Cure = Cure {
    code: Some("jax.lax.integer_pow(x, 3)"),
    advice: "Write a whole exponent as an `int`, which gives {}, and a half with `jnp.sqrt`. That rounds differently.",
};
const ANGLE: Cure = Cure {
    code: Some("jnp.remainder(x, 2 * jnp.pi)"),
    advice: "It is that slow only for large arguments, so keep them small, as {} does at a loss of precision.",
};
const DIVISION: Cure = Cure {
    code: Some("x * (1 / scale)"),
    advice: "Where many elements share a divisor, multiply by its reciprocal, as in {}. That rounds differently.",
};
const OF_INTEGERS: Cure =
    Cure { code: None, advice: "Make the divisor a constant, best of all a power of two." };
const OTHER: Cure = Cure {
    code: None,
    advice: "Work it out once if it does not change, apply it to fewer elements, or use a cheaper approximation, which changes the results.",
};
/// Of what removing it saves: at least, most likely, at most. Few programs can do without an `exp` or a `tanh`.
const IF_AVOIDABLE: [f64; 3] = [0.3, 0.9, 1.2];
const OTHERWISE: [f64; 3] = [0.0, 0.25, 1.0];

/// A sine that takes as long as this many FLOPs is reducing a large argument.
const SLOW_ANGLE_FLOPS: f64 = 200.0;

/// The value of its second operand, if that is one constant.
fn constant_operand(node: Node, op: &Row) -> Option<f64> {
    let mut operand = node.instructions().find(|it| it.name() == op.name)?.operands().nth(1)?.instruction;
    while operand.opcode() != "constant" {
        let is_plain = matches!(operand.opcode(), "broadcast" | "convert" | "bitcast");
        operand = operand.operands().next().filter(|_| is_plain)?.instruction;
    }
    operand.arguments().trim().parse().ok()
}

fn cure(step: &Step, node: Node, op: &Row) -> (Cure, [f64; 3]) {
    let flops = step.roof.peak(None).zip(op.self_us).map_or(0.0, |(peak, us)| peak * us / size(&op.shape));
    let (constant, is_integer) = (constant_operand(node, op), op.shape.starts_with(['s', 'u']));
    match op.opcode.as_str() {
        "power" if constant.is_some_and(|exponent| (2.0 * exponent).fract() == 0.0) => (POWER, IF_AVOIDABLE),
        "sine" | "cosine" | "tan" if flops > SLOW_ANGLE_FLOPS => (ANGLE, IF_AVOIDABLE),
        "divide" | "remainder" if is_integer && constant.is_none() => (OF_INTEGERS, [0.0, 0.7, 1.0]),
        "divide" if !is_integer => (DIVISION, OTHERWISE),
        _ => (OTHER, OTHERWISE),
    }
}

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
        let (cure, saved) = cure(step, ops[0].0, op);
        Gain::new(observed, cure, stakes, saved).at(op.source.as_deref())
    };
    grouped(all, |(_, op)| (&op.opcode, &op.source)).into_iter().map(gain).collect()
}
