//! Work that is recorded once and replayed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use cudarc::driver::CudaStream;

use super::work::own_host_memory;
use super::{Device, Work};
use crate::cuda::{Capture, Executable, Gpu, is_capturing};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::kernel::Argument;
use crate::queue::{Allocation, Owner, Queue, Script, Ticket, Use};
use crate::sync::lock;

/// The captures in progress, for uses of our memory that come through cudarc.
static CAPTURING: Mutex<Vec<Arc<Recording>>> = Mutex::new(Vec::new());

/// Launches and copies that [`Device::capture`] recorded. It keeps their buffers alive.
pub struct Graph {
    // Declared first, so that it is destroyed before the memory is freed.
    executable: Option<Executable>,
    notes: Notes,
    script: Arc<Script>,
    queue: Arc<Queue>,
}

pub(crate) struct Recording {
    /// `None` on the host.
    capture: Option<Capture>,
    /// The one that runs the closure.
    thread: ThreadId,
    queue: Arc<Queue>,
    /// `None` once the capture has ended.
    notes: Mutex<Option<Notes>>,
}

#[derive(Default)]
struct Notes {
    /// By address, each with whether the graph writes to it.
    buffers: BTreeMap<usize, (Arc<Allocation>, bool)>,
    /// On the host, the work itself.
    steps: Vec<(Work, Ticket, Vec<Argument<'static>>)>,
    script: Script,
    /// What cudarc did in the capture that the graph cannot have.
    refusal: Option<Error>,
}

impl Device {
    /// Records, without running it, the work that `record` gives to the device that it is passed.
    ///
    /// Scalars and grids are fixed as recorded; buffers are read and written afresh by each replay.
    /// A tuned kernel must have been tuned before, unless this device
    /// [takes the nearest result](Self::with_nearest_tuning). An error inside `record` leaves the
    /// capture as it was, so `record` may go on.
    ///
    /// cudarc's calls are recorded if they go to the passed device's [`stream`](Self::stream), which
    /// is not this one's. If `record` gives one a buffer on any other stream, the capture fails.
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
        let (thread, notes) = (thread::current().id(), Mutex::new(Some(Notes::default())));
        let recording = Arc::new(Recording { capture, thread, queue: self.queue.clone(), notes });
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
        let script = Arc::new(std::mem::take(&mut notes.script));
        Ok(Graph { executable, notes, script, queue: self.queue.clone() })
    }

    pub(crate) fn outside_capture(&self) -> Self {
        Self::new(self.queue.clone(), self.settings)
    }

    /// Whether work is being recorded, by us or by other code that has the stream.
    pub(crate) fn is_capturing(&self) -> Result<bool> {
        Ok(self.recording.is_some()
            || self.queue.stream().map_or(Ok(false), |stream| is_capturing(stream))?)
    }

    pub(super) fn refuse_in_capture(&self, what: &str) -> Result<()> {
        if self.recording.is_some() { cannot_record(what) } else { Ok(()) }
    }
}

