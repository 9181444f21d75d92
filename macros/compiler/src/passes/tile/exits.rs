//! Writes every conditional exit as an early one, so that other passes see the rest as straight code.
//!
//! ```text
//! if c { A } else { break }      if c {} else { break }; A
//! ```

use crate::ir::*;

pub(super) fn flatten_exits(kernel: &mut Kernel) {
    let mut replacements = ValueMap::default();
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let stays = |arm: usize| op.blocks[arm].exit == Exit::Yield;
            if op.kind != OpKind::If || stays(0) == stays(1) {
                block.ops.push(op);
                continue;
            }
            let arm = usize::from(stays(1));
            let staying = std::mem::take(&mut op.blocks[arm]);
            for (result, output) in op.results.drain(..).zip(staying.outputs) {
                replacements.insert(result, replacements.resolve(output));
            }
            block.ops.push(op);
            block.ops.extend(staying.ops);
        }
    });
    kernel.body.substitute(&replacements);
}
