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
