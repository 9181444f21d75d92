//! The operations that a device runs, or a graph records.

use std::ptr::with_exposed_provenance_mut as host_pointer;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Device, Dispatch};
use crate::cuda::Gpu;
use crate::error::{Result, fail};
use crate::kernel::{Argument, CpuLaunch};
use crate::queue::{Access, Queue, Ticket, Use};

/// What to do with a list of arguments.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    Cpu(CpuLaunch),
    Program(Dispatch),
    /// A launch of the tuner's, whose fault only the tuner hears of.
    Trial(Dispatch),
    /// Zeroes the span of the one argument.
    Clear,
    /// Copies the span of the first argument to that of the second.
    Copy,
}

/// A replay writes to buffers that it has not borrowed, so on the host it runs alone.
static HOST_MEMORY: RwLock<()> = RwLock::new(());

pub(super) fn share_host_memory() -> RwLockReadGuard<'static, ()> {
    HOST_MEMORY.read().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn own_host_memory() -> RwLockWriteGuard<'static, ()> {
    HOST_MEMORY.write().unwrap_or_else(PoisonError::into_inner)
}

impl Work {
    /// The memory that it reads and writes.
    #[inline]
    pub(super) fn uses(&self, arguments: &[Argument<'_>]) -> impl Iterator<Item = Use> + Clone {
        let write =
            if let Self::Clear | Self::Copy = self { Access::Overwrite } else { Access::Write };
        // The tuner copies from arguments that are writable.
        let source = matches!(self, Self::Copy).then_some(arguments.as_ptr());
        arguments.iter().filter(|argument| argument.has_elements()).map(move |argument| {
            let writes = argument.writable && source != Some(std::ptr::from_ref(argument));
            let access = if writes { write } else { Access::Read };
            argument.owner.use_of(argument.address(), argument.span_bytes(), access)
        })
    }

    /// Whether it has a loop of unknown length, which a fault or the ledger may end.
    fn can_stop(&self) -> bool {
        match self {
            Self::Cpu(launch) => launch.can_stop(),
            Self::Program(dispatch) | Self::Trial(dispatch) => dispatch.program.can_stop,
            Self::Clear | Self::Copy => false,
        }
    }

    /// Gives the work to `gpu`, which is `queue`'s or records for it; with none, does it now.
    ///
    /// # Safety
    /// The work must have been made for these arguments and this queue. Their memory must be the
    /// queue's, and stay allocated and free of conflicting uses until the work has run.
    #[inline]
    pub(super) unsafe fn run(
        &self,
        queue: &Queue,
        gpu: Option<&Gpu>,
        ticket: Ticket,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, arguments, gpu) {
                (Self::Cpu(launch), ..) => return launch.run(arguments),
                (Self::Program(dispatch) | Self::Trial(dispatch), ..) => {
                    return dispatch.run(queue, gpu, ticket, arguments);
                }
                (_, [first, ..], _) if !first.has_elements() => {}
                (Self::Clear, [to], Some(gpu)) => gpu.clear(to.address(), to.span_bytes())?,
                (Self::Clear, [to], None) => {
                    host_pointer::<u8>(to.address() as usize).write_bytes(0, to.span_bytes());
                }
                (Self::Copy, [from, to], Some(gpu)) => {
                    gpu.copy(from.address(), to.address(), from.span_bytes())?;
                }
                (Self::Copy, [from, to], None) => host_pointer::<u8>(from.address() as usize)
                    .copy_to(host_pointer(to.address() as usize), from.span_bytes()),
                (Self::Clear | Self::Copy, ..) => {}
            }
        }
        Ok(())
    }

    /// As [`run`](Self::run), for a node of a graph, whose replays all have one ticket.
    ///
    /// # Safety
    /// The same, and the ticket must be of this queue.
    pub(super) unsafe fn run_as_node(
        &self,
        queue: &Queue,
        gpu: Option<&Gpu>,
        ticket: Ticket,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise, and a queue's stop words last as long as it does.
        unsafe {
            // The fault of one replay must not stop the next.
            if self.can_stop() {
                match gpu {
                    Some(gpu) => gpu.clear(ticket.stop, 8)?,
                    None => AtomicU64::from_ptr(host_pointer(ticket.stop as usize))
                        .store(0, Ordering::Relaxed),
                }
            }
            self.run(queue, gpu, ticket, arguments)
        }
    }

    /// Logs the work and gives it to the queue, or to the graph that other code is capturing there.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline]
    unsafe fn enqueue(&self, queue: &Arc<Queue>, arguments: &[Argument<'_>]) -> Result<()> {
        let (ledger, gpu, uses) = (queue.ledger(), queue.gpu(), self.uses(arguments));
        // SAFETY: the caller's promise.
        let run = |ticket| unsafe { self.run(queue, gpu, ticket, arguments) };
        match (self, queue.lane(), queue.foreign_capture()?) {
            (Self::Program(_), Some(lane), None) => ledger.launch(lane, uses, run),
            (_, Some(lane), Some(capture)) => {
                capture
                    .keep(Some(queue), arguments.iter().map(|each| (each.owner, each.writable)))?;
                // SAFETY: the caller's promise, and the graph keeps the buffers and the queue.
                unsafe { self.run_as_node(queue, gpu, ledger.foreign_ticket(lane), arguments) }
            }
            (Self::Trial(_), Some(lane), None) => run(ledger.trial_ticket(lane, uses)),
            _ => queue.run_without_ticket(self, uses, run).inspect_err(|error| {
                if error.location().is_some() {
                    ledger.report_on_cpu();
                }
            }),
        }
    }
}

