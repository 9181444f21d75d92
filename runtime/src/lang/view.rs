//! A kernel's view of a memory argument.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::access::{Access, Shared, Writable};
use super::memory::Memory;
use super::part::ends;
use super::place::{Place, ScalarPlace};
use super::selection::{Axis, Block, Indices, Selection, out_of_bounds};
use super::shape::{Shape, refuse};
use super::tile::Tile;
use crate::element::Element;

/// Strided memory with `RANK` axes, as the argument of a kernel or a helper: `&Tensor<T, 2>` or
/// `&mut Tensor<T, 2>`.
///
/// The host passes `buffer.view(shape)?` or `buffer.view_mut(shape)?` for it. The kernel has:
///
/// | | |
/// | --- | --- |
/// | `dim(axis)`, `len()`, `is_empty()` | its size |
/// | `index_axis(axis, i)`, `slice_axis(axis, range)` | a part of it |
/// | `t()`, `permute(axes)` | the same elements, with the axes in another order |
/// | `tile(origin, shape)` | a block of elements, clipped at the edges, to load or store |
/// | `at((rows, cols))` | elements by their indices, to load or store |
/// | `t[[i, j]]` | one element |
pub struct Tensor<T, const RANK: usize>(PhantomData<T>);

/// A slice or a [`Tensor`], or a part of one. It is `Copy`, and views may overlap.
#[derive(Clone, Copy)]
pub struct View<'a, T, const RANK: usize, A> {
    /// Every index within `dims` leads, by `strides`, to an element that allows `A`.
    memory: Memory<'a, T, A>,
    dims: [usize; RANK],
    strides: [usize; RANK],
}

impl<T, const RANK: usize, A> Default for View<'_, T, RANK, A> {
    fn default() -> Self {
        Self { memory: Memory::default(), dims: [0; RANK], strides: [0; RANK] }
    }
}

impl<'a, T: Element, const RANK: usize, A: Access> View<'a, T, RANK, A> {
    /// The view of the argument `name`. Strides count elements.
    ///
    /// # Safety
    ///
    /// For all of `'a`, each index within `dims` must lead to an initialised `T` in one allocation.
    /// No other thread may write to it, and there may be no `&mut` to it in use. If `A` is
    /// [`Writable`], `data` must allow writes, and nothing but this thread's views may read it.
    /// All this must then hold until the end of any [`run`](super::run) that uses the view.
    pub unsafe fn from_raw(
        name: &'static str,
        data: *mut T,
        dims: [usize; RANK],
        strides: [usize; RANK],
    ) -> Self {
        Self { memory: Memory::new(name, data, A::IS_WRITABLE), dims, strides }
    }

