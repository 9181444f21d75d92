//! Moves operations earlier: out of loops, and out of the way.

use crate::ir::*;

const MAX_DISTANCE: usize = 256;

/// Moves what a loop computes afresh each time, with the same result, to before the loop.
pub(super) fn hoist_invariants(kernel: &mut Kernel) {
    // A value is only ever tested by the innermost loop that still holds it.
    let mut varies_in: ValueMap<Option<Label>> = ValueMap::default();
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            if op.is_loop() {
                let label = op.label();
                let body = &mut op.blocks[0];
                body.params.iter().for_each(|&param| _ = varies_in.insert(param, label));
                for inner in std::mem::take(&mut body.ops) {
                    let varies =
                        inner.operands.iter().any(|&value| varies_in.get(value) == Some(&label));
                    if varies || !inner.is_pure() {
                        inner
                            .results
                            .iter()
                            .for_each(|&result| _ = varies_in.insert(result, label));
                        body.ops.push(inner);
                    } else {
                        block.ops.push(inner);
                    }
                }
            }
            block.ops.push(op);
        }
    });
}

/// Moves each scalar assertion up past the loads and maths before it. Its branch would otherwise
/// cut them off from what follows, and ptxas schedules and saves registers only between branches.
pub(super) fn hoist_assertions(kernel: &mut Kernel) {
    let values = &kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut settled = 0;
        for position in 0..block.ops.len() {
            let op = &block.ops[position];
            let is_scalar = |op: &Op| {
                op.operands.iter().chain(&op.results).all(|&value| !values.is_tile(value))
            };
            let is_silent =
                |op: &Op| !op.is_control() && !op.any(&mut |op| super::dead_code::has_effect(op));
            if !(matches!(op.kind, OpKind::Assert(_)) && is_scalar(op)) {
                settled = if is_silent(op) { settled } else { position + 1 };
                continue;
            }
            let (mut moved, mut wanted) = (vec![position], op.operands.clone());
            for (earlier, op) in block.ops[..position].iter().enumerate().skip(settled).rev() {
                if op.results.iter().any(|result| wanted.contains(result)) {
                    wanted.extend(&op.operands);
                    moved.push(earlier);
                }
            }
            if moved[1..]
                .iter()
                .all(|&feeder| block.ops[feeder].is_pure() && is_scalar(&block.ops[feeder]))
            {
                for &from in moved.iter().rev() {
                    block.ops[settled..=from].rotate_right(1);
                    settled += 1;
                }
            } else {
                settled = position + 1;
            }
            // Beyond this the search would take time out of proportion.
            settled = settled.max(position.saturating_sub(MAX_DISTANCE));
        }
    });
}
