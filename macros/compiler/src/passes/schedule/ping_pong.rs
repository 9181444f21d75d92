//! Keeps ping-pong from deadlock. Two warpgroups take turns between a `PingPongWait` and its
//! `PingPongArrive`, so nothing there may need them both.

use crate::ir::*;

/// Barriers are placed after the schedule, so only now is it known which loops have them.
pub(crate) fn drop_blocked_ping_pong(kernel: &mut Kernel) {
    let is_ping_pong = |op: &Op| matches!(op.kind, OpKind::PingPongWait | OpKind::PingPongArrive);
    let blocks = |op: &Op| {
        op.any(&mut |op| !op.scratch.is_empty()) || op.may_have(Effects::BARRIER | Effects::ASSERTS)
    };
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut turns = block.ops.split(is_ping_pong).skip(1).step_by(2);
        if turns.any(|turn| turn.iter().any(blocks)) {
            block.ops.retain(|op| !is_ping_pong(op));
        }
    });
}
