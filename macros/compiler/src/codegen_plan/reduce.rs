//! The tables through which the warps of a reduction or a scan combine their results.

use crate::ir::{Element, Op, Values};
use crate::layout::{LANE_BITS, mask_of};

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
        let warps = (LANE_BITS..thread_bits)
            .filter(|&warp| op.layout.element_bit(warp).is_some_and(|bit| along >> bit & 1 != 0));
        Self::new(op, values, thread_bits, warps.collect(), along)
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
            op.layout.element_bit(*thread).is_some_and(|bit| combined >> bit & 1 == 0)
                && !warps.contains(thread)
        };
        let (lanes, others) =
            ((0..LANE_BITS).filter(matters), (LANE_BITS..thread_bits).filter(matters));
        Self {
            threads: lanes.chain(warps.iter().copied()).chain(others).collect(),
            warps,
            register_bits: (op.layout.register_mask(values.ty(op.source()).shape.bits())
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
