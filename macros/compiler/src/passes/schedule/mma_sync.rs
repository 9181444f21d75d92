//! Chooses the instructions of each dot that does not use `wgmma`, and schedules its `mma.sync`s.
//!
//! The `cp.async`s that follow such a dot are spread among its steps along K. The first dot of a
//! loop also *prefetches* its operands: each step loads its own fragments, but multiplies those of
//! the step before. So the tensor cores have work at once after the loop's barrier, while every
//! warp waits for its first fragments. That needs:
//!
//! 1. a loop that `cp.async` feeds, and whose body always runs to its end;
//! 2. an accumulator that is carried, and used nowhere else;
//! 3. both operands in shared memory;
//! 4. no more than one matrix of a batch in each warp.

use crate::ir::*;

pub(crate) fn schedule_mma_sync(kernel: &mut Kernel) {
    if !kernel.body.any(&mut |op| matches!(op.kind, OpKind::Dot { .. })) {
        return;
    }
    let (values, uses) = (&kernel.values, kernel.body.count_uses(&kernel.values));
    let mut prefetching = ValueMap::default();
    kernel.body.walk(&mut |op| {
        if let Some(dot) = prefetching_dot(op, values, &uses) {
            prefetching.insert(dot.result(), ());
        }
    });
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut copies = 0;
        for op in block.ops.iter_mut().rev() {
            if let OpKind::Dot { precision, .. } = op.kind {
                let prefetches = prefetching.contains(op.result());
                op.kind = match op.dot_shape(values).uses_tensor_cores {
                    true => OpKind::MmaSync { precision, prefetches, copies },
                    false => OpKind::FmaDot,
                };
            }
            copies = if op.is_cp_async() { copies + 1 } else { 0 };
        }
    });
}

fn prefetching_dot<'a>(op: &'a Op, values: &Values, uses: &[u32]) -> Option<&'a Op> {
    let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
    let dot = body.ops.iter().find(|inner| inner.is_dot())?;
    let (DotOperands { a, b, accumulator }, shape) = (dot.dot(), dot.dot_shape(values));
    let carried = op.carried().1.iter().position(|&param| param == accumulator)?;
    let registers = dot.layout().register_mask(values.ty(accumulator).shape.bits());
    let can_prefetch = body.ops.iter().any(|op| op.kind == OpKind::CpAsyncCommit)
        && body.is_straight()
        && body.outputs[carried] == dot.result()
        && [accumulator, dot.result()].iter().all(|value| uses[value.index()] == 1)
        && [a, b].iter().all(|&operand| values.buffer(operand).is_some())
        && registers >> (shape.m + shape.n) == 0;
    can_prefetch.then_some(dot)
}
