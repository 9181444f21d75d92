//! Keeps a running sum apart in each thread, and adds the threads' shares after the loop.
//!
//! It applies to `total += tile.sum_axis(..)` from zero and, under `fast_math`, to
//! `total = total * factor + ..` where nothing is negative, so that no share can overflow unless
//! the total does. It saves shuffles, and often a barrier, on each iteration.

use crate::analysis::{Definitions, may_be_negative};
use crate::ir::*;

pub(crate) fn defer_sums(kernel: &mut Kernel) {
    let has_sum =
        |op: &Op| op.is_loop() && op.any(&mut |inner| inner.combiner() == Some(ElementOp::Add));
    if !kernel.body.any(&mut |op| has_sum(op)) {
        return;
    }
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let uses = kernel.body.count_uses(&kernel.values);
    let negative = kernel.options.fast_math.then(|| may_be_negative(kernel));
    let (mut finishers, mut partial) = (ValueMap::default(), ValueMap::default());
    kernel.body.walk(&mut |op| {
        for (carried, &result) in op.results.iter().enumerate() {
            let can_distribute = negative.as_ref().is_some_and(|set| !set.contains(result));
            if let Some(sum) = running_sum(op, carried, &definitions, &uses, can_distribute) {
                partial.insert(sum.result(), ());
                finishers.insert(result, sum.clone());
            }
        }
    });
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let mut after = Vec::new();
            for result in &mut op.results {
                if let OpKind::Reduce { part, .. } = &mut op.kind
                    && partial.contains(*result)
                {
                    *part = Part::WithinThreads;
                }
                if let Some(sum) = finishers.remove(*result) {
                    let total = std::mem::replace(result, values.twin(*result));
                    finish(sum, *result, total, values, &mut after);
                }
            }
            block.ops.push(op);
            block.ops.extend(after);
        }
    });
}

/// The reduction that a counted loop adds to one carried value, if nothing else there sees either.
fn running_sum<'a>(
    op: &Op,
    carried: usize,
    definitions: &Definitions<'a>,
    uses: &[u32],
    can_distribute: bool,
) -> Option<&'a Op> {
    let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
    let is_straight = body.is_straight();
    let (start, param) = (op.carried().0[carried], op.carried().1[carried]);
    let only = |value: Value| definitions.op(value).filter(|_| uses[value.index()] == 1);
    let update = only(*body.outputs.get(carried)?)?;
    let sum = only(match (&update.kind, &update.operands[..]) {
        (OpKind::Map(ElementOp::Add), terms) => {
            terms[1 - terms.iter().position(|&term| term == param)?]
        }
        // A product that `fast_math` left unfused must round as it is written.
        (OpKind::Map(ElementOp::MulAdd), &[a, b, sum])
            if can_distribute && [a, b].contains(&param) =>
        {
            sum
        }
        _ => return None,
    })?;
    let is_whole_sum = matches!(sum.kind, OpKind::Reduce { part: Part::Whole, .. })
        && sum.combiner() == Some(ElementOp::Add);
    (is_straight && is_whole_sum && uses[param.index()] == 1 && definitions.is_zero(start))
        .then_some(sum)
}

/// Appends what makes `total` of the threads' `shares`, which `sum` left apart.
fn finish(mut sum: Op, shares: Value, total: Value, values: &mut Values, ops: &mut Vec<Op>) {
    let OpKind::Reduce { axis, .. } = sum.kind else { return };
    let whole = values.ty(sum.source());
    let sides = (0..whole.shape.rank())
        .map(|each| if each == axis { 0 } else { whole.shape.side_bits(each) });
    let kept = match values.is_tile(shares) {
        true => values.append(
            ops,
            OpKind::Reshape,
            &[shares],
            whole.with_shape(Shape::from_bits(sides)),
            sum.at,
        ),
        false => shares,
    };
    sum.operands = vec![values.append(ops, OpKind::Broadcast, &[kept], whole, sum.at)];
    sum.blocks[0].refresh(values, &mut ValueMap::default());
    ops.push(Op {
        kind: OpKind::Reduce { axis, part: Part::AcrossThreads },
        results: vec![total],
        ..sum
    });
}
