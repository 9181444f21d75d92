//! Making buffers, and moving elements to, from and within a device.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::graph::cannot_record;
use super::{Buffer, Device, Recording, Work};
use crate::cuda::{Direction, Gpu, Transfer};
use crate::element::{DType, Element};
use crate::error::{Result, fail};
use crate::kernel::Argument;
use crate::memory::{IntoView, IntoViewMut, View, ViewMut};
use crate::queue::{Access, Sharing};

impl Device {
    /// A buffer with a copy of the values. It waits as little as [`write`](Self::write) does.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::allocate(self, values.len())?;
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    /// A buffer of the elements that little-endian bytes encode, as in a file of weights. The bytes
    /// may have any alignment.
    pub fn upload_bytes<T: Element>(&self, bytes: &[u8]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::allocate(self, count_encoded(bytes, DType::of::<T>())?)?;
        let to = Argument::tensor_mut(buffer.as_view_mut());
        // SAFETY: the buffer is as long as the bytes, which are elements, and no capture allocates.
        unsafe { self.outside_capture().send(bytes, to) }?;
        Ok(buffer)
    }

    /// A buffer of zeros. One that is made during a capture is zeroed again by each replay.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::allocate(self, len)?;
        if self.is_gpu() {
            self.outside_capture().clear(&mut buffer)?;
        }
        if self.recording.is_some() {
            self.clear(&mut buffer)?;
        }
        Ok(buffer)
    }

    /// Sets contiguous memory to zero.
    pub fn clear<'a, T: Element, const RANK: usize>(
        &self,
        memory: impl IntoViewMut<'a, T, RANK>,
    ) -> Result<()> {
        let view = memory.into_view_mut();
        view.as_view().require_contiguous("`clear`")?;
        let to = Argument::tensor_mut(view);
        self.reach(&to, || "the memory to clear".into())?;
        // SAFETY: the span of a contiguous view holds only its elements, and zero is an element.
        unsafe { self.submit(&Work::Clear, &[to]) }
    }

    /// Copies between contiguous memory of one shape on this device.
    pub fn copy<'a, T: Element, const RANK: usize>(
        &self,
        from: impl IntoView<'a, T, RANK>,
        to: impl IntoViewMut<'a, T, RANK>,
    ) -> Result<()> {
        let (from, to) = (from.into_view(), to.into_view_mut());
        from.require_contiguous("`copy`")?;
        to.as_view().require_contiguous("`copy`")?;
        if from.shape() != to.shape() {
            let (from, to) = (from.shape(), to.shape());
            fail!(InvalidView, "cannot copy shape {from:?} to shape {to:?}; slice the larger one");
        }
        let arguments = [Argument::tensor(from), Argument::tensor_mut(to)];
        self.reach(&arguments[0], || "the source of the copy".into())?;
        self.reach(&arguments[1], || "the destination of the copy".into())?;
        // SAFETY: the spans are equal, and hold only the views' elements.
        unsafe { self.submit(&Work::Copy, &arguments) }
    }

    /// Copies values from the host to as many contiguous elements, in order with other work.
    ///
    /// It returns once the values are in the GPU's 64 MiB of pinned staging memory. It waits for
    /// the stream only if that is full, or if other code has the destination's address.
    pub fn write<'a, T: Element, const RANK: usize>(
        &self,
        to: impl IntoViewMut<'a, T, RANK>,
        values: &[T],
    ) -> Result<()> {
        let to = self.destination(to.into_view_mut(), values.len())?;
        // SAFETY: no element has padding, and the view has room for just these.
        unsafe { self.send(from_raw_parts(values.as_ptr().cast(), size_of_val(values)), to) }
    }

    /// As [`write`](Self::write), from bytes as [`upload_bytes`](Self::upload_bytes) takes them.
    pub fn write_bytes<'a, T: Element, const RANK: usize>(
        &self,
        to: impl IntoViewMut<'a, T, RANK>,
        bytes: &[u8],
    ) -> Result<()> {
        let to = self.destination(to.into_view_mut(), count_encoded(bytes, DType::of::<T>())?)?;
        // SAFETY: the view is as long as the bytes, which are elements.
        unsafe { self.send(bytes, to) }
    }

    /// Checks that `len` values from the host can go to the view.
    fn destination<'a, T: Element, const RANK: usize>(
        &self,
        view: ViewMut<'a, T, RANK>,
        len: usize,
    ) -> Result<Argument<'a>> {
        view.as_view().require_contiguous("a copy from the host")?;
        if view.len() != len {
            let to = view.len();
            fail!(InvalidView, "cannot copy {len} values to {to} elements; slice the longer one");
        }
        let to = Argument::tensor_mut(view);
        self.check_transfer(&to, Direction::ToDevice)?;
        Ok(to)
    }

    /// Checks that the memory can be copied to or from the host now.
    pub(super) fn check_transfer(&self, memory: &Argument<'_>, direction: Direction) -> Result<()> {
        let (what, name) = match direction {
            Direction::ToDevice => ("a copy from the host", "the destination of the copy"),
            Direction::ToHost => ("a copy to the host", "the source of the copy"),
        };
        if self.recording.is_some() || self.queue.foreign_capture()?.is_some() {
            return cannot_record(what);
        }
        self.reach(memory, || name.into())?;
        if direction == Direction::ToHost && Recording::will_write(memory.owner) {
            fail!(
                Capture,
                "a graph that writes to this buffer is still being recorded; read it after a replay"
            );
        }
        Ok(())
    }

    /// # Safety
    /// `to` must be contiguous, this device's, and as long as `values`, which must be its elements.
    /// The stream must not be capturing.
    unsafe fn send(&self, values: &[u8], to: Argument<'_>) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let (host, device, bytes) =
            (values.as_ptr().expose_provenance(), to.address(), values.len());
        let transfer = Transfer { direction: Direction::ToDevice, host, device, bytes };
        let written = to.owner.use_of(device, bytes, Access::Overwrite);
        self.with_memory(&[to], || {
            // SAFETY: the caller's promise, and later uses of the memory are fenced, its free too.
            unsafe { self.queue.transfer(transfer) }?;
            // Other code may use the memory with no fence.
            if written.sharing != Sharing::Private {
                self.queue.wait()?;
            }
            self.queue.ledger().note([written].into_iter());
            Ok(())
        })
    }

    /// Waits for the work that writes to the memory, and copies its elements to the host in
    /// row-major order.
    ///
    /// If a launch that had a fault could write to them, or to what they were computed from, this
    /// is an error, once for each thread.
    pub fn download<'a, T: Element, const RANK: usize>(
        &self,
        memory: impl IntoView<'a, T, RANK>,
    ) -> Result<Vec<T>> {
        let view = memory.into_view();
        let from = Argument::tensor(view);
        self.check_transfer(&from, Direction::ToHost)?;
        let mut values = reserve::<T>(view.len())?;
        let bytes = from.span_bytes();
        self.with_memory(&[from], || {
            // SAFETY: the view is this device's, nothing writes to it, and there is room.
            self.queue.waiting(|| unsafe { self.read(view, bytes, values.as_mut_ptr()) })?;
            self.queue.ledger().report_to_read(view.owner.use_of(view.address, bytes, Access::Read))
        })?;
        // SAFETY: `read` wrote every element. Any bits are an element of any type but `bool`, whose
        // bytes are first made 0 or 1.
        unsafe {
            if DType::of::<T>() == DType::Bool {
                make_bools(values.as_mut_ptr().cast(), view.len());
            }
            values.set_len(view.len());
        }
        Ok(values)
    }

    /// Copies a view's elements as bytes, without looking at them, once all work so far is done.
    ///
    /// # Safety
    /// The view must be readable on this device now, and `to` must have room for its elements.
    unsafe fn read<T: Element, const RANK: usize>(
        &self,
        view: View<'_, T, RANK>,
        span_bytes: usize,
        to: *mut T,
    ) -> Result<()> {
        let transfer = |to: *mut T| Transfer {
            direction: Direction::ToHost,
            host: to.expose_provenance(),
            device: view.address,
            bytes: span_bytes,
        };
        let mut span = Vec::new();
        // SAFETY: the caller's promise, and each offset of a view is within its span.
        unsafe {
            let first: *const T = match self.queue.gpu() {
                gpu if view.is_empty() => return gpu.map_or(Ok(()), Gpu::finish),
                _ if view.is_contiguous() => return self.queue.transfer(transfer(to)),
                Some(_) => {
                    span = reserve::<T>(span_bytes / size_of::<T>())?;
                    self.queue.transfer(transfer(span.as_mut_ptr()))?;
                    span.as_ptr()
                }
                None => std::ptr::with_exposed_provenance(view.address as usize),
            };
            for (position, offset) in view.offsets().enumerate() {
                to.add(position).copy_from(first.add(offset), 1);
            }
        }
        drop(span);
        Ok(())
    }
}