impl Queue {
    /// Logs and runs a copy, or a launch on the CPU, which returns its own fault.
    pub(super) fn run_without_ticket(
        &self,
        work: &Work,
        uses: impl Iterator<Item = Use> + Clone,
        run: impl FnOnce(Ticket) -> Result<()>,
    ) -> Result<()> {
        // Nothing could halt it once it had begun, and its outputs are spoiled either way.
        if self.ledger().note(uses.clone()) && work.can_stop() {
            return Ok(());
        }
        run(Ticket::default()).inspect_err(|error| {
            if error.location().is_some() {
                self.ledger().fail_on_cpu(error.clone(), uses);
            }
        })
    }
}

impl Device {
    /// Runs or records work, in order with all other uses of its memory.
    ///
    /// # Safety
    /// The work must have been made for these arguments and this device, which must be able to
    /// [`reach`](Self::reach) them.
    #[inline]
    pub(crate) unsafe fn submit(&self, work: &Work, arguments: &[Argument<'_>]) -> Result<()> {
        if let Some(recording) = &self.recording {
            // SAFETY: the caller's promise.
            return unsafe { recording.record(work, arguments) };
        }
        // SAFETY: the caller's promise; the arguments borrow their memory, and frees are fenced too.
        self.with_memory(arguments, || unsafe { work.enqueue(&self.queue, arguments) })
    }

    /// Calls `enqueue` when what it enqueues will conflict with no other use of the memory.
    #[inline]
    pub(super) fn with_memory(
        &self,
        arguments: &[Argument<'_>],
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _shared = self.queue.gpu().is_none().then(share_host_memory);
        self.queue.fenced(arguments.iter().map(|each| (each.owner, each.writable)), enqueue)
    }

    /// Refuses memory that is another device's.
    #[inline]
    pub(crate) fn reach(&self, memory: &Argument<'_>, name: impl Fn() -> String) -> Result<()> {
        if memory.owner.needs_no_fence(&self.queue, false) {
            return Ok(());
        }
        match memory.owner.elsewhere(&self.queue) {
            None => Ok(()),
            Some(home) => fail!(
                WrongDevice,
                "{} is on {home}, not on {self}; make it with this device, \
                 or move it with `device.upload(&buffer.to_vec()?)`",
                name()
            ),
        }
    }
}
