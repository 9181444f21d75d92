//! Page-locked host memory, and the copies to and from it that return before they have run.

use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUevent_flags, CUresult};

use super::driver::bind;
use super::{Gpu, Relaxed};
use crate::error::Result;

/// Which way a copy goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

/// A copy between the host and a device.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    /// An address whose provenance is exposed.
    pub(crate) host: usize,
    pub(crate) device: u64,
    pub(crate) bytes: usize,
}

impl Transfer {
    /// Does it now, for a device whose memory is the host's.
    ///
    /// # Safety
    /// Both ranges must be the host's and apart, and nothing else may use the destination.
    pub(crate) unsafe fn run_on_host(self) {
        let [host, device] =
            [self.host, self.device as usize].map(with_exposed_provenance_mut::<u8>);
        // SAFETY: the caller's promise.
        unsafe {
            match self.direction {
                Direction::ToDevice => device.copy_from_nonoverlapping(host, self.bytes),
                Direction::ToHost => host.copy_from_nonoverlapping(device, self.bytes),
            }
        }
    }
}

impl Gpu {
    /// Page-locked bytes of any value, aligned for any element.
    pub(crate) fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        bind(self.stream.context())?;
        let (_relaxed, mut host) = (Relaxed::begin(), null_mut());
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuMemHostAlloc(&mut host, bytes, 0) }.result()?;
        Ok(host.expose_provenance())
    }

    /// # Safety
    /// The address must come from [`allocate_pinned`](Self::allocate_pinned), and every copy that
    /// uses it must have ended.
    pub(crate) unsafe fn free_pinned(&self, host: usize) -> Result<()> {
        bind(self.stream.context())?;
        let _relaxed = Relaxed::begin();
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemFreeHost(with_exposed_provenance_mut(host)) }.result()?)
    }

    /// Starts a copy, and moves the fence to its end. After an error the copy is not under way.
    ///
    /// # Safety
    /// Both ranges must stay allocated and free of conflicting uses until the copy has run.
    pub(crate) unsafe fn start(&self, transfer: Transfer, fence: &mut Fence) -> Result<()> {
        // SAFETY: the caller's promise.
        let stream = unsafe { self.enqueue(transfer) }?;
        // SAFETY: the event and the stream are alive.
        if let Err(error) = unsafe { sys::cuEventRecord(fence.event, stream) }.result() {
            // This fails too only if the GPU has stopped, and the copy with it.
            self.finish()?;
            return Err(error.into());
        }
        Ok(())
    }

    /// Copies to or from any host memory, and waits for that and all work before it.
    ///
    /// # Safety
    /// Both ranges must be allocated, and free of conflicting uses.
    pub(crate) unsafe fn transfer(&self, transfer: Transfer) -> Result<()> {
        // SAFETY: the caller's promise, and the copy ends before this returns.
        unsafe { self.enqueue(transfer) }?;
        self.finish()
    }

    /// # Safety
    /// As for [`start`](Self::start).
    unsafe fn enqueue(&self, transfer: Transfer) -> Result<sys::CUstream> {
        let Transfer { direction, host, device, bytes } = transfer;
        let (stream, host) = (self.handle()?, with_exposed_provenance_mut(host));
        // SAFETY: the caller's promise.
        let code = unsafe {
            match direction {
                Direction::ToDevice => sys::cuMemcpyHtoDAsync_v2(device, host, bytes, stream),
                Direction::ToHost => sys::cuMemcpyDtoHAsync_v2(host, device, bytes, stream),
            }
        };
        Ok(code.result().map(|()| stream)?)
    }

    /// Makes later work wait for a fence.
    pub(crate) fn follow(&self, fence: &Fence) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        Ok(unsafe { sys::cuStreamWaitEvent(self.handle()?, fence.event, 0) }.result()?)
    }
}

/// An event at the end of a copy. cudarc's would break a strict capture of another stream, and
/// fail with an error that some other call had left behind.
pub(crate) struct Fence {
    event: sys::CUevent,
    context: Arc<CudaContext>,
}

// SAFETY: any thread may use an event, and only `&mut` methods change it.
unsafe impl Send for Fence {}
// SAFETY: as above.
unsafe impl Sync for Fence {}

impl Fence {
    pub(crate) fn new(gpu: &Gpu) -> Result<Self> {
        let (context, mut event) = (gpu.stream.context().clone(), null_mut());
        bind(&context)?;
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuEventCreate(&mut event, flags) }.result()?;
        Ok(Self { event, context })
    }

    /// Whether the copy has ended.
    pub(crate) fn is_passed(&self) -> Result<bool> {
        bind(&self.context)?;
        let _relaxed = Relaxed::begin();
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.event) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => Ok(code.result().map(|()| true)?),
        }
    }

    pub(crate) fn wait(&self) -> Result<()> {
        bind(&self.context)?;
        let _relaxed = Relaxed::begin();
        // SAFETY: the event is alive.
        Ok(unsafe { sys::cuEventSynchronize(self.event) }.result()?)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if bind(&self.context).is_ok() {
            // SAFETY: the event is ours, and the driver keeps one that is still awaited.
            unsafe { sys::cuEventDestroy_v2(self.event) };
        }
    }
}
