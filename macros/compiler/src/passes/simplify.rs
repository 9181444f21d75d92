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
    rewrite(kernel, &mut |rewriter, op| {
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