/// Makes each byte 0 or 1.
///
/// # Safety
/// The bytes must be initialised, and no reference to them may exist.
pub(super) unsafe fn make_bools(first: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    let bytes = unsafe { from_raw_parts_mut(first, len) };
    bytes.iter_mut().filter(|byte| **byte > 1).for_each(|byte| *byte = 1);
}

/// How many elements the bytes encode, if they are whole and valid ones.
fn count_encoded(bytes: &[u8], dtype: DType) -> Result<usize> {
    let (len, size) = (bytes.len(), dtype.size());
    if cfg!(target_endian = "big") && size > 1 {
        fail!(Unsupported, "this host is big-endian; decode the values, and `upload` them");
    }
    if !len.is_multiple_of(size) {
        fail!(
            InvalidView,
            "{len} bytes are no whole number of `{dtype}`, which takes {size}; \
             check the element type and the range of the bytes"
        );
    }
    if dtype == DType::Bool
        && let Some(position) = bytes.iter().position(|&byte| byte > 1)
    {
        fail!(
            InvalidArgument,
            "byte {position} is {}, and a `bool` is 0 or 1; upload the bytes as `u8`",
            bytes[position]
        );
    }
    Ok(len / size)
}

fn reserve<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    if values.try_reserve_exact(len).is_err() {
        fail!(
            OutOfMemory,
            "the host has no room for {len} `{}`; download a slice at a time",
            T::NAME
        );
    }
    Ok(values)
}
