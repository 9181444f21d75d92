//! The operations that a device runs, or a graph records.

use std::ptr::with_exposed_provenance_mut as host_pointer;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Device, Queue};
use crate::cuda::Gpu;
use crate::error::{Result, fail};
use crate::kernel::Argument;
use crate::launch::{CpuLaunch, Dispatch};

/// What to do with a list of arguments.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    Cpu(CpuLaunch),
    Program(Dispatch),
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
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, arguments, gpu) {
                (Self::Cpu(launch), ..) => return launch.run(arguments),
                (Self::Program(dispatch), ..) => return dispatch.run(queue, gpu, arguments),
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
            return unsafe { recording.record(&self.queue, work, arguments) };
        }
        let gpu = self.queue.gpu();
        // SAFETY: the caller's promise; the arguments borrow their memory, and frees are fenced too.
        self.with_memory(arguments, || unsafe { work.run(&self.queue, gpu, arguments) })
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
