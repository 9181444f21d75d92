//! Reductions and scans.

use std::ops::{BitAnd, BitOr, BitXor};

use super::shape::{Along, Shape};
use super::tile::Tile;
use crate::element::{Element, Num};

/// Custom folds and scans. A tuple of two to four tiles has these methods too; its closure then
/// takes two tuples of scalars.
impl<T: Copy + Default> Tile<T> {
    /// Folds all the elements into a scalar, in any order: `combine` must be associative and
    /// commutative.
    pub fn reduce(self, combine: impl FnMut(T, T) -> T) -> T {
        let whole = Along { side: self.len(), inner: 1 };
        self.fold_pairs(whole, Shape::SCALAR, combine).into_scalar()
    }

    /// Folds along `axis`, which the result lacks, in any order: `combine` must be associative and
    /// commutative.
    #[track_caller]
    pub fn reduce_axis(self, axis: usize, combine: impl FnMut(T, T) -> T) -> Self {
        match (self.shape.along(axis), self.shape.without(axis)) {
            (Some(along), Some(shape)) => self.fold_pairs(along, shape, combine),
            _ => self,
        }
    }

    /// The inclusive running fold along `axis`. `combine` takes the earlier value first, and must
    /// be associative.
    #[track_caller]
    pub fn scan(self, axis: usize, mut combine: impl FnMut(T, T) -> T) -> Self {
        let Some(Along { side, inner }) = self.shape.along(axis) else { return self };
        let mut elements = self.elements().to_vec();
        for block in elements.chunks_mut(side * inner) {
            for i in inner..block.len() {
                block[i] = combine(block[i - inner], block[i]);
            }
        }
        Self::new(self.shape, elements)
    }

    /// [`scan`](Self::scan) from the far end of `axis`, where the earlier values then are.
    #[track_caller]
    pub fn scan_rev(self, axis: usize, combine: impl FnMut(T, T) -> T) -> Self {
        self.flip(axis).scan(axis, combine).flip(axis)
    }

    /// Folds as a balanced tree, so that rounding errors grow as they do on a GPU.
    fn fold_pairs(self, along: Along, shape: Shape, mut combine: impl FnMut(T, T) -> T) -> Self {
        let (mut elements, Along { mut side, inner }) = (self.into_elements(), along);
        let mut folded = elements[..shape.len() * side.div_ceil(2)].to_vec();
        while side > 1 {
            let (along, half) = (Along { side, inner }, side.div_ceil(2));
            let (from, to) = (&elements[..shape.len() * side], &mut folded[..shape.len() * half]);
            fold_neighbours(from, to, along, &mut combine);
            (elements, folded, side) = (folded, elements, half);
        }
        elements.truncate(shape.len());
        Self::new(shape, elements)
    }
}

/// One level of the tree: positions `2 * i` and `2 * i + 1` of the axis give position `i`.
fn fold_neighbours<T: Copy>(
    elements: &[T],
    folded: &mut [T],
    Along { side, inner }: Along,
    combine: &mut impl FnMut(T, T) -> T,
) {
    let (mut from, mut to, mut position) = (0, 0, 0);
    // Along the last axis, even rows make one loop, which vectorises.
    if inner == 1 && side % 2 == 0 {
        let pairs = &elements.as_chunks::<2>().0[..folded.len()];
        while to < pairs.len() {
            folded[to] = combine(pairs[to][0], pairs[to][1]);
            to += 1;
        }
        return;
    }
    while from < elements.len() {
        // The last of an odd number has no partner.
        let (has_partner, end) = (position + 1 < side, to + inner);
        while to < end {
            folded[to] = if has_partner {
                combine(elements[from], elements[from + inner])
            } else {
                elements[from]
            };
            (from, to) = (from + 1, to + 1);
        }
        from += if has_partner { inner } else { 0 };
        position = if position + 2 < side { position + 2 } else { 0 };
    }
}

/// Sums, products and extremes. Integers wrap; halves accumulate in `f32` and round once.
impl<T: Num> Tile<T> {
    /// The sum of all the elements.
    pub fn reduce_sum(self) -> T {
        self.cast::<T::Total>().reduce(add).cast()
    }

    /// The product of all the elements.
    pub fn reduce_product(self) -> T {
        self.cast::<T::Total>().reduce(multiply).cast()
    }

    /// The greatest element. NaN is skipped, unless all are NaN.
    pub fn reduce_max(self) -> T {
        self.reduce(T::max)
    }

    /// The least element. NaN is skipped, unless all are NaN.
    pub fn reduce_min(self) -> T {
        self.reduce(T::min)
    }

