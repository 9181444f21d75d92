//! Shared views.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::ViewMut;
use super::layout::Layout;
use crate::element::Element;
use crate::error::Result;
use crate::queue::Owner;

/// Device memory seen with a shape and strides: what a kernel's `&Tensor<T, RANK>` or `&[T]` takes.
///
/// Every method that gives another view copies nothing, and fails rather than reach outside this one.
#[derive(Clone, Copy)]
pub struct View<'a, T, const RANK: usize = 1> {
    pub(crate) address: u64,
    pub(crate) owner: Owner<'a>,
    pub(super) layout: Layout<RANK>,
    element: PhantomData<&'a T>,
}

impl<'a, T: Element> View<'a, T> {
    pub(crate) fn flat(address: u64, len: usize, owner: Owner<'a>) -> Self {
        Self { address, owner, layout: Layout::flat(len), element: PhantomData }
    }

    /// Part of the elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_axis(0, range)
    }

    /// Sees contiguous elements through any strides, which count elements and may be 0.
    pub fn strided<const RANK: usize>(
        self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<View<'a, T, RANK>> {
        Ok(self.part((0, self.layout.strided(shape, strides)?)))
    }
}

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// The length of every axis.
    pub fn shape(&self) -> [usize; RANK] {
        self.layout.dims
    }

    /// The distance in elements between neighbours on every axis.
    pub fn strides(&self) -> [usize; RANK] {
        self.layout.strides
    }

    /// The length of one axis.
    ///
    /// # Panics
    /// If there is no such axis.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        self.layout.dims[axis]
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// Whether the elements are in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The device's address of the first element. Other code must follow the device's stream, where
    /// even an upload may still be under way.
    pub fn as_ptr(&self) -> *const T {
        self.owner.expose(false);
        std::ptr::with_exposed_provenance(self.address as usize)
    }

    /// Sees a contiguous view in another shape with as many elements.
    pub fn reshape<const NEW: usize>(self, shape: [usize; NEW]) -> Result<View<'a, T, NEW>> {
        Ok(self.part((0, self.layout.reshape(shape)?)))
    }

    /// Part of one axis.
    pub fn slice_axis(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(self.part(self.layout.slice_axis(axis, range)?))
    }

    /// The parts of an axis before `index`, and from it on.
    pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        Ok((self.slice_axis(axis, ..index)?, self.slice_axis(axis, index..)?))
    }

    /// The view whose axis `i` is this one's `axes[i]`.
    pub fn permute(self, axes: [usize; RANK]) -> Result<Self> {
        Ok(self.part((0, self.layout.permute(axes)?)))
    }

    /// Swaps the last two axes. A view with one axis stays as it is.
    pub fn t(self) -> Self {
        self.part((0, self.layout.transpose()))
    }

    pub(crate) fn require_contiguous(&self, purpose: &str) -> Result<()> {
        self.layout.require_contiguous(purpose)
    }

    /// The offset of each element, in row-major order.
    pub(crate) fn offsets(&self) -> impl Iterator<Item = usize> + use<T, RANK> {
        self.layout.offsets()
    }

    fn part<const NEW: usize>(self, (offset, layout): (usize, Layout<NEW>)) -> View<'a, T, NEW> {
        let address = self.address + (offset * size_of::<T>()) as u64;
        View { address, owner: self.owner, layout, element: PhantomData }
    }
}

macro_rules! changes_of_rank {
    ($($rank:literal)*) => {$(
        impl<'a, T: Element> View<'a, T, $rank> {
            /// The view at one position of an axis, without that axis.
            pub fn index_axis(self, axis: usize, index: usize) -> Result<View<'a, T, { $rank - 1 }>> {
                Ok(self.part(self.layout.index_axis(axis, index)?))
            }
        }

        impl<'a, T: Element> ViewMut<'a, T, $rank> {
            /// The view at one position of an axis, without that axis.
            pub fn index_axis(self, axis: usize, index: usize) -> Result<ViewMut<'a, T, { $rank - 1 }>> {
                self.0.index_axis(axis, index).map(ViewMut)
            }
        }

        impl<'a, T: Element> View<'a, T, { $rank - 1 }> {
            /// The same elements, with a new axis of length 1.
            pub fn insert_axis(self, axis: usize) -> Result<View<'a, T, $rank>> {
                Ok(self.part((0, self.layout.insert_axis(axis)?)))
            }
        }

        impl<'a, T: Element> ViewMut<'a, T, { $rank - 1 }> {
            /// The same elements, with a new axis of length 1.
            pub fn insert_axis(self, axis: usize) -> Result<ViewMut<'a, T, $rank>> {
                self.0.insert_axis(axis).map(ViewMut)
            }
        }
    )*};
}
changes_of_rank!(2 3 4 5 6 7 8);

impl<T: Element, const RANK: usize> fmt::Debug for View<'_, T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout { dims, strides } = self.layout;
        write!(f, "{}{dims:?} with strides {strides:?} at {:#x}", T::NAME, self.address)
    }
}

/// Memory that a kernel can read: a `&Buffer`, a view, or cudarc's `&CudaSlice` or `&CudaView`.
#[diagnostic::on_unimplemented(
    message = "expected device memory of `{T}` with rank {RANK}, found `{Self}`",
    label = "not device memory of this type and rank",
    note = "pass `&buffer` for a slice, or `buffer.view(shape)?` for a tensor; \
            `device.upload(&values)?` makes a buffer"
)]
pub trait IntoView<'a, T: Element, const RANK: usize> {
    /// The memory as a view.
    fn into_view(self) -> View<'a, T, RANK>;
}

impl<'a, T: Element, const RANK: usize> IntoView<'a, T, RANK> for View<'a, T, RANK> {
    fn into_view(self) -> Self {
        self
    }
}

impl<'a, T: Element, const RANK: usize> IntoView<'a, T, RANK> for &View<'a, T, RANK> {
    fn into_view(self) -> View<'a, T, RANK> {
        *self
    }
}

impl<'a, T: Element, const RANK: usize> IntoView<'a, T, RANK> for ViewMut<'a, T, RANK> {
    fn into_view(self) -> View<'a, T, RANK> {
        self.0
    }
}

impl<'a, T: Element, const RANK: usize> IntoView<'a, T, RANK> for &'a ViewMut<'_, T, RANK> {
    fn into_view(self) -> View<'a, T, RANK> {
        self.as_view()
    }
}
