//! A stream, with the memory operations that are ordered on it.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUstreamCaptureStatus};

use super::Relaxed;
use super::driver::bind;
use crate::error::Result;

/// One stream of a GPU. Each method makes its context current.
pub(crate) struct Gpu {
    pub(crate) stream: Arc<CudaStream>,
}

impl Gpu {
    /// The stream's handle, with its context current.
    #[inline]
    pub(crate) fn handle(&self) -> Result<sys::CUstream> {
        bind(self.stream.context())?;
        Ok(self.stream.cu_stream())
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<u64> {
        let (stream, mut address) = (self.handle()?, 0);
        let _relaxed = Relaxed::begin();
        // SAFETY: the pointer is to a local, and the stream is alive.
        let code = unsafe {
            if self.stream.context().has_async_alloc() {
                sys::cuMemAllocAsync(&mut address, bytes, stream)
            } else {
                sys::cuMemAlloc_v2(&mut address, bytes)
            }
        };
        code.result()?;
        Ok(address)
    }

    /// # Safety
    /// The address must come from [`allocate`](Self::allocate), and this stream must follow
    /// every use of it.
    pub(crate) unsafe fn free(&self, address: u64) -> Result<()> {
        let stream = self.handle()?;
        let _relaxed = Relaxed::begin();
        if self.stream.context().has_async_alloc() {
            // SAFETY: the caller's promise.
            return Ok(unsafe { sys::cuMemFreeAsync(address, stream) }.result()?);
        }
        self.finish()?;
        // SAFETY: the caller's promise, and the stream is idle.
        Ok(unsafe { sys::cuMemFree_v2(address) }.result()?)
    }

    /// # Safety
    /// The bytes must be the GPU's, and stay allocated until this has run.
    pub(crate) unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemsetD8Async(address, 0, bytes, self.handle()?) }.result()?)
    }

    /// # Safety
    /// Both ranges must be the GPU's, and stay allocated until this has run.
    pub(crate) unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, self.handle()?) }.result()?)
    }

    /// Waits for all work so far.
    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        Ok(unsafe { sys::cuStreamSynchronize(self.handle()?) }.result()?)
    }
}

/// Whether a graph is being captured from this stream.
#[inline]
pub(crate) fn is_capturing(stream: &CudaStream) -> Result<bool> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the pointer is to a local, and the stream is alive.
    let mut ask = || unsafe { sys::cuStreamIsCapturing(stream.cu_stream(), &mut status) }.result();
    // The default stream cannot capture. Binding the context costs a call, and is seldom needed.
    if !stream.cu_stream().is_null() && ask().is_err() {
        bind(stream.context())?;
        ask()?;
    }
    Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}
