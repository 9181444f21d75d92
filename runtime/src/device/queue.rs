//! The sequence of work behind a device, and the faults that it has met.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use cudarc::driver::CudaStream;

use super::Emulator;
use super::card::{Card, decode_fault};
use crate::cuda::Gpu;
use crate::error::{Result, fail};
use crate::memory::Owner;
use crate::sync::lock;

pub(crate) enum Queue {
    Cpu,
    Emulated { card: Arc<Card>, emulator: Arc<dyn Emulator>, faults: [AtomicU64; 2] },
    Cuda { card: Arc<Card>, gpu: Gpu, faults: u64 },
}

/// A queue has two, so that the tuner neither hides a launch's fault nor reports its own as one.
#[derive(Clone, Copy)]
pub(crate) enum FaultWord {
    Launches,
    Trials,
}

impl Queue {
    /// One stream has one queue, so that a fault is reported through any handle to it.
    pub(super) fn on_stream(stream: Arc<CudaStream>) -> Result<Arc<Self>> {
        static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());
        let mut queues = lock(&QUEUES);
        queues.retain(|queue| queue.strong_count() > 0);
        let mut known = queues.iter().filter_map(Weak::upgrade);
        if let Some(queue) = known.find(|queue| queue.stream() == Some(&stream)) {
            return Ok(queue);
        }
        let (card, gpu) = (Card::of(stream.context())?, Gpu { stream });
        if gpu.is_capturing()? {
            fail!(Capture, "this stream is capturing a graph; make its device before the capture");
        }
        let faults = gpu.allocate(16)?;
        // SAFETY: those bytes were just allocated, and `drop` frees them on this stream.
        unsafe { gpu.clear(faults, 16) }?;
        let queue = Arc::new(Self::Cuda { card, gpu, faults });
        queues.push(Arc::downgrade(&queue));
        Ok(queue)
    }

    #[inline]
    pub(crate) fn card(&self) -> Option<&Card> {
        match self {
            Self::Cpu => None,
            Self::Emulated { card, .. } | Self::Cuda { card, .. } => Some(card),
        }
    }

    #[inline]
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        if let Self::Cuda { gpu, .. } = self { Some(gpu) } else { None }
    }

    #[inline]
    pub(crate) fn stream(&self) -> Option<&Arc<CudaStream>> {
        self.gpu().map(|gpu| &gpu.stream)
    }

    #[inline]
    pub(crate) fn shares_memory(&self, other: &Self) -> bool {
        self.card().map(std::ptr::from_ref) == other.card().map(std::ptr::from_ref)
    }

    pub(crate) fn fault_address(&self, word: FaultWord) -> u64 {
        match self {
            Self::Cpu => 0,
            Self::Emulated { faults, .. } => {
                faults[word as usize].as_ptr().expose_provenance() as u64
            }
            Self::Cuda { faults, .. } => faults + 8 * word as u64,
        }
    }

    /// Waits for all work so far, and takes the fault that the word holds.
    pub(crate) fn finish(&self, word: FaultWord) -> Result<()> {
        let value = match self {
            Self::Cpu => 0,
            Self::Emulated { faults, .. } => faults[word as usize].swap(0, Ordering::SeqCst),
            Self::Cuda { gpu, .. } => {
                let (address, mut value) = (self.fault_address(word), 0_u64);
                // SAFETY: the word is eight bytes of the GPU's that live as long as this queue.
                unsafe {
                    gpu.download(address, (&raw mut value).cast(), 8)?;
                    if value != 0 {
                        gpu.clear(address, 8)?;
                    }
                }
                value
            }
        };
        if value == 0 { Ok(()) } else { Err(decode_fault(value)) }
    }

    /// Runs `enqueue` in order with other streams' uses of this memory. Each use says whether it
    /// writes.
    #[inline]
    pub(super) fn fenced<'a>(
        self: &Arc<Self>,
        uses: impl Iterator<Item = (Owner<'a>, bool)> + Clone,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(stream) = self.stream() else { return enqueue() };
        let uses = uses.filter(|(owner, writes)| !owner.needs_no_fence(self, *writes));
        for (owner, writes) in uses.clone() {
            owner.before(stream, writes)?;
        }
        // Work that failed may have been enqueued in part.
        let mut result = enqueue();
        for (owner, writes) in uses {
            if let Err(error) = owner.after(self, writes) {
                result = result.and(Err(error.into()));
            }
        }
        result
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Err(error) = self.finish(FaultWord::Launches) {
            log::error!("{self} was dropped with an error that nothing had read: {error}");
        }
        if let Self::Cuda { gpu, faults, .. } = self {
            // SAFETY: `on_stream` allocated the words, and only this stream uses them. If the
            // driver fails, so did `finish`, which has been logged.
            let _ = unsafe { gpu.free(*faults) };
        }
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("the CPU"),
            Self::Emulated { card, .. } => write!(f, "the {} (sm_{})", card.name, card.arch),
            Self::Cuda { card, gpu, .. } => {
                write!(f, "cuda:{} ({})", gpu.stream.context().ordinal(), card.name)
            }
        }
    }
}
