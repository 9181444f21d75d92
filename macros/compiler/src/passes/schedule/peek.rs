//! Shortens the gap between two iterations of a loop that awaits each `wgmma` as soon as it has
//! started it. The tests of the next slots' mbarriers then run under the last maths.

use crate::ir::*;

/// With fewer, the next slot is seldom full yet.
const MIN_SLOTS: u32 = 3;

pub(super) fn peek_at_next_slots(kernel: &mut Kernel) {
    let (values, buffers) = (&kernel.values, &kernel.buffers);
    let is_awaited_at_once = |op: &Op| match op.kind {
        OpKind::Strips { .. } => op.body().ops.iter().any(Op::is_wgmma),
        _ => op.is_wgmma() && op.dot_shape(values).is_promoted,
    };
    kernel.body.walk_mut(&mut |op| {
        if !op.is_loop() || !op.body().ops.iter().any(is_awaited_at_once) {
            return;
        }
        let (ops, at) = (&mut op.blocks[0].ops, op.at);
        let peek = |op: &Op| match op.kind {
            OpKind::ConsumerWait(ring) if buffers[ring].slots >= MIN_SLOTS => {
                Some(Op::bare(OpKind::ConsumerPeek(ring), at))
            }
            _ => None,
        };
        let peeks: Vec<Op> = ops.iter().filter_map(peek).collect();
        if let Some(last) = ops.iter().rposition(|op| matches!(op.kind, OpKind::ConsumerRelease(_)))
        {
            ops.splice(last + 1..last + 1, peeks);
        }
    });
}
