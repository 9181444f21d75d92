//! Keeps our calls from breaking a capture that other code has begun on another stream.

use std::marker::PhantomData;

use cudarc::driver::sys::{self, CUstreamCaptureMode};

/// While it lives, this thread may allocate, free and wait. During a capture that is not itself
/// relaxed, the driver would refuse those on any stream, and end the capture.
pub(crate) struct Relaxed {
    previous: CUstreamCaptureMode,
    on_one_thread: PhantomData<*const ()>,
}

impl Relaxed {
    pub(crate) fn begin() -> Self {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local. If this fails, so does the call that it guards.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
        Self { previous: mode, on_one_thread: PhantomData }
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a field.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.previous) };
    }
}
