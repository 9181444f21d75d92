//! Places `fence.proxy.async`. TMA and `wgmma` reach shared memory through the async proxy, whose
//! accesses no barrier or mbarrier alone orders after a thread's own. A fence goes:
//!
//! 1. after a thread's writes, if `wgmma` reads anything that threads write;
//! 2. before the release of a slot that threads have read, since TMA will overwrite it. Ahead of a
//!    `wgmma`'s wait, it runs while the `wgmma` does.

use crate::analysis::Definitions;
use crate::codegen_plan::reads_a_from_shared;
use crate::ir::*;

pub(crate) fn place_proxy_fences(kernel: &mut Kernel) {
    let (values, buffers) = (&kernel.values, &kernel.buffers);
    let definitions = Definitions::new(&kernel.body, values);
    let (mut read_by_threads, mut publishes_writes) = (Vec::new(), false);
    kernel.body.walk(&mut |op| {
        let read = op.read_buffers(values);
        if !op.is_wgmma() {
            return read_by_threads.extend(read);
        }
        publishes_writes |= read.iter().any(|&id| buffers[id].kind != BufferKind::TmaRing);
        if !reads_a_from_shared(op, &definitions, buffers) {
            read_by_threads.extend(values.buffer(op.dot().a));
        }
    });
    kernel.body.walk_blocks_mut(&mut |block| {
        for op in std::mem::take(&mut block.ops) {
            let fence = Op::bare(OpKind::ProxyFence, op.at);
            match op.kind {
                OpKind::StoreShared(_) | OpKind::CpAsyncWait(_) if publishes_writes => {
                    block.ops.extend([op, fence])
                }
                OpKind::ConsumerRelease(ring) if read_by_threads.contains(&ring) => {
                    let reads_nothing = |op: &Op| {
                        matches!(op.kind, OpKind::WgmmaWait(_) | OpKind::ConsumerRelease(_))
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
