//! The sizes and types of a kernel's matrix product or convolution.

use hlo_parser::{Instruction, Shape, bits};

use crate::{Matmul, with_stand_ins};

/// The op of `kernel` that does its largest product, which may be `kernel` itself, and that product.
pub fn matmul_in(kernel: Instruction<'_>) -> Option<(Instruction<'_>, Matmul)> {
    let all = with_stand_ins(kernel).filter_map(|op| Some((op, matmul_of(op)?)));
    all.max_by(|a, b| a.1.flops().total_cmp(&b.1.flops()))
}

pub(crate) fn matmul_of(op: Instruction) -> Option<Matmul> {
    let target = op.custom_call_target().unwrap_or_default();
    if target.is_empty() && !matches!(op.opcode(), "dot" | "convolution") {
        return None;
    }
    let (lhs, rhs) = (op.operands().next()?.shape()?, op.operands().nth(1)?.shape()?);
    let result = op.shape()?.leaves().first()?.1.clone();
    let [batch, m, n, k] = match (op.opcode(), target.as_str()) {
        ("dot", _) => {
            let axes = |key| op.numbers(key).unwrap_or_default();
            product(&lhs, &result, &axes("lhs_batch_dims"), &axes("lhs_contracting_dims"))
        }
        ("convolution", _) | (_, "__cudnn$convForward" | "__cudnn$convBiasActivationForward") => {
            convolution(op, &result, &rhs)
        }
        (_, "__cudnn$convBackwardInput") => convolution(op, &lhs, &rhs),
        (_, "__cudnn$convBackwardFilter") => convolution(op, &rhs, &result),
        _ if target.starts_with("__cublas$") => {
            let config = op.backend_config();
            let batch = config.lhs_batch_dimensions().unwrap_or_default();
            product(&lhs, &result, &batch, &config.lhs_contracting_dimensions()?)
        }
        _ => None,
    }?;
    let input = [lhs.element_type()?, rhs.element_type()?].into_iter().max_by_key(|it| bits(it))?;
    Some(Matmul { batch, m, n, k, input: input.to_owned(), output: result.element_type()?.to_owned() })
}

fn product(lhs: &Shape, result: &Shape, batch: &[u64], contracted: &[u64]) -> Option<[u64; 4]> {
    let sizes = lhs.sizes()?;
    let size = |axes: &[u64]| {
        axes.iter().try_fold(1_u64, |all, &axis| Some(all.saturating_mul(*sizes.get(axis as usize)?)))
    };
    let (batch, k) = (size(batch)?, size(contracted)?);
    let m = lhs.element_count()? / batch.saturating_mul(k).max(1);
    Some([batch, m, result.element_count()? / batch.saturating_mul(m).max(1), k])
}

fn convolution(op: Instruction, activations: &Shape, filter: &Shape) -> Option<[u64; 4]> {
    let features = (*filter.sizes()?.get(op.filter_output_dimension()?)?).max(1);
    Some([1, activations.element_count()? / features, features, filter.element_count()? / features])
}
