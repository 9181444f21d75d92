//! A block of a device's memory, and the other streams that have used it.
//!
//! Every write, and the release, is ordered on the stream that allocated the block: its home.
//! Another stream that reads waits for the home once after each write, and the next write waits
//! for it. So streams that share weights never wait for each other.

use std::alloc::{self, Layout};
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use cudarc::driver::{CudaStream, DriverError};

use super::{Access, Queue, Sharing, Spares, Use, release_later};
use crate::cuda::Gpu;
use crate::error::{ErrorKind, Result, fail};
use crate::sync::lock;

/// What `cuMemAlloc` gives. The host gives the same, so that the emulator takes the same paths.
const ALIGNMENT: usize = 256;
/// A GPU's memory ends on a whole vector, so that no checker sees part of one outside it.
const VECTOR_BYTES: usize = 16;

pub(crate) struct Allocation {
    pub(crate) queue: Arc<Queue>,
    pub(crate) address: u64,
    bytes: usize,
    /// Whether a GPU's stream keeps the memory afterwards.
    is_scratch: bool,
    /// Its number in the ledger of faults.
    pub(crate) block: u32,
    /// Whether other code has been given its address.
    exposed: AtomicBool,
    /// What the host's allocator returned, if this is host memory.
    host_block: Option<(usize, Layout)>,
    /// Whether another stream has ever used it. Until then no use takes the lock.
    visited: AtomicBool,
    visits: Mutex<Visits>,
}

#[derive(Default)]
struct Visits {
    visitors: Vec<Visitor>,
}

struct Visitor {
    /// A queue finishes its work before it lets go of its stream.
    stream: Weak<CudaStream>,
    /// It has waited for the last write.
    up_to_date: bool,
    /// It has reads that no write has waited for.
    reading: bool,
}

impl Allocation {
    /// Host memory is zeroed; a GPU's is not.
    pub(crate) fn new(queue: &Arc<Queue>, bytes: usize) -> Result<Arc<Self>> {
        Self::make(queue, bytes, false)
    }

    /// Host memory has all bits set, so that a test sees a read of what was never written.
    pub(crate) fn scratch(queue: &Arc<Queue>, bytes: usize) -> Result<Arc<Self>> {
        let made = Self::make(queue, bytes, true)?;
        if made.host_block.is_some() {
            let start = std::ptr::with_exposed_provenance_mut::<u8>(made.address as usize);
            // SAFETY: those bytes were just allocated, and nothing else has their address.
            unsafe { start.write_bytes(0xff, bytes) };
        }
        Ok(made)
    }

