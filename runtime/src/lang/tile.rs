//! Tiles: making them, broadcasting them, and applying a function to each element.

mod cast;
pub(super) mod processor;

use std::fmt;
use std::mem::MaybeUninit;
use std::rc::Rc;

use super::shape::{Shape, Sides, refuse};
use crate::element::Element;
use crate::fault::{blame_caller, faulted};

/// An array of elements that one program computes on as a whole.
///
/// Its shape is fixed when the kernel is compiled, and its sides may have any length. Inside a kernel
/// it is `Copy`, has Rust's operators, comparisons included, and broadcasts by NumPy's rule; a
/// scalar may stand wherever a method takes a tile.
#[derive(Clone)]
pub struct Tile<T> {
    pub(super) shape: Shape,
    /// In row-major order.
    elements: Rc<Vec<T>>,
}

/// The tile `[0, 1, .., len - 1]`. `len` is a constant.
#[track_caller]
pub fn arange(len: usize) -> Tile<usize> {
    Shape::new(&[len]).map(|shape| Tile::from_fn(shape, |i| i)).unwrap_or_default()
}

/// A tile of zeros: `zeros::<f32>([BM, BN])`. The sides are constants.
#[track_caller]
pub fn zeros<T: Element>(shape: impl AsRef<[usize]>) -> Tile<T> {
    full(shape, T::ZERO)
}

/// A tile whose every element is `value`. The sides are constants.
#[track_caller]
pub fn full<T: Element>(shape: impl AsRef<[usize]>, value: T) -> Tile<T> {
    Tile::from(value).broadcast(shape)
}

impl<T> From<T> for Tile<T> {
    /// A tile with no axes, which broadcasts to any shape.
    fn from(scalar: T) -> Self {
        Self { shape: Shape::SCALAR, elements: Rc::new(vec![scalar]) }
    }
}

impl<T: Default> Default for Tile<T> {
    fn default() -> Self {
        Self::from(T::default())
    }
}

impl<T> Tile<T> {
    /// The length of one axis. It is a constant.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        self.shape.along(axis).map_or(1, |along| along.side)
    }

    /// The lengths of all axes, to pass wherever a shape is taken: `zeros::<f32>(x.shape())`.
    pub fn shape(&self) -> Sides {
        Sides(self.shape)
    }

    /// The number of elements. It is a constant.
    #[allow(clippy::len_without_is_empty, reason = "no tile is empty")]
    pub fn len(&self) -> usize {
        self.shape.len()
    }

    /// The number of axes. It is a constant.
    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    pub(super) fn new(shape: Shape, elements: Vec<T>) -> Self {
        debug_assert_eq!(shape.len(), elements.len());
        Self { shape, elements: Rc::new(elements) }
    }

    pub(super) fn elements(&self) -> &[T] {
        &self.elements
    }

    /// The same elements in another shape of the same length.
    pub(super) fn with_shape(self, shape: Shape) -> Self {
        debug_assert_eq!(shape.len(), self.len());
        Self { shape, ..self }
    }

    /// Most of the CPU device's time passes here. Generic code is compiled with the user's crate,
    /// often unoptimised, and then this loop is several times faster than an iterator.
    pub(super) fn from_fn(shape: Shape, mut element: impl FnMut(usize) -> T) -> Self {
        let len = shape.len();
        let mut elements = Vec::with_capacity(len);
        let slots = elements.spare_capacity_mut();
        let mut i = 0;
        while i < len {
            slots[i] = MaybeUninit::new(element(i));
            i += 1;
        }
        // SAFETY: the loop wrote the first `len` slots.
        unsafe { elements.set_len(len) };
        Self::new(shape, elements)
    }
}

impl<T: Copy + Default> Tile<T> {
    /// Repeats axes of length 1, and adds leading axes, to fill `shape`.
    #[track_caller]
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Self {
        let Some(shape) = Shape::new(shape.as_ref()) else { return self };
        self.broadcast_to(shape).unwrap_or_default()
    }

    #[track_caller]
    pub(super) fn broadcast_to(self, shape: Shape) -> Option<Self> {
        if self.shape.common(&shape)? != shape {
            return refuse(format_args!("{:?} does not broadcast to {shape:?}", self.shape));
        }
        Some(self.spread(shape))
    }

