//! Stream capture and executable graphs.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUstreamCaptureMode, CUstreamCaptureStatus};
use cudarc::driver::{CudaContext, CudaStream};

use super::driver::{self, bind};
use super::{Gpu, is_capturing};
use crate::error::{Result, fail};
use crate::sync::lock;

/// A graph that a stream is recording.
pub(crate) struct Capturing {
    /// No other capture in this process has it.
    pub(crate) id: u64,
    graph: sys::CUgraph,
}

impl Capturing {
    /// `None` if the stream is not recording, or its capture is broken and will give no graph.
    pub(crate) fn of(stream: &CudaStream) -> Result<Option<Self>> {
        bind(stream.context())?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (mut id, mut graph, query) = (0, null_mut(), driver::capture_query()?);
        // SAFETY: the stream is alive, and the pointers are to locals or may be null.
        unsafe {
            query(stream.cu_stream(), &mut status, &mut id, &mut graph, null_mut(), null_mut())
        }
        .result()?;
        let is_active = status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE;
        Ok(is_active.then_some(Self { id, graph }))
    }

    /// Has the driver call `released` with this capture's id as its address, once the graph and all
    /// that was made from it are destroyed and idle. `released` must not call the driver.
    pub(crate) fn on_release(&self, released: extern "C" fn(*mut c_void)) -> Result<()> {
        let (mut object, id) = (null_mut(), std::ptr::without_provenance_mut(self.id as usize));
        let no_sync = sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
        let moves = sys::CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as u32;
        // SAFETY: the pointer is to a local, and the graph lives while its stream records.
        unsafe {
            sys::cuUserObjectCreate(&mut object, id, Some(released), 1, no_sync).result()?;
            Ok(sys::cuGraphRetainUserObject(self.graph, object, 1, moves).result()?)
        }
    }
}

/// A stream of its own that records, so that other threads' work and frees stay out of the graph.
pub(crate) struct Capture {
    pub(crate) gpu: Gpu,
    id: Option<u64>,
}

impl Capture {
    pub(crate) fn begin(context: &Arc<CudaContext>) -> Result<Self> {
        let stream = context.new_stream()?;
        // Relaxed, so that loading a kernel or allocating on another stream does not end it.
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let id = Capturing::of(&stream)?.map(|capturing| capturing.id);
        Ok(Self { gpu: Gpu { stream }, id })
    }

    /// Whether other code has ended it, and so has the graph.
    pub(crate) fn was_taken(&self) -> bool {
        match Capturing::of(&self.gpu.stream) {
            Ok(Some(capturing)) => Some(capturing.id) != self.id,
            _ => !is_capturing(&self.gpu.stream).unwrap_or(false),
        }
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
