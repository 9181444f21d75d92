//! A kernel's argument with its type erased, so that one copy of the launch path serves them all.

use std::ffi::c_void;

use super::Shape;
use crate::element::Element;
use crate::memory::{IntoView, IntoViewMut, MAX_RANK, View};
use crate::queue::Owner;

/// The widest access, to which fast lowerings need memory aligned.
pub(crate) const VECTOR_BYTES: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A `bool`, which is no parameter.
    Flag,
    Scalar,
    Slice,
    Tensor,
}

/// What may keep a lowering from taking some memory, worked out while its rank is a constant.
/// Axes are bits. An empty argument, or an axis of length 1, has no flaws.
#[derive(Clone, Copy)]
pub(crate) struct Flaws {
    /// The axes whose stride is not 1.
    pub(crate) gapped_axes: u8,
    /// The axes whose stride is no multiple of [`VECTOR_BYTES`].
    pub(crate) misaligned_axes: u8,
    pub(crate) misaligned_start: bool,
}

/// One argument of a launch.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    /// The parameter as the kernel reads it: a scalar's bits, or an address, lengths and strides.
    words: [u64; 1 + 2 * MAX_RANK],
    span_bytes: usize,
    kind: Kind,
    rank: u8,
    element_bytes: u8,
    is_some: bool,
    pub(crate) flaws: Flaws,
    pub(crate) writable: bool,
    pub(crate) owner: Owner<'a>,
}

#[allow(missing_docs)]
impl<'a> Argument<'a> {
    pub const NONE: Self = Self {
        words: [0; 1 + 2 * MAX_RANK],
        span_bytes: 0,
        kind: Kind::Scalar,
        rank: 0,
        element_bytes: 0,
        is_some: false,
        flaws: Flaws { gapped_axes: 0, misaligned_axes: 0, misaligned_start: false },
        writable: false,
        owner: Owner::Nobody,
    };

    #[inline]
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::optional_scalar(Some(value))
    }

    /// One of the words that a struct or an enum is spread over.
    #[inline]
    pub fn word<T: Element>(word: u64) -> Self {
        Self::scalar(T::from_word(word))
    }

    #[inline]
    pub fn optional_scalar<T: Element>(value: Option<T>) -> Self {
        let kind = if T::NAME == "bool" { Kind::Flag } else { Kind::Scalar };
        let mut argument = Self { kind, is_some: value.is_some(), ..Self::NONE };
        argument.words[0] = value.map_or(0, T::to_word);
        argument
    }

    #[inline]
    pub fn slice<T: Element>(view: impl IntoView<'a, T, 1>) -> Self {
        Self::memory(view.into_view(), Kind::Slice, false)
    }

    #[inline]
    pub fn slice_mut<T: Element>(view: impl IntoViewMut<'a, T, 1>) -> Self {
        Self::memory(view.into_view_mut().into_view(), Kind::Slice, true)
    }

    #[inline]
    pub fn tensor<T: Element, const RANK: usize>(view: impl IntoView<'a, T, RANK>) -> Self {
        Self::memory(view.into_view(), Kind::Tensor, false)
    }

    #[inline]
    pub fn tensor_mut<T: Element, const RANK: usize>(view: impl IntoViewMut<'a, T, RANK>) -> Self {
        Self::memory(view.into_view_mut().into_view(), Kind::Tensor, true)
    }

    #[inline]
    pub fn is_some(&self) -> bool {
        self.is_some
    }

    /// The axis whose stride is 1: the last such, unless only another leaves the rest aligned.
    pub(crate) fn unit_axis(&self) -> Option<usize> {
        let Flaws { gapped_axes, misaligned_axes, .. } = self.flaws;
        let units = (0..usize::from(self.rank)).filter(|axis| gapped_axes >> axis & 1 == 0);
        units.max_by_key(|axis| misaligned_axes & !(1 << axis) == 0)
    }

    pub fn value<T: Element>(&self) -> T {
        T::from_word(self.words[0])
    }

    /// 0 for a `None`.
    #[inline]
    pub fn dim(&self, axis: usize) -> usize {
        self.words[1 + axis] as usize
    }

    pub fn shape<const RANK: usize>(&self) -> Shape<RANK> {
        Shape(std::array::from_fn(|axis| self.dim(axis)))
    }
}

impl<'a> Argument<'a> {
    #[inline]
    fn memory<T: Element, const RANK: usize>(
        view: View<'a, T, RANK>,
        kind: Kind,
        writable: bool,
    ) -> Self {
        let Self { mut words, mut flaws, .. } = Self::NONE;
        words[0] = view.address;
        flaws.misaligned_start = !view.is_empty() && !view.address.is_multiple_of(VECTOR_BYTES);
        let mut span = usize::from(!view.is_empty());
        for axis in 0..RANK {
            words[1 + axis] = view.shape()[axis] as u64;
            if view.shape()[axis] > 1 && !view.is_empty() {
                let stride = view.strides()[axis] as u64;
                words[1 + RANK + axis] = stride;
                span += (view.shape()[axis] - 1) * view.strides()[axis];
                let is_aligned = (stride * size_of::<T>() as u64).is_multiple_of(VECTOR_BYTES);
                flaws.gapped_axes |= u8::from(stride != 1) << axis;
                flaws.misaligned_axes |= u8::from(!is_aligned) << axis;
            }
        }
        let (rank, element_bytes, owner) = (RANK as u8, size_of::<T>() as u8, view.owner);
        let span_bytes = span * size_of::<T>();
        Self { words, span_bytes, kind, rank, element_bytes, is_some: true, flaws, writable, owner }
    }

    /// The same layout in other memory, which must be aligned alike.
    pub(crate) fn moved<'b>(&self, address: u64, owner: Owner<'b>) -> Argument<'b> {
        let mut moved = Argument { owner, ..*self };
        moved.words[0] = address;
        moved
    }

    /// A copy for a graph, which keeps the memory alive itself.
    pub(crate) fn detached(&self) -> Argument<'static> {
        self.moved(self.address(), Owner::Nobody)
    }

    pub(crate) fn is_true(&self) -> bool {
        self.kind == Kind::Flag && self.words[0] != 0
    }

    /// What `cuLaunchKernel` is given for it, unless it is a flag.
    pub(crate) fn parameter(&self) -> Option<*mut c_void> {
        (self.kind != Kind::Flag).then_some(self.words.as_ptr().cast_mut().cast())
    }

    pub(crate) fn address(&self) -> u64 {
        self.words[0]
    }

    pub(crate) fn element_bytes(&self) -> u64 {
        self.element_bytes.into()
    }

    pub(crate) fn dims(&self) -> &[u64] {
        &self.words[1..][..self.rank.into()]
    }

    /// In elements; 0 for an axis of length 1.
    pub(crate) fn strides(&self) -> &[u64] {
        &self.words[1 + usize::from(self.rank)..][..self.rank.into()]
    }

    #[inline]
    pub(crate) fn has_elements(&self) -> bool {
        self.span_bytes > 0
    }

    /// The bytes from its first element to the end of its last.
    #[inline]
    pub(crate) fn span_bytes(&self) -> usize {
        self.span_bytes
    }

    /// Whether a view with gaps was passed for a slice.
    pub(crate) fn is_strided_slice(&self) -> bool {
        self.kind == Kind::Slice && self.flaws.gapped_axes != 0
    }
}
