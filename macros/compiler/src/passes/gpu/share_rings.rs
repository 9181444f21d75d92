//! Lets loads that take turns use one ring: those of two loops in a row, or of a branch's two arms.
//!
//! A *guest* has no slots or mbarriers of its own, and takes the next slot of its *host*. The loads
//! of one host:
//!
//! 1. have one kind of producer, and slots of one size;
//! 2. stand in different blocks, each with a `wgmma`. No dot stays in flight from one such block into
//!    another, and the scheduler moves nothing between them;
//! 3. are not made between another's wait and its last read.
//!
//! So the consumers have released one load's slots before they wait for another's.

use std::ops::RangeInclusive;

use super::copy_rings::SMALL_BYTES;
use crate::ir::*;

/// A channel, as the consumers use it.
struct Tenancy {
    ring: BufferId,
    /// The first operation of its block.
    block: OpId,
    /// From its wait to its last read.
    span: RangeInclusive<OpId>,
    is_repeated: bool,
}

pub(crate) fn share_rings(kernel: &mut Kernel) {
    kernel.body.number_ops();
    let mut tenancies = Vec::new();
    survey(&kernel.body, false, kernel, &mut tenancies);
    // Only a ring that is filled in a loop has slots to spare.
    tenancies.sort_by_key(|tenancy| !tenancy.is_repeated);
    let mut groups: Vec<Vec<Tenancy>> = Vec::new();
    for guest in tenancies {
        let kind = |ring: BufferId| {
            (kernel.buffers[ring].kind == BufferKind::TmaRing, kernel.buffers[ring].slot_bytes())
        };
        let takes_turns = |other: &Tenancy| {
            kind(other.ring) == kind(guest.ring)
                && other.block != guest.block
                && (other.span.end() < guest.span.start() || guest.span.end() < other.span.start())
        };
        match groups.iter_mut().find(|group| group.iter().all(takes_turns)) {
            Some(group) => {
                kernel.buffers[guest.ring].host = Some(group[0].ring);
                group.push(guest);
            }
            None if guest.is_repeated => groups.push(vec![guest]),
            None => {}
        }
    }
}

fn survey(block: &Block, is_repeated: bool, kernel: &Kernel, found: &mut Vec<Tenancy>) {
    let has_wgmma = block.ops.iter().any(Op::is_wgmma);
    for op in &block.ops {
        op.blocks
            .iter()
            .for_each(|inner| survey(inner, is_repeated || op.is_loop(), kernel, found));
        // Small copies may carry others on their mbarriers.
        if let OpKind::ConsumerWait(ring) = op.kind
            && has_wgmma
            && kernel.buffers[ring].slot_bytes() > SMALL_BYTES
        {
            let reads = |op: &Op| {
                let read = op.read_buffers(&kernel.values);
                read.into_iter().any(|id| kernel.buffers[id].channel(id) == ring)
            };
            let reader = block.ops.iter().rfind(|op| op.any(&mut |op| reads(op))).unwrap_or(op);
            let mut end = reader.id();
            reader.blocks.iter().for_each(|inner| inner.walk(&mut |op| end = op.id()));
            found.push(Tenancy {
                ring,
                block: block.ops[0].id(),
                span: op.id()..=end,
                is_repeated,
            });
        }
    }
}
