//! Chooses the dots that use `wgmma`. One that suits it only as `(Bᵀ × Aᵀ)ᵀ` is rewritten so.

use super::stage_operands::Matrix;
use crate::analysis::{AxisAnalysis, Definitions, needs_whole_rows};
use crate::codegen_plan::PROMOTION_BITS;
use crate::ir::*;
use crate::layout::DotShape;
use crate::plan::Plan;
use crate::source::line_number;

const REQUIREMENTS: &str =
    "4 warps or more, 64 rows or more, no batch, and types other than f16 and bf16 only along K";

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    AsWritten,
    Transposed,
}

pub(crate) fn select_wgmma(kernel: &mut Kernel, plan: &Plan) {
    kernel.body.number_ops();
    let (choices, remarks) = choose(kernel, plan);
    kernel.remarks.extend(remarks);
    let single_pieces = single_pieces(kernel);
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let choice = choices.get(op.id()).copied();
            if let OpKind::Dot { uses_wgmma, precision } = &mut op.kind {
                *uses_wgmma = choice.is_some();
                if choice.is_some() && single_pieces.contains(op.results[0]) {
                    *precision = Precision::FastAccum;
                }
            }
            match choice {
                Some(Choice::Transposed) => transpose(op, values, &mut block.ops),
                Some(Choice::AsWritten) | None => block.ops.push(op),
            }
        }
    });
}

/// The promoted dots that start from zero and are one piece long, so have nothing to add it to.
fn single_pieces(kernel: &Kernel) -> ValueMap<()> {
    let (definitions, mut found) =
        (Definitions::new(&kernel.body, &kernel.values), ValueMap::default());
    kernel.body.walk(&mut |op| {
        let shape = op.is_dot().then(|| op.dot_shape(&kernel.values));
        if shape.is_some_and(|shape| shape.is_promoted && shape.k <= PROMOTION_BITS)
            && definitions.is_zero(op.dot().accumulator)
        {
            found.insert(op.result(), ());
        }
    });
    found
}

fn choose(kernel: &Kernel, plan: &Plan) -> (OpMap<Choice>, Vec<String>) {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let (axis_info, may_transpose) =
        (AxisAnalysis::new(kernel, &plan.guess), !needs_whole_rows(kernel));
    let is_row_major = |operand| Matrix::of(operand, &definitions, &axis_info, plan).is_row_major;
    let (mut choices, mut remarks) = (OpMap::default(), Vec::new());
    kernel.body.walk(&mut |op| {
        let shape = op.is_dot().then(|| op.dot_shape(&kernel.values));
        let Some(shape) = shape.filter(|shape| shape.uses_tensor_cores) else { return };
        let transposed = DotShape { m: shape.n, n: shape.m, ..shape };
        if shape.suits_warpgroups(plan.thread_bits, !is_row_major(op.dot().b)) {
            choices.insert(op.id(), Choice::AsWritten);
        } else if may_transpose
            && transposed.suits_warpgroups(plan.thread_bits, is_row_major(op.dot().a))
        {
            choices.insert(op.id(), Choice::Transposed);
        } else {
            let line = line_number(op.at);
            remarks.push(format!(
                "the `dot` on line {line} does not use wgmma, which takes {REQUIREMENTS}"
            ));
        }
    });
    (choices, remarks)
}

fn transpose(dot: Op, values: &mut Values, ops: &mut Vec<Op>) {
    let (DotOperands { a, b, accumulator }, result) = (dot.dot(), dot.result());
    let rank = values.ty(result).shape.rank();
    let axes: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    let [a, b, accumulator] = [a, b, accumulator].map(|tile| {
        let ty = values.ty(tile).with_shape(values.ty(tile).shape.permuted(&axes));
        values.append(ops, OpKind::Permute(axes.clone()), &[tile], ty, dot.at)
    });
    let transposed =
        values.append(ops, dot.kind, &[b, a, accumulator], values.ty(accumulator), dot.at);
    values.pass_name(result, transposed);
    ops.push(Op::new(OpKind::Permute(axes), vec![transposed], vec![result], dot.at));
}
