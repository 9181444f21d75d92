//! Whose memory a view sees, and so which work must come before and after a use of it.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, DriverError};

use super::{Access, Allocation, Queue, Sharing, Use};
use crate::error::{Result, fail};

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    /// A scalar, or memory that a graph answers for.
    Nobody,
    Buffer(&'a Arc<Allocation>),
    /// Memory behind a raw pointer, whose uses are ordered on this queue.
    Foreign(&'a Arc<Queue>),
    /// A borrowed slice of the host's, which the CPU device uses before its call returns.
    Host,
    /// A cudarc slice, whose stream has waited for its earlier uses. cudarc expects the event to
    /// be recorded after this one.
    Cudarc {
        stream: &'a Arc<CudaStream>,
        event: Option<&'a CudaEvent>,
    },
}

impl<'a> Owner<'a> {
    /// The stream on which its uses are ordered, if it is on a GPU.
    pub(crate) fn home(self) -> Option<&'a Arc<CudaStream>> {
        match self {
            Self::Nobody | Self::Host => None,
            Self::Buffer(allocation) => allocation.queue.stream(),
            Self::Foreign(queue) => queue.stream(),
            Self::Cudarc { stream, .. } => Some(stream),
        }
    }

    /// What a graph that uses the memory must keep alive.
    pub(crate) fn kept_by_graph(self) -> Result<Option<&'a Arc<Allocation>>> {
        match self {
            Self::Buffer(allocation) => Ok(Some(allocation)),
            Self::Cudarc { .. } => fail!(
                Capture,
                "a graph cannot keep a cudarc slice alive; use a `Buffer`, \
                 or promise to keep it yourself with `View::from_raw`"
            ),
            Self::Host => fail!(Capture, "a graph cannot keep a host slice alive; use a `Buffer`"),
            Self::Nobody | Self::Foreign(_) => Ok(None),
        }
    }

    /// A use of these bytes of its memory, as the ledger of faults knows it.
    #[inline]
    pub(crate) fn use_of(self, start: u64, bytes: usize, access: Access) -> Use {
        let (block, sharing) = match self {
            Self::Buffer(allocation) => (allocation.block, allocation.sharing()),
            _ => (0, Sharing::Foreign),
        };
        Use { start, end: start.saturating_add(bytes as u64), block, access, sharing }
    }

    /// Notes that other code has been given its address, and may use it at any time.
    pub(crate) fn expose(self, for_writing: bool) {
        if let Self::Buffer(allocation) = self {
            allocation.expose(for_writing);
            allocation.queue.card().inspect(|card| card.admit_peers());
        }
    }

    /// Whether a use on `queue` is in order with all others as it is, which is the usual case.
    #[inline]
    pub(crate) fn needs_no_fence(self, queue: &Arc<Queue>, writes: bool) -> bool {
        match self {
            Self::Nobody => true,
            Self::Buffer(allocation) => {
                Arc::ptr_eq(&allocation.queue, queue) && !(writes && allocation.is_visited())
            }
            Self::Foreign(_) | Self::Host | Self::Cudarc { .. } => false,
        }
    }

    /// Where the memory is, if `queue` cannot reach it.
    pub(crate) fn elsewhere(self, queue: &Queue) -> Option<String> {
        let home = match self {
            Self::Nobody => return None,
            Self::Buffer(allocation) => &allocation.queue,
            Self::Foreign(home) => home,
            Self::Host => &Queue::Cpu,
            Self::Cudarc { stream, .. } => {
                let context = stream.context();
                let same = queue.stream().is_some_and(|own| own.context() == context);
                return (!same).then(|| format!("a context of cuda:{}", context.ordinal()));
            }
        };
        (!home.shares_memory(queue)).then(|| home.to_string())
    }

    /// Makes `stream` wait for the work that a use must follow.
    pub(crate) fn before(self, stream: &Arc<CudaStream>, writes: bool) -> Result<(), DriverError> {
        match (self, self.home()) {
            (Self::Buffer(allocation), _) => allocation.before(stream, writes),
            (_, Some(home)) if !in_order(home, stream) => stream.join(home),
            _ => Ok(()),
        }
    }

    /// Makes later uses follow the one that `queue` has just been given.
    pub(crate) fn after(self, queue: &Arc<Queue>, writes: bool) -> Result<(), DriverError> {
        if let Self::Buffer(allocation) = self {
            return allocation.after(queue, writes);
        }
        if let (Some(home), Some(stream)) = (self.home(), queue.stream())
            && !in_order(home, stream)
        {
            home.join(stream)?;
        }
        match self {
            Self::Cudarc { stream, event: Some(event) } => event.record(stream),
            _ => Ok(()),
        }
    }
}

/// Whether CUDA orders the two streams by itself.
fn in_order(home: &CudaStream, stream: &CudaStream) -> bool {
    const PER_THREAD: usize = 2;
    home == stream || stream.cu_stream().is_null() && home.cu_stream().addr() == PER_THREAD
}
