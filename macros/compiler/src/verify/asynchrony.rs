//! The rules of TMA rings and of `wgmma` waits. `docs/internals/mbarriers.md` says what rests on
//! them.

use super::{Verdict, violation};
use crate::ir::*;

pub(super) fn check(kernel: &Kernel) -> Verdict {
    let rings =
        kernel.buffers.iter().enumerate().filter(|(_, buffer)| buffer.kind == BufferKind::TmaRing);
    for (ring, _) in rings {
        has_both_ends(kernel, ring)?;
    }
    if kernel.stage >= Stage::Scheduled { block(&kernel.body, &[], kernel) } else { Ok(()) }
}

/// One operation of the producer fills a ring, and the consumers wait for it.
fn has_both_ends(kernel: &Kernel, ring: BufferId) -> Verdict {
    let mut issues = 0;
    if let Some(producer) = &kernel.producer {
        producer.walk(&mut |op| {
            issues += u32::from(matches!(op.kind, OpKind::TmaIssue { ring: id, .. } if id == ring))
        });
    }
    if issues != 1 {
        return violation(
            Location(0),
            format!("the producer fills ring {ring} in {issues} places"),
        );
    }
    if !kernel.body.any(&mut |op| op.kind == OpKind::ConsumerWait(ring)) {
        return violation(Location(0), format!("no consumer waits for ring {ring}"));
    }
    Ok(())
}

/// `carried` has the parameters that receive the block's outputs, if it is a loop's body.
fn block(block: &Block, carried: &[Value], kernel: &Kernel) -> Verdict {
    for (position, op) in block.ops.iter().enumerate() {
        match op.kind {
            OpKind::ConsumerWait(ring) => is_released(block, position, ring, carried, kernel)?,
            OpKind::WgmmaWait(pending) => is_long_enough(&block.ops[..position], op, pending)?,
            _ => {
                op.blocks.iter().try_for_each(|inner| self::block(inner, op.carried().1, kernel))?
            }
        }
    }
    Ok(())
}

/// The slot that a wait gives is released once, after its last read: later in the same block, or in
/// the next iteration of the loop that carries it.
fn is_released(
    block: &Block,
    wait: usize,
    ring: BufferId,
    carried: &[Value],
    kernel: &Kernel,
) -> Verdict {
    let (slot, at) = (block.ops[wait].result(), block.ops[wait].at);
    let next = block
        .outputs
        .iter()
        .zip(carried)
        .find(|(output, _)| **output == slot)
        .map(|(_, &param)| param);
    let is_release = |op: &Op| {
        op.kind == OpKind::ConsumerRelease(ring) && (op.slot() == slot || Some(op.slot()) == next)
    };
    let releases: Vec<usize> =
        (0..block.ops.len()).filter(|&position| is_release(&block.ops[position])).collect();
    let [release] = releases[..] else {
        return violation(
            at,
            format!("a slot of ring {ring} is released {} times", releases.len()),
        );
    };
    let before = &block.ops[wait..release.max(wait)];
    let is_own = block.ops[release].slot() == slot;
    let reader = before.iter().rposition(|op| op.is_wgmma() && op.reads(ring, &kernel.values));
    let is_in_flight = reader.is_some_and(|reader| !has_landed(&before[reader + 1..]));
    if is_own && (is_in_flight || block.last_reader(wait, ring, &kernel.values) > release) {
        return violation(at, format!("a slot of ring {ring} is released while it is read"));
    }
    Ok(())
}

/// Whether a wait among the operations that follow a `Wgmma` covers it.
fn has_landed(after: &[Op]) -> bool {
    let mut younger = 0;
    after.iter().any(|op| {
        younger += u32::from(op.is_wgmma());
        matches!(op.kind, OpKind::WgmmaWait(pending) if pending <= younger)
    })
}

/// `wgmma`s end in order, so a wait covers those with at least `pending` younger ones.
fn is_long_enough(before: &[Op], wait: &Op, pending: u32) -> Verdict {
    for accumulator in &wait.operands {
        let since = before.iter().rev().take_while(|op| !op.results.contains(accumulator));
        if since.filter(|op| op.is_wgmma()).count() < pending as usize {
            return violation(
                wait.at,
                format!("%{} may still be in flight after its wait", accumulator.index()),
            );
        }
    }
    Ok(())
}
