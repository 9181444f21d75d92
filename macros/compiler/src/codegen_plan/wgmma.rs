//! How a dot is cut into `wgmma` instructions, and how those find their operands.

use super::{Selector, Sweep};
use crate::analysis::Definitions;
use crate::ir::{Buffer, Kernel, Op, Space, Value};
use crate::layout::{GROUP_ROW_BITS, bits_of, mask_of};
use crate::ptxas;

/// The bits of N that one instruction can take.
pub(crate) const MAX_COLUMN_BITS: u32 = 8;
/// A promoted dot joins its `f32` accumulator after 2 to this power of terms.
pub(crate) const PROMOTION_BITS: u32 = 7;

/// What a thread needs beside its accumulators for pieces of 128 columns. Narrower ones wait on
/// shared memory.
const WIDE_PIECE_REGISTERS: u32 = 64 + 24;

/// One factor of a dot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operand {
    A,
    B,
}

impl Operand {
    pub(crate) fn of(self, dot: &Op) -> Value {
        match self {
            Self::A => dot.dot().a,
            Self::B => dot.dot().b,
        }
    }
}

/// How an operand lies in its buffer.
pub(crate) struct MatrixDescriptor {
    pub(crate) is_k_major: bool,
    pub(crate) row_bytes: u32,
    pub(crate) panel_bytes: u32,
}

impl MatrixDescriptor {
    /// `None` if `wgmma` cannot read the operand from shared memory.
    pub(crate) fn of(
        dot: &Op,
        operand: Operand,
        definitions: &Definitions,
        buffers: &[Buffer],
    ) -> Option<Self> {
        let (shape, (root, map)) =
            (dot.dot_shape(definitions.values), definitions.root(operand.of(dot)));
        let Buffer { swizzle, part, .. } = &buffers[definitions.values.buffer(root)?];
        let stride =
            |bit: u32| map.source_of(bit).map(|bit| 1 << swizzle.columns[bit as usize].ilog2());
        let (k, other) = match operand {
            Operand::A => (0..shape.k, shape.k..shape.k + shape.m),
            Operand::B => (shape.n..shape.n + shape.k, 0..shape.n),
        };
        let is_k_major = stride(k.start)? == shape.element.bytes();
        let (contiguous, rows) = if is_k_major { (k, other) } else { (other, k) };
        let row_bytes = stride(rows.start)?;
        let next_panel = contiguous.filter_map(stride).find(|&stride| stride > row_bytes);
        let next_panel = part.map(|part| part.panel_bytes).or(next_panel);
        let panel_bytes = next_panel.filter(|_| !is_k_major).unwrap_or(16);
        (operand == Operand::B || shape.can_describe(is_k_major, shape.m, GROUP_ROW_BITS))
            .then_some(Self { is_k_major, row_bytes, panel_bytes })
    }
}

/// Whether `wgmma` reads a dot's A from shared memory, and not from registers.
pub(crate) fn reads_a_from_shared(dot: &Op, definitions: &Definitions, buffers: &[Buffer]) -> bool {
    MatrixDescriptor::of(dot, Operand::A, definitions, buffers).is_some()
}

/// The instructions that one warpgroup runs for a dot. Bits are those of the result's elements.
pub(crate) struct WgmmaTiling {
    /// The column bits that one instruction covers, beyond its first 8 columns.
    pub(crate) width: Vec<u32>,
    /// The column bits and the row bits that count instructions.
    pub(crate) columns: Vec<u32>,
    pub(crate) rows: Vec<u32>,
    /// The bits of K that count the steps into one accumulator.
    pub(crate) step_bits: u32,
    /// Those that count a promoted dot's pieces.
    pub(crate) piece_bits: u32,
}

impl WgmmaTiling {
    pub(crate) fn of(dot: &Op, kernel: &Kernel) -> Self {
        let (shape, bits) =
            (dot.dot_shape(&kernel.values), kernel.values.ty(dot.result()).shape.bits());
        let (registers, steps) = (dot.layout().register_mask(bits), shape.k - shape.step_bits());
        let (mut most, mut step_bits) = (MAX_COLUMN_BITS, steps);
        if shape.is_promoted {
            // A promoted piece needs registers of its own.
            let room = kernel.occupancy.map_or(0, |occupancy| occupancy.consumer_registers);
            most = if (1 << registers.count_ones()) + WIDE_PIECE_REGISTERS <= room { 7 } else { 6 };
            step_bits = steps.min(PROMOTION_BITS - shape.step_bits());
        }
        if let Some(occupancy) = kernel.occupancy {
            most = most.min(occupancy.max_accumulators.ilog2() + 1);
        }
        let mut width = bits_of(registers & mask_of(3..shape.n));
        let columns = width.split_off(width.len().min(most as usize - 3));
        let rows = bits_of(registers & mask_of(shape.n + GROUP_ROW_BITS..bits));
        Self { width, columns, rows, step_bits, piece_bits: steps - step_bits }
    }
}

/// The variable in which a dot sums.
pub(crate) struct Accumulator {
    pub(crate) sweep: Sweep,
    pub(crate) start: Start,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    /// At zero, which the first instruction supplies.
    Empty,
    /// The variable is that of the dot before, which is still in flight.
    Continued,
    /// At a copy of the dot's third operand, pinned unless that is in flight.
    Copied { is_pinned: bool },
}

impl<'a> Selector<'a> {
    pub(crate) fn accumulator(&self, dot: &Op) -> Accumulator {
        let (sweep, first) = (self.accumulator_sweep(dot), dot.dot().accumulator);
        let is_alike = |earlier: &Op| self.accumulator_sweep(earlier).order == sweep.order;
        let start = if ptxas::continues_chain(dot, &self.definitions)
            && self.definitions.op(first).is_some_and(is_alike)
        {
            Start::Continued
        } else if self.definitions.is_zero(first) && !dot.dot_shape(&self.kernel.values).is_promoted
        {
            Start::Empty
        } else {
            Start::Copied { is_pinned: self.kernel.values[first].space != Space::InFlight }
        };
        Accumulator { sweep, start }
    }

    /// The registers of one instruction are neighbours.
    fn accumulator_sweep(&self, dot: &Op) -> Sweep {
        let WgmmaTiling { width, columns, .. } = WgmmaTiling::of(dot, self.kernel);
        let paired_rows = dot.dot_shape(&self.kernel.values).n + 3;
        let first = [&[0, paired_rows], &width[..], &columns].concat();
        self.sweep(dot.layout(), self.ty(dot.result()).shape, &first)
    }

    /// The dots of a `Strips` whose variables serve every strip.
    pub(crate) fn shared_accumulators(&self, strips: &'a Op) -> impl Iterator<Item = &'a Op> {
        ptxas::shared_accumulators(strips)
    }
}
