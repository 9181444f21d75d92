//! Operations that move a tile's elements without changing them.

use super::shape::{Along, Shape, refuse};
use super::tile::Tile;
use crate::element::Int;
use crate::fault::{FaultKind, raise};

/// Shapes. Axes and sides are constants.
impl<T: Copy + Default> Tile<T> {
    /// Adds an axis of length 1 at that position: `rows.insert_axis(1)` is NumPy's `rows[:, None]`.
    #[track_caller]
    pub fn insert_axis(self, axis: usize) -> Self {
        let Some(shape) = self.shape.spliced(axis..axis, &[1]) else { return self };
        self.with_shape(shape)
    }

    /// Drops an axis of length 1.
    #[track_caller]
    pub fn remove_axis(self, axis: usize) -> Self {
        let Some(shape) = self.shape.without(axis) else { return self };
        self.reshape(shape.sides())
    }

    /// The same elements in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Self {
        let Some(shape) = Shape::new(shape.as_ref()) else { return self };
        if shape.len() != self.len() {
            let from = self.shape;
            return refuse(format_args!("{from:?} and {shape:?} differ in length")).unwrap_or(self);
        }
        self.with_shape(shape)
    }

    /// Swaps the last two axes.
    #[track_caller]
    pub fn t(self) -> Self {
        let mut axes: Vec<usize> = (0..self.rank().max(2)).collect();
        let last = axes.len() - 1;
        axes.swap(last - 1, last);
        self.permute(axes)
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this tile.
    #[track_caller]
    pub fn permute(self, axes: impl AsRef<[usize]>) -> Self {
        let Some(Runs { shape, starts, len, step }) = permuted_runs(self.shape, axes.as_ref())
        else {
            return self;
        };
        let (elements, starts) = (self.elements(), &starts[..]);
        if len == 1 {
            return Self::from_fn(shape, |i| elements[starts[i]]);
        }
        let mut permuted = elements.to_vec();
        for (run, &start) in permuted.chunks_exact_mut(len).zip(starts) {
            if step == 1 {
                run.copy_from_slice(&elements[start..start + len]);
                continue;
            }
            let (mut from, mut to) = (start, 0);
            while to < len {
                run[to] = elements[from];
                (from, to) = (from + step, to + 1);
            }
        }
        Self::new(shape, permuted)
    }

    /// Reverses the order along `axis`.
    #[track_caller]
    pub fn flip(self, axis: usize) -> Self {
        let Some(Along { side, inner }) = self.shape.along(axis) else { return self };
        let elements = self.elements();
        Self::from_fn(self.shape, |i| {
            let position = i / inner % side;
            elements[i + (side - 1 - position) * inner - position * inner]
        })
    }

    /// Takes apart a last axis of length 2: `[M, 2]` gives two `[M]`.
    #[track_caller]
    pub fn split(self) -> (Self, Self) {
        if self.shape.side_from_end(0) != 2 {
            let shape = self.shape;
            return refuse(format_args!("the last side of {shape:?} is not 2")).unwrap_or_default();
        }
        let Some(shape) = self.shape.without(self.rank() - 1) else { return Default::default() };
        let elements = self.elements();
        (Self::from_fn(shape, |i| elements[2 * i]), Self::from_fn(shape, |i| elements[2 * i + 1]))
    }

    /// Stacks two tiles on a new last axis: two `[M]` give `[M, 2]`. A `reshape` then interleaves
    /// them.
    #[track_caller]
    pub fn join(self, second: Self) -> Self {
        let pairs = self.zip(second, |first, second| [first, second]);
        let Some(shape) = pairs.shape.spliced(pairs.rank()..pairs.rank(), &[2]) else {
            return Self::default();
        };
        Self::new(shape, pairs.elements().as_flattened().to_vec())
    }

    /// Picks along `axis`: with axis 1, `result[i][j]` is `self[i][indices[i][j]]`.
    ///
    /// `indices` may have any length on `axis`, and broadcasts to this tile's other sides. An index
    /// past the axis is a fault.
    #[track_caller]
    pub fn gather<I: Int>(self, axis: usize, indices: Tile<I>) -> Self {
        let Some(sources) = gathered_numbers(self.shape, axis, indices.cast()) else { return self };
        let elements = self.elements();
        sources.map(|i| elements[i])
    }
}

/// A permuted tile, as runs of evenly spaced elements of the tile that it is made from.
struct Runs {
    shape: Shape,
    /// The row-major number of each run's first element.
    starts: Vec<usize>,
    len: usize,
    step: usize,
}

#[track_caller]
fn permuted_runs(from: Shape, axes: &[usize]) -> Option<Runs> {
    if axes.len() != from.rank() || !(0..from.rank()).all(|axis| axes.contains(&axis)) {
        return refuse(format_args!("{axes:?} does not name each axis of {from:?} once"));
    }
    let mut alongs = axes.iter().rev().filter_map(|&axis| from.along(axis)).peekable();
    // A run is a row, unless that is too short to pay for starting a loop.
    let row = alongs.next_if(|row| row.side >= 8);
    let (len, step) = row.map_or((1, 1), |row| (row.side, row.inner));
    let mut starts = vec![0; from.len() / len];
    let (slots, mut filled) = (&mut starts[..], 1);
    for Along { side, inner } in alongs {
        let (mut i, end) = (filled, filled * side);
        while i < end {
            slots[i] = slots[i - filled] + inner;
            i += 1;
        }
        filled = end;
    }
    let sides: Vec<usize> = axes.iter().map(|&axis| from.sides()[axis]).collect();
    Some(Runs { shape: Shape::new(&sides)?, starts, len, step })
}

#[track_caller]
fn gathered_numbers(from: Shape, axis: usize, indices: Tile<usize>) -> Option<Tile<usize>> {
    let Along { side, inner } = from.along(axis)?;
    let picked = indices.shape.side_from_end(from.rank() - 1 - axis);
    let shape = from.spliced(axis..axis + 1, &[picked])?;
    if let Some(index) = indices.elements().iter().find(|&&index| index >= side) {
        raise(FaultKind::OutOfBounds, || {
            format!("`gather` is out of bounds: index {} on an axis of {side}", *index as isize)
        });
    }
    let indices = indices.broadcast_to(shape)?;
    let indices = indices.elements();
    Some(Tile::from_fn(shape, |i| {
        (i / (picked * inner) * side + indices[i] % side) * inner + i % inner
    }))
}
