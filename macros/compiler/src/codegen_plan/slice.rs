//! How a slice gets from the threads that hold it to the others.

use crate::analysis::Definitions;
use crate::ir::Op;
use crate::layout::{LANE_BITS, Swizzle, VECTOR_BYTES, bits_of};

/// A slice fixes the high bits of an axis. Those that number registers cost nothing, those of a lane
/// take a shuffle, and those of a warp a trip through shared memory.
pub(crate) struct Slicing {
    /// The fixed bits that come from a thread's number, as a mask of that number.
    pub(crate) threads: u32,
    /// What those bits are in the threads that hold the slice.
    pub(crate) holder: u32,
    /// If it crosses warps: how it lies in scratch space, and the bits that move in one access.
    pub(crate) staging: Option<(Swizzle, Vec<u32>)>,
}

impl Slicing {
    pub(crate) fn of(
        op: &Op,
        axis: usize,
        start: usize,
        definitions: &Definitions,
        thread_bits: u32,
    ) -> Self {
        let (values, mut threads, mut holder) = (definitions.values, 0, 0);
        let (ty, along) = (values.ty(op.result()), values.ty(op.source()).shape.axis_bits(axis));
        let fixed = along.zip(0..).skip(ty.shape.side_bits(axis) as usize);
        for (bit, power) in fixed.filter(|_| !definitions.is_formula(op.source())) {
            if let Some(from) = op.layout().thread_bit(bit).filter(|&from| from < thread_bits) {
                threads |= 1 << from;
                holder |= (start as u32 >> power & 1) << from;
            }
        }
        let staging = (threads >> LANE_BITS != 0).then(|| {
            let (layout, bits) = (values.layout(op.result()), ty.shape.bits());
            let mut vector = bits_of(layout.register_mask(bits));
            vector.truncate((VECTOR_BYTES / ty.element.bytes()).ilog2() as usize);
            (Swizzle::between(ty, &Vec::from_iter(0..bits), &vector, layout, layout), vector)
        });
        Self { threads, holder, staging }
    }

    pub(crate) fn bytes(&self) -> u32 {
        self.staging.as_ref().map_or(0, |(swizzle, _)| swizzle.bytes())
    }
}
