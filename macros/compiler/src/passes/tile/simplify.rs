//! Folds constants, merges equal expressions, and makes a dot's addend its accumulator.

use super::addends::sink_addends;
use super::choices::split_on_choices;
use super::counting::count_loops;
use super::exits::flatten_exits;
use super::induction::expose_inductions;
use super::ranges::narrow_ranges;
use super::rewriter::{Rewriter, rewrite};
use super::widths::widen_positions;
use crate::ir::*;
use crate::passes::tidy;

pub(crate) fn simplify(kernel: &mut Kernel) {
    flatten_exits(kernel);
    fold_and_merge(kernel);
    tidy(kernel);
    if count_loops(kernel) | expose_inductions(kernel) {
        fold_and_merge(kernel);
        tidy(kernel);
    }
    if narrow_ranges(kernel) {
        fold_and_merge(kernel);
        tidy(kernel);
    }
    // Twice, for a choice of each operand.
    for _ in 0..2 {
        if split_on_choices(kernel) {
            fold_and_merge(kernel);
            tidy(kernel);
        }
    }
    if widen_positions(kernel) {
        tidy(kernel);
    }
    sink_addends(kernel);
}

fn fold_and_merge(kernel: &mut Kernel) {
    let uses = kernel.body.count_uses(&kernel.values);
    let (arguments, mut fusible) = (&kernel.arguments, ValueMap::default());
    kernel.body.walk_blocks_mut(&mut |block| {
        let (mut dots, mut streamed) = (Vec::new(), Vec::new());
        for op in &block.ops {
            match op.kind {
                OpKind::Dot { .. } if uses[op.result().index()] == 1 => dots.push(op.result()),
                // A dot that starts from a tile which its loop loads could not start an iteration early.
                OpKind::Place(Access { argument, action: Action::Load, .. }, _)
                    if !block.params.is_empty() && !arguments[argument].kind.is_writable() =>
                {
                    streamed.push(op.result())
                }
                _ if (op.kind.is_view() || op.kind == OpKind::Cast)
                    && streamed.contains(&op.source()) =>
                {
                    streamed.push(op.result())
                }
                OpKind::Map(ElementOp::Add)
                    if let Some(side) = op.operands.iter().rposition(|v| dots.contains(v))
                        && !streamed.contains(&op.operands[1 - side]) =>
                {
                    fusible.insert(op.result(), side);
                }
                _ => {}
            }
        }
    });
    rewrite(kernel, &mut |rewriter, op| {
        let side = op.results.first().and_then(|&sum| fusible.get(sum));
        match side.and_then(|&side| accumulate(rewriter, op.operands[side], op.operands[1 - side]))
        {
            Some(sum) => rewriter.replace(op.result(), sum),
            None => rewriter.keep(op),
        }
    });
}

/// `product + addend` as one `dot`, if the product starts from zero.
fn accumulate(rewriter: &mut Rewriter, product: Value, addend: Value) -> Option<Value> {
    let dot = rewriter.expression(product).filter(|dot| matches!(dot.kind, OpKind::Dot { .. }))?;
    let [a, b, accumulator] = dot.operands[..] else { return None };
    let start = rewriter.expression(rewriter.unrepeated(accumulator))?;
    (start.kind == OpKind::Constant(0)).then(|| {
        let addend = rewriter.broadcast(addend, dot.ty.shape);
        rewriter.make(dot.kind.clone(), &[a, b, addend], dot.ty)
    })
}
