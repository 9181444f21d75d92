//! Copies of ordinary host memory, by way of a card's few chunks of pinned memory.
//!
//! The driver's own staging may wait for the stream, and is as slow as one thread's `memcpy`.

use std::sync::Mutex;

use super::{Direction, Fence, Gpu, Transfer};
use crate::error::Result;
use crate::sync::{lock, map_on_threads};

const CHUNK_BYTES: usize = 2 << 20;
/// Chunks are never freed, which would stall the GPU.
const MOST_CHUNKS: usize = 32;
/// The least work that is worth starting a thread for.
const SHARE_BYTES: usize = 2 * CHUNK_BYTES;
const MOST_THREADS: usize = 8;
/// Each piece of a chunk starts on a cache line.
const ALIGNMENT: usize = 64;

#[derive(Default)]
pub(crate) struct Staging(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// Those that no thread holds, the one used longest ago first.
    chunks: Vec<Chunk>,
    made: usize,
}

struct Chunk {
    host: usize,
    /// Copies on this stream may still use this many bytes, until the fence is passed.
    stream: usize,
    used: usize,
    fence: Option<Fence>,
}

impl Chunk {
    fn is_idle(&self) -> bool {
        self.fence.as_ref().is_none_or(|fence| matches!(fence.is_passed(), Ok(true)))
    }
}

impl Staging {
    /// Returns once it has done with the host's range. A copy to the device may run later; one to
    /// the host waits for all work so far.
    ///
    /// # Safety
    /// The host's range must be valid now, and the device's until the copy has run. Nothing else
    /// may use the destination, or write to the source. The stream must not be capturing.
    pub(crate) unsafe fn transfer(&self, gpu: &Gpu, whole: Transfer) -> Result<()> {
        let threads = (whole.bytes / SHARE_BYTES).clamp(1, MOST_THREADS);
        match (whole.direction, threads) {
            // SAFETY: the caller's promise.
            (Direction::ToHost, 1) => return unsafe { gpu.transfer(whole) },
            // No thread should hold a chunk while kernels run.
            (Direction::ToHost, _) => gpu.finish()?,
            (Direction::ToDevice, _) => {}
        }
        let run = |share: &Transfer| {
            // SAFETY: the caller's promise, and the pieces are apart.
            split(*share, CHUNK_BYTES).try_for_each(|piece| unsafe { self.stage(gpu, piece) })
        };
        if threads == 1 {
            return run(&whole);
        }
        let share = whole.bytes.div_ceil(threads).next_multiple_of(CHUNK_BYTES);
        map_on_threads(&split(whole, share).collect::<Vec<_>>(), run).into_iter().collect()
    }

    /// Destroys the events of copies that have ended.
    pub(crate) fn sweep(&self) {
        for chunk in lock(&self.0).chunks.iter_mut().filter(|chunk| chunk.is_idle()) {
            (chunk.used, chunk.fence) = (0, None);
        }
    }

    /// An error loses the chunk, since a copy may still use it.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), and the piece must fit in a chunk.
    unsafe fn stage(&self, gpu: &Gpu, piece: Transfer) -> Result<()> {
        let Some(mut chunk) = self.take(gpu, piece.bytes)? else {
            // SAFETY: the caller's promise.
            return unsafe { gpu.transfer(piece) };
        };
        let mut fence = chunk.fence.take().map_or_else(|| Fence::new(gpu), Ok)?;
        let pinned = chunk.host + chunk.used;
        let (on_host, on_bus) =
            (Transfer { device: pinned as u64, ..piece }, Transfer { host: pinned, ..piece });
        // SAFETY: the caller's promise. No copy uses this part of the chunk, which this thread
        // holds, and none will be given it before the fence is passed.
        unsafe {
            if piece.direction == Direction::ToDevice {
                on_host.run_on_host();
                gpu.start(on_bus, &mut fence)?;
            } else {
                gpu.start(on_bus, &mut fence)?;
                fence.wait()?;
                on_host.run_on_host();
            }
        }
        let used = chunk.used + piece.bytes.next_multiple_of(ALIGNMENT);
        lock(&self.0).chunks.push(Chunk { used, fence: Some(fence), ..chunk });
        Ok(())
    }

    /// A chunk with room after its used part. It never waits for another stream: `None` says that
    /// those have all the chunks.
    fn take(&self, gpu: &Gpu, bytes: usize) -> Result<Option<Chunk>> {
        let stream = gpu.stream.cu_stream().addr();
        let emptied = |chunk| Some(Chunk { stream, used: 0, ..chunk });
        let mut pool = lock(&self.0);
        let has_room = |chunk: &Chunk| chunk.stream == stream && chunk.used + bytes <= CHUNK_BYTES;
        if let Some(position) = pool.chunks.iter().rposition(has_room) {
            return Ok(Some(pool.chunks.remove(position)));
        }
        if let Some(position) = pool.chunks.iter().position(Chunk::is_idle) {
            return Ok(emptied(pool.chunks.remove(position)));
        }
        if pool.made < MOST_CHUNKS {
            pool.made += 1;
            drop(pool);
            if let Ok(host) = gpu.allocate_pinned(CHUNK_BYTES) {
                return Ok(Some(Chunk { host, stream, used: 0, fence: None }));
            }
            pool = lock(&self.0);
            pool.made -= 1;
        }
        let Some(position) = pool.chunks.iter().position(|chunk| chunk.stream == stream) else {
            return Ok(None);
        };
        let oldest = pool.chunks.remove(position);
        drop(pool);
        oldest.fence.as_ref().map_or(Ok(()), Fence::wait)?;
        Ok(emptied(oldest))
    }
}

fn split(whole: Transfer, step: usize) -> impl Iterator<Item = Transfer> {
    (0..whole.bytes).step_by(step).map(move |start| Transfer {
        host: whole.host + start,
        device: whole.device + start as u64,
        bytes: step.min(whole.bytes - start),
        ..whole
    })
}
