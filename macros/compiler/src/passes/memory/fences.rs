//! Places `fence.proxy.async`. TMA and `wgmma` reach shared memory through the async proxy, whose
//! accesses no barrier or mbarrier alone orders after a thread's own. A fence goes:
//!
//! 1. after a thread's writes, if `wgmma` reads anything that threads write;
//! 2. after the wait for a slot that the producer's threads have filled, if `wgmma` reads it;
//! 3. before the release of a slot that threads have read, since TMA will overwrite it. Ahead of a
//!    `wgmma`'s wait, it runs while the `wgmma` does.

use crate::analysis::Definitions;
use crate::codegen_plan::reads_a_from_shared;
use crate::ir::*;

pub(crate) fn place_proxy_fences(kernel: &mut Kernel) {
    let (values, buffers) = (&kernel.values, &kernel.buffers);
    let definitions = Definitions::new(&kernel.body, values);
    let (mut read_by_threads, mut read_by_wgmma) = (Vec::new(), Vec::new());
    // A guest's slots are its host's.
    let channel =
        |id: BufferId| buffers[buffers[id].channel(id)].host.unwrap_or(buffers[id].channel(id));
    kernel.body.walk(&mut |op| {
        let read = op.read_buffers(values).into_iter().map(channel);
        if !op.is_wgmma() {
            return read_by_threads.extend(read);
        }
        read_by_wgmma.extend(read);
        if !reads_a_from_shared(op, &definitions, buffers) {
            read_by_threads.extend(values.buffer(op.dot().a).map(channel));
        }
    });
    let publishes_writes = read_by_wgmma.iter().any(|&id| !buffers[id].is_produced());
    let is_copied = |ring: BufferId| buffers[ring].kind != BufferKind::TmaRing;
    kernel.body.walk_blocks_mut(&mut |block| {
        for op in std::mem::take(&mut block.ops) {
            let fence = Op::bare(OpKind::ProxyFence, op.at);
            match op.kind {
                OpKind::StoreShared(_) | OpKind::CpAsyncWait(_) if publishes_writes => {
                    block.ops.extend([op, fence])
                }
                OpKind::ConsumerWait(ring)
                    if is_copied(ring) && read_by_wgmma.contains(&channel(ring)) =>
                {
                    block.ops.extend([op, fence])
                }
                OpKind::ConsumerRelease(ring)
                    if !is_copied(ring) && read_by_threads.contains(&channel(ring)) =>
                {
                    let reads_nothing = |op: &Op| {
                        matches!(op.kind, OpKind::WgmmaWait { .. } | OpKind::ConsumerRelease(_))
                    };
                    let after = block.ops.iter().rposition(|op| !reads_nothing(op));
                    if after.is_none_or(|after| block.ops[after].kind != OpKind::ProxyFence) {
                        block.ops.insert(after.map_or(0, |after| after + 1), fence);
                    }
                    block.ops.push(op);
                }
                _ => block.ops.push(op),
            }
        }
    });
}