    /// The same view, for a helper's `&` parameter.
    pub fn into_shared(self) -> View<'a, T, RANK, Shared> {
        View { memory: self.memory.into_shared(), dims: self.dims, strides: self.strides }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dims.iter().fold(1, |len, &dim| len.wrapping_mul(dim))
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// The length of one axis. `axis` is a constant.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        if axis >= RANK {
            return refuse(format_args!("`{}` has no axis {axis}", self.memory.name)).unwrap_or(0);
        }
        self.dims[axis]
    }

    /// The part whose position on `axis` is in `range`; positions then count from its start.
    /// A range that is reversed or passes the end is a fault.
    #[track_caller]
    pub fn slice_axis(mut self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let len = self.dim(axis);
        let (start, end) = ends(range, len);
        if axis >= RANK || start > end || end > len as u128 {
            out_of_bounds(self.memory.name, format_args!("range {start}..{end}"), axis, len);
            return Self::default();
        }
        self.dims[axis] = (end - start) as usize;
        self.memory = self.memory.advanced((start as usize).wrapping_mul(self.strides[axis]));
        self
    }

    /// The same elements with the last two axes swapped. Nothing is copied.
    #[track_caller]
    pub fn t(self) -> Self {
        let mut axes = std::array::from_fn(|axis| axis);
        axes[RANK.saturating_sub(2)..].reverse();
        self.permute(axes)
    }

    /// The view whose axis `i` is this one's `axes[i]`. The axes are constants.
    #[track_caller]
    pub fn permute(self, axes: [usize; RANK]) -> Self {
        if !(0..RANK).all(|axis| axes.contains(&axis)) {
            let name = self.memory.name;
            return refuse(format_args!("{axes:?} does not name each axis of `{name}` once"))
                .unwrap_or_default();
        }
        let (dims, strides) = (axes.map(|at| self.dims[at]), axes.map(|at| self.strides[at]));
        Self { dims, strides, ..self }
    }

    /// The block of that shape whose first element is at `origin`, as a place to load or store.
    ///
    /// Whatever lies outside the view is masked off. The origin is read as signed, so
    /// `x.tile([start - 1], [N])` is clipped on the left too. The sides are constants.
    #[track_caller]
    pub fn tile(self, origin: [usize; RANK], shape: [usize; RANK]) -> Place<'a, T, A> {
        let Some(shape) = Shape::new(&shape) else { return Place::default() };
        self.block(origin, shape).clip()
    }

    fn block(self, origin: [usize; RANK], shape: Shape) -> Place<'a, T, A> {
        const { assert!(RANK > 0, "a view has at least one axis") };
        let block = Block::new(shape, &origin, &self.dims, &self.strides);
        // SAFETY: the block has this view's lengths and strides.
        unsafe { Place::new(self.memory, Selection::new(Indices::Block(block))) }
    }

    /// The elements at these indices, as a place to load or store: `x.at(offsets)`, or
    /// `t.at((rows, head, cols))` with one integer tile or scalar for each axis.
    ///
    /// The indices broadcast together. One outside the view is a fault, unless the place is
    /// [masked](Place::mask) there or [clipped](Place::clip).
    pub fn at(self, indices: [Tile<usize>; RANK]) -> Place<'a, T, A> {
        let axes = indices.into_iter().enumerate().map(|(axis, positions)| Axis {
            positions,
            len: self.dims[axis],
            stride: self.strides[axis],
        });
        // SAFETY: the axes have this view's lengths and strides.
        unsafe { Place::new(self.memory, Selection::new(Indices::Tiles(axes.collect()))) }
    }

    /// The element at this index, as a place to load, store or update atomically. An index outside
    /// the view is a fault, unless the place is masked or clipped.
    pub fn at_scalar(self, index: [usize; RANK]) -> ScalarPlace<'a, T, A> {
        ScalarPlace(self.block(index, Shape::SCALAR))
    }

    /// `x[i]` or `t[[i, j]]`. An index outside the view is a fault.
    #[track_caller]
    pub fn read(self, index: [usize; RANK]) -> T {
        let Some(offset) = self.offset(index) else { return T::ZERO };
        // SAFETY: the offset is that of an index within `dims`.
        unsafe { self.memory.read(offset) }
    }

    #[track_caller]
    fn offset(&self, index: [usize; RANK]) -> Option<usize> {
        const { assert!(RANK > 0, "a view has at least one axis") };
        let mut offset = 0usize;
        for (axis, at) in index.into_iter().enumerate() {
            if at >= self.dims[axis] {
                let len = self.dims[axis];
                out_of_bounds(self.memory.name, format_args!("index {}", at as isize), axis, len);
                return None;
            }
            offset = offset.wrapping_add(at.wrapping_mul(self.strides[axis]));
        }
        Some(offset)
    }
}

impl<T: Element, const RANK: usize> View<'_, T, RANK, Writable> {
    /// `x[i] = value` or `t[[i, j]] = value`. An index outside the view is a fault.
    #[track_caller]
    pub fn write(self, index: [usize; RANK], value: T) {
        let Some(offset) = self.offset(index) else { return };
        // SAFETY: the offset is that of an index within `dims`.
        unsafe { self.memory.write(offset, value) };
    }
}

macro_rules! index_axis {
    ($($rank:literal)+) => {$(
        impl<'a, T: Element, A: Access> View<'a, T, $rank, A> {
            /// The part at one position of `axis`, without that axis: `x.index_axis(0, i)` is
            /// row `i`. A position outside the view is a fault.
            #[track_caller]
            pub fn index_axis(self, axis: usize, position: usize) -> View<'a, T, { $rank - 1 }, A> {
                self.without_axis(axis, position)
            }
        }
    )+};
}

index_axis!(2 3 4 5 6 7 8);

impl<'a, T: Element, const RANK: usize, A: Access> View<'a, T, RANK, A> {
    /// `LOWER` is `RANK - 1`.
    #[track_caller]
    fn without_axis<const LOWER: usize>(self, axis: usize, at: usize) -> View<'a, T, LOWER, A> {
        let len = self.dim(axis);
        if at >= len {
            out_of_bounds(self.memory.name, format_args!("index {}", at as isize), axis, len);
            return View::default();
        }
        let others = |all: [usize; RANK]| std::array::from_fn(|i| all[i + usize::from(i >= axis)]);
        let memory = self.memory.advanced(at.wrapping_mul(self.strides[axis]));
        View { memory, dims: others(self.dims), strides: others(self.strides) }
    }
}
