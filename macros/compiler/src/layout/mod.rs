//! Where a tile's elements live.
//!
//! Sides are powers of two, so an element's row-major number is a string of bits, and every
//! placement is a linear map on those bits (arXiv 2505.23819). In registers that map only ever
//! moves bits about: a [`Layout`] says which are the thread's, and the rest number its registers.
//! In shared memory it also mixes them: a [`Swizzle`].

mod bit_map;
mod exchange;
mod mma;
mod registers;
mod swizzle;

pub(crate) use bit_map::BitMap;
pub(crate) use exchange::Exchange;
pub(crate) use mma::{DotShape, GROUP_BITS, GROUP_ROW_BITS};
pub(crate) use registers::{LANE_BITS, Layout};
pub(crate) use swizzle::Swizzle;

/// The widest access that a thread can make.
pub(crate) const VECTOR_BYTES: u32 = 16;
/// The narrowest `cp.async`.
pub(crate) const MIN_COPY_BYTES: u32 = 4;

/// The set bits of `mask`, from the lowest.
pub(crate) fn bits_of(mut mask: u32) -> Vec<u32> {
    let mut bits = Vec::new();
    while mask != 0 {
        bits.push(mask.trailing_zeros());
        mask &= mask - 1;
    }
    bits
}

/// The mask in which `bits` are set.
pub(crate) fn mask_of(bits: impl IntoIterator<Item = u32>) -> u32 {
    bits.into_iter().fold(0, |mask, bit| mask | 1 << bit)
}