pub(super) fn cannot_record(what: &str) -> Result<()> {
    fail!(Capture, "a graph cannot record {what}; do that before or after the capture")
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
    pub(super) unsafe fn record(&self, work: &Work, arguments: &[Argument<'_>]) -> Result<()> {
        let mut notes = lock(&self.notes);
        let notes = notes.as_mut().ok_or_else(ended)?;
        arguments.iter().try_for_each(|argument| notes.keep(argument.owner, argument.writable))?;
        let lane = self.queue.lane().filter(|_| matches!(work, Work::Program(_)));
        let (ticket, slot) = lane.map(|lane| self.queue.ledger().node_ticket(lane)).unzip();
        let ticket = ticket.unwrap_or_default();
        match &self.capture {
            // SAFETY: the caller's promise; the graph keeps the memory, and fences each replay.
            Some(capture) => unsafe {
                work.run_as_node(&self.queue, Some(&capture.gpu), ticket, arguments)?;
            },
            None => notes.steps.push((
                *work,
                ticket,
                arguments.iter().map(Argument::detached).collect(),
            )),
        }
        notes.script.push(slot, work.uses(arguments).collect());
        Ok(())
    }

    /// Takes note of cudarc's use of memory on a stream. Returns whether the stream is one of our
    /// captures', which then answers for it. If not, a capture on this thread would lack it.
    pub(crate) fn answers_for(stream: &CudaStream, owner: Owner<'_>, memory: Use) -> bool {
        let capturing = lock(&CAPTURING);
        let recording = capturing.iter().find(|each| each.stream().is_some_and(|s| **s == *stream));
        if let Some(recording) = recording
            && let Some(notes) = &mut *lock(&recording.notes)
        {
            match notes.keep(owner, memory.writes()) {
                Ok(()) => notes.script.push(None, vec![memory]),
                Err(error) => notes.refusal = Some(error),
            }
            return true;
        }
        let is_bypassed = |each: &&Arc<Recording>| {
            each.thread == thread::current().id()
                && each.stream().is_some_and(|own| own.context() == stream.context())
        };
        for recording in capturing.iter().filter(is_bypassed) {
            if let Some(notes) = &mut *lock(&recording.notes) {
                let message = "cuBLAS or another cudarc call used a buffer on a stream that is not \
                    the capture's, so it ran at once and no replay would repeat it; inside the \
                    closure, give its handle the passed device's `stream()` with `set_stream`";
                notes.refusal.get_or_insert_with(|| Error::new(ErrorKind::Capture, message));
            }
        }
        false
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
        if self.capture.as_ref().is_some_and(Capture::was_taken) {
            std::mem::forget((notes, self.queue.clone()));
            // Nothing orders that graph's replays after the uploads that they read.
            self.queue.wait()?;
            fail!(
                Capture,
                "other code ended this capture, so its buffers can never be freed; \
                 let `device.capture` end it, or capture `device.stream()` outside one"
            );
        }
        Ok((notes, self.capture.as_ref().map_or(Ok(None), Capture::end)?))
    }
}

fn ended() -> Error {
    let message = "this handle recorded a graph, and that has ended; use the original device";
    Error::new(ErrorKind::Capture, message)
}

impl Notes {
    fn keep(&mut self, owner: Owner<'_>, writes: bool) -> Result<()> {
        if let Some(allocation) = owner.kept_by_graph()? {
            let entry = self.buffers.entry(Arc::as_ptr(allocation).addr());
            entry.or_insert_with(|| (allocation.clone(), false)).1 |= writes;
        }
        Ok(())
    }
}

impl Graph {
    /// Replays the work on the device that captured it. Faults are reported as a launch's are.
    pub fn launch(&self) -> Result<()> {
        let (queue, buffers) = (&self.queue, self.notes.buffers.values());
        let _alone = queue.gpu().is_none().then(own_host_memory);
        let Some(lane) = queue.lane() else { return self.replay_on_cpu() };
        if queue.foreign_capture()?.is_some() {
            fail!(Capture, "other code is capturing this stream; replay the graph outside that");
        }
        let outputs = buffers.clone().filter(|(_, writes)| *writes);
        let exposed = outputs.filter_map(|(allocation, _)| allocation.exposure());
        // SAFETY: each step was sound when recorded, and the graph holds its buffers. On a GPU
        // their frees are fenced after this replay, and on the host nothing else runs.
        let enqueue = || unsafe {
            match (&self.executable, queue.gpu()) {
                (Some(executable), Some(gpu)) => executable.launch(gpu),
                _ => self.notes.steps.iter().try_for_each(|(work, ticket, arguments)| {
                    // No thread watches an emulator for the faults of earlier nodes.
                    queue.ledger().collect();
                    work.run_as_node(queue, None, *ticket, arguments)
                }),
            }
        };
        let uses = buffers.map(|(allocation, writes)| (Owner::Buffer(allocation), *writes));
        let finish = || queue.gpu().map_or(Ok(()), Gpu::finish);
        queue.fenced(uses, || queue.ledger().replay(lane, &self.script, exposed, finish, enqueue))
    }

    /// Runs every step, as a GPU would, and returns the first fault.
    fn replay_on_cpu(&self) -> Result<()> {
        let mut first = Ok(());
        for ((work, _, arguments), node) in self.notes.steps.iter().zip(&self.script.nodes) {
            // SAFETY: each step was sound when recorded, its buffers are held, and nothing else runs.
            let run = |ticket| unsafe { work.run(&self.queue, None, ticket, arguments) };
            first = first.and(self.queue.run_without_ticket(work, node.uses.iter().copied(), run));
        }
        first.inspect_err(|_| self.queue.ledger().report_on_cpu())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph over {} buffers on {}", self.notes.buffers.len(), self.queue)
    }
}
