//! A block of pinned host memory, and the copies that may still use it.

use std::alloc::{self, Layout};
use std::ptr::with_exposed_provenance_mut as host_pointer;
use std::sync::{Arc, Mutex};

use super::faults::Mark;
use super::{Access, Queue, Sharing, Use};
use crate::cuda::{Direction, Fence, Transfer};
use crate::error::{ErrorKind, Result, fail};
use crate::sync::lock;

const ALIGNMENT: usize = 16;

/// The ledger follows it as it does a buffer: CUDA gives the host and a GPU one space of addresses.
pub(crate) struct PinnedBlock {
    pub(crate) queue: Arc<Queue>,
    pub(crate) address: usize,
    layout: Layout,
    /// Its number in the ledger of faults.
    block: u32,
    /// For each stream, its last copy in each direction.
    flights: Mutex<Vec<Arc<Flight>>>,
}

/// A copy that may not have ended.
struct Flight {
    queue: Arc<Queue>,
    direction: Direction,
    fence: Fence,
    /// The work before it.
    mark: Option<Mark>,
}

impl PinnedBlock {
    /// Zeroed bytes, which only a GPU needs to be page-locked.
    pub(crate) fn new(queue: &Arc<Queue>, bytes: usize) -> Result<Self> {
        let out_of_memory = || {
            fail!(
                OutOfMemory,
                "the host cannot pin {bytes} bytes; drop other pinned buffers, or copy in parts"
            )
        };
        let Ok(layout) = Layout::from_size_align(bytes.max(1), ALIGNMENT) else {
            return out_of_memory();
        };
        let address = match queue.gpu().map(|gpu| gpu.allocate_pinned(layout.size())) {
            Some(Err(error)) if error.kind() == ErrorKind::OutOfMemory => return out_of_memory(),
            Some(address) => address?,
            // SAFETY: the size is not 0.
            None => match unsafe { alloc::alloc(layout) }.expose_provenance() {
                0 => return out_of_memory(),
                address => address,
            },
        };
        // SAFETY: those bytes were just allocated.
        unsafe { host_pointer::<u8>(address).write_bytes(0, bytes) };
        let block = queue.ledger().add_block(address as u64..(address + bytes) as u64);
        Ok(Self { queue: queue.clone(), address, layout, block, flights: Mutex::default() })
    }

    /// A use of these bytes of it, as the ledger knows it.
    pub(crate) fn use_of(&self, address: usize, bytes: usize, access: Access) -> Use {
        let (start, end) = (address as u64, (address + bytes) as u64);
        Use { start, end, block: self.block, access, sharing: Sharing::Private }
    }

    /// Gives `queue` a copy, after those of other streams that it conflicts with.
    ///
    /// # Safety
    /// The host's range must be in this block, and no reference to it may conflict with the copy
    /// before [`wait`](Self::wait) has returned. The device's range must be `queue`'s, and stay
    /// allocated and free of conflicting uses until the copy has run.
    pub(crate) unsafe fn start(&self, queue: &Arc<Queue>, transfer: Transfer) -> Result<()> {
        let Some(gpu) = queue.gpu() else {
            // SAFETY: the caller's promise, and this device's memory is the host's.
            unsafe { transfer.run_on_host() };
            return Ok(());
        };
        let (direction, mut fence) = (transfer.direction, Fence::new(gpu)?);
        let is_own = |flight: &Flight| Arc::ptr_eq(&flight.queue, queue);
        let mut flights = lock(&self.flights);
        for flight in flights.iter().filter(|flight| !is_own(flight)) {
            if [flight.direction, direction].contains(&Direction::ToHost) {
                gpu.follow(&flight.fence)?;
            }
        }
        let mark = queue.lane().and_then(|lane| queue.ledger().mark(lane));
        // SAFETY: the caller's promise, and the block waits for the fence before it is freed.
        unsafe { gpu.start(transfer, &mut fence) }?;
        flights.retain(|flight| !is_own(flight) || flight.direction != direction);
        flights.push(Arc::new(Flight { queue: queue.clone(), direction, fence, mark }));
        Ok(())
    }

    /// Whether every copy has ended, or failed.
    pub(crate) fn is_ready(&self) -> bool {
        lock(&self.flights).iter().all(|flight| flight.fence.is_passed().unwrap_or(true))
    }

    /// Waits for the copies that write to it and, if the host is to write, those that read it.
    pub(crate) fn wait(&self, host_writes: bool) -> Result<()> {
        let conflicts =
            |flight: &&Arc<Flight>| host_writes || flight.direction == Direction::ToHost;
        loop {
            // The wait holds no lock, so other threads can still ask and copy.
            let Some(flight) = lock(&self.flights).iter().find(conflicts).cloned() else {
                return Ok(());
            };
            flight.fence.wait()?;
            if let Some(lane) = flight.queue.lane() {
                flight.queue.ledger().reach(lane, flight.mark);
            }
            lock(&self.flights).retain(|other| !Arc::ptr_eq(other, &flight));
        }
    }
}

impl Drop for PinnedBlock {
    fn drop(&mut self) {
        let waited = self.wait(true);
        self.queue.ledger().remove_block(self.block);
        // SAFETY: `new` allocated it in the same way, and no copy uses it.
        let free = |()| unsafe {
            let Some(gpu) = self.queue.gpu() else {
                alloc::dealloc(host_pointer(self.address), self.layout);
                return Ok(());
            };
            gpu.free_pinned(self.address)
        };
        if let Err(error) = waited.and_then(free) {
            log::error!("{} pinned bytes were not freed: {error}", self.layout.size());
        }
    }
}