    fn make(queue: &Arc<Queue>, bytes: usize, is_scratch: bool) -> Result<Arc<Self>> {
        let out_of_memory = || {
            fail!(
                OutOfMemory,
                "{queue} has no room for {bytes} bytes; drop other buffers, or work in smaller parts"
            )
        };
        queue.before_allocating()?;
        // Aligning by hand lets the allocator hand out untouched pages.
        let Ok(layout) = Layout::array::<u8>(bytes.saturating_add(ALIGNMENT)) else {
            return out_of_memory();
        };
        let (address, host_block) = match &**queue {
            Queue::Cuda { .. } if bytes == 0 => (ALIGNMENT as u64, None),
            Queue::Cuda { gpu, spares, .. } => match on_gpu(gpu, spares, bytes, is_scratch) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => return out_of_memory(),
                address => (address?, None),
            },
            // SAFETY: the size is at least `ALIGNMENT`.
            _ => match unsafe { alloc::alloc_zeroed(layout) }.expose_provenance() {
                0 => return out_of_memory(),
                block => (block.next_multiple_of(ALIGNMENT) as u64, Some((block, layout))),
            },
        };
        let block = queue.ledger().add_block(address..address + bytes as u64);
        let (queue, (exposed, visited, visits)) = (queue.clone(), Default::default());
        Ok(Arc::new(Self {
            queue,
            address,
            bytes,
            is_scratch,
            block,
            exposed,
            host_block,
            visited,
            visits,
        }))
    }

    #[inline]
    pub(crate) fn sharing(&self) -> Sharing {
        if self.exposed.load(Ordering::Relaxed) { Sharing::Exposed } else { Sharing::Private }
    }

    /// What other code may read of it at any time, if that has its address.
    pub(crate) fn exposure(&self) -> Option<Use> {
        let (start, end, block) = (self.address, self.address + self.bytes as u64, self.block);
        let (access, sharing) = (Access::Read, self.sharing());
        (sharing == Sharing::Exposed).then_some(Use { start, end, block, access, sharing })
    }

    /// Notes that other code has been given its address.
    pub(crate) fn expose(&self, for_writing: bool) {
        if !self.exposed.swap(true, Ordering::Relaxed) {
            self.queue.ledger().note(self.exposure().into_iter());
        }
        if for_writing {
            self.queue.ledger().lose_track_of(self.block);
        }
    }

    /// Makes `stream` wait for the work that a use must follow.
    pub(crate) fn before(&self, stream: &Arc<CudaStream>, writes: bool) -> Result<(), DriverError> {
        let Some(home) = self.queue.stream() else { return Ok(()) };
        if writes {
            self.wait_for_readers(home)?;
        }
        if home != stream {
            let mut visits = self.visit();
            let visitor = visits.visitor(stream);
            if writes || !visitor.up_to_date {
                stream.join(home)?;
                visitor.up_to_date = true;
            }
        }
        Ok(())
    }

    /// Notes a use that `queue` has just been given.
    pub(crate) fn after(&self, queue: &Arc<Queue>, writes: bool) -> Result<(), DriverError> {
        let (Some(home), Some(stream)) = (self.queue.stream(), queue.stream()) else {
            return Ok(());
        };
        if home != stream && writes {
            home.join(stream)?;
        } else if home != stream {
            self.visit().visitor(stream).reading = true;
        }
        if writes {
            self.outdate_visitors();
        }
        Ok(())
    }

    pub(crate) fn wait_for_readers(&self, home: &CudaStream) -> Result<(), DriverError> {
        if self.is_visited() {
            for visitor in lock(&self.visits).visitors.iter_mut().filter(|visitor| visitor.reading)
            {
                if let Some(reader) = visitor.stream.upgrade() {
                    home.join(&reader)?;
                }
                visitor.reading = false;
            }
        }
        Ok(())
    }

    pub(crate) fn outdate_visitors(&self) {
        if self.is_visited() {
            lock(&self.visits).visitors.iter_mut().for_each(|visitor| visitor.up_to_date = false);
        }
    }

    #[inline]
    pub(crate) fn is_visited(&self) -> bool {
        self.visited.load(Ordering::Acquire)
    }

    fn visit(&self) -> MutexGuard<'_, Visits> {
        self.visited.store(true, Ordering::Release);
        lock(&self.visits)
    }
}

fn on_gpu(gpu: &Gpu, spares: &Spares, bytes: usize, is_scratch: bool) -> Result<u64> {
    let size =
        if is_scratch { Spares::capacity(bytes) } else { bytes.next_multiple_of(VECTOR_BYTES) };
    if let Some(address) = is_scratch.then(|| spares.take(size)).flatten() {
        return Ok(address);
    }
    gpu.allocate(size).or_else(|_| spares.trim(gpu, 0).and_then(|()| gpu.allocate(size)))
}

impl Visits {
    fn visitor(&mut self, stream: &Arc<CudaStream>) -> &mut Visitor {
        let known = self.visitors.iter().position(|v| v.stream.as_ptr() == Arc::as_ptr(stream));
        let position = known.unwrap_or_else(|| {
            self.visitors.retain(|visitor| visitor.stream.strong_count() > 0);
            let stream = Arc::downgrade(stream);
            self.visitors.push(Visitor { stream, up_to_date: false, reading: false });
            self.visitors.len() - 1
        });
        &mut self.visitors[position]
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Ok(Some(_)) = self.queue.foreign_capture() {
            let (queue, exposed) = (self.queue.clone(), AtomicBool::new(false));
            let (visited, visits) = (take(&mut self.visited), take(&mut self.visits));
            return release_later(Self { queue, exposed, visited, visits, ..*self });
        }
        self.queue.ledger().remove_block(self.block);
        if let Some((block, layout)) = self.host_block {
            // SAFETY: `make` got this block with this layout, and host work is never in flight.
            unsafe { alloc::dealloc(std::ptr::with_exposed_provenance_mut(block), layout) };
        } else if let (Queue::Cuda { gpu, spares, .. }, 1..) = (&*self.queue, self.bytes) {
            // SAFETY: `make` allocated it, and its stream now follows every use.
            let free = |()| unsafe {
                match self.is_scratch {
                    true => spares.keep(gpu, self.address, Spares::capacity(self.bytes)),
                    false => gpu.free(self.address),
                }
            };
            if let Err(error) = self.before(&gpu.stream, true).map_err(Into::into).and_then(free) {
                log::error!("{} bytes of {} were not freed: {error}", self.bytes, self.queue);
            }
        }
    }
}
