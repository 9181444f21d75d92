//! Moves tiles of indices past the loops of dots that do not use them.
//!
//! A gather before a loop and a scatter after it often share their indices. Once the producer has
//! the gather, those would only take registers from the loop.

use crate::ir::*;

pub(crate) fn sink_indices(kernel: &mut Kernel) {
    let values = &kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for position in (0..block.ops.len()).rev() {
            if block.ops[position].is_loop() && block.ops[position].any(&mut |op| op.is_dot()) {
                sink_past(&mut block.ops, position, values);
            }
        }
    });
}

fn sink_past(ops: &mut Vec<Op>, position: usize, values: &Values) {
    // These need no tile from memory or from a loop, so moving them keeps no other tile alive.
    let mut indices = ValueMap::default();
    for op in &ops[..position] {
        let is_known = |&value: &Value| !values.is_tile(value) || indices.contains(value);
        if op.kind.is_pointwise() && values.is_tile(op.result()) && op.operands.iter().all(is_known)
        {
            indices.insert(op.result(), ());
        }
    }
    let after = ops.split_off(position + 1);
    let (mut kept, mut sunk) = (Vec::new(), Vec::new());
    for op in ops.drain(..).rev() {
        if op.results.first().is_some_and(|&result| indices.contains(result)) {
            sunk.push(op);
        } else {
            op.each_use(&mut |value| _ = indices.remove(value));
            kept.push(op);
        }
    }
    ops.extend(kept.into_iter().rev().chain(sunk.into_iter().rev()).chain(after));
}
