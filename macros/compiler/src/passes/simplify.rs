//! Folds constants, merges equal expressions, and adds to a product in the product itself.

use super::rewriter::{Rewriter, rewrite};
use crate::ir::*;

pub(super) fn simplify(kernel: &mut Kernel) {
    let uses = kernel.body.count_uses(&kernel.values);
    let mut fusible = ValueMap::default();
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut products = Vec::new();
        for op in &block.ops {
            match op.kind {
                OpKind::Dot { .. } if uses[op.results[0].index()] == 1 => {
                    products.push(op.results[0])
                }
                OpKind::Map(ElementOp::Add)
                    if let Some(side) = op.operands.iter().rposition(|v| products.contains(v)) =>
                {
                    fusible.insert(op.results[0], side);
                }
                _ => {}
            }
        }
    });
    let fast_math = kernel.options.fast_math;
    rewrite(kernel, &mut |rewriter, mut op| {
        if fast_math && op.kind == OpKind::Map(ElementOp::Mul) {
            merge_factors(rewriter, &mut op.operands);
        }
        let side = op.results.first().and_then(|&sum| fusible.get(sum));
        match side.and_then(|&side| accumulate(rewriter, op.operands[side], op.operands[1 - side]))
        {
            Some(sum) => rewriter.replace(op.results[0], sum),
            None => rewriter.keep(op),
        }
    });
}

/// `product + addend` as one `dot`, if the product starts from zero.
fn accumulate(rewriter: &mut Rewriter, product: Value, addend: Value) -> Option<Value> {
    let dot = rewriter.expression(product).filter(|dot| matches!(dot.kind, OpKind::Dot { .. }))?;
    let start = rewriter.expression(rewriter.unrepeated(dot.operands[2]))?;
    (start.kind == OpKind::Constant(0)).then(|| {
        let addend = rewriter.broadcast(addend, dot.ty.shape);
        rewriter.make(dot.kind.clone(), &[dot.operands[0], dot.operands[1], addend], dot.ty)
    })
}

/// `tile * a * b` as `tile * (a * b)`, for scalars `a` and `b`.
fn merge_factors(rewriter: &mut Rewriter, operands: &mut [Value]) {
    let is_factor = |value| rewriter.ty(value) == Type::scalar(Element::F32);
    if let Some(inner) =
        rewriter.expression(operands[0]).filter(|inner| inner.kind == OpKind::Map(ElementOp::Mul))
        && rewriter.values.is_tile(inner.operands[0])
        && is_factor(inner.operands[1])
        && is_factor(operands[1])
    {
        operands[0] = inner.operands[0];
        operands[1] = rewriter.map(ElementOp::Mul, &[inner.operands[1], operands[1]]);
    }
}
