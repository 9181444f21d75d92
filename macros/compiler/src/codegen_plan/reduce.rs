//! The steps of a reduction, and the tables through which its warps, or a scan's, combine their
//! results.

use super::{Cursor, Selector, Var};
use crate::ir::{Element, ElementOp, Op, OpKind, Part, Value, Values};
use crate::layout::{BitMap, LANE_BITS, bits_of, mask_of};

/// A thread reads up to 2 to this power of the warps' results itself. Lanes share out more.
const SERIAL_WARP_BITS: usize = 3;

/// A thread with 2 to this power of elements to combine, or more, does so in several chains at
/// once.
const LONG_CHAIN_BITS: usize = 4;
const CHAINS_BITS: usize = 2;

/// Within each thread, then across lanes by shuffles, then across warps in shared memory.
pub(crate) struct Reduction {
    /// An element of the operands, and the element of the results that it joins.
    pub(crate) cursor: Cursor,
    pub(crate) kept: Cursor,
    /// These count a thread's results, the chains of one, and the elements of a chain.
    pub(crate) i: Var,
    pub(crate) chain: Var,
    pub(crate) k: Var,
    /// The factors of that element, if its sum is fused with their product.
    pub(crate) factors: Option<([Value; 2], Cursor)>,
    /// The lane bits along the axis.
    pub(crate) lanes: Vec<u32>,
    pub(crate) partials: Partials,
    /// How many of those lane bits share out the reading of the partials.
    pub(crate) helpers: usize,
}

impl Selector<'_> {
    pub(crate) fn reduction(&self, op: &Op, axis: usize, part: Part) -> Reduction {
        let shape = self.ty(op.source()).shape;
        let along = mask_of(shape.axis_bits(axis));
        let registers = op.layout().register_mask(shape.bits());
        let mut cursor = Cursor::first(op.layout(), shape.bits(), self.thread);
        let i = cursor.count("i", &bits_of(registers & !along));
        let own = bits_of(if part == Part::AcrossThreads { 0 } else { registers & along });
        let (own, chains) =
            own.split_at(own.len() - if own.len() >= LONG_CHAIN_BITS { CHAINS_BITS } else { 0 });
        let (k, chain) = (cursor.count("k", own), cursor.count("c", chains));

        let (terms, term) = self.resolve(op.source(), &cursor);
        let product =
            self.definitions.op(terms).filter(|op| op.kind == OpKind::Map(ElementOp::FusibleMul));
        let lanes = op.layout().threads_along(0..LANE_BITS, along);
        let partials = Partials::of(op, axis, &self.kernel.values, self.thread.bits);
        let warps = partials.warps.len();
        Reduction {
            kept: cursor.pick(&BitMap::without_axis(shape, axis).0),
            cursor,
            i,
            chain,
            k,
            factors: product.map(|product| ([product.operands[0], product.operands[1]], term)),
            helpers: if warps > SERIAL_WARP_BITS { warps.min(lanes.len()) } else { 0 },
            lanes,
            partials,
        }
    }
}

/// A table in scratch space of one value from each warp along an axis, for each operand.
pub(crate) struct Partials {
    /// The thread bits that number an entry, from the fastest. The register's number follows.
    pub(crate) threads: Vec<u32>,
    /// The warp bits along the axis.
    pub(crate) warps: Vec<u32>,
    register_bits: u32,
    pub(crate) elements: Vec<Element>,
    pub(crate) start: u32,
}

impl Partials {
    pub(crate) fn of(op: &Op, axis: usize, values: &Values, thread_bits: u32) -> Self {
        let shape = values.ty(op.source()).shape;
        let along = mask_of(shape.axis_bits(axis));
        let warps = op.layout().threads_along(LANE_BITS..thread_bits, along);
        Self::new(op, values, thread_bits, warps, along)
    }

    /// For a tile in which the element bits `combined` no longer matter but for those of `warps`.
    pub(crate) fn new(
        op: &Op,
        values: &Values,
        thread_bits: u32,
        warps: Vec<u32>,
        combined: u32,
    ) -> Self {
        let matters = |thread: &u32| {
            op.layout().element_bit(*thread).is_some_and(|bit| combined >> bit & 1 == 0)
                && !warps.contains(thread)
        };
        let (lanes, others) =
            ((0..LANE_BITS).filter(matters), (LANE_BITS..thread_bits).filter(matters));
        Self {
            threads: lanes.chain(warps.iter().copied()).chain(others).collect(),
            warps,
            register_bits: (op.layout().register_mask(values.ty(op.source()).shape.bits())
                & !combined)
                .count_ones(),
            elements: op.operands.iter().map(|&tile| values.ty(tile).element).collect(),
            start: op.scratch.start,
        }
    }

    pub(crate) fn table_bytes(&self, element: Element) -> u32 {
        (element.bytes() << (self.threads.len() as u32 + self.register_bits)).max(16)
    }

    pub(crate) fn bytes(&self) -> u32 {
        if self.warps.is_empty() {
            0
        } else {
            self.elements.iter().map(|&element| self.table_bytes(element)).sum()
        }
    }
}
