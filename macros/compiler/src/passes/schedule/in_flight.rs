//! Makes a schedule's waits part of the data flow. Each `wgmma` gives an accumulator that is in
//! flight, and its wait gives the value that everything later uses, so no use can come before its
//! wait.

use crate::ir::*;

pub(super) fn thread_accumulators(kernel: &mut Kernel) {
    thread(&mut kernel.body, &mut kernel.values, &mut ValueMap::default());
}

/// A wait is always in the block that defines its operand, so `awaited` needs no scopes.
fn thread(block: &mut Block, values: &mut Values, awaited: &mut ValueMap<Value>) {
    for op in &mut block.ops {
        awaited.resolve_all(&mut op.operands);
        op.blocks.iter_mut().for_each(|inner| thread(inner, values, awaited));
        match op.kind {
            OpKind::Dot { precision, uses_wgmma: true } => {
                op.kind = OpKind::Wgmma { precision };
                values[op.result()].space = Space::InFlight;
            }
            OpKind::WgmmaWait(_) => {
                for &accumulator in &op.operands {
                    let ready = values.twin(accumulator);
                    values[ready].space = Space::Registers;
                    awaited.insert(accumulator, ready);
                    op.results.push(ready);
                }
            }
            _ if op.kind.is_view() => values[op.result()].space = values[op.source()].space,
            _ => {}
        }
    }
    awaited.resolve_all(&mut block.outputs);
}
