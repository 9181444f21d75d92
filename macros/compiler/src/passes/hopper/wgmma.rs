//! Chooses the products that warpgroups do, transposing those that suit them only that way.

use crate::analysis::{Definitions, Patterns, needs_whole_rows};
use crate::ir::*;
use crate::layout::DotShape;
use crate::passes::stage::Matrix;
use crate::plan::Plan;

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    AsWritten,
    Transposed,
}

pub(in crate::passes) fn choose_wgmma(kernel: &mut Kernel, plan: &Plan) {
    let (definitions, patterns) =
        (Definitions::new(&kernel.body, &kernel.values), Patterns::new(kernel, &plan.guess));
    let (may_transpose, mut choices, mut remarks) =
        (!needs_whole_rows(kernel), ValueMap::default(), Vec::new());
    kernel.body.walk(&mut |op| {
        let Some(shape) = op.is_dot().then(|| DotShape::of(op, &kernel.values)).filter(|shape| shape.uses_tensor_cores) else { return };
        let is_row_major = |operand: usize| Matrix::of(op.operands[operand], &definitions, &patterns, plan).is_row_major;
        if shape.suits_warpgroups(plan.thread_bits, !is_row_major(1)) {
            choices.insert(op.results[0], Choice::AsWritten);
        } else if may_transpose && (DotShape { m: shape.n, n: shape.m, ..shape }).suits_warpgroups(plan.thread_bits, is_row_major(0)) {
            choices.insert(op.results[0], Choice::Transposed);
        } else {
            remarks.push(format!(
                "the `dot` on line {} does not use wgmma, which takes 4 warps or more, 64 rows or more, no batch, and types other than f16 and bf16 only along K",
                crate::source::line_number(op.at)
            ));
        }
    });
    kernel.hopper.remarks.extend(remarks);

    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let choice = op.results.first().and_then(|&result| choices.get(result)).copied();
            if let (OpKind::Dot { is_async, .. }, Some(_)) = (&mut op.kind, choice) {
                *is_async = true;
            }
            if choice != Some(Choice::Transposed) {
                block.ops.push(op);
                continue;
            }
            let rank = values.ty(op.results[0]).shape.rank();
            let axes: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
            let [a, b, sums] = [0, 1, 2].map(|operand| {
                let ty = values.ty(op.operands[operand]);
                let turned = ty.with_shape(ty.shape.permuted(&axes));
                values.append(
                    &mut block.ops,
                    OpKind::Permute(axes.clone()),
                    &[op.operands[operand]],
                    turned,
                    op.at,
                )
            });
            let product =
                values.append(&mut block.ops, op.kind, &[b, a, sums], values.ty(sums), op.at);
            values.pass_name(op.results[0], product);
            block.ops.push(Op::new(OpKind::Permute(axes), vec![product], op.results, op.at));
        }
    });
}
