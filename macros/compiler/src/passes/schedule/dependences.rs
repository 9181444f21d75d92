//! What must come before what, in a straight run of operations.

use crate::ir::*;

/// Whether nothing moves past it: it may leave its block, or has a schedule of its own.
pub(super) fn is_fence(op: &Op) -> bool {
    op.kind == OpKind::ProducerDone
        || op.can_be_left()
        || op.blocks.iter().any(|inner| inner.any(&mut |op| op.is_wgmma()))
        || op.any(&mut |op| op.label().is_some())
}

/// For each of `ops`, the earlier ones that it depends on, in order:
///
/// 1. those that make its operands, or write a buffer that it reads;
/// 2. if it has an effect that others could see, the last such operation;
/// 3. if it loads, the last assertion, on which its safety may rest;
/// 4. if it asserts, the waits for the producer, whose loads must land before a block stops.
pub(super) fn dependences(ops: &[Op], kernel: &Kernel) -> Vec<Vec<usize>> {
    let (mut makers, mut writers) = (ValueMap::default(), vec![None; kernel.buffers.len()]);
    let (mut last_effect, mut last_assertion, mut waits) = (None, None, Vec::new());
    let mut all = Vec::with_capacity(ops.len());
    for (position, op) in ops.iter().enumerate() {
        let mut own = Vec::new();
        op.each_use(&mut |value| {
            own.extend(makers.get(value).copied());
            own.extend(kernel.values.buffer(value).and_then(|id| writers[id]));
        });
        let waits_for_producer = op.any(&mut |op| matches!(op.kind, OpKind::ConsumerWait(_)));
        if waits_for_producer || op.may_have(Effects::READS_GLOBAL) {
            own.extend(last_assertion);
        }
        if op.may_have(Effects::ASSERTS) {
            own.append(&mut waits);
            last_assertion = Some(position);
        } else if waits_for_producer {
            waits.push(position);
        }
        if op.any(&mut |op| keeps_its_order(op, kernel)) {
            own.extend(last_effect.replace(position));
        }
        op.any(&mut |op| {
            if let OpKind::StoreShared(id) = op.kind {
                writers[id] = Some(position);
            }
            false
        });
        if op.kind == OpKind::Barrier {
            // It is here that the threads' own copies become readable.
            let rings = writers.iter_mut().zip(&kernel.buffers);
            rings
                .filter(|(_, ring)| ring.kind == BufferKind::CpAsyncRing)
                .for_each(|(writer, _)| *writer = Some(position));
        }
        op.results.iter().for_each(|&result| _ = makers.insert(result, position));
        own.sort_unstable();
        own.dedup();
        all.push(own);
    }
    all
}

fn keeps_its_order(op: &Op, kernel: &Kernel) -> bool {
    let seen = Effects::WRITES_GLOBAL | Effects::FAULTS | Effects::ASSERTS | Effects::PRINTS;
    op.effects().any_of(seen | Effects::BARRIER)
        || op.is_cp_async()
        || matches!(op.kind, OpKind::CpAsyncCommit | OpKind::CpAsyncWait(_))
        || op.argument().is_some_and(|argument| kernel.arguments[argument].kind.is_writable())
}