    /// Broadcasts to a shape that is known to allow it.
    pub(super) fn spread(self, shape: Shape) -> Self {
        if self.len() == shape.len() {
            return self.with_shape(shape);
        }
        if self.len() == 1 {
            return Self::new(shape, repeat_blocks(&self.elements, 1, shape.len()));
        }
        let mut elements = self.elements;
        let mut block = 1;
        for distance in 0..shape.rank() {
            let side = shape.side_from_end(distance);
            if side != self.shape.side_from_end(distance) {
                elements = Rc::new(repeat_blocks(&elements, block, side));
            }
            block *= side;
        }
        Self { shape, elements }
    }

    /// The elements, copied only if another tile shares them.
    pub(super) fn into_elements(self) -> Vec<T> {
        Rc::unwrap_or_clone(self.elements)
    }

    /// The first element: the value of a tile with no axes.
    pub(super) fn into_scalar(self) -> T {
        self.elements[0]
    }

    pub(super) fn map<U>(self, mut apply: impl FnMut(T) -> U) -> Tile<U> {
        let elements = &self.elements[..self.len()];
        Tile::from_fn(
            self.shape,
            #[inline(always)]
            move |i| apply(elements[i]),
        )
    }

    /// A fault in `apply` is reported at the caller's line.
    #[track_caller]
    pub(super) fn zip<B: Copy + Default, U: Default>(
        self,
        other: Tile<B>,
        mut apply: impl FnMut(T, B) -> U,
    ) -> Tile<U> {
        let Some(shape) = self.shape.common(&other.shape) else { return Tile::default() };
        let (a, b) = (self.spread(shape), other.spread(shape));
        let (a, b) = (&a.elements[..shape.len()], &b.elements[..shape.len()]);
        let had_faulted = faulted();
        let result = Tile::from_fn(
            shape,
            #[inline(always)]
            move |i| apply(a[i], b[i]),
        );
        blame_caller(had_faulted);
        result
    }

    #[track_caller]
    pub(super) fn zip3<B: Copy + Default, C: Copy + Default, U: Default>(
        self,
        second: Tile<B>,
        third: Tile<C>,
        mut apply: impl FnMut(T, B, C) -> U,
    ) -> Tile<U> {
        let Some(shape) = self.shape.common(&second.shape) else { return Tile::default() };
        let Some(shape) = shape.common(&third.shape) else { return Tile::default() };
        let (a, b, c) = (self.spread(shape), second.spread(shape), third.spread(shape));
        let (a, b, c) = (a.elements(), b.elements(), c.elements());
        Tile::from_fn(
            shape,
            #[inline(always)]
            move |i| apply(a[i], b[i], c[i]),
        )
    }
}

/// Repeats each `block` elements `times` over.
fn repeat_blocks<T: Copy>(elements: &[T], block: usize, times: usize) -> Vec<T> {
    /// Up to this many of one element are quicker written one by one than copied.
    const FEW: usize = 128;

    let len = elements.len() * times;
    let mut repeated = Vec::with_capacity(len);
    let (mut from, mut slots) = (0, &mut repeated.spare_capacity_mut()[..len]);
    while from < elements.len() {
        let group;
        (group, slots) = slots.split_at_mut(block * times);
        let mut filled = 0;
        if block == 1 {
            let (element, few) = (MaybeUninit::new(elements[from]), times.min(FEW));
            while filled < few {
                group[filled] = element;
                filled += 1;
            }
        } else {
            group[..block].write_copy_of_slice(&elements[from..from + block]);
            filled = block;
        }
        while filled < group.len() {
            let more = filled.min(group.len() - filled);
            group.copy_within(..more, filled);
            filled += more;
        }
        from += block;
    }
    assert!(slots.is_empty());
    // SAFETY: each group was filled to its end, and the groups took all of the first `len` slots.
    unsafe { repeated.set_len(len) };
    repeated
}

fn write_nested<T>(
    f: &mut fmt::Formatter<'_>,
    sides: &[usize],
    elements: &[T],
    write: fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let Some((&side, inner_sides)) = sides.split_first() else { return write(&elements[0], f) };
    f.write_str("[")?;
    for (i, part) in elements.chunks(elements.len() / side).enumerate() {
        if i > 0 {
            f.write_str(", ")?;
        }
        write_nested(f, inner_sides, part, write)?;
    }
    f.write_str("]")
}

macro_rules! formats {
    ($($format:ident)+) => {$(
        impl<T: fmt::$format> fmt::$format for Tile<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_nested(f, self.shape.sides(), self.elements(), T::fmt)
            }
        }
    )+};
}

formats!(Debug Display LowerHex);