    /// The row-major position of the greatest element. NaN is skipped and the first of a tie
    /// wins; if all are NaN it is 0.
    pub fn reduce_argmax(self) -> usize {
        self.numbered().reduce(first_best(T::gt)).1
    }

    /// The row-major position of the least element. NaN is skipped and the first of a tie wins;
    /// if all are NaN it is 0.
    pub fn reduce_argmin(self) -> usize {
        self.numbered().reduce(first_best(T::lt)).1
    }

    /// The sums along `axis`, which the result lacks.
    #[track_caller]
    pub fn sum_axis(self, axis: usize) -> Self {
        self.cast::<T::Total>().reduce_axis(axis, add).cast()
    }

    /// The products along `axis`, which the result lacks.
    #[track_caller]
    pub fn product_axis(self, axis: usize) -> Self {
        self.cast::<T::Total>().reduce_axis(axis, multiply).cast()
    }

    /// The greatest elements along `axis`, which the result lacks. NaN is skipped.
    #[track_caller]
    pub fn max_axis(self, axis: usize) -> Self {
        self.reduce_axis(axis, T::max)
    }

    /// The least elements along `axis`, which the result lacks. NaN is skipped.
    #[track_caller]
    pub fn min_axis(self, axis: usize) -> Self {
        self.reduce_axis(axis, T::min)
    }

    /// The positions on `axis` of the greatest elements, by the rules of
    /// [`reduce_argmax`](Self::reduce_argmax).
    #[track_caller]
    pub fn argmax_axis(self, axis: usize) -> Tile<usize> {
        self.best_positions(axis, T::gt)
    }

    /// The positions on `axis` of the least elements, by the rules of
    /// [`reduce_argmin`](Self::reduce_argmin).
    #[track_caller]
    pub fn argmin_axis(self, axis: usize) -> Tile<usize> {
        self.best_positions(axis, T::lt)
    }

    /// The inclusive running sums along `axis`.
    #[track_caller]
    pub fn cumsum(self, axis: usize) -> Self {
        self.cast::<T::Total>().scan(axis, add).cast()
    }

    /// The inclusive running products along `axis`.
    #[track_caller]
    pub fn cumprod(self, axis: usize) -> Self {
        self.cast::<T::Total>().scan(axis, multiply).cast()
    }

    fn numbered(self) -> Tile<(T, usize)> {
        let elements = self.elements();
        Tile::from_fn(self.shape, |i| (elements[i], i))
    }

    #[track_caller]
    fn best_positions(self, axis: usize, beats: fn(&T, &T) -> bool) -> Tile<usize> {
        let Some(Along { side, inner }) = self.shape.along(axis) else { return Tile::default() };
        self.numbered().reduce_axis(axis, first_best(beats)).map(|(_, i)| i / inner % side)
    }
}

fn add<T: Num>(a: T, b: T) -> T {
    a.plus(b)
}

fn multiply<T: Num>(a: T, b: T) -> T {
    a.times(b)
}

/// The fold of `argmax` and `argmin`. `fold_pairs` gives it the earlier element first.
fn first_best<T: Num>(beats: fn(&T, &T) -> bool) -> impl Fn((T, usize), (T, usize)) -> (T, usize) {
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    move |first, second| {
        let wins = beats(&second.0, &first.0) || is_nan(first.0) && !is_nan(second.0);
        if wins { second } else { first }
    }
}

/// Bitwise folds, of integers and of `bool`.
impl<T: Element + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Tile<T> {
    /// The bits that are set in every element.
    pub fn reduce_and(self) -> T {
        self.reduce(T::bitand)
    }

    /// The bits that are set in any element.
    pub fn reduce_or(self) -> T {
        self.reduce(T::bitor)
    }

    /// The bits that are set in an odd number of elements.
    pub fn reduce_xor(self) -> T {
        self.reduce(T::bitxor)
    }
}

impl Tile<bool> {
    /// Whether any element is true.
    pub fn any(self) -> bool {
        self.reduce_or()
    }

    /// Whether every element is true.
    pub fn all(self) -> bool {
        self.reduce_and()
    }

    /// Whether any element along `axis` is true. The result lacks that axis.
    #[track_caller]
    pub fn any_axis(self, axis: usize) -> Self {
        self.reduce_axis(axis, bool::bitor)
    }

    /// Whether every element along `axis` is true. The result lacks that axis.
    #[track_caller]
    pub fn all_axis(self, axis: usize) -> Self {
        self.reduce_axis(axis, bool::bitand)
    }
}
