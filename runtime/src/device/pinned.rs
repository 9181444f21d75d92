//! Host buffers that a device copies to and from while the host goes on.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::with_exposed_provenance_mut as host_pointer;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Once;

use super::Device;
use super::transfer::make_bools;
use crate::cuda::{Direction, Transfer};
use crate::element::{DType, Element};
use crate::error::{Result, fail};
use crate::kernel::Argument;
use crate::memory::{IntoView, IntoViewMut};
use crate::queue::{Access, PinnedBlock, Use};

/// Elements in page-locked host memory, made by [`Device::pinned`]. Copies to and from it return at
/// once, and run at the speed of the bus.
///
/// The host's access waits for the copies that it conflicts with, and for no later work. So does
/// dropping it. Making or dropping one is slow and may stall the GPU, so keep it.
///
/// ```
/// # use tile_kernel::prelude::*;
/// let device = Device::auto()?;
/// let (mut host, mut x) = (device.pinned::<u32>(4)?, device.zeros(2)?);
/// host.copy_from_slice(&[1, 2, 0, 0])?;
/// device.copy_from_pinned(&host, 0, &mut x)?;
/// device.copy_to_pinned(&x, &mut host, 2)?;
/// assert_eq!(host.as_slice()?, [1, 2, 1, 2]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub struct Pinned<T> {
    block: PinnedBlock,
    len: usize,
    /// Run once after each copy from a device, whose `bool`s may be any bytes.
    bools_made: Once,
    element: PhantomData<T>,
}

impl Device {
    /// A pinned buffer of zeros, which any stream of this GPU can use.
    pub fn pinned<T: Element>(&self, len: usize) -> Result<Pinned<T>> {
        let block = PinnedBlock::new(&self.queue, len.saturating_mul(size_of::<T>()))?;
        Ok(Pinned { block, len, bools_made: Once::new(), element: PhantomData })
    }

    /// Fills contiguous memory with the pinned elements from `start` on, and does not wait.
    pub fn copy_from_pinned<'a, T: Element, const RANK: usize>(
        &self,
        from: &Pinned<T>,
        start: usize,
        to: impl IntoViewMut<'a, T, RANK>,
    ) -> Result<()> {
        let view = to.into_view_mut();
        view.as_view().require_contiguous("a copy from the host")?;
        let host = from.address_of(start, view.len())?;
        // SAFETY: the view is contiguous, and the range as long. A `&mut` to that waits first.
        unsafe { self.start(&from.block, host, Argument::tensor_mut(view), Direction::ToDevice) }
    }

    /// Copies contiguous memory to the pinned elements from `start` on, and does not wait.
    pub fn copy_to_pinned<'a, T: Element, const RANK: usize>(
        &self,
        from: impl IntoView<'a, T, RANK>,
        to: &mut Pinned<T>,
        start: usize,
    ) -> Result<()> {
        let view = from.into_view();
        view.require_contiguous("a copy to pinned memory")?;
        let host = to.address_of(start, view.len())?;
        to.bools_made = Once::new();
        // SAFETY: the view is contiguous, and the range as long. There is no reference to that
        // now, and the next waits first.
        unsafe { self.start(&to.block, host, Argument::tensor(view), Direction::ToHost) }
    }

    /// # Safety
    /// `memory` must be contiguous, and writable if it is the destination. As many bytes at `host`
    /// must be as [`PinnedBlock::start`] needs them.
    unsafe fn start(
        &self,
        pinned: &PinnedBlock,
        host: usize,
        memory: Argument<'_>,
        direction: Direction,
    ) -> Result<()> {
        self.check_transfer(&memory, direction)?;
        if !pinned.queue.shares_memory(&self.queue) {
            let home = &pinned.queue;
            fail!(WrongDevice, "the pinned buffer is for {home}; make one with {self}");
        }
        let (device, bytes) = (memory.address(), memory.span_bytes());
        if bytes == 0 {
            return Ok(());
        }
        let [on_host, on_device] = match direction {
            Direction::ToDevice => [Access::Read, Access::Overwrite],
            Direction::ToHost => [Access::Overwrite, Access::Read],
        };
        let uses =
            [pinned.use_of(host, bytes, on_host), memory.owner.use_of(device, bytes, on_device)];
        self.with_memory(&[memory], || {
            self.queue.ledger().note(uses.into_iter());
            // SAFETY: the caller's promise; the memory is this device's, and its uses are fenced.
            unsafe { pinned.start(&self.queue, Transfer { direction, host, device, bytes }) }
        })
    }
}

impl<T: Element> Pinned<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether every copy that uses it has ended, so that no access would wait.
    pub fn is_ready(&self) -> bool {
        self.block.is_ready()
    }

    /// Waits for the copies to it, and gives its elements.
    ///
    /// As [`Device::download`] does, it reports a fault that they depend on.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.block.wait(false)?;
        self.block.queue.ledger().report_to_read(self.whole(Access::Read))?;
        if DType::of::<T>() == DType::Bool {
            // SAFETY: a reference to the elements is made only after this, which other threads
            // wait for. A copy that reads them meanwhile gets a true byte either way.
            let make = || unsafe { make_bools(host_pointer(self.block.address), self.len) };
            self.bools_made.call_once(make);
        }
        // SAFETY: they are aligned and valid, and a new copy to them would need `&mut self`.
        Ok(unsafe { from_raw_parts(host_pointer(self.block.address), self.len) })
    }

    /// As [`as_slice`](Self::as_slice), to write to, so it also waits for the copies from it.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.block.wait(true)?;
        self.as_slice()?;
        // SAFETY: they are aligned and valid, and no copy uses them or can be started.
        Ok(unsafe { from_raw_parts_mut(host_pointer(self.block.address), self.len) })
    }

    /// Waits for the copies that use it, and replaces all its elements, spoiled or not.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        if values.len() != self.len {
            let (from, to) = (values.len(), self.len);
            fail!(InvalidView, "cannot copy {from} values to {to} elements; use `as_mut_slice`");
        }
        self.block.wait(true)?;
        self.block.queue.ledger().note([self.whole(Access::Overwrite)].into_iter());
        // SAFETY: there is room, and no copy or reference uses it.
        unsafe { host_pointer::<T>(self.block.address).copy_from(values.as_ptr(), self.len) };
        Ok(())
    }

    fn whole(&self, access: Access) -> Use {
        self.block.use_of(self.block.address, self.len * size_of::<T>(), access)
    }

    fn address_of(&self, start: usize, len: usize) -> Result<usize> {
        if start.checked_add(len).is_none_or(|end| end > self.len) {
            fail!(
                InvalidView,
                "{len} elements from {start} on reach past a pinned buffer of {}; \
                 slice the device's memory, or pin more",
                self.len
            );
        }
        Ok(self.block.address + start * size_of::<T>())
    }
}

impl<T: Element> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned buffer of {} `{}` for {}", self.len, T::NAME, self.block.queue)
    }
}
