//! Owned device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::Device;
use crate::element::{Element, Num};
use crate::error::Result;
use crate::memory::{IntoView, IntoViewMut, View, ViewMut};
use crate::queue::{Allocation, Owner};

/// Elements in a device's memory, made by [`Device::upload`] or [`Device::zeros`].
///
/// Dropping it is safe at any time: the memory is freed after the work that uses it.
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    device: Device,
    len: usize,
    element: PhantomData<T>,
}

impl Device {
    /// A buffer of any values, for what one launch writes and the next reads.
    ///
    /// Nothing clears it, in a graph's replay either. Once it is dropped, a GPU's stream keeps the
    /// memory for the next call, up to 512 MiB in all.
    pub fn scratch<T: Num>(&self, len: usize) -> Result<Buffer<T>> {
        let allocation = Allocation::scratch(&self.queue, len.saturating_mul(size_of::<T>()))?;
        Ok(Buffer { allocation, device: self.outside_capture(), len, element: PhantomData })
    }
}

impl<T: Element> Buffer<T> {
    /// On a GPU the elements hold whatever was there, until the caller writes them.
    pub(crate) fn allocate(device: &Device, len: usize) -> Result<Self> {
        let allocation = Allocation::new(&device.queue, len.saturating_mul(size_of::<T>()))?;
        Ok(Self { allocation, device: device.outside_capture(), len, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that made it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for the work that writes to it, and copies it to the host.
    ///
    /// As [`Device::download`] does, it reports a fault that the elements depend on.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.device.download(self)
    }

    /// Replaces its elements with as many from the host.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.device.write(ViewMut(self.as_view()), values)
    }

    /// All of it, as an `Option<&[T]>` argument takes it.
    pub fn as_view(&self) -> View<'_, T> {
        View::flat(self.allocation.address, self.len, Owner::Buffer(&self.allocation))
    }

    /// All of it, as an `Option<&mut [T]>` argument takes it.
    pub fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.as_view())
    }

    /// Part of it.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.as_view().slice(range)
    }

    /// Part of it, to write to.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.as_view_mut().slice(range)
    }

    /// All of it as a row-major tensor, whose shape must have exactly as many elements.
    pub fn view<const RANK: usize>(&self, shape: [usize; RANK]) -> Result<View<'_, T, RANK>> {
        self.as_view().reshape(shape)
    }

    /// As [`view`](Self::view), to write to.
    pub fn view_mut<const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
    ) -> Result<ViewMut<'_, T, RANK>> {
        self.as_view_mut().reshape(shape)
    }

    /// A tensor with any strides, which count elements and may be 0.
    pub fn view_strided<const RANK: usize>(
        &self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<View<'_, T, RANK>> {
        self.as_view().strided(shape, strides)
    }

    /// As [`view_strided`](Self::view_strided), to write to, so the strides must not overlap.
    pub fn view_strided_mut<const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<ViewMut<'_, T, RANK>> {
        self.as_view_mut().strided(shape, strides)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer of {} `{}` on {}", self.len, T::NAME, self.device)
    }
}

impl<'a, T: Element> IntoView<'a, T, 1> for &'a Buffer<T> {
    fn into_view(self) -> View<'a, T> {
        self.as_view()
    }
}

impl<'a, T: Element> IntoView<'a, T, 1> for &'a mut Buffer<T> {
    fn into_view(self) -> View<'a, T> {
        self.as_view()
    }
}

impl<'a, T: Element> IntoViewMut<'a, T, 1> for &'a mut Buffer<T> {
    fn into_view_mut(self) -> ViewMut<'a, T> {
        self.as_view_mut()
    }
}
