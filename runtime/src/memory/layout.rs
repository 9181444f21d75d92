//! The arithmetic of shapes and strides. No layout reaches outside the one that it came from.

use std::ops::{Bound, RangeBounds};

use crate::error::{Result, fail};

/// The most axes that a view may have.
pub(crate) const MAX_RANK: usize = 8;
/// The longest axis that generated code takes.
const MAX_DIM: u64 = 1 << 48;

/// Where each element is, counted in elements from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout<const RANK: usize> {
    pub(super) dims: [usize; RANK],
    pub(super) strides: [usize; RANK],
}

impl Layout<1> {
    pub(super) fn flat(len: usize) -> Self {
        Self { dims: [len], strides: [1] }
    }
}

impl<const RANK: usize> Layout<RANK> {
    pub(super) fn len(&self) -> usize {
        self.dims.iter().product()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Whether the elements are in row-major order with no gaps.
    pub(super) fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let mut axes = self.dims.iter().zip(self.strides).rev();
        self.is_empty()
            || axes.all(|(&dim, stride)| {
                let fits = dim == 1 || stride == expected;
                expected *= dim;
                fits
            })
    }

    pub(super) fn require_contiguous(&self, purpose: &str) -> Result<()> {
        if !self.is_contiguous() {
            let Self { dims, strides } = self;
            fail!(
                InvalidView,
                "{purpose} needs a contiguous view, but this one has shape {dims:?} and strides \
                 {strides:?}; copy it with a kernel first"
            );
        }
        Ok(())
    }

    #[inline]
    pub(super) fn reshape<const NEW: usize>(&self, dims: [usize; NEW]) -> Result<Layout<NEW>> {
        self.require_contiguous("`reshape`")?;
        check_dims(dims)?;
        let (mut strides, mut len) = ([0; NEW], 1);
        for axis in (0..NEW).rev() {
            strides[axis] = len;
            len *= dims[axis];
        }
        if len != self.len() {
            fail!(
                InvalidView,
                "the shape {dims:?} has {len} elements, but the memory has {}; \
                 correct the shape, or take a `slice` of a longer buffer",
                self.len()
            );
        }
        Ok(Layout { dims, strides })
    }

    pub(super) fn strided<const NEW: usize>(
        &self,
        dims: [usize; NEW],
        strides: [usize; NEW],
    ) -> Result<Layout<NEW>> {
        self.require_contiguous("`strided`")?;
        check_dims(dims)?;
        let layout = Layout { dims, strides };
        let last = dims.iter().zip(strides).try_fold(0_usize, |last, (dim, stride)| {
            last.checked_add(dim.saturating_sub(1).checked_mul(stride)?)
        });
        if !layout.is_empty() && last.is_none_or(|last| last >= self.len()) {
            fail!(
                InvalidView,
                "the shape {dims:?} with strides {strides:?} reaches past the {} elements of its \
                 memory; correct them (strides count elements, not bytes)",
                self.len()
            );
        }
        Ok(layout)
    }

    /// Requires each axis to step over all that the axes of smaller stride reach.
    pub(super) fn require_disjoint(self) -> Result<Self> {
        let mut axes: [_; RANK] = std::array::from_fn(|axis| (self.strides[axis], self.dims[axis]));
        axes.sort_unstable();
        let mut reach = 0;
        for (stride, dim) in axes.into_iter().filter(|&(_, dim)| dim > 1 && !self.is_empty()) {
            if stride <= reach {
                let Self { dims, strides } = self;
                fail!(
                    InvalidView,
                    "the axes of shape {dims:?} with strides {strides:?} overlap or interleave, \
                     which those of a mutable view must not; use larger strides, or a shared view"
                );
            }
            reach += stride * (dim - 1);
        }
        Ok(self)
    }

    /// Part of an axis, and the offset of its first element.
    pub(super) fn slice_axis(
        mut self,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<(usize, Self)> {
        let dim = self.dim(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => dim,
        };
        if start > end || end > dim {
            let dims = self.dims;
            fail!(
                InvalidView,
                "the range {start}..{end} is not within axis {axis} of shape {dims:?}"
            );
        }
        self.dims[axis] = end - start;
        Ok((if self.is_empty() { 0 } else { start * self.strides[axis] }, self))
    }

    /// One position of an axis, and its offset. `LESS` is `RANK - 1`.
    pub(super) fn index_axis<const LESS: usize>(
        self,
        axis: usize,
        index: usize,
    ) -> Result<(usize, Layout<LESS>)> {
        let (offset, Self { dims, strides }) = self.slice_axis(axis, index..=index)?;
        let without = |all: [usize; RANK]| std::array::from_fn(|a| all[a + usize::from(a >= axis)]);
        Ok((offset, Layout { dims: without(dims), strides: without(strides) }))
    }

    /// `MORE` is `RANK + 1`.
    pub(super) fn insert_axis<const MORE: usize>(self, axis: usize) -> Result<Layout<MORE>> {
        if axis > RANK {
            fail!(InvalidView, "a new axis of a view with {RANK} is at 0 to {RANK}, not at {axis}");
        }
        let with = |all: [usize; RANK], new| {
            std::array::from_fn(|a| if a == axis { new } else { all[a - usize::from(a > axis)] })
        };
        Ok(Layout { dims: with(self.dims, 1), strides: with(self.strides, 0) })
    }

    pub(super) fn permute(self, axes: [usize; RANK]) -> Result<Self> {
        if !(0..RANK).all(|axis| axes.contains(&axis)) {
            fail!(InvalidView, "{axes:?} must name each of the axes 0 to {} once", RANK - 1);
        }
        Ok(Self { dims: axes.map(|a| self.dims[a]), strides: axes.map(|a| self.strides[a]) })
    }

    /// Swaps the last two axes, if there are two.
    pub(super) fn transpose(mut self) -> Self {
        self.dims.swap(RANK.saturating_sub(2), RANK - 1);
        self.strides.swap(RANK.saturating_sub(2), RANK - 1);
        self
    }

    /// The offset of each element, in row-major order.
    pub(super) fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(move |mut rest| {
            let mut offset = 0;
            for axis in (0..RANK).rev() {
                offset += rest % self.dims[axis] * self.strides[axis];
                rest /= self.dims[axis];
            }
            offset
        })
    }

    fn dim(&self, axis: usize) -> Result<usize> {
        match self.dims.get(axis) {
            Some(&dim) => Ok(dim),
            None => fail!(InvalidView, "the shape {:?} has no axis {axis}", self.dims),
        }
    }
}

/// Afterwards no product of the lengths overflows, whichever of them it leaves out.
#[inline]
pub(crate) fn check_dims<const RANK: usize>(dims: [usize; RANK]) -> Result<()> {
    const { assert!(1 <= RANK && RANK <= MAX_RANK, "a view has from 1 to 8 axes") };
    let product = dims.iter().try_fold(1_isize, |product, &dim| {
        product.checked_mul(isize::try_from(dim.max(1)).ok().filter(|_| dim as u64 <= MAX_DIM)?)
    });
    if product.is_none() {
        fail!(
            InvalidView,
            "the shape {dims:?} is too large: an axis has at most 2^48 elements, \
             and all together fewer than 2^63"
        );
    }
    Ok(())
}
