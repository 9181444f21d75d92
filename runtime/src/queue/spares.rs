//! Scratch memory that a stream keeps for its next job.
//!
//! The driver's pool gives free memory back at each synchronisation, and mapping it again takes
//! longer than most launches.

use std::sync::Mutex;

use crate::cuda::Gpu;
use crate::error::Result;
use crate::sync::lock;

const MAX_BLOCKS: usize = 16;
const MAX_BYTES: usize = 512 << 20;

/// Addresses and sizes, the oldest first. The stream follows every use of them.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<(u64, usize)>>);

impl Spares {
    /// The size that a request is rounded up to, so that a growing job seldom needs a new block.
    pub(super) fn capacity(bytes: usize) -> usize {
        bytes.next_multiple_of((1 << bytes.max(1).ilog2() >> 2).max(1 << 12))
    }

    pub(super) fn take(&self, capacity: usize) -> Option<u64> {
        let mut blocks = lock(&self.0);
        let position = blocks.iter().rposition(|&(_, bytes)| bytes == capacity)?;
        Some(blocks.remove(position).0)
    }

    /// # Safety
    /// As for [`Gpu::free`].
    pub(super) unsafe fn keep(&self, gpu: &Gpu, address: u64, capacity: usize) -> Result<()> {
        lock(&self.0).push((address, capacity));
        self.trim(gpu, MAX_BYTES)
    }

    /// Frees the oldest blocks, until no more than `limit` bytes are kept.
    pub(super) fn trim(&self, gpu: &Gpu, limit: usize) -> Result<()> {
        let mut blocks = lock(&self.0);
        while blocks.len() > MAX_BLOCKS || blocks.iter().map(|block| block.1).sum::<usize>() > limit
        {
            // SAFETY: the promise of `keep`'s caller.
            unsafe { gpu.free(blocks.remove(0).0) }?;
        }
        Ok(())
    }
}
