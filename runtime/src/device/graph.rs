//! Work that is recorded once and replayed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use super::work::own_host_memory;
use super::{Device, Queue, Work};
use crate::cuda::{Capture, Executable};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::kernel::Argument;
use crate::memory::{Allocation, Owner};
use crate::sync::lock;

/// The captures in progress, for uses of our memory that come through cudarc.
static CAPTURING: Mutex<Vec<Arc<Recording>>> = Mutex::new(Vec::new());

/// Launches and copies that [`Device::capture`] recorded. It keeps their buffers alive.
pub struct Graph {
    // Declared first, so that it is destroyed before the memory is freed.
    executable: Option<Executable>,
    notes: Notes,
    queue: Arc<Queue>,
}

pub(crate) struct Recording {
    /// `None` on the host.
    capture: Option<Capture>,
    /// `None` once the capture has ended.
    notes: Mutex<Option<Notes>>,
}

#[derive(Default)]
struct Notes {
    /// By address, each with whether the graph writes to it.
    buffers: BTreeMap<usize, (Arc<Allocation>, bool)>,
    /// On the host, the work itself.
    steps: Vec<(Work, Vec<Argument<'static>>)>,
    /// What cudarc was lent that the graph cannot keep.
    refusal: Option<Error>,
}

impl Device {
    /// Records, without running it, the work that `record` gives to the device that it is passed.
    ///
    /// Scalars and grids are fixed as recorded; buffers are read and written afresh by each replay.
    /// A tuned kernel must have been tuned before. An error inside `record` leaves the capture as
    /// it was, so `record` may go on.
    ///
    /// ```
    /// # use tile_kernel::prelude::*;
    /// # #[tile_kernel]
    /// # fn double(x: &mut [f32]) {
    /// #     x[program_id(0)] *= 2.0;
    /// # }
    /// let device = Device::auto()?;
    /// let mut x = device.upload(&[1.0, 2.0])?;
    /// let graph = device.capture(|device| double(&mut x).launch(device, (2,)))?;
    /// graph.launch()?;
    /// graph.launch()?;
    /// assert_eq!(x.to_vec()?, [4.0, 8.0]);
    /// # Ok::<(), tile_kernel::Error>(())
    /// ```
    pub fn capture(&self, record: impl FnOnce(&Device) -> Result<()>) -> Result<Graph> {
        self.refuse_in_capture("another capture")?;
        let capture = self.queue.stream().map(|own| Capture::begin(own.context())).transpose()?;
        let recording = Arc::new(Recording { capture, notes: Mutex::new(Some(Notes::default())) });
        lock(&CAPTURING).push(recording.clone());
        let ending = EndOnDrop(&recording);
        record(&Self { recording: Some(recording.clone()), ..self.clone() })?;
        let (mut notes, executable) = ending.0.end()?;
        if let Some(refusal) = notes.refusal.take() {
            return Err(refusal);
        }
        if executable.is_none() && notes.steps.is_empty() {
            fail!(Capture, "nothing was recorded; launch on the device that the closure is passed");
        }
        Ok(Graph { executable, notes, queue: self.queue.clone() })
    }

    pub(crate) fn outside_capture(&self) -> Self {
        Self::new(self.queue.clone(), self.settings)
    }

    /// Whether work is being recorded, by us or by other code that has the stream.
    pub(crate) fn is_capturing(&self) -> Result<bool> {
        Ok(self.recording.is_some()
            || self.queue.gpu().map_or(Ok(false), |gpu| gpu.is_capturing())?)
    }

    pub(super) fn refuse_in_capture(&self, what: &str) -> Result<()> {
        if self.recording.is_some() {
            fail!(Capture, "a graph cannot record {what}; do that before or after the capture");
        }
        Ok(())
    }
}

/// Ends a capture whose closure failed or panicked.
struct EndOnDrop<'a>(&'a Arc<Recording>);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.end();
        lock(&CAPTURING).retain(|recording| !Arc::ptr_eq(recording, self.0));
    }
}

