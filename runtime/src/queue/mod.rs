//! The sequence of work behind a device.

mod allocation;
mod card;
mod emulator;
mod faults;
mod foreign;
mod owner;
mod pinned;
mod spares;
mod tunings;

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use cudarc::driver::CudaStream;

pub(crate) use allocation::Allocation;
pub(crate) use card::{Card, Program, primary_context};
pub use emulator::{EmulatedLaunch, EmulatedMemory, Emulator};
pub(crate) use faults::{Access, Script, Sharing, Ticket, Use};
use faults::{DEVICE_WORDS, LANE_WORDS, Lane, Ledger, Words, watch};
use foreign::release_leftovers;
pub(crate) use foreign::{ForeignCapture, note_shared_stream, release_later};
pub(crate) use owner::Owner;
pub(crate) use pinned::PinnedBlock;
use spares::Spares;
use tunings::Tunings;
pub use tunings::{Alternative, Candidate, Outcome, Tuning};
pub(crate) use tunings::{TunedSize, TunedSizes};

use crate::cuda::{Gpu, Relaxed, Transfer, is_capturing, map_words};
use crate::error::{Result, fail};
use crate::sync::lock;

pub(crate) enum Queue {
    Cpu,
    Emulated { card: Arc<Card>, emulator: Arc<dyn Emulator>, lane: Lane, _stops: Words },
    Cuda { card: Arc<Card>, gpu: Gpu, lane: Lane, spares: Spares },
}

impl Queue {
    pub(crate) fn emulated(emulator: Arc<dyn Emulator>) -> Arc<Self> {
        let card = Card::new(
            "emulator".to_owned(),
            emulator.arch(),
            emulator.shared_memory(),
            Words::plain(1),
        );
        let stops = Words::plain(DEVICE_WORDS);
        let lane = card.ledger.open(stops.address(), Words::plain(LANE_WORDS));
        Arc::new(Self::Emulated { card: Arc::new(card), emulator, lane, _stops: stops })
    }

    /// One stream has one queue, so that a fault is reported through any handle to it.
    pub(crate) fn on_stream(stream: Arc<CudaStream>) -> Result<Arc<Self>> {
        static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());
        let mut queues = lock(&QUEUES);
        queues.retain(|queue| queue.strong_count() > 0);
        let mut known = queues.iter().filter_map(Weak::upgrade);
        if let Some(queue) = known.find(|queue| queue.stream() == Some(&stream)) {
            return Ok(queue);
        }
        if is_capturing(&stream)? {
            fail!(Capture, "this stream is capturing a graph; make its device before the capture");
        }
        let (card, gpu) = (Card::of(stream.context())?, Gpu { stream });
        let stops = gpu.allocate(8 * DEVICE_WORDS)?;
        // SAFETY: those bytes were just allocated, and `drop` frees them on this stream.
        unsafe { gpu.clear(stops, 8 * DEVICE_WORDS) }?;
        let lane = match card.ledger.reopen(stops) {
            Some(lane) => lane,
            None => {
                let (reports, address) = map_words(gpu.stream.context(), LANE_WORDS)?;
                card.ledger.open(stops, Words::Mapped(reports, address))
            }
        };
        watch(&card);
        let queue = Arc::new(Self::Cuda { card, gpu, lane, spares: Spares::default() });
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

    #[inline]
    pub(crate) fn ledger(&self) -> &Ledger {
        static ON_CPU: LazyLock<Ledger> = LazyLock::new(|| Ledger::new(Words::plain(1)));
        self.card().map_or_else(|| &*ON_CPU, |card| &card.ledger)
    }

    /// `None` on the CPU, whose launches return their own faults.
    #[inline]
    pub(crate) fn lane(&self) -> Option<&Lane> {
        match self {
            Self::Cpu => None,
            Self::Emulated { lane, .. } | Self::Cuda { lane, .. } => Some(lane),
        }
    }

    #[inline]
    pub(crate) fn foreign_capture(&self) -> Result<Option<ForeignCapture<'_>>> {
        self.stream().map_or(Ok(None), |stream| ForeignCapture::of(stream))
    }

    /// Readies the queue for a new buffer.
    pub(crate) fn before_allocating(&self) -> Result<()> {
        if self.foreign_capture()?.is_some() {
            fail!(
                Capture,
                "other code is capturing this stream, and its graph would own a new buffer; \
                 make the buffer before the capture, or record with `device.capture`"
            );
        }
        if self.gpu().is_some() {
            release_leftovers();
        }
        Ok(())
    }

    /// Copies to or from ordinary host memory. A copy to a GPU may run after this has returned.
    ///
    /// # Safety
    /// As for [`Staging::transfer`](crate::cuda::Staging::transfer).
    pub(crate) unsafe fn transfer(&self, transfer: Transfer) -> Result<()> {
        // SAFETY: the caller's promise, and only a GPU's memory is not the host's.
        unsafe {
            match self {
                Self::Cuda { card, gpu, .. } => card.staging.transfer(gpu, transfer)?,
                _ => transfer.run_on_host(),
            }
        }
        Ok(())
    }

    /// Runs a copy that waits for all work so far, which the ledger can then take as finished.
    pub(crate) fn waiting(&self, copy: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.lane() {
            Some(lane) => self.ledger().wait(lane, copy),
            None => copy(),
        }
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.waiting(|| self.gpu().map_or(Ok(()), Gpu::finish))
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let Some(lane) = self.lane() else { return Ok(()) };
        self.wait()?;
        release_leftovers();
        self.ledger().report_to_synchronize(lane)
    }

    /// Waits for all work so far, and takes the fault of a trial among it.
    pub(crate) fn finish_trial(&self) -> Result<()> {
        self.wait()?;
        self.lane().map_or(Ok(()), |lane| self.ledger().report_to_trial(lane))
    }

    /// Runs `enqueue` in order with other streams' uses of this memory. Each use says whether it
    /// writes.
    #[inline]
    pub(crate) fn fenced<'a>(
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
        let Some(lane) = self.lane() else { return };
        let _relaxed = self.gpu().map(|_| Relaxed::begin());
        if let Err(error) = self.wait().and_then(|()| self.ledger().close(lane)) {
            log::error!("{self} was dropped with an error that nothing had read: {error}");
        }
        if let Self::Cuda { card, gpu, spares, .. } = &*self {
            card.staging.sweep();
            // SAFETY: `on_stream` allocated the words, and only this stream uses them. If the
            // driver fails, so did the wait, which has been logged.
            let _ = unsafe { gpu.free(lane.stops) }.and(spares.trim(gpu, 0));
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
