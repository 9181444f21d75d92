//! Graphs that other code captures from our streams. They keep our buffers until they are destroyed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use super::{Allocation, Owner, Queue};
use crate::cuda::{Capturing, is_capturing};
use crate::error::Result;
use crate::sync::lock;

/// Until other code has met one of our streams, none can be captured, and no launch asks.
static STREAMS_ARE_SHARED: AtomicBool = AtomicBool::new(false);
/// By the id of the capture.
static KEPT: Mutex<BTreeMap<u64, Kept>> = Mutex::new(BTreeMap::new());
static LEFTOVERS: Mutex<Leftovers> =
    Mutex::new(Leftovers { graphs: Vec::new(), buffers: Vec::new() });

#[derive(Default)]
struct Kept {
    /// By address.
    buffers: BTreeMap<usize, Arc<Allocation>>,
    /// Their stop words are in the graph's launches.
    queues: Vec<Arc<Queue>>,
}

/// What could not be freed when its time came.
#[derive(Default)]
struct Leftovers {
    graphs: Vec<u64>,
    buffers: Vec<Allocation>,
}

#[inline]
pub(crate) fn note_shared_stream() {
    if !STREAMS_ARE_SHARED.load(Ordering::Relaxed) {
        STREAMS_ARE_SHARED.store(true, Ordering::Relaxed);
    }
}

/// A stream that other code is capturing.
pub(crate) struct ForeignCapture<'a>(&'a CudaStream);

impl<'a> ForeignCapture<'a> {
    #[inline]
    pub(crate) fn of(stream: &'a CudaStream) -> Result<Option<Self>> {
        let is_captured = STREAMS_ARE_SHARED.load(Ordering::Relaxed) && is_capturing(stream)?;
        Ok(is_captured.then_some(Self(stream)))
    }

    /// Keeps the buffers, and the queue whose work is recorded, for as long as the graph lives.
    /// Each use says whether it writes.
    pub(crate) fn keep<'o>(
        &self,
        queue: Option<&Arc<Queue>>,
        uses: impl Iterator<Item = (Owner<'o>, bool)>,
    ) -> Result<()> {
        let Some(capturing) = Capturing::of(self.0)? else { return Ok(()) };
        let mut all = lock(&KEPT);
        let kept = match all.entry(capturing.id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                capturing.on_release(released)?;
                entry.insert(Kept::default())
            }
        };
        if let Some(queue) = queue
            && !kept.queues.iter().any(|known| Arc::ptr_eq(known, queue))
        {
            kept.queues.push(queue.clone());
        }
        for (owner, writes) in uses {
            if let Some(allocation) = owner.kept_by_graph()? {
                // Its replays will use the buffer unseen.
                allocation.expose(writes);
                kept.buffers.insert(Arc::as_ptr(allocation).addr(), allocation.clone());
            }
        }
        Ok(())
    }
}

/// The driver's thread calls this, and may not free anything.
extern "C" fn released(id: *mut c_void) {
    lock(&LEFTOVERS).graphs.push(id.addr() as u64);
}

/// Holds a buffer whose stream is being captured, since the graph would record its free.
pub(crate) fn release_later(buffer: Allocation) {
    lock(&LEFTOVERS).buffers.push(buffer);
}

/// Frees what has waited for a graph or a capture to end.
pub(super) fn release_leftovers() {
    if STREAMS_ARE_SHARED.load(Ordering::Relaxed) {
        let leftovers = std::mem::take(&mut *lock(&LEFTOVERS));
        for id in leftovers.graphs {
            let kept = lock(&KEPT).remove(&id);
            drop(kept);
        }
    }
}
