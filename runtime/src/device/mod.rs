//! Devices: where memory lives and kernels run.

mod buffer;
mod dispatch;
mod emulated;
mod event;
mod graph;
mod interop;
mod pinned;
mod settings;
mod timing;
mod transfer;
mod work;

use std::fmt;
use std::sync::Arc;

pub use buffer::Buffer;
use cudarc::driver::CudaStream;
pub(crate) use dispatch::{Dispatch, multicasts};
pub use emulated::emulated_device;
pub use event::Event;
pub use graph::Graph;
pub(crate) use graph::Recording;
pub use interop::{CudarcView, CudarcViewMut};
pub use pinned::Pinned;
pub use settings::Lowerings;
use settings::Settings;
pub(crate) use timing::Stopwatch;
pub use timing::Timing;
pub(crate) use work::Work;

use crate::cuda::driver;
use crate::environment;
use crate::error::{ErrorKind, Result, fail};
use crate::queue::{Queue, note_shared_stream, primary_context};

/// The CPU, or one stream of a GPU. Its work runs in the order in which it was given.
///
/// A clone is a cheap handle to the same stream, and any thread may use one.
#[derive(Clone)]
pub struct Device {
    pub(crate) queue: Arc<Queue>,
    pub(crate) settings: Settings,
    /// Where work goes instead, if this is the handle that [`capture`](Self::capture) lends.
    recording: Option<Arc<Recording>>,
}

impl Device {
    /// The first GPU, or the CPU where there is none.
    ///
    /// `TILE_KERNEL_DEVICE=cpu` or `cuda:N` overrides the choice. A GPU that is there but cannot
    /// be used is an error, not a reason to run on the CPU.
    pub fn auto() -> Result<Self> {
        let chosen =
            environment::parsed("TILE_KERNEL_DEVICE", "`cpu` or `cuda:N`", |name| match name {
                "cpu" => Some(None),
                "cuda" => Some(Some(0)),
                _ => name.strip_prefix("cuda:")?.parse().ok().map(Some),
            })?;
        let cpu = || Ok(Self::new(Arc::new(Queue::Cpu), Settings::from_environment()?));
        match chosen {
            Some(Some(ordinal)) => Self::cuda(ordinal),
            Some(None) => cpu(),
            None => match Self::cuda(0) {
                Err(error) if matches!(error.kind(), ErrorKind::NoDriver | ErrorKind::NoDevice) => {
                    log::info!("running on the CPU: {error}");
                    cpu()
                }
                device => device,
            },
        }
    }

    /// The CPU, which runs a kernel as plain Rust on the calling thread. It is for tests,
    /// debugging and small jobs.
    pub fn cpu() -> Self {
        let settings = Settings::from_environment().inspect_err(|error| log::warn!("{error}"));
        Self::new(Arc::new(Queue::Cpu), settings.unwrap_or_default())
    }

    /// A new stream on a GPU.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let (settings, count) = (Settings::from_environment()?, driver::start()?);
        if ordinal >= count {
            fail!(
                NoDevice,
                "there is no cuda:{ordinal}, as the driver sees {count} GPU(s); \
                 check CUDA_VISIBLE_DEVICES, or run on `Device::cpu()`"
            );
        }
        Ok(Self::new(Queue::on_stream(primary_context(ordinal)?.new_stream()?)?, settings))
    }

    /// The number of GPUs that can be used. If that is 0, [`cuda`](Self::cuda) says why.
    pub fn cuda_count() -> usize {
        driver::start().unwrap_or(0)
    }

    /// Runs on a stream that other code made, in order with that code's work.
    ///
    /// Keep the device rather than make one for each launch: dropping the last handle to a stream
    /// waits for it. A device is one stream for all threads, so for the per-thread stream it takes
    /// the default stream, which CUDA orders with that of every thread.
    pub fn from_stream(stream: Arc<CudaStream>) -> Result<Self> {
        let settings = Settings::from_environment()?;
        driver::start()?;
        note_shared_stream();
        let context = stream.context();
        let stream =
            if stream == context.per_thread_stream() { context.default_stream() } else { stream };
        Ok(Self::new(Queue::on_stream(stream)?, settings))
    }

    /// Another stream on the same GPU, with the same settings. Either can use the other's
    /// buffers, and waits where it must. On the CPU this is a clone.
    pub fn new_stream(&self) -> Result<Self> {
        self.refuse_in_capture("making a stream")?;
        match self.queue.stream() {
            Some(own) => {
                Ok(Self::new(Queue::on_stream(own.context().new_stream()?)?, self.settings))
            }
            None => Ok(self.clone()),
        }
    }

    fn new(queue: Arc<Queue>, settings: Settings) -> Self {
        Self { queue, settings, recording: None }
    }

    /// Waits for all work so far, and reports the first fault on this stream that no call has
    /// reported, or that this thread caused and has not heard of. The device stays usable.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_capture("`synchronize`")?;
        self.queue.synchronize()
    }

    /// The stream, for use with cudarc; `None` on the CPU. The handle that
    /// [`capture`](Self::capture) lends gives the stream that records.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        note_shared_stream();
        self.recording.as_ref().and_then(|recording| recording.stream()).or(self.queue.stream())
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.queue.gpu().is_some()
    }

    /// The GPU's product name, or `CPU`.
    pub fn name(&self) -> &str {
        self.queue.card().map_or("CPU", |card| &card.name)
    }

    /// The GPU's architecture, as 90 for `sm_90`.
    pub fn arch(&self) -> Option<u32> {
        self.queue.card().map(|card| card.arch)
    }

    /// The number of multiprocessors, for sizing a grid; 1 on the CPU.
    pub fn multiprocessors(&self) -> usize {
        self.queue.card().map_or(1, |card| card.multiprocessors as usize)
    }

    /// The most shared memory that one program may have on this GPU, in bytes.
    pub fn shared_memory(&self) -> Option<u32> {
        self.queue.card().map(|card| card.shared_memory)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queue.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
