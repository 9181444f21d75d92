//! How a dot is cut into `mma.sync` instructions or fused multiply-adds, and how a warp reads the
//! fragments of its operands.

use super::{Bit, Cursor, Selector, Var, WORD};
use crate::ir::*;
use crate::layout::{DotShape, bits_of, mask_of};

/// A dot by fused multiply-adds unrolls 2 to this power of steps, so that reads along K can merge
/// into vectors.
pub(crate) const FMA_UNROLL_BITS: u32 = 2;

/// The instructions that one warp runs for each step along K.
pub(crate) struct MmaTiling {
    pub(crate) shape: DotShape,
    /// The element of the result at which each starts.
    pub(crate) cursor: Cursor,
    /// These count the two that share a load of B, and then along N, M and the batch.
    pub(crate) p: Var,
    pub(crate) n: Var,
    pub(crate) m: Var,
    pub(crate) l: Var,
    /// The element bit that `p` counts, if it counts one.
    pub(crate) paired: Option<u32>,
    /// For each bit of an accumulator's index, the element bit that it is. `None` is padding.
    pub(crate) order: Vec<Option<u32>>,
}

/// An `ldmatrix` from a `SharedTile`.
pub(crate) struct MatrixLoad<'a> {
    pub(crate) tile: &'a Op,
    /// The first element of this lane's row.
    pub(crate) row: Cursor,
    pub(crate) transposes: bool,
}

impl<'a> Selector<'a> {
    pub(crate) fn mma_tiling(&self, op: &Op) -> MmaTiling {
        let (shape, bits) = (op.dot_shape(&self.kernel.values), self.ty(op.result()).shape.bits());
        let registers = op.layout().register_mask(bits);
        let within = |bits: std::ops::Range<u32>| bits_of(registers & mask_of(bits));
        let (columns, rows) = (within(3..shape.n), within(shape.n + 4..shape.n + shape.m));
        let (paired, columns) = columns.split_at(columns.len().min(1));
        let batches = within(shape.n + shape.m..bits);
        let mut cursor = Cursor::first(op.layout(), bits, self.thread);
        let (p, n, m, l) = (
            cursor.count("p", paired),
            cursor.count("n", columns),
            cursor.count("m", &rows),
            cursor.count("l", &batches),
        );
        let mut order = vec![(shape.n > 0).then_some(0), (shape.m > 3).then_some(shape.n + 3)];
        order.extend([paired, columns, &rows, &batches].concat().into_iter().map(Some));
        MmaTiling { shape, cursor, p, n, m, l, paired: paired.first().copied(), order }
    }

    /// Whether threads must round an operand to tf32, as TMA has not.
    pub(crate) fn needs_rounding(&self, operand: Value) -> bool {
        let buffer = self.kernel.values.buffer(operand);
        let rounds = |op: &Op| {
            matches!(op.kind, OpKind::TmaIssue { ring, map, .. } if Some(ring) == buffer
                && self.kernel.tensor_maps[map].purpose == Purpose::LoadAsTf32)
        };
        self.ty(operand).element == Element::F32
            && !self.kernel.producers.iter().any(|each| each.program.any(&mut |op| rounds(op)))
    }

    /// `None` if `ldmatrix` cannot read the fragment at `cursor`, in whose words `j` counts.
    pub(crate) fn matrix_load(
        &self,
        operand: Value,
        cursor: &Cursor,
        j: Var,
    ) -> Option<MatrixLoad<'a>> {
        let (root, cursor) = self.resolve(operand, cursor);
        let swizzle = &self.kernel.buffers[self.kernel.values.buffer(root)?].swizzle;
        let lanes = |range: std::ops::Range<u32>| -> Vec<Bit> {
            range.map(|lane| self.thread.bit(lane)).collect()
        };
        let (across, down) = ([j.all(), lanes(0..2)].concat(), lanes(2..5));
        let in_a_row = cursor.pick(&swizzle.vector()).0;
        let (transposes, rows) = match j.bits {
            _ if in_a_row == across => (false, down),
            1 if in_a_row == down => (true, across),
            _ => return None,
        };
        let row = cursor.map(|bit| match (rows.iter().position(|&row| row == bit), bit.source) {
            (Some(lane), _) => self.thread.bit(lane as u32),
            _ if in_a_row.contains(&bit) => Bit::ZERO,
            (_, Some((var, word))) if var.name == WORD => self.thread.bit(3 + word),
            _ => bit,
        });
        Some(MatrixLoad { tile: self.definitions.op(root)?, row, transposes })
    }
}
