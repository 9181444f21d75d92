//! Cuts the axis of a scan into levels: runs of bits that are all in registers, in lanes or in
//! warps.

use super::Partials;
use crate::ir::{Op, Shape, Values};
use crate::layout::{LANE_BITS, Layout, mask_of};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Home {
    Registers,
    Lanes,
    Warps,
}

pub(crate) struct Level {
    pub(crate) home: Home,
    pub(crate) bits: Vec<u32>,
    /// The element bits of the faster levels.
    pub(crate) below: u32,
}

pub(crate) fn levels(layout: Layout, shape: Shape, axis: usize) -> Vec<Level> {
    let mut levels: Vec<Level> = Vec::new();
    for bit in shape.axis_bits(axis) {
        let home = layout.thread_bit(bit).map_or(Home::Registers, |thread| {
            if thread < LANE_BITS { Home::Lanes } else { Home::Warps }
        });
        match levels.last_mut() {
            Some(level) if level.home == home => level.bits.push(bit),
            _ => levels.push(Level {
                home,
                bits: vec![bit],
                below: mask_of(shape.axis_bits(axis).start..bit),
            }),
        }
    }
    levels
}

impl Level {
    fn threads(&self, layout: Layout) -> Vec<u32> {
        self.bits.iter().filter_map(|&bit| layout.thread_bit(bit)).collect()
    }

    pub(crate) fn partials(&self, op: &Op, values: &Values, thread_bits: u32) -> Partials {
        Partials::new(op, values, thread_bits, self.threads(op.layout()), self.below)
    }
}

pub(super) fn scratch_bytes(op: &Op, axis: usize, values: &Values, thread_bits: u32) -> u32 {
    let levels = levels(op.layout(), values.ty(op.source()).shape, axis);
    let in_warps = levels.iter().filter(|level| level.home == Home::Warps);
    in_warps.map(|level| level.partials(op, values, thread_bits).bytes()).max().unwrap_or(0)
}
