//! Parts of tiles, and tiles made of parts.

use std::ops::{Bound, RangeBounds};

use super::shape::{Along, refuse};
use super::tile::Tile;
use crate::fault::{FaultKind, raise};

/// Parts. Axes and lengths are constants, and a position outside its axis is a fault.
impl<T: Copy + Default> Tile<T> {
    /// The part within a range on `axis`; `tile[a..b]` slices axis 0.
    ///
    /// The range may start at a run-time position if its length is plain to see, as in
    /// `start..start + 8` or `i * 8..(i + 1) * 8`.
    #[track_caller]
    pub fn slice_axis(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let Some(Along { side, inner }) = self.shape.along(axis) else { return self };
        let (start, end) = ends(range, side);
        if start >= end || end > side as u128 {
            raise(FaultKind::OutOfBounds, || {
                format!("a part of a tile is out of bounds: {start}..{end} on an axis of {side}")
            });
            return Self::default();
        }
        let (start, end) = (start as usize, end as usize);
        let Some(shape) = self.shape.spliced(axis..axis + 1, &[end - start]) else { return self };
        let blocks = self.elements().chunks(side * inner);
        Self::new(
            shape,
            blocks.map(|block| &block[start * inner..end * inner]).collect::<Vec<_>>().concat(),
        )
    }

    /// The part at one position on `axis`, without that axis.
    #[track_caller]
    pub fn index_axis(self, axis: usize, position: usize) -> Self {
        self.slice_axis(axis, position..=position).remove_axis(axis)
    }

    /// One element: what `tile[i]` and `tile[[i, j]]` stand for.
    #[track_caller]
    pub fn read<const RANK: usize>(mut self, positions: [usize; RANK]) -> T {
        if let Some(number) = self.shape.number_of(&positions) {
            return self.elements()[number];
        }
        // One of these steps reports the fault.
        for position in positions {
            self = self.index_axis(0, position);
        }
        self.into_scalar()
    }

    /// This tile and then `other` along `axis`. Their other sides are equal.
    #[track_caller]
    pub fn concat(self, axis: usize, other: Self) -> Self {
        let (Some(mine), Some(theirs)) = (self.shape.along(axis), other.shape.along(axis)) else {
            return self;
        };
        if self.shape.without(axis) != other.shape.without(axis) {
            let (a, b) = (self.shape, other.shape);
            return refuse(format_args!("{a:?} and {b:?} differ off axis {axis}")).unwrap_or(self);
        }
        let Some(shape) = self.shape.spliced(axis..axis + 1, &[mine.side + theirs.side]) else {
            return self;
        };
        let firsts = self.elements().chunks(mine.side * mine.inner);
        let pairs = firsts.zip(other.elements().chunks(theirs.side * theirs.inner));
        Self::new(shape, pairs.flat_map(<[&[T]; 2]>::from).collect::<Vec<_>>().concat())
    }
}

/// Where a range starts and ends on an axis of `len`, in a type in which neither can wrap.
pub(super) fn ends(range: impl RangeBounds<usize>, len: usize) -> (u128, u128) {
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(&before) => before as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    (start, end)
}
