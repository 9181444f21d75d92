//! Exclusive views.

use std::fmt;
use std::ops::RangeBounds;

use super::View;
use crate::element::Element;
use crate::error::Result;

/// A [`View`] whose elements are distinct and in no other view: what a kernel's
/// `&mut Tensor<T, RANK>` or `&mut [T]` takes. Pass `&mut view` to use it again afterwards.
pub struct ViewMut<'a, T, const RANK: usize = 1>(pub(crate) View<'a, T, RANK>);

impl<'a, T: Element> ViewMut<'a, T> {
    /// Part of the elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(Self)
    }

    /// Sees contiguous elements through strides, which count elements and must not overlap.
    pub fn strided<const RANK: usize>(
        self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<ViewMut<'a, T, RANK>> {
        let view = self.0.strided(shape, strides)?;
        view.layout.require_disjoint()?;
        Ok(ViewMut(view))
    }
}

impl<'a, T: Element, const RANK: usize> ViewMut<'a, T, RANK> {
    /// The length of every axis.
    pub fn shape(&self) -> [usize; RANK] {
        self.0.shape()
    }

    /// The distance in elements between neighbours on every axis.
    pub fn strides(&self) -> [usize; RANK] {
        self.0.strides()
    }

    /// The length of one axis.
    ///
    /// # Panics
    /// If there is no such axis.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        self.0.dim(axis)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the elements are in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.0.is_contiguous()
    }

    /// The device's address of the first element.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.owner.expose(true);
        self.0.as_ptr().cast_mut()
    }

    /// The same elements, shared for a while.
    pub fn as_view(&self) -> View<'_, T, RANK> {
        self.0
    }

    /// The same elements for a shorter time, so that this view outlives a method that takes `self`.
    pub fn reborrow(&mut self) -> ViewMut<'_, T, RANK> {
        ViewMut(self.0)
    }

    /// Sees a contiguous view in another shape with as many elements.
    pub fn reshape<const NEW: usize>(self, shape: [usize; NEW]) -> Result<ViewMut<'a, T, NEW>> {
        self.0.reshape(shape).map(ViewMut)
    }

    /// Part of one axis.
    pub fn slice_axis(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice_axis(axis, range).map(Self)
    }

    /// The parts of an axis before `index`, and from it on. One launch may write to both.
    pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        self.0.split_at(axis, index).map(|(before, after)| (Self(before), Self(after)))
    }

    /// The view whose axis `i` is this one's `axes[i]`.
    pub fn permute(self, axes: [usize; RANK]) -> Result<Self> {
        self.0.permute(axes).map(Self)
    }

    /// Swaps the last two axes. A view with one axis stays as it is.
    pub fn t(self) -> Self {
        Self(self.0.t())
    }
}

impl<T: Element, const RANK: usize> fmt::Debug for ViewMut<'_, T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mut {:?}", self.0)
    }
}

/// Memory that a kernel can write: a `&mut Buffer`, a mutable view, or cudarc's `&mut CudaSlice`
/// or `&mut CudaViewMut`.
#[diagnostic::on_unimplemented(
    message = "expected mutable device memory of `{T}` with rank {RANK}, found `{Self}`",
    label = "the kernel writes to this argument",
    note = "pass `&mut buffer` for a slice, or `buffer.view_mut(shape)?` for a tensor; \
            `device.zeros(len)?` makes a buffer"
)]
pub trait IntoViewMut<'a, T: Element, const RANK: usize> {
    /// The memory as a view.
    fn into_view_mut(self) -> ViewMut<'a, T, RANK>;
}

impl<'a, T: Element, const RANK: usize> IntoViewMut<'a, T, RANK> for ViewMut<'a, T, RANK> {
    fn into_view_mut(self) -> Self {
        self
    }
}

impl<'a, T: Element, const RANK: usize> IntoViewMut<'a, T, RANK> for &'a mut ViewMut<'_, T, RANK> {
    fn into_view_mut(self) -> ViewMut<'a, T, RANK> {
        self.reborrow()
    }
}
