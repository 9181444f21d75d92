//! The shape of a tile.

use std::fmt;

use crate::fault::{FaultKind, raise};

const MAX_RANK: usize = 8;
const MAX_ELEMENTS: usize = 1 << 20;

/// Sides that are within the limits that the macro sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    rank: usize,
    len: usize,
    sides: [usize; MAX_RANK],
}

/// What [`Tile::shape`](super::Tile::shape) gives. It stands for an array whose length only the
/// macro knows.
#[derive(Clone, Copy, Debug)]
pub struct Sides(pub(super) Shape);

impl AsRef<[usize]> for Sides {
    fn as_ref(&self) -> &[usize] {
        self.0.sides()
    }
}

/// A shape seen from one axis: an element's number is `(outer * side + position) * inner + rest`.
#[derive(Clone, Copy)]
pub(super) struct Along {
    pub(super) side: usize,
    pub(super) inner: usize,
}

impl Shape {
    pub(super) const SCALAR: Self = Self { rank: 0, len: 1, sides: [1; MAX_RANK] };

    #[track_caller]
    pub(super) fn new(sides: &[usize]) -> Option<Self> {
        let len = sides.iter().fold(1usize, |len, &side| len.saturating_mul(side));
        if sides.len() > MAX_RANK || !(1..=MAX_ELEMENTS).contains(&len) {
            return refuse(format_args!(
                "{sides:?} is not a tile's shape: a tile has at most {MAX_RANK} axes, and 1 to \
                 {MAX_ELEMENTS} elements"
            ));
        }
        let mut shape = Self { rank: sides.len(), len, ..Self::SCALAR };
        shape.sides[..sides.len()].copy_from_slice(sides);
        Some(shape)
    }

    pub(super) fn sides(&self) -> &[usize] {
        &self.sides[..self.rank]
    }

    pub(super) fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The side that is `distance` axes before the last; 1 before the first axis.
    pub(super) fn side_from_end(&self, distance: usize) -> usize {
        if distance < self.rank { self.sides[self.rank - 1 - distance] } else { 1 }
    }

    /// The row-major number of the element at these positions, if there is one.
    pub(super) fn number_of(&self, positions: &[usize]) -> Option<usize> {
        let mut axes = positions.iter().zip(self.sides());
        let number =
            axes.try_fold(0, |number, (&at, &side)| (at < side).then(|| number * side + at));
        number.filter(|_| positions.len() == self.rank)
    }

    #[track_caller]
    pub(super) fn along(&self, axis: usize) -> Option<Along> {
        if axis >= self.rank {
            return refuse(format_args!("a tile of shape {self:?} has no axis {axis}"));
        }
        Some(Along { side: self.sides[axis], inner: self.sides()[axis + 1..].iter().product() })
    }

    /// This shape with the sides of `axes` replaced by `sides`.
    #[track_caller]
    pub(super) fn spliced(&self, axes: std::ops::Range<usize>, sides: &[usize]) -> Option<Self> {
        if axes.start > axes.end || axes.end > self.rank {
            let axis = axes.start;
            return refuse(format_args!("a tile of shape {self:?} has no axis {axis}"));
        }
        Self::new(&[&self.sides[..axes.start], sides, &self.sides()[axes.end..]].concat())
    }

    /// This shape with one axis fewer.
    #[track_caller]
    pub(super) fn without(&self, axis: usize) -> Option<Self> {
        self.spliced(axis..axis.wrapping_add(1), &[])
    }

    /// The shape that both broadcast to by NumPy's rule.
    #[track_caller]
    pub(super) fn common(&self, other: &Self) -> Option<Self> {
        if other.rank == 0 || self == other {
            return Some(*self);
        }
        if self.rank == 0 {
            return Some(*other);
        }
        let rank = self.rank.max(other.rank);
        let mut sides = [1; MAX_RANK];
        for distance in 0..rank {
            let (mine, theirs) = (self.side_from_end(distance), other.side_from_end(distance));
            if mine != theirs && mine != 1 && theirs != 1 {
                return refuse(format_args!("the shapes {self:?} and {other:?} do not broadcast"));
            }
            sides[rank - 1 - distance] = mine.max(theirs);
        }
        Self::new(&sides[..rank])
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sides().fmt(f)
    }
}

/// Records a mistake with shapes. The macro finds these first, so only code outside a kernel can
/// make one.
#[track_caller]
pub(super) fn refuse<T>(reason: fmt::Arguments<'_>) -> Option<T> {
    raise(FaultKind::Shape, || reason.to_string());
    None
}
