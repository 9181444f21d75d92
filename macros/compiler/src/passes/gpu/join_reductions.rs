//! Has the threads meet once for the reductions of a tile's pieces, and not once for each.
//!
//! ```text
//! reduce(a) + reduce(b)        reduce(within_threads(a) + within_threads(b))
//! ```
//!
//! It applies where the same threads lie along the axis in both pieces.

use crate::ir::*;
use crate::layout::{Layout, mask_of};
use crate::plan::Plan;

pub(crate) fn join_reductions(kernel: &mut Kernel, plan: &Plan) {
    if !kernel.body.any(&mut |op| is_of_piece(op)) {
        return;
    }
    let (uses, values) = (kernel.body.count_uses(&kernel.values), &mut kernel.values);
    kernel.body.walk_blocks_mut(&mut |block| {
        // Where each reduction is that may be joined with that of another piece.
        let mut positions = ValueMap::<usize>::default();
        for mut op in std::mem::take(&mut block.ops) {
            let mut can_join = is_of_piece(&op);
            if let (&OpKind::Map(map), &[a, b]) = (&op.kind, &op.operands[..])
                && let (Some(&first), Some(&second)) = (positions.get(a), positions.get(b))
                && let pair = [&block.ops[first], &block.ops[second]]
                && is_of_piece(pair[1])
                && pair.iter().all(|each| each.combiner() == Some(map))
                && let [ours, theirs] = pair.map(|each| threads_along(each, values, plan))
                && ours == theirs
            {
                let (model, total) = (pair[0].clone(), op.result());
                set_part(&mut block.ops[first], Part::WithinThreads);
                set_part(&mut block.ops[second], Part::WithinThreads);
                op.results[0] = values.twin(total);
                let shares = op.result();
                block.ops.push(op);
                op = across_threads(model, &ours, [shares, total], values, &mut block.ops);
                can_join = true;
            }
            if can_join && uses[op.result().index()] == 1 {
                positions.insert(op.result(), block.ops.len());
            }
            block.ops.push(op);
        }
        block.ops.iter_mut().filter(|op| is_of_piece(op)).for_each(|op| set_part(op, Part::Whole));
    });
}

fn is_of_piece(op: &Op) -> bool {
    matches!(op.kind, OpKind::Reduce { part: Part::Piece, .. })
}

fn axis_of(reduction: &Op) -> usize {
    let OpKind::Reduce { axis, .. } = reduction.kind else { unreachable!("it is a reduction") };
    axis
}

fn set_part(reduction: &mut Op, part: Part) {
    reduction.kind = OpKind::Reduce { axis: axis_of(reduction), part };
}

/// The thread bits along a reduction's axis.
fn threads_along(reduction: &Op, values: &Values, plan: &Plan) -> Vec<u32> {
    let along = values.ty(reduction.source()).shape.axis_bits(axis_of(reduction));
    reduction.layout().threads_along(0..plan.thread_bits, mask_of(along))
}

/// A reduction like `model` that makes `total` of the `threads`' `shares`. It reads those as a tile
/// with one element for each of the threads, so it is whole, and may yet be deferred.
fn across_threads(
    mut model: Op,
    threads: &[u32],
    [shares, total]: [Value; 2],
    values: &mut Values,
    ops: &mut Vec<Op>,
) -> Op {
    let (axis, ty, at) = (axis_of(&model), values.ty(model.source()), model.at);
    let with_bits = |bits: usize| {
        ty.with_shape(ty.shape.with_side(axis, 1 << bits).expect("it is no larger than a piece"))
    };
    let kept = match values.is_tile(shares) {
        true => values.append(ops, OpKind::Reshape, &[shares], with_bits(0), at),
        false => shares,
    };
    let tile = values.append(ops, OpKind::Broadcast, &[kept], with_bits(threads.len()), at);
    let along = ty.shape.axis_bits(axis);
    let bits =
        model.layout().element_bits().into_iter().zip(0..).map(|(bit, thread)| {
            match threads.iter().position(|&each| each == thread) {
                Some(position) => Some(along.start + position as u32),
                None if bit? < along.start => bit,
                None => Some(bit? - along.len() as u32 + threads.len() as u32),
            }
        });
    model.blocks[0].refresh(values, &mut ValueMap::default());
    set_part(&mut model, Part::Whole);
    Op { operands: vec![tile], results: vec![total], layout: Some(Layout::new(bits)), ..model }
}
