//! Where a side is cut.

use crate::ir::Shape;

/// More pieces would cost more in code, rings and tensor maps than their padding does.
const MAX_PIECES: u32 = 3;
/// A side is cut no finer than one step of the tensor cores along K,
const MIN_SIZE: usize = 16;
/// nor into pieces so unequal that the least leaves most threads idle.
const MAX_RATIO: usize = 16;

/// The positions of one axis that a piece holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cut {
    pub(super) start: usize,
    pub(super) len: usize,
    /// The piece's side: a power of two, of which all past `len` is padding.
    pub(super) size: usize,
}

impl Cut {
    /// A whole side in one piece.
    pub(super) fn whole(side: usize) -> Self {
        Self { start: 0, len: side, size: side.next_power_of_two() }
    }

    pub(super) fn is_padded(self) -> bool {
        self.len < self.size
    }

    pub(super) fn end(self) -> usize {
        self.start + self.len
    }
}

/// The elements that a piece holds: a cut on each axis.
pub(super) type Cell = Vec<Cut>;

/// The cuts of a side, from the largest. So each starts at a multiple of its size.
pub(super) fn cuts(side: usize) -> Vec<Cut> {
    let power = side.next_power_of_two();
    let grain = (power / MAX_RATIO).max(MIN_SIZE).min(power);
    let mut padded = side.next_multiple_of(grain);
    while padded.count_ones() > MAX_PIECES {
        padded += grain;
    }
    let (mut cuts, mut start) = (Vec::new(), 0);
    while start < side {
        let size = 1 << (padded - start).ilog2();
        cuts.push(Cut { start, len: size.min(side - start), size });
        start += size;
    }
    cuts
}

/// Whether the slice of a side that has `len` positions from `start` is some of the side's pieces.
pub(super) fn is_whole_pieces(side: usize, start: usize, len: usize) -> bool {
    let held = cuts(side);
    cuts(len).into_iter().all(|cut| held.contains(&Cut { start: start + cut.start, ..cut }))
}

/// The cells of a tile, in row-major order. A scalar has one.
pub(super) fn cells(shape: Shape) -> Vec<Cell> {
    shape.sides().into_iter().map(cuts).fold(vec![Cell::new()], |outer, cuts| {
        outer.iter().flat_map(|cell| cuts.iter().map(|&cut| [&cell[..], &[cut]].concat())).collect()
    })
}

/// The shape of a cell's piece.
pub(super) fn shape_of(cell: &[Cut]) -> Shape {
    Shape::from_bits(cell.iter().map(|cut| cut.size.ilog2()))
}

/// Whether two cells lie on one line along `axis`.
pub(super) fn are_in_line(a: &[Cut], b: &[Cut], axis: usize) -> bool {
    a[..axis] == b[..axis] && a[axis + 1..] == b[axis + 1..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(side: usize) -> Vec<usize> {
        cuts(side).iter().map(|cut| cut.size).collect()
    }

    #[test]
    fn usual_sides_cost_what_they_hold() {
        for side in [48, 80, 96, 112, 160, 176, 192, 576, 768, 3072, 5120, 7168, 14336] {
            assert_eq!(sizes(side).iter().sum::<usize>(), side);
        }
        assert_eq!([sizes(3), sizes(100), sizes(1000)], [&[4][..], &[64, 32, 16], &[1024]]);
    }

    #[test]
    fn cuts_cover_a_side_and_only_the_last_is_padded() {
        for side in 1..5000 {
            let (cuts, mut end) = (cuts(side), 0);
            for cut in &cuts {
                assert!(cut.start == end && cut.start % cut.size == 0 && cut.len > 0, "{cuts:?}");
                assert!(!cut.is_padded() || cut.end() == side, "{cuts:?}");
                end = cut.end();
            }
            assert!(end == side && cuts.len() <= MAX_PIECES as usize, "{cuts:?}");
        }
    }
}
