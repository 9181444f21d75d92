//! Loop-invariant code motion.

use crate::ir::*;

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
                    let mut varies = false;
                    let can_move = inner.is_pure() || is_pure_choice(&inner, &kernel.values);
                    if can_move {
                        inner.each_use(&mut |value| varies |= varies_in.get(value) == Some(&label));
                    }
                    if varies || !can_move {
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

/// Whether it is an `if` that only computes scalars.
fn is_pure_choice(op: &Op, values: &Values) -> bool {
    let is_pure = |arm: &Block| arm.exit == Exit::Yield && arm.ops.iter().all(Op::is_pure);
    op.kind == OpKind::If
        && op.blocks.iter().all(is_pure)
        && !op.results.iter().any(|&result| values.is_tile(result))
}
