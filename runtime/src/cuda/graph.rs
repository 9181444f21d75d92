//! Stream capture and executable graphs.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUstreamCaptureMode};

use super::Gpu;
use super::driver::bind;
use crate::error::{Result, fail};
use crate::sync::lock;

/// A stream of its own that records, so that other threads' work and frees stay out of the graph.
pub(crate) struct Capture {
    pub(crate) gpu: Gpu,
}

impl Capture {
    pub(crate) fn begin(context: &Arc<CudaContext>) -> Result<Self> {
        let stream = context.new_stream()?;
        // Relaxed, so that loading a kernel or allocating on another stream does not end it.
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        Ok(Self { gpu: Gpu { stream } })
    }

    /// The graph, unless nothing was recorded.
    pub(crate) fn end(&self) -> Result<Option<Executable>> {
        let (mut graph, mut executable, mut nodes) = (null_mut(), null_mut(), 0);
        // SAFETY: the stream is alive, and the pointer is to a local.
        let ended = unsafe { sys::cuStreamEndCapture(self.gpu.handle()?, &mut graph) };
        if let Err(error) = ended.result() {
            fail!(
                Capture,
                "the capture was broken ({:?}): something waited for its stream, or made that wait \
                 for work outside the graph; do that before or after the capture",
                error.0
            );
        }
        // SAFETY: the graph is ours alone, the pointers are to locals, and an executable graph
        // does not need the one that it was made from.
        unsafe {
            let mut made = sys::cuGraphGetNodes(graph, null_mut(), &mut nodes).result();
            if nodes > 0 {
                made = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result();
            }
            sys::cuGraphDestroy(graph);
            made?;
        }
        let context = self.gpu.stream.context().clone();
        Ok((nodes > 0).then(|| Executable { handle: Mutex::new(executable), context }))
    }
}

pub(crate) struct Executable {
    handle: Mutex<sys::CUgraphExec>,
    context: Arc<CudaContext>,
}

// SAFETY: any thread may use a graph, one at a time, which the mutex ensures.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

impl Executable {
    /// # Safety
    /// The memory that the graph uses must stay allocated until it has run.
    pub(crate) unsafe fn launch(&self, gpu: &Gpu) -> Result<()> {
        let handle = lock(&self.handle);
        // SAFETY: the caller's promise, and the handle is alive and locked.
        Ok(unsafe { sys::cuGraphLaunch(*handle, gpu.handle()?) }.result()?)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if bind(&self.context).is_ok() {
            // SAFETY: the handle is ours, and the driver lets a replay in flight finish.
            unsafe { sys::cuGraphExecDestroy(*lock(&self.handle)) };
        }
    }
}
