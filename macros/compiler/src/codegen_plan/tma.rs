//! How a box is cut into the copies of TMA, and a stored one into the pieces that a warp stages.

use super::{Bit, Cursor, Selector, Var, WITHIN};
use crate::ir::*;
use crate::layout::{LANE_BITS, bits_of, mask_of};
use crate::ptxas::MAX_UNROLLED_MULTICAST_BOXES;

/// The copies that load a box.
pub(crate) struct Copies {
    /// The first element of each.
    pub(crate) cursor: Cursor,
    pub(crate) i: Var,
    /// Whether their loop stays rolled where they may be multicast.
    pub(crate) are_many: bool,
}

/// Each warp stages a piece and starts its copy, and so on through the pieces that it holds.
pub(crate) struct StagedStore {
    pub(crate) cursor: Cursor,
    /// These count the pieces, the vectors of one, and the elements of a vector.
    pub(crate) piece: Var,
    pub(crate) i: Var,
    pub(crate) j: Var,
    /// A piece's first element.
    pub(crate) corner: Cursor,
    /// The axis of the map along which a piece's rows follow each other.
    pub(crate) down: usize,
    /// A warp's slots, which the pieces of every store use in turn.
    pub(crate) slots: u32,
    pub(crate) slot_bytes: u32,
}

/// The element bits that one copy covers.
fn covered(map: &TensorMap, axes: &[Vec<u32>]) -> u32 {
    let sides = map.axes.iter().zip(&map.sides);
    mask_of(sides.flat_map(|(&axis, side)| axes[axis][..side.ilog2() as usize].iter().copied()))
}

impl Selector<'_> {
    pub(crate) fn copies(&self, map: usize, axes: &[Vec<u32>]) -> Copies {
        let bits = axes.concat().len();
        let mut cursor = Cursor(vec![Bit::ZERO; bits]);
        let others = ((1 << bits) - 1) & !covered(&self.kernel.tensor_maps[map], axes);
        let i = cursor.count("i", &bits_of(others));
        Copies { cursor, i, are_many: i.count() > MAX_UNROLLED_MULTICAST_BOXES }
    }

    /// The copies of a box with an odd side, one for each of its `panels`, and the axes of their
    /// cursor. Their counter stops short of its bits.
    pub(crate) fn panel_copies(&self, map: usize, panels: u32) -> (Copies, BoxAxes) {
        let TensorMap { axes: order, sides, .. } = &self.kernel.tensor_maps[map];
        let (within, mut axes) = (sides[0].ilog2(), vec![Vec::new(); order.len()]);
        axes[order[0]] = (0..within + panels.next_power_of_two().ilog2()).collect();
        let mut cursor = Cursor(vec![Bit::ZERO; axes[order[0]].len()]);
        let i = cursor.count("i", &axes[order[0]][within as usize..]);
        (Copies { cursor, i, are_many: panels > MAX_UNROLLED_MULTICAST_BOXES }, axes)
    }

    /// Whether some store has fewer pieces than a warp has slots, so that which slot is next is
    /// not known until run time.
    pub(crate) fn counts_pieces(&self) -> bool {
        self.program.any(&mut |op| {
            let OpKind::TmaStoreStaged { staging, .. } = op.kind else { return false };
            self.ty(op.value()).bytes() < self.kernel.buffers[staging].size()
        })
    }

    pub(crate) fn staged_store(
        &self,
        op: &Op,
        staging: BufferId,
        map: usize,
        axes: &[Vec<u32>],
    ) -> StagedStore {
        let (buffer, map) = (&self.kernel.buffers[staging], &self.kernel.tensor_maps[map]);
        let (bits, piece_bits) = (self.ty(op.value()).shape.bits(), covered(map, axes));
        let vector = buffer.swizzle.vector_under(op.layout());
        let registers = op.layout().register_mask(bits) & !mask_of(vector.iter().copied());
        let mut cursor = Cursor::first(op.layout(), bits, self.thread);
        let j = cursor.count(WITHIN, &vector);
        let i = cursor.count("i", &bits_of(registers & piece_bits));
        let piece = cursor.count("piece", &bits_of(registers & !piece_bits));
        let corner = cursor.0.iter().zip(0..).map(|(&bit, at)| match bit.source {
            _ if piece_bits >> at & 1 != 0 => Bit::ZERO,
            Some((var, from)) if var == self.thread => self.warp().bit(from - LANE_BITS),
            _ => bit,
        });
        let stagings =
            self.kernel.buffers.iter().filter(|buffer| buffer.kind == BufferKind::TmaStaging);
        StagedStore {
            corner: Cursor(corner.collect()),
            cursor,
            piece,
            i,
            j,
            down: (1..map.axes.len()).find(|&at| map.sides[at] > 1).unwrap_or(1),
            slots: buffer.slots >> self.warp().bits,
            slot_bytes: stagings.map(|buffer| buffer.swizzle.bytes()).max().unwrap_or(0),
        }
    }
}