impl Recording {
    pub(super) fn stream(&self) -> Option<&Arc<CudaStream>> {
        self.capture.as_ref().map(|capture| &capture.gpu.stream)
    }

    /// # Safety
    /// As for [`Device::submit`].
    pub(super) unsafe fn record(
        &self,
        queue: &Queue,
        work: &Work,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let mut notes = lock(&self.notes);
        let notes = notes.as_mut().ok_or_else(ended)?;
        arguments.iter().try_for_each(|argument| notes.keep(argument.owner, argument.writable))?;
        match &self.capture {
            // SAFETY: the caller's promise; the graph keeps the memory, and fences each replay.
            Some(capture) => unsafe { work.run(queue, Some(&capture.gpu), arguments)? },
            None => notes.steps.push((*work, arguments.iter().map(Argument::detached).collect())),
        }
        Ok(())
    }

    /// Whether the stream is one of our captures', which then answers for this use of memory.
    pub(crate) fn keep_if_capturing(stream: &CudaStream, owner: Owner<'_>, writes: bool) -> bool {
        let capturing = lock(&CAPTURING);
        let recording = capturing.iter().find(|each| each.stream().is_some_and(|s| **s == *stream));
        let Some(recording) = recording else { return false };
        let mut notes = lock(&recording.notes);
        let Some(notes) = notes.as_mut() else { return false };
        if let Err(error) = notes.keep(owner, writes) {
            notes.refusal = Some(error);
        }
        true
    }

    /// Whether a capture in progress has recorded a write to this memory.
    pub(super) fn will_write(owner: Owner<'_>) -> bool {
        let Owner::Buffer(allocation) = owner else { return false };
        let address = Arc::as_ptr(allocation).addr();
        let writes = |notes: &Notes| notes.buffers.get(&address).is_some_and(|(_, writes)| *writes);
        lock(&CAPTURING).iter().any(|recording| lock(&recording.notes).as_ref().is_some_and(writes))
    }

    fn end(&self) -> Result<(Notes, Option<Executable>)> {
        let notes = lock(&self.notes).take().ok_or_else(ended)?;
        Ok((notes, self.capture.as_ref().map_or(Ok(None), Capture::end)?))
    }
}

fn ended() -> Error {
    let message = "this handle recorded a graph, and that has ended; use the original device";
    Error::new(ErrorKind::Capture, message)
}

impl Notes {
    fn keep(&mut self, owner: Owner<'_>, writes: bool) -> Result<()> {
        match owner {
            Owner::Buffer(allocation) => {
                let entry = self.buffers.entry(Arc::as_ptr(allocation).addr());
                entry.or_insert_with(|| (allocation.clone(), false)).1 |= writes;
            }
            Owner::Cudarc { .. } => fail!(
                Capture,
                "a graph cannot keep a cudarc slice alive; use a `Buffer`, \
                 or promise to keep it yourself with `View::from_raw`"
            ),
            Owner::Nobody | Owner::Foreign(_) => {}
        }
        Ok(())
    }
}

impl Graph {
    /// Replays the work on the device that captured it.
    pub fn launch(&self) -> Result<()> {
        if let (Some(executable), Some(gpu)) = (&self.executable, self.queue.gpu()) {
            let uses = self.notes.buffers.values();
            let uses = uses.map(|(allocation, writes)| (Owner::Buffer(allocation), *writes));
            // SAFETY: the graph holds its buffers, whose frees are fenced after this replay.
            return self.queue.fenced(uses, || unsafe { executable.launch(gpu) });
        }
        let _alone = own_host_memory();
        // SAFETY: each step was sound when recorded, its buffers are held, and nothing else runs.
        let run =
            |(work, arguments): &(Work, Vec<_>)| unsafe { work.run(&self.queue, None, arguments) };
        self.notes.steps.iter().try_for_each(run)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph over {} buffers on {}", self.notes.buffers.len(), self.queue)
    }
}
